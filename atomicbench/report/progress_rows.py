"""What the progress display says of a timed case that has just ended."""

from atomicbench.report import result_phrases as phrases
from atomicbench.results.run import Case, Run


def figures(run: Run, case: Case) -> str:
    unit = phrases.rate_unit([run])
    digits = phrases.digits_for(case, unit)
    return ", ".join(
        f"{result.backend} {phrases.figure(result, unit, with_unit=True, quote=str, digits=digits)}"
        for result in case.results
    )


def figures_and_verdicts(run: Run, case: Case) -> str:
    verdicts = (phrases.verdict(case, result, str) for result in case.results[1:])
    return "; ".join(filter(None, [figures(run, case), *verdicts]))
