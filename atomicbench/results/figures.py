"""Keeping a case's figures in agreement with its verdicts.

A verdict comes from the ratios of samples that took turns. On a machine whose speed drifts, two
backends' own medians can give another ratio, and even the other winner. So a baseline's figure is
its own median, and every other figure is its baseline's times their ratio.
"""

import math
from dataclasses import replace

from atomicbench.results import statistics
from atomicbench.results.paddings import fastest_times
from atomicbench.results.run import Case, Result, Run, baseline_of, launch_of, times_of, visits_of
from atomicbench.results.statistics import Estimate


def time_of(result: Result) -> float:
    """A result's figure as a time, or 0 if it has none. A rate is turned over."""
    if result.value and result.better == "higher":
        return 1 / result.value
    return result.value or 0


def derive(case: Case) -> None:
    """Set each figure from its baseline's. A baseline comes before the results that use it."""
    for result in case.results[1:]:
        baseline = baseline_of(case, result)
        if result.ratio and baseline.value and baseline is not result:
            _set_time(result, time_of(baseline) * result.ratio)


def as_shown(run: Run) -> Run:
    """A copy with any figures that loading inferred in place of the saved ones."""
    cases = [replace(case, results=[*map(_as_shown, case.results)]) for case in run.cases]
    return replace(run, cases=cases)


def _as_shown(result: Result) -> Result:
    if "value" not in result.inferred:
        return result
    shown = replace(result, value=result.inferred["value"])
    if "rate" in result.inferred:
        shown.extra = result.extra | {"rate": result.inferred["rate"]}
    return shown


def own_estimate(result: Result, trimmed: bool = True) -> Estimate | None:
    """A result's time, from its own samples alone."""
    visits = visits_of(result) or ()
    times = fastest_times(times_of(result), visits, launch_of(result).paddings or 1)
    return statistics.over_visits(times, visits, trimmed)


def with_own_median(result: Result) -> Result:
    """A copy whose figure is the median of its own samples, for comparing it with another run."""
    copy = replace(result)
    if own := own_estimate(result):
        _set_time(copy, own.median)
    return copy


def _set_time(result: Result, time: float) -> None:
    """Change a result's figure, and the rate that a probe gives beside it."""
    if not (result.value and time):
        return
    value = statistics.rounded(1 / time if result.better == "higher" else time)
    if not 0 < value < math.inf:  # a damaged file
        return
    if rate := launch_of(result).rate:
        result.extra = result.extra | {"rate": statistics.rounded(rate * result.value / value)}
    result.value = value
