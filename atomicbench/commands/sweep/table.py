"""The report of a sweep."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

from atomicbench import units
from atomicbench.gate.conclusion import Conclusion
from atomicbench.options.settings import Output
from atomicbench.report import build_errors, findings, footer, legend, page, workload_lines
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import plain
from atomicbench.report.order_costs import OrderCosts
from atomicbench.report.timing_table import TimingTable
from atomicbench.results.run import Case, Run, backends_in, device_of
from atomicbench.results.verdicts import is_contended

_MAX_OPS_NAMED = 6
_COST_AXES = ("order", "scope")  # of these, the first that is swept gets a column of costs


def markdown(runs: Sequence[Run], output: Output, conclusions: Sequence[Conclusion]) -> str:
    body, axes_in_table = [], []
    shown = runs if output.all_rows else [*map(_without_untimed, runs, conclusions)]
    if tabled := build_errors.with_a_table(shown):
        marks = [conclusions[at].marks for at in tabled]
        table = TimingTable([*tabled.values()], output, marks, _COST_AXES)
        body, axes_in_table = legend.with_legend(table), table.axes
    return page.render(
        runs,
        title="Atomics on the",
        body=body,
        first_lines=[one.first_line for one in conclusions],
        opening=_opening,
        set_up=lambda run: footer.lines(run, _cautions(run), axes_in_table),
    )


def _is_untimed(case: Case) -> bool:
    """A gate only checks the cases whose code did not change."""
    return all(result.status == "ok" and result.value is None for result in case.results)


def _without_untimed(run: Run, conclusion: Conclusion) -> Run:
    kept = [case for case in run.cases if not _is_untimed(case) or conclusion.marks.has(case)]
    return replace(run, cases=kept)


def _untimed(run: Run) -> str:
    untimed = [case for case in run.cases if _is_untimed(case)]
    if not untimed:
        return ""
    names = dict.fromkeys(plain(case.params.get("op")) for case in untimed)
    ops = ", ".join(names) if len(names) <= _MAX_OPS_NAMED else f"{len(names)} operations"
    cases = units.plural(len(untimed), "case")
    return f"The code is unchanged in {cases} of {ops}, which got the checks and no timing."


def _opening(run: Run) -> Iterator[str]:
    yield from findings.statuses(run)
    if not run.cases:
        return
    yield OrderCosts(run, _COST_AXES).finding()
    yield from findings.winners(run)
    yield _untimed(run)
    if len(backends_in(run)) < 2:
        yield _median_rate(run)
    yield from findings.best_block_size_sentences(run)
    yield workload_lines.contention(run)


def _median_rate(run: Run) -> str:
    unit = phrases.rate_unit([run])
    rates = [phrases.shown_value(r, r.value, unit) for r in run.results() if r.value]
    if not rates:
        return ""
    median = units.figure(statistics.median(rates))
    return f"There is one backend, so no verdict. Its median rate is {median} {unit}."


def _cautions(run: Run) -> Iterator[str]:
    yield from footer.timing_cautions(run)
    if run.gaps.caution:
        yield run.gaps.caution
    elif device_of(run).kind == "cpu" and any(is_contended(case.params) for case in run.cases):
        yield "With several threads a timing depends on where they run, so intervals are wide."
