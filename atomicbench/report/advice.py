"""The answer of `advise`: a sentence, what the keys are like, and a ranking."""

from collections.abc import Iterator
from itertools import pairwise

from atomicbench import units
from atomicbench.report import axis_labels
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import Footnotes, Row, bullets, folded, paragraphs, plain, table
from atomicbench.report.timing_table import grouped
from atomicbench.report.workload_lines import percent
from atomicbench.results.advice import Rival, choice, ranking, rival
from atomicbench.results.run import Case, Result, Run, advice_of, strategy_of
from atomicbench.results.verdicts import threshold_of
from atomicbench.workload.reductions import REDUCTIONS


def render(run: Run) -> str:
    if len(run.cases) == 1:
        return paragraphs([*_one(run, run.cases[0]), bullets(_legend(run))])
    axes = axis_labels.swept(run)
    each = [
        part
        for case in run.cases
        for part in (f"#### {plain(axis_labels.case_name(case.params, axes))}", *_one(run, case))
    ]
    overview = table([_overview(run, case) for case in run.cases])
    rankings = folded("Each case's ranking", paragraphs(each))
    return paragraphs([_changes(run), overview, rankings, bullets(_legend(run))])


def _one(run: Run, case: Case) -> list[str]:
    footnotes = Footnotes()
    rows = [_row(run, case, result, footnotes) for result in ranking(case.results)]
    return [" ".join(_answer(run, case)), _keys(case), table(rows), str(footnotes)]


def _rivals(run: Run, case: Case, chosen: Result) -> list[Rival]:
    others = (result for result in ranking(case.results) if result.value and result is not chosen)
    return [rival(case, result, chosen, threshold_of(run)) for result in others]


def _ties(rivals: list[Rival]) -> list[str]:
    return [plain(one.result.backend) for one in rivals if not one.is_beaten]


def _answer(run: Run, case: Case) -> Iterator[str]:
    chosen, baseline = choice(case), case.results[0]
    if chosen is None:
        yield "**No strategy has a figure.**"
        return
    name, rivals = plain(chosen.backend), _rivals(run, case, chosen)
    yield f"**{'Keep' if chosen is baseline else 'Use'} {name}.**"
    beaten = [one for one in rivals if one.is_beaten]
    named = [one for one in reversed(beaten) if one.result is baseline or one is beaten[0]]
    said = [
        f"{phrases.times(ratio.median)} faster than {plain(result.backend)}"
        f"{phrases.span(ratio.interval, turn=True)}"
        for result, ratio, _ in named
        if ratio
    ]
    if said:
        yield f"It is {', and '.join(said)}."
    if ties := _ties(rivals):
        yield f"It could not be told apart from {' or '.join(ties)}."
    own, usual = (strategy_of(result).atomics_issued for result in (chosen, baseline))
    if chosen is not baseline and own is not None and usual:
        yield f"It issued {own:,} atomics, where {plain(baseline.backend)} issued {usual:,}."


def _keys(case: Case) -> str:
    keys, (n, slots) = advice_of(case).keys, map(case.params.get, ("n", "array_size"))
    if not (keys and None not in vars(keys).values() and type(n) is type(slots) is int and slots):
        return ""
    return (
        f"Of the {n:,} keys, {keys.distinct:,} are distinct, and the hottest has "
        f"{percent(keys.hottest_share)}. A run of equal keys has "
        f"{units.figure(keys.mean_run or 0)} on average, and {percent(keys.warp_collisions)} of "
        f"the keys repeat one in their warp of 32. A copy of the array has {slots:,} slots to "
        f"clear and merge, which is {units.figure(slots / n, 2)} for each key."
    )


def _row(run: Run, case: Case, result: Result, footnotes: Footnotes) -> Row:
    unit, facts, ceiling = phrases.rate_unit([run]), strategy_of(result), advice_of(case).ceiling
    settings = (facts.settings or {}).items()
    named = (v if k == "function" else f"{k.replace('_', ' ')} {v}" for k, v in settings)
    issued, n = facts.atomics_issued, case.params.get("n")
    return {
        "strategy": plain(result.backend),
        unit: phrases.figure(result, unit),
        "time (ms)": units.figure(result.value * n / 1e6)
        if result.value and type(n) is int
        else "",
        "of ceiling": f"{units.figure(100 * ceiling / result.value, 2)}%"
        if ceiling and result.value
        else "",
        "verdict": phrases.verdict(case, result),
        "atomics": "" if issued is None else f"{issued:,}",
        "settings": plain(", ".join(map(str, named))),
        "notes": footnotes.mark(map(plain, result.notes)),
    }


def _winner(case: Case) -> str:
    chosen = choice(case)
    return plain(chosen.backend) if chosen else "none"


def _overview(run: Run, case: Case) -> Row:
    named, unit, chosen = axis_labels.axes_of(case), phrases.rate_unit([run]), choice(case)
    row = {
        plain(axis_labels.heading(axis)): plain(axis_labels.axis_value(axis, named.get(axis)))
        for axis in axis_labels.swept(run)
    }
    row |= {
        "use": f"**{_winner(case)}**",
        "ties": ", ".join(_ties(_rivals(run, case, chosen))) if chosen else "",
    }
    return row | {f"{plain(r.backend)} ({unit})": phrases.figure(r, unit) for r in case.results}


def _changes(run: Run) -> str:
    """Along the axis that a plot would have. A change between two that tie is none."""
    axes = axis_labels.swept(run)
    along = axis_labels.across(run) or axes[-1] if axes else ""
    others, said = [axis for axis in axes if axis != along], []
    for line in grouped(run.cases, others).values():
        for before, after in pairwise(line):
            if not (chosen := choice(after)):
                continue
            if _winner(before) not in (_winner(after), *_ties(_rivals(run, after, chosen))):
                where = plain(axis_labels.case_name(after.params, [*others, along]))
                said.append(f"from {_winner(before)} to {_winner(after)} at {where}")
    if said:
        return f"The winner changes {'; '.join(said)}."
    winners = [*dict.fromkeys(map(_winner, run.cases))]
    return (
        f"Use {' or '.join(winners)}, as the table says."
        if winners[1:]
        else f"In every case: {winners[0]}."
    )


def _legend(run: Run) -> Iterator[str]:
    yield (
        "A rate counts keys. Its time covers clearing, scattering and merging, but not allocating. "
        "The result was compared with NumPy's."
    )
    yield "The ceiling is the rate of reading the keys and the values, and doing nothing else."
    yield (
        "Brackets are 99% intervals over repeated visits; a winner needs "
        f"{plain(run.options.get('threshold', '2%'))}."
    )
    summed = {name for name, reduction in REDUCTIONS.items() if reduction.sums}
    if any(
        "float" in str(c.params.get("type")) and c.params.get("op") in summed for c in run.cases
    ):
        yield (
            "These values have exact sums. With yours, a float sum depends on its order, which "
            "differs between strategies and between runs."
        )
