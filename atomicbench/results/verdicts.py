"""Ratios and verdicts. They follow from a run's saved samples alone."""

from atomicbench.options import parsers
from atomicbench.results import statistics
from atomicbench.results.run import Case, Run, launch_of, times_of


def threshold_of(run: Run) -> float:
    return parsers.fraction(parsers.percent(run.options.get("threshold", "2%")))


def judge(case: Case, threshold: float) -> None:
    """Set each result against the first, where both were timed."""
    baseline, *others = case.results
    if not baseline.samples:
        return
    baseline.ratio, baseline.verdict = 1.0, "baseline"
    for result in filter(lambda result: result.samples, others):
        ratio = statistics.paired_ratio(times_of(result), times_of(baseline))
        if ratio:
            result.ratio = statistics.rounded(ratio.median)
            result.interval = [*map(statistics.rounded, ratio.interval or ())] or None
        judged = None if any(launch_of(r).launch_bound for r in (result, baseline)) else ratio
        result.verdict = statistics.verdict(judged, threshold, statistics.winner_floor(case.params))
