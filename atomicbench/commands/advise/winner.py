"""Which strategy to use. It follows from a case's saved samples alone."""

from collections.abc import Sequence
from typing import NamedTuple

from atomicbench.results import statistics
from atomicbench.results.run import Case, Result
from atomicbench.results.statistics import Estimate
from atomicbench.results.verdicts import ratio_between


class Rival(NamedTuple):
    """A strategy that was not chosen, set against the one that was."""

    result: Result
    ratio: Estimate | None  # the time of the choice over its own
    is_beaten: bool  # by the choice


def ranking(results: Sequence[Result]) -> list[Result]:
    """The fastest first, and those with no figure last."""
    return sorted(results, key=lambda result: result.value or float("inf"))


def choice(case: Case, among: Sequence[Result] | None = None) -> Result | None:
    """The fastest of those that beat the baseline, or else the baseline."""
    baseline = case.results[0]
    timed = [result for result in ranking(among or case.results) if result.value]
    if baseline.value:
        return next((result for result in timed if result.verdict == "faster"), baseline)
    return next(iter(timed), None)


def rival(case: Case, result: Result, chosen: Result, threshold: float) -> Rival:
    ratio = ratio_between(case, chosen, result)
    return Rival(result, ratio, statistics.verdict(ratio, threshold) == "faster")
