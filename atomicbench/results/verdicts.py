"""Ratios and verdicts. They follow from a run's saved samples alone."""

from collections.abc import Mapping
from typing import Any

from atomicbench.options import parsers
from atomicbench.results import figures, statistics
from atomicbench.results.paddings import Pairs
from atomicbench.results.run import (
    Case,
    Result,
    Run,
    baseline_of,
    code_of,
    is_identical,
    launch_of,
    times_of,
    visits_of,
)
from atomicbench.results.statistics import Estimate

# A CPU ratio moves this far between runs, however well one run's visits agree.
BETWEEN_RUNS = 0.005


def threshold_of(run: Run) -> float:
    return parsers.fraction(parsers.percent(run.options.get("threshold", "2%")))


def estimate_of(case: Case, result: Result, against: Result | None = None) -> Estimate | None:
    """Estimate a result's time, or its time over that of one with which it took turns.

    Contended CPU timings stay in one state for many visits, so there no visit is left out.
    """
    trimmed = not is_contended(case.params)
    if against:
        found = _pairs(case, result, against).ratio(trimmed)
    else:
        found = figures.own_estimate(result, trimmed)
    if not (found and found.interval and visits_of(result) and _is_on_cpu(case.params)):
        return found
    low, high = found.interval
    middle, margin = found.median, 1 + BETWEEN_RUNS
    return Estimate(middle, (min(low, middle / margin), max(high, middle * margin)))


def _pairs(case: Case, result: Result, against: Result) -> Pairs:
    """Loops that differ in nothing but the atomic have no idle instructions to make up for."""
    same_loop = against is baseline_of(case, result) and code_of(result).same_loop
    paddings = 1 if same_loop or is_identical(result, against) else launch_of(result).paddings
    return Pairs(times_of(result), times_of(against), visits_of(result) or (), paddings or 1)


def ratio_between(case: Case, result: Result, against: Result) -> Estimate | None:
    """The ratio of two printed times, for results that took turns but have no verdict of their own.

    The interval is that of their paired samples, widened if need be to hold the ratio.
    """
    paired = estimate_of(case, result, against)
    if not (paired and result.value and against.value):
        return paired
    ratio = figures.time_of(result) / figures.time_of(against)
    if not paired.interval:
        return Estimate(ratio, None)
    low, high = paired.interval
    return Estimate(ratio, (min(low, ratio), max(high, ratio)))


def winner_floor(case: Case) -> float:
    """The difference that a winner needs in this case, whatever the threshold is."""
    return max(result.gaps.winner_floor for result in case.results)


def _is_on_cpu(params: Mapping[str, Any]) -> bool:
    """Whether this is a case of a sweep on the CPU."""
    return "op" in params and "threads" in params


def is_contended(params: Mapping[str, Any]) -> bool:
    return _is_on_cpu(params) and params["threads"] != 1


def give_verdicts(case: Case, threshold: float) -> None:
    """Give each timed result its ratio, interval and verdict, then derive its printed figure."""
    first, *others = case.results
    if first.samples:
        first.ratio, first.verdict = 1.0, "baseline"
    for result in others:
        baseline = baseline_of(case, result)
        if result.samples and baseline.samples:
            _set_against(case, result, baseline, threshold)
    figures.derive(case)


def _set_against(case: Case, result: Result, baseline: Result, threshold: float) -> None:
    ratio = estimate_of(case, result, baseline)
    if ratio:
        result.ratio = statistics.rounded(ratio.median)
        result.interval = [statistics.rounded(end) for end in ratio.interval or ()] or None
    if launch_of(result).launch_bound or launch_of(baseline).launch_bound:
        result.verdict = "unclear"
        return
    result.verdict = statistics.verdict(ratio, threshold, winner_floor(case))
    low, high = result.interval or (1, 1)
    is_settled = result.verdict == "same" or low > 1 + threshold or high < 1 / (1 + threshold)
    if not is_settled and (seen := _coming_and_going(_pairs(case, result, baseline), threshold)):
        result.verdict = "unclear"
        result.notes.append(
            f"the difference comes and goes: visits gave from {seen[0]:.2f} to {seen[1]:.2f} "
            "times its baseline's time"
        )


def _coming_and_going(pairs: Pairs, threshold: float) -> tuple[float, float] | None:
    """The lowest and highest ratio of a visit, if two visits' intervals are a threshold apart."""
    visits = statistics.by_visit(pairs.ratios, pairs.visits)
    bounds = [visit.interval for visit in visits if visit.interval]
    if bounds and max(low for low, _ in bounds) > (1 + threshold) * min(high for _, high in bounds):
        return min(visit.median for visit in visits), max(visit.median for visit in visits)
    return None
