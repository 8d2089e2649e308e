"""Ratios and times that a few idle instructions in the loop cannot decide.

A locked instruction takes about 20 cycles, and the number of instructions around it can add or
save one. So two loops around the same atomic can be 5% apart because one has a spare `lea`. On the
CPU, sample i therefore runs a loop that is padded with `i mod paddings` `nop`s.

Averaging over the paddings is not enough: a loop that is longer by three is longer by three at each
of them. Nor is each loop's best padding, which the longer loop may be unable to reach. Instead, a
sample is paired with the baseline's sample that has up to `MAX_OFFSET` `nop`s more or fewer. If
the loops differ only by idle instructions, then at one offset each pair ran equally long loops, and
its ratio is 1, however the time depends on the length.

Loops that differ in more than that can each have a padding that suits it. So a winner must also be
ahead when each loop has its own fastest paddings.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from atomicbench.results.statistics import Estimate, by_visit, over_visits, ratios

MAX_OFFSET = 3
# A larger offset leaves fewer pairs, further apart in time. It must bring them this much nearer 1.
_WORTHWHILE = 0.002
_AS_FAST = 0.02  # a padding that is within this share of the fastest one counts for the figure
_TIE = 0.005  # at the fastest paddings, a lead of this share or less counts as a tie
_SLIGHT = 0.01  # pairs that are this near 1 show that idle instructions make up the whole gap


@dataclass(frozen=True)
class Pairs:
    """The samples of a backend and of its baseline, which took turns."""

    times: Sequence[float]
    baseline: Sequence[float]
    visits: Sequence[int]  # of each sample. It is empty if that was not recorded.
    paddings: int = 1  # with 1, each sample is paired with that of its own round

    def ratio(self, trimmed: bool = True) -> Estimate | None:
        """The ratio of times. Its interval reaches 1 unless every pairing shows the same winner."""
        found = over_visits(self.ratios, self.visits, trimmed)
        if not (found and found.interval) or len(self._by_offset) == 1:
            return found
        low, high = found.interval
        if low <= 1 <= high:
            return found
        contrary = self._contrary_at_best(found.median, trimmed)
        if contrary and abs(math.log(found.median)) > _SLIGHT:
            both = [1, low, high, contrary.median, *(contrary.interval or ())]
            return Estimate(contrary.median, (min(both), max(both)))
        ends = [end for paired in self._by_offset.values() for end in self._ends(paired)]
        if contrary or min(ends) <= 1 <= max(ends):
            return Estimate(found.median, (min(low, 1), max(high, 1)))
        return found

    def _contrary_at_best(self, paired: float, trimmed: bool) -> Estimate | None:
        """The ratio at each backend's fastest paddings, if that has a tie or the other winner."""
        mine, theirs = (
            by_visit(fastest_times(times, self.visits, self.paddings), self.visits)
            for times in (self.times, self.baseline)
        )
        if len(mine) != len(theirs):  # a visit was below the clock's resolution
            return None
        each = [one.median / other.median for one, other in zip(mine, theirs, strict=True)]
        at_best = over_visits(each, range(len(each)), trimmed)
        if not at_best:
            return None
        lead = math.log(at_best.median) if paired > 1 else -math.log(at_best.median)
        return at_best if lead <= _TIE else None

    @cached_property
    def ratios(self) -> list[float]:
        """Each sample's ratio at the offset where the two backends are nearest.

        The offset for the even visits is chosen on the odd ones, and the other way round. Choosing
        it on the same samples would pull noise towards 1, and make the interval too narrow.
        """
        if len(self._by_offset) == 1:
            return self._by_offset[0]
        chosen = [self._by_offset[self._nearest_offset(1 - parity)] for parity in (0, 1)]
        visits = self.visits[: len(chosen[0])]
        return [chosen[visit % 2][at] for at, visit in enumerate(visits)]

    @cached_property
    def _by_offset(self) -> dict[int, list[float]]:
        """The samples' ratios at each offset that has a pair, with the smallest offsets first."""
        found = {0: ratios(self.times, self.baseline)}
        most = min(MAX_OFFSET, self.paddings - 1) if self.visits else 0
        for size in range(1, most + 1):
            for offset in (size, -size):
                if any(paired := self._at_offset(offset)):
                    found[offset] = paired
        return found

    def _at_offset(self, offset: int) -> list[float]:
        """Each time over the baseline's with `offset` more `nop`s. Where there is none, it is 0.

        The offset does not wrap round from the last padding to the first, which is far shorter.
        """
        count = min(len(self.times), len(self.baseline))
        partners = [
            self.baseline[at + offset]
            if 0 <= at % self.paddings + offset < self.paddings and at + offset < count
            else 0
            for at in range(count)
        ]
        return ratios(self.times, partners)

    def _nearest_offset(self, parity: int) -> int:
        """The offset whose ratios lie nearest 1, in the even visits (0) or in the odd ones (1)."""
        distances = {}
        for offset, paired in self._by_offset.items():
            medians = _median_by_padding(paired, self.visits, self.paddings, parity)
            if medians and _is_in_every_visit(paired, self.visits):
                distances[offset] = statistics.fmean(abs(math.log(m)) for m in medians.values())
        least = min(distances.values(), default=0)
        return next((at for at, far in distances.items() if far <= least + _WORTHWHILE), 0)

    def _ends(self, paired: Sequence[float]) -> Sequence[float]:
        """The interval of these ratios, or all of them if they are too few to have one."""
        found = over_visits(paired, self.visits)
        return found.interval if found and found.interval else [r for r in paired if r > 0]


def fastest_times(times: Sequence[float], visits: Sequence[int], paddings: int) -> Sequence[float]:
    """The times, with 0 for those whose padding slows the loop. Estimates leave out a 0.

    So our `nop`s never add to a backend's figure. As with an offset, the paddings for the even
    visits are chosen on the odd ones, and the other way round.
    """
    if paddings < 2:
        return times
    fastest = []
    for parity in (0, 1):
        medians = _median_by_padding(times, visits, paddings, 1 - parity)
        limit = (1 + _AS_FAST) * min(medians.values(), default=0)
        fastest.append({padding for padding, median in medians.items() if median <= limit})
    kept = [
        time if at % paddings in fastest[visit % 2] else 0
        for at, (time, visit) in enumerate(zip(times, visits, strict=False))
    ]
    return kept if visits and _is_in_every_visit(kept, visits) else times


def _median_by_padding(
    values: Sequence[float], visits: Sequence[int], paddings: int, parity: int
) -> dict[int, float]:
    """Of the positive values in the even visits (0) or in the odd ones (1)."""
    found: dict[int, list[float]] = {}
    for at, (value, visit) in enumerate(zip(values, visits, strict=False)):
        if value > 0 and visit % 2 == parity:
            found.setdefault(at % paddings, []).append(value)
    return {padding: statistics.median(own) for padding, own in found.items()}


def _is_in_every_visit(values: Sequence[float], visits: Sequence[int]) -> bool:
    """A visit of only a few samples lacks some paddings, and the interval must not lose it."""
    return {visit for value, visit in zip(values, visits, strict=False) if value > 0} == {*visits}
