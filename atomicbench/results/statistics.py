"""Medians with distribution-free intervals, and the verdict on a ratio of times."""

import math
import statistics
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

MIN_PAIRS = 8  # the fewest for which a 99% interval exists
# Contended CPU timings are chaotic: between runs, ratios often move by more than 10%.
CONTENDED_THRESHOLD = 0.25
_TAIL = 0.005


class Estimate(NamedTuple):
    median: float
    interval: tuple[float, float] | None

    def narrower_than(self, share: float) -> bool:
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
    interval = (ordered[rank - 1], ordered[-rank]) if len(ordered) >= MIN_PAIRS else None
    return Estimate(statistics.median(ordered), interval)


def paired_ratio(times: Sequence[float], baseline: Sequence[float]) -> Estimate | None:
    return estimate(
        [mine / theirs for mine, theirs in zip(times, baseline, strict=False) if theirs]
    )


def winner_floor(params: Mapping[str, Any]) -> float:
    """The difference that a winner needs in this case, whatever the threshold is."""
    return CONTENDED_THRESHOLD if "op" in params and params.get("threads", 1) != 1 else 0


def verdict(ratio: Estimate | None, threshold: float, winner_past: float = 0) -> str:
    """The threshold holds both ways, so that the order of two backends cannot change the answer."""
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
    """As it is saved."""
    return float(f"{value:.6g}")
