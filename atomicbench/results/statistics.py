"""Medians with distribution-free intervals, and the verdict on a ratio of times."""

import math
import statistics
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

MIN_VISITS = 8  # the fewest for which a 99% interval exists
_TAIL = 0.005


class Estimate(NamedTuple):
    median: float
    interval: tuple[float, float] | None

    def narrower_than(self, share: float) -> bool:
        """Whether both ends of the interval are within this share of the median."""
        return bool(self.interval and all(abs(e / self.median - 1) <= share for e in self.interval))


@cache
def _rank(count: int) -> int:
    """The largest r for which the r-th values from each end bound the median with 99%."""
    below = 0.0
    for rank in range(count):
        ways = math.lgamma(count + 1) - math.lgamma(rank + 1) - math.lgamma(count - rank + 1)
        below += math.exp(ways - count * math.log(2))
        if below > _TAIL:
            return rank
    return 0


def estimate(values: Sequence[float]) -> Estimate | None:
    """The median of the positive values. A time of zero is below the clock's resolution."""
    ordered = sorted(value for value in values if value > 0)
    if not ordered:
        return None
    rank = _rank(len(ordered))
    interval = (ordered[rank - 1], ordered[-rank]) if len(ordered) >= MIN_VISITS else None
    return Estimate(statistics.median(ordered), interval)


def ratios(times: Sequence[float], baseline: Sequence[float]) -> list[float]:
    """Divide each time by the baseline's time in the same round.

    Where the baseline's time is 0 the ratio is 0, which `estimate` leaves out.
    """
    return [mine / theirs if theirs else 0 for mine, theirs in zip(times, baseline, strict=False)]


def by_visit(values: Sequence[float], visits: Sequence[int]) -> list[Estimate]:
    """An estimate for each visit. `visits` says which one each value was taken in."""
    found: dict[int, list[float]] = {}
    for value, visit in zip(values, visits, strict=False):
        found.setdefault(visit, []).append(value)
    return [*filter(None, map(estimate, found.values()))]


def over_visits(
    values: Sequence[float], visits: Sequence[int] | None, trimmed: bool = True
) -> Estimate | None:
    """The median of the visits' medians, with an interval.

    If not `trimmed`, the interval is the whole range of those medians. Otherwise it is the sign
    test's, which leaves out the outermost visits as noise. But an outlying visit may show a real
    state of the machine, which could last for the whole of the next run. So the interval is widened
    until fewer than one in eight of the visits have their own interval wholly below it, and the
    same above it.
    """
    if not visits:
        return estimate(values)
    each = by_visit(values, visits)
    medians = [visit.median for visit in each]
    found = estimate(medians)
    if not (found and found.interval):
        return found
    if not trimmed:
        return Estimate(found.median, (min(medians), max(medians)))
    low, high = found.interval
    rank = len(each) // MIN_VISITS
    intervals = [visit.interval for visit in each if visit.interval]
    if len(intervals) >= rank:
        low = min(low, sorted(upper for _, upper in intervals)[rank - 1])
        high = max(high, sorted(lower for lower, _ in intervals)[-rank])
    return Estimate(found.median, (low, high))


def verdict(ratio: Estimate | None, threshold: float, winner_past: float = 0) -> str:
    """`faster`, `slower`, `same` or `unclear`, for a time over its baseline's.

    A winner needs an interval that excludes 1, and a difference above both `threshold` and
    `winner_past`. These apply to the ratio and to its reciprocal alike, so the order of two
    backends cannot change the answer.
    """
    if ratio is None or ratio.interval is None:
        return "unclear"
    low, high = ratio.interval
    margin = 1 + max(threshold, winner_past)
    if low > 1 and ratio.median > margin:
        return "slower"
    if high < 1 and ratio.median < 1 / margin:
        return "faster"
    return "same" if 1 / (1 + threshold) <= low and high <= 1 + threshold else "unclear"


def rounded(value: float) -> float:
    """To the six significant digits that are saved."""
    return float(f"{value:.6g}")
