"""Choosing the size of launches and samples.

A pass is all N operations. Trial launches, called pilots, find what one operation costs. A plan
then cuts the pass into slices, each of which is one launch.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import NamedTuple

from atomicbench.devices.interface import Pace
from atomicbench.results.statistics import MIN_VISITS
from atomicbench.units import ceil_div
from atomicbench.workload.work import Launch

MAX_SAMPLE_S = 1.0
SAMPLES_PER_PASS = 1000  # at most; a longer pass gets longer samples
MAX_CALIBRATED_ITERATIONS = 32
MIN_WAVES = 8  # operations for each thread, so that a launch is not mostly its start and its end
FIRST_PILOT_OPS = 256
_WARP = 32


@dataclass(frozen=True)
class Limits:
    """The sizes, in operations, that a subject can run and that suit it."""

    n: int  # operations in a pass
    most_per_launch: int
    most_per_sample: int  # beyond this, what a sample leaves could not be checked exactly
    fill: int = 1  # operations that give every thread something to do
    cover: int = 1  # operations that touch the whole working set


class Pilot(NamedTuple):
    """What the pilots found."""

    s_per_op: float
    most: int  # operations in a launch; beyond this the cost is unknown


def pilot(time_s: Callable[[int], float], limits: Limits, pace: Pace, ceiling_s: float) -> Pilot:
    """Grow a launch until its cost is known. `ceiling_s` is the longest that one may take."""
    most = min(limits.n, limits.most_per_launch, limits.most_per_sample)
    size, wanted_s = min(FIRST_PILOT_OPS, most), min(pace.shortest_s, ceiling_s)
    while True:
        elapsed = time_s(size)
        # One stall must not set the plan. But a slow launch that cannot be cut leaves no choice.
        if elapsed < ceiling_s / 8 or 1 < size <= FIRST_PILOT_OPS:
            elapsed = min(elapsed, time_s(size))
        elapsed = max(elapsed, 1e-9)
        if size >= most:
            return Pilot(elapsed / size, limits.most_per_launch)
        if size < limits.fill:  # a CAS loop's cost grows with the square of the threads
            larger = min(2 * size, limits.fill, most)
            if elapsed * (larger / size) ** 2 > ceiling_s:
                return Pilot(elapsed / size, size)
            size = larger
        elif elapsed >= wanted_s and (size >= limits.cover or elapsed > ceiling_s / 2):
            return Pilot(elapsed / size, limits.most_per_launch)
        else:
            growth = min(max(1.1 * wanted_s / elapsed, 2), 10)
            size = min(most, int(size * growth))


@dataclass(frozen=True)
class Plan:
    """How a pass is cut into launches, and how many of them are timed together."""

    n: int
    slices: int  # of a pass
    iterations: int  # launches in a sample

    @cached_property
    def launch_ops(self) -> int:
        return self.n // self.slices

    @property
    def samples_per_pass(self) -> int:
        return ceil_div(self.slices, self.iterations)

    def _edge(self, index: int) -> int:
        """The first operation of a slice. Long slices start on a warp, as a whole pass does."""
        edge = index * self.n // self.slices
        if self.launch_ops >= 100 * _WARP and index < self.slices:
            return edge - edge % _WARP
        return edge

    def samples(self) -> Iterator[tuple[Launch, ...]]:
        """Each sample's launches, without end. The slices of one pass add up to exactly N."""
        for start in count(0, self.iterations):
            launches, before = [], 0
            for index in range(start, start + self.iterations):
                first = self._edge(index % self.slices)
                size = self._edge(index % self.slices + 1) - first
                launches.append(Launch(first, size, before))
                before += size
            yield tuple(launches)


def plan(
    limits: Limits,
    cost: Pilot,
    pace: Pace,
    sample_s: float,
    iterations: int | None,
    samples: int | None,
) -> Plan:
    """Cut the pass to suit the cost. `sample_s` is the longest that a sample may take.

    `iterations` and `samples` are the user's choices, if any.
    """
    n, launches = limits.n, iterations or pace.min_launches

    # The largest launch that can be checked, whose cost is known, and that ends in time.
    checkable = min(limits.most_per_launch, limits.most_per_sample // launches)
    if n > checkable:
        checkable -= 2 * _WARP  # a slice can grow by this when its edges move to a warp
    in_time = int(sample_s / launches / cost.s_per_op)
    largest = max(1, min(checkable, cost.most, in_time))

    # The launch that we would like: one pass fills the visits, as far as the device's pace allows.
    shortest = int(pace.shortest_s / pace.min_launches / cost.s_per_op)
    longest = int(pace.longest_s / pace.min_launches / cost.s_per_op)
    paced = min(max(n // (MIN_VISITS * launches), shortest), longest)
    few_enough_samples = ceil_div(n, (samples or SAMPLES_PER_PASS) * launches)
    wanted = max(paced, few_enough_samples, limits.cover, MIN_WAVES * limits.fill)

    slices = max(1, n // wanted, ceil_div(n, largest))
    if slices == 1 and not iterations:  # a short pass is repeated
        enough = min(int(pace.shortest_s / (n * cost.s_per_op)), limits.most_per_sample // n)
        launches = max(launches, min(enough, MAX_CALIBRATED_ITERATIONS))
    return Plan(n, slices, launches)
