"""The answer of `advise`: a sentence, what the keys are like, and a ranking."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from atomicbench import units
from atomicbench.commands.advise.options import SORT
from atomicbench.commands.advise.winner import Rival, choice, ranking, rival
from atomicbench.options.settings import Output
from atomicbench.report import axis_labels, build_errors, footer, page
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import Footnotes, Row, bullets, folded, paragraphs, plain, table
from atomicbench.report.timing_table import TimingTable, grouped
from atomicbench.report.workload_lines import percent
from atomicbench.results.run import (
    Case,
    Result,
    Run,
    advice_of,
    backends_in,
    context_of,
    strategy_of,
)
from atomicbench.results.verdicts import threshold_of
from atomicbench.workload.reductions import REDUCTIONS


def markdown(runs: Sequence[Run], output: Output) -> str:
    body = []
    if tabled := [*build_errors.with_a_table(runs).values()]:
        for name, run in zip(page.bold_names(runs), runs, strict=True):
            body += [name, render(run) if run.cases else ""]
    if len(tabled) > 1:
        side_by_side = TimingTable(tabled, replace(output, bytes=False))
        body += ["**Side by side**", side_by_side.text, str(side_by_side.footnotes)]
    return page.render(
        runs,
        title="Ways to scatter on the",
        body=body,
        set_up=lambda run: footer.lines(run, footer.timing_cautions(run)),
    )


def render(run: Run) -> str:
    legend = bullets(_legend(run))
    if len(run.cases) == 1:
        return paragraphs([*_case_paragraphs(run, run.cases[0]), legend])
    axes, each_case = axis_labels.swept(run), []
    for case in run.cases:
        each_case.append(f"#### {plain(axis_labels.case_name(case.params, axes))}")
        each_case += _case_paragraphs(run, case)
    overview = table([_overview_row(run, case) for case in run.cases])
    rankings = folded("Each case's ranking", paragraphs(each_case))
    return paragraphs([_where_the_winner_changes(run), overview, rankings, legend])


def _case_paragraphs(run: Run, case: Case) -> list[str]:
    footnotes = Footnotes()
    rows = [_ranking_row(run, case, result, footnotes) for result in ranking(case.results)]
    return [" ".join(_answer(run, case)), _about_keys(case), table(rows), str(footnotes)]


def _rivals(run: Run, case: Case, chosen: Result) -> list[Rival]:
    """The other strategies that have a figure, the fastest first."""
    others = (result for result in ranking(case.results) if result.value and result is not chosen)
    return [rival(case, result, chosen, threshold_of(run)) for result in others]


def _ties(rivals: list[Rival]) -> list[str]:
    return [plain(one.result.backend) for one in rivals if not one.is_beaten]


def _answer(run: Run, case: Case) -> Iterator[str]:
    """Sentences on what to use, and on how it compares with the baseline and the runner-up."""
    chosen, baseline = choice(case), case.results[0]
    if chosen is None:
        yield "**No strategy has a figure.**"
        return
    yield f"**{'Keep' if chosen is baseline else 'Use'} {plain(chosen.backend)}.**"
    rivals = _rivals(run, case, chosen)
    beaten = [one for one in rivals if one.is_beaten]
    margins = [
        f"{phrases.times(one.ratio.median)} faster than {plain(one.result.backend)}"
        f"{phrases.span(one.ratio.interval, turn=True)}"
        for one in reversed(beaten)
        if one.ratio and (one.result is baseline or one is beaten[0])
    ]
    if margins:
        yield f"It is {', and '.join(margins)}."
    if ties := _ties(rivals):
        yield f"It could not be told apart from {' or '.join(ties)}."
    own, usual = strategy_of(chosen).atomics_issued, strategy_of(baseline).atomics_issued
    if chosen is not baseline and own is not None and usual:
        yield f"It issued {own:,} atomics, where {plain(baseline.backend)} issued {usual:,}."


def _about_keys(case: Case) -> str:
    """A paragraph on the keys, or nothing if the case lacks one of its figures."""
    keys, n, slots = advice_of(case).keys, case.params.get("n"), case.params.get("array_size")
    if not (keys and type(n) is int and type(slots) is int and slots):
        return ""
    if None in (keys.distinct, keys.hottest_share, keys.mean_run, keys.warp_collisions):
        return ""
    sentences = [
        f"Of the {n:,} keys, {keys.distinct:,} are distinct, and the hottest has "
        f"{percent(keys.hottest_share)}.",
        f"A run of equal keys has {units.figure(keys.mean_run or 0)} on average, and "
        f"{percent(keys.warp_collisions)} of the keys repeat one in their warp of 32.",
        f"A copy of the array has {slots:,} slots to clear and merge, which is "
        f"{units.figure(slots / n, 2)} for each key.",
    ]
    if keys.dtype:
        sentences.append(f"The keys were timed as {plain(keys.dtype)}.")
    if (width := case.params.get("width", 1)) != 1:
        sentences.append(f"Each has a row of {plain(width)} values.")
    return " ".join(sentences)


def _ranking_row(run: Run, case: Case, result: Result, footnotes: Footnotes) -> Row:
    unit, facts = phrases.rate_unit([run]), strategy_of(result)
    n, ceiling = case.params.get("n"), advice_of(case).ceiling
    milliseconds = of_ceiling = ""
    if result.value and type(n) is int:
        milliseconds = units.figure(result.value * n / 1e6)
    if result.value and ceiling:
        of_ceiling = f"{units.figure(100 * ceiling / result.value, 2)}%"
    settings = [
        str(value) if name == "function" else f"{name.replace('_', ' ')} {value}"
        for name, value in (facts.settings or {}).items()
    ]
    return {
        "strategy": plain(result.backend),
        unit: phrases.figure(result, unit, digits=phrases.digits_for(case, unit)),
        "time (ms)": milliseconds,
        "of ceiling": of_ceiling,
        "verdict": phrases.verdict(case, result),
        "atomics": "" if facts.atomics_issued is None else f"{facts.atomics_issued:,}",
        "settings": plain(", ".join(settings)),
        "notes": footnotes.mark(map(plain, result.notes)),
    }


def _winner(case: Case) -> str:
    chosen = choice(case)
    return plain(chosen.backend) if chosen else "none"


def _overview_row(run: Run, case: Case) -> Row:
    values, unit, chosen = axis_labels.axes_of(case), phrases.rate_unit([run]), choice(case)
    row = {
        plain(axis_labels.heading(axis)): plain(axis_labels.axis_value(axis, values.get(axis)))
        for axis in axis_labels.swept(run)
    }
    row["use"] = f"**{_winner(case)}**"
    row["ties"] = ", ".join(_ties(_rivals(run, case, chosen))) if chosen else ""
    for result in case.results:
        row[f"{plain(result.backend)} ({unit})"] = phrases.figure(result, unit)
    return row


def _where_the_winner_changes(run: Run) -> str:
    """This follows the axis that a plot would have. Giving way to a tie is no change."""
    axes = axis_labels.swept(run)
    along = (axis_labels.across(run) or axes[-1]) if axes else ""
    other_axes, changes = [axis for axis in axes if axis != along], []
    for line in grouped(run.cases, other_axes).values():
        for before, after in pairwise(line):
            if not (chosen := choice(after)):
                continue
            if _winner(before) not in (_winner(after), *_ties(_rivals(run, after, chosen))):
                where = plain(axis_labels.case_name(after.params, [*other_axes, along]))
                changes.append(f"from {_winner(before)} to {_winner(after)} at {where}")
    if changes:
        return f"The winner changes {'; '.join(changes)}."
    winners = list(dict.fromkeys(map(_winner, run.cases)))
    if len(winners) > 1:
        return f"Use {' or '.join(winners)}, as the table says."
    return f"In every case: {winners[0]}."


def _legend(run: Run) -> Iterator[str]:
    built = context_of(run).backends.get("strategies")
    if built and str(built.compiler).startswith("numba "):  # and not numba-cuda
        yield (
            "A rate counts keys. Its time is a whole call of the emitted function, with its checks "
            "and allocations; a library's is the bare call. The result was compared with NumPy's."
        )
    else:
        yield (
            "A rate counts keys. Its time covers clearing, scattering and merging, but not "
            "allocating. The result was compared with NumPy's."
        )
    yield "The ceiling is the rate of reading the keys and the values, and doing nothing else."
    yield (
        "Brackets are 99% intervals over repeated visits; a winner needs "
        f"{plain(run.options.get('threshold', '2%'))}."
    )
    if any(map(_sums_floats, run.cases)):
        yield (
            "These values have exact sums. With yours, a float sum depends on its order, which "
            "differs between strategies and between runs."
        )
    if SORT in backends_in(run):
        yield (
            f"The result of {SORT} is the same on every run, to the last bit. Its time includes "
            f"sorting. To emit it though it did not win, give --backends {SORT}."
        )


def _sums_floats(case: Case) -> bool:
    reduction = REDUCTIONS.get(str(case.params.get("op")))
    return bool(reduction and reduction.sums and "float" in str(case.params.get("type")))
