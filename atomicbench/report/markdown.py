"""The report that goes into a pull request: what was found, the table, the notes, the machine."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from atomicbench import units
from atomicbench.errors import UsageError
from atomicbench.report import (
    advice,
    axis_labels,
    build_errors,
    causes,
    check_table,
    code_table,
    footer,
    gate_line,
    workload_lines,
)
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import bullets, paragraphs, plain
from atomicbench.report.order_costs import OrderCosts
from atomicbench.report.timing_table import TimingTable, best_block_sizes, grouped
from atomicbench.results.gate import gate_of
from atomicbench.results.run import UNTIMED, Run, backends_in, baseline_of, visits_of

_TITLES = {
    "sweep": "Atomics on the",
    "advise": "Ways to scatter on the",
    "check": "Atomics checked on the",
    "inspect": "Atomics as compiled for the",
}


def render(runs: Sequence[Run], with_bytes: bool = False, all_rows: bool = False) -> str:
    if len({run.kind for run in runs}) != 1:
        raise UsageError("these runs are not of one kind; report each command's runs apart")
    names = [f"**{plain(name)}**" if len(runs) > 1 else "" for name in phrases.run_names(runs)]
    gates = [*map(gate_of, runs)]
    parts: list[object] = [
        f"{name} {gate_line.render(gate)}".lstrip()
        for name, gate in zip(names, gates, strict=True)
        if gate
    ]
    parts.append(_title(runs))
    parts += [
        " ".join(filter(None, [name, *found]))
        for name, run in zip(names, runs, strict=True)
        if (found := [*_findings(run)]) or run.kind != "advise"
    ]
    parts.append(build_errors.render(runs))
    unbuilt, stops = build_errors.never_built(runs), gate_line.Stops(gates)
    filled = [kept for run in runs if (kept := build_errors.without(run, unbuilt)).cases]
    shown: Sequence[str] = ()
    if filled and runs[0].kind == "inspect":
        parts += [code_table.summary(filled), code_table.render(filled, stops)]
    elif filled and runs[0].kind == "check":
        parts += [check_table.summary(runs), check_table.render(filled)]
    elif filled and runs[0].kind == "advise":
        for name, run in zip(names, runs, strict=True):
            parts += [name, run.cases and advice.render(run)]
        if len(filled) > 1:
            table = TimingTable(filled, False, all_rows, stops)
            parts += ["**Side by side**", str(table), str(table.footnotes)]
    elif filled:
        table = TimingTable(filled, with_bytes, all_rows, stops)
        parts += [str(table), str(table.footnotes), bullets(_legend(filled, table, with_bytes))]
        shown = table.axes
    for name, run in zip(names, runs, strict=True):
        parts += [name or "**Set-up**", bullets(footer.lines(run, shown))]
    return paragraphs(parts) + "\n"


def _title(runs: Sequence[Run]) -> str:
    run = runs[0]
    what = _TITLES.get(run.kind) or f"Probe {plain(run.options.get('probe', run.kind))} on the"
    devices = "; ".join(dict.fromkeys(map(footer.device_title, runs)))
    label = run.options.get("label") if len(runs) == 1 else None
    return f"### {what} {devices}" + (f" ({plain(label)})" if label else "")


def _findings(run: Run) -> Iterator[str]:
    if not run.complete:
        yield f"**Incomplete: the run stopped after {units.plural(len(run.cases), 'case')}.**"
    statuses = Counter(result.status for result in run.results())
    for status, text in (("wrong", "wrong"), ("error", "in error"), ("unsupported", "unsupported")):
        if number := statuses[status]:
            sentence = f"{units.plural(number, 'result')} {'is' if number == 1 else 'are'} {text}."
            yield sentence if status == "unsupported" else f"**{sentence}**"
    if run.kind in (*UNTIMED, "advise") or not run.cases:
        return
    yield OrderCosts(run).finding()
    others = backends_in(run)[1:]
    for other in others:
        yield from _pair_findings(run, other, name_pair=len(others) > 1)
    if not others:
        yield from _range(run)
    if axis_labels.across(run) == "block_size":
        yield from _block_size_findings(run)
    if run.kind == "sweep":
        yield workload_lines.contention(run)


def _pair_findings(run: Run, other: str, name_pair: bool) -> Iterator[str]:
    judged = [(case, r) for case in run.cases if (r := case.result(other)) and r.verdict]
    if not judged:
        return
    baseline = baseline_of(*judged[0]).backend
    tally = Counter(
        "identical" if phrases.is_unchanged(*pair) else pair[1].verdict for pair in judged
    )
    said = {
        "faster": f"{plain(other)} is faster",
        "slower": f"{plain(baseline)} is faster",
        "same": f"{plain(other)} and {plain(baseline)} are the same"
        if name_pair
        else "they are the same",
        "identical": "the code is identical",
        "unclear": f"{plain(other)} against {plain(baseline)} is unclear"
        if name_pair
        else "it is unclear",
    }
    if not (tally["faster"] or tally["slower"]):
        said["same"] = f"{plain(other)} and {plain(baseline)} are the same"
    counted = [f"{phrase} in {tally[key]}" for key, phrase in said.items() if tally[key]]
    yield f"Of {units.plural(len(judged), 'case')}, {', '.join(counted)}."
    won = [
        (phrases.gap(r.ratio), case, r)
        for case, r in judged
        if phrases.has_winner(r) and r.ratio and not phrases.is_unchanged(case, r)
    ]
    if won and len(judged) > 1:
        gap, case, result = max(won, key=lambda found: found[0])
        where, why = (
            plain(axis_labels.case_name(case.params, axis_labels.swept(run))),
            causes.cause(case),
        )
        yield (
            f"The widest gap is {where}, with {plain(phrases.winner(case, result))} "
            f"{phrases.times(gap)} faster{f' ({why})' if why else ''}."
        )
    doubted = Counter(doubt for _, case, r in won if (doubt := phrases.doubts(case, r)))
    for doubt, wins in doubted.items():
        yield f"**In {wins:,} of {units.plural(len(won), 'win')}, {doubt}.**"


def _range(run: Run) -> Iterator[str]:
    timed = [result for result in run.results() if result.value]
    if run.kind == "sweep" and timed:
        unit = phrases.rate_unit([run])
        rates = [phrases.shown_value(result, result.value or 0, unit) for result in timed]
        middle = units.figure(statistics.median(rates))
        yield f"There is one backend, so no verdict. Its median rate is {middle} {unit}."


def _block_size_findings(run: Run) -> Iterator[str]:
    groups = grouped(run.cases, [a for a in axis_labels.swept(run) if a != "block_size"]).values()
    sizes = list(dict.fromkeys(case.params["block_size"] for case in run.cases))
    for backend in backends_in(run):
        judged = [best for cases in groups if (best := best_block_sizes(run, cases, backend))]
        tally = Counter(size for best in judged for size in best)
        if judged:
            most = max(tally.values())
            leaders = ", ".join(str(size) for size in sizes if tally[size] == most)
            share = f" in {most} of {len(judged)} rows" if len(judged) > 1 else ""
            yield f"Best or tied block size for {plain(backend)}{share}: {leaders}."


def _legend(runs: Sequence[Run], table: TimingTable, with_bytes: bool) -> Iterator[str]:
    yield from (f"All rows: {note}" for note in table.common_notes)
    if any(result.interval for run in runs for result in run.results()):
        thresholds = " or ".join(dict.fromkeys(str(r.options.get("threshold", "2%")) for r in runs))
        visited = all(visits_of(r) for run in runs for r in run.results() if r.interval)
        source = "over repeated visits" if visited else "from paired samples"
        yield (
            f"Brackets are 99% intervals {source}; a winner needs {plain(thresholds)}. "
            "After `same` and `unclear` they give the time over the baseline's."
        )
    if table.in_grid:
        yield "`--all-rows` gives every case its row, with both rates and the interval."
    yield from workload_lines.what_is_counted(runs)
    if table.shows_changed and table.in_grid:
        yield workload_lines.changed([case for run in runs for case in run.cases])
    elif table.shows_changed:
        yield "`changed` is the share of operations that changed their slot, for each backend."
    elif table.common_changed:
        yield f"In every case, {table.common_changed} of the operations changed their slot."
    if with_bytes:
        yield "Bytes are for one pass, and ≈ marks an estimate. Requested is 2 × slot size × rate."
