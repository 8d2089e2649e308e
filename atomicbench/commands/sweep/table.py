"""The report of a sweep."""

import statistics
from collections.abc import Iterator, Sequence

from atomicbench import units
from atomicbench.gate.conclusion import Conclusion
from atomicbench.options.settings import Output
from atomicbench.report import build_errors, findings, footer, legend, page, workload_lines
from atomicbench.report import result_phrases as phrases
from atomicbench.report.order_costs import OrderCosts
from atomicbench.report.timing_table import TimingTable
from atomicbench.results.run import Result, Run, backends_in, device_of, visits_of
from atomicbench.results.verdicts import CONTENDED_FLOOR, winner_floor

_COST_AXES = ("order", "scope")  # of these, the first that is swept gets a column of costs


def markdown(runs: Sequence[Run], output: Output, conclusions: Sequence[Conclusion]) -> str:
    body, axes_in_table = [], []
    if tabled := build_errors.with_a_table(runs):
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


def _opening(run: Run) -> Iterator[str]:
    yield from findings.statuses(run)
    if not run.cases:
        return
    yield OrderCosts(run, _COST_AXES).finding()
    yield from findings.winners(run)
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
    if device_of(run).kind == "cpu":
        yield from _cpu_cautions(run)


def _cpu_cautions(run: Run) -> Iterator[str]:
    """The first release took no visits, so its files get stronger warnings."""
    timed = [case for case in run.cases if any(result.samples for result in case.results)]
    if all(case.params.get("threads", 1) == 1 for case in run.cases):
        if any(_is_small_win(result) and not visits_of(result) for result in run.results()):
            yield (
                "On a shared machine, a small CPU difference can come and go between runs. "
                "Repeat the run before you act on one."
            )
    elif any(winner_floor(case) for case in timed):
        yield (
            "Contended CPU timings are chaotic. Those rows name a winner only past "
            f"{CONTENDED_FLOOR:.0%}, and hold for this build and run."
        )
    else:
        yield "With several threads a timing depends on where they run, so intervals are wide."


def _is_small_win(result: Result) -> bool:
    return phrases.has_winner(result) and phrases.gap(result.ratio or 1) < 1 + CONTENDED_FLOOR
