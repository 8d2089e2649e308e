"""How large launches and samples are: pilots find the cost, and a plan cuts the pass to suit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import NamedTuple

from atomicbench.devices.interface import Pace
from atomicbench.results.statistics import MIN_VISITS
from atomicbench.workload.work import Launch

MAX_SAMPLE_S = 1.0
SAMPLES_PER_PASS = 1000  # at most; a longer pass gets longer samples
MAX_CALIBRATED_ITERATIONS = 32
MIN_WAVES = 8  # operations for each thread, so that a launch is not mostly its start and its end
FIRST_PILOT_OPS = 256
_WARP = 32


@dataclass(frozen=True)
class Limits:
    n: int  # operations in a pass
    most_per_launch: int
    most_per_sample: int
    fill: int = 1  # operations that give every thread something to do
    cover: int = 1  # operations that touch the whole working set


class Pilot(NamedTuple):
    s_per_op: float
    most: int  # the cost is unknown beyond this size


def pilot(time_s: Callable[[int], float], limits: Limits, pace: Pace, ceiling_s: float) -> Pilot:
    """Grow a launch until its cost is known. `ceiling_s` is the longest that one may take."""
    most = min(limits.n, limits.most_per_launch, limits.most_per_sample)
    size, wanted_s = min(FIRST_PILOT_OPS, most), min(pace.shortest_s, ceiling_s)
    while True:
        elapsed = time_s(size)
        if elapsed < ceiling_s / 8 or size <= FIRST_PILOT_OPS:  # one stall must not set the plan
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
            size = min(most, int(size * min(max(1.1 * wanted_s / elapsed, 2), 10)))


@dataclass(frozen=True)
class Plan:
    n: int
    slices: int  # of a pass
    iterations: int  # launches in a sample

    @cached_property
    def launch_ops(self) -> int:
        return self.n // self.slices

    @property
    def samples_per_pass(self) -> int:
        return -(-self.slices // self.iterations)

    def _edge(self, index: int) -> int:
        edge = index * self.n // self.slices
        whole_warps = self.launch_ops >= 100 * _WARP and index < self.slices
        return edge - edge % _WARP if whole_warps else edge  # as in a whole pass

    def samples(self) -> Iterator[tuple[Launch, ...]]:
        """Consecutive slices, pass after pass. Those of one pass add up to exactly N."""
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
    """`sample_s` is the longest that a sample may take."""
    n, launches = limits.n, iterations or pace.min_launches
    exact = min(limits.most_per_launch, limits.most_per_sample // launches)
    ceiling = min(exact if n <= exact else exact - 2 * _WARP, cost.most)  # an edge can move
    ceiling = max(1, min(ceiling, int(sample_s / launches / cost.s_per_op)))
    launch_s = (pace.shortest_s / pace.min_launches, pace.longest_s / pace.min_launches)
    shortest, longest = (int(seconds / cost.s_per_op) for seconds in launch_s)
    wanted = max(
        min(max(n // (MIN_VISITS * launches), shortest), longest),  # one pass fills the visits
        -(-n // ((samples or SAMPLES_PER_PASS) * launches)),
        limits.cover,
        MIN_WAVES * limits.fill,
    )
    slices = max(1, n // wanted, -(-n // ceiling))
    if slices == 1 and not iterations:
        enough = min(int(pace.shortest_s / (n * cost.s_per_op)), limits.most_per_sample // n)
        launches = max(launches, min(enough, MAX_CALIBRATED_ITERATIONS))
    return Plan(n, slices, launches)
