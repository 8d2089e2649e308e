"""The report that goes into a pull request: what was found, the table, the notes, the machine."""

import re
from collections.abc import Iterator, Sequence

from atomicbench.commands.advise import table as advice
from atomicbench.commands.check import counter_examples
from atomicbench.commands.check import table as check_table
from atomicbench.commands.inspect import table as code_table
from atomicbench.commands.scan import table as scan
from atomicbench.errors import UsageError
from atomicbench.gate import first_line
from atomicbench.gate.rules import gate_of
from atomicbench.report import build_errors, findings, footer, hint_lines, workload_lines
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import bullets, paragraphs, plain
from atomicbench.report.timing_table import TimingTable
from atomicbench.results.run import Run, device_of

_INTERVAL = re.compile(r"\d–\d")
_TITLES = {
    "sweep": "Atomics on the",
    "advise": "Ways to scatter on the",
    "check": "Atomics checked on the",
    "inspect": "Atomics as compiled for the",
}


def render(runs: Sequence[Run], with_bytes: bool = False, all_rows: bool = False) -> str:
    if len({run.kind for run in runs}) != 1:
        raise UsageError("these runs are not of one kind; report each command's runs apart")
    if runs[0].kind == "scan":
        return paragraphs(scan.render(run, all_rows) for run in runs) + "\n"
    kind, names = runs[0].kind, _bold_names(runs)
    gates = [gate_of(run) for run in runs]
    parts = [
        _joined(name, first_line.render(gate))
        for name, gate in zip(names, gates, strict=True)
        if gate
    ]
    parts.append(_title(runs))
    for name, run in zip(names, runs, strict=True):
        found = _joined(*findings.sentences(run))
        if found or kind != "advise":
            parts.append(_joined(name, found))
    parts.append(build_errors.render(runs))

    # A backend that never built has had its paragraph, and gets no column.
    unbuilt = build_errors.never_built(runs)
    tabled, stops = [], []
    for run, gate in zip(runs, gates, strict=True):
        if (kept := build_errors.without(run, unbuilt)).cases:
            tabled.append(kept)
            stops.append(first_line.Stops(gate))
    axes_in_table: Sequence[str] = ()
    if tabled and kind == "inspect":
        parts += [code_table.summary(tabled), code_table.render(tabled, stops)]
    elif tabled and kind == "check":
        parts += [
            check_table.summary(runs),
            check_table.render(tabled),
            counter_examples.render(runs),
        ]
        if any(device_of(run).kind == "model" for run in runs):
            parts.append(counter_examples.LIMITS)
    elif tabled and kind == "advise":
        for name, run in zip(names, runs, strict=True):
            parts += [name, advice.render(run) if run.cases else ""]
        if len(tabled) > 1:
            table = TimingTable(tabled, with_bytes=False, all_rows=all_rows, stops=stops)
            parts += ["**Side by side**", str(table), str(table.footnotes)]
    elif tabled:
        table = TimingTable(tabled, with_bytes=with_bytes, all_rows=all_rows, stops=stops)
        text = str(table)
        legend = _legend(tabled, table, has_intervals=bool(_INTERVAL.search(text)))
        parts += [text, str(table.footnotes), bullets(legend)]
        axes_in_table = table.axes
    parts.append(hint_lines.render(runs))

    for name, run in zip(names, runs, strict=True):
        parts += [name or "**Set-up**", bullets(footer.lines(run, axes_in_table))]
    return paragraphs(parts) + "\n"


def _bold_names(runs: Sequence[Run]) -> list[str]:
    """What each run's paragraphs begin with. A run on its own needs no name."""
    if len(runs) == 1:
        return [""]
    return [f"**{plain(name)}**" for name in phrases.run_names(runs)]


def _joined(*sentences: str) -> str:
    return " ".join(sentence for sentence in sentences if sentence)


def _title(runs: Sequence[Run]) -> str:
    run = runs[0]
    what = _TITLES.get(run.kind) or f"Probe {plain(run.options.get('probe', run.kind))} on the"
    devices = "; ".join(dict.fromkeys(map(footer.device_title, runs)))
    title = f"### {what} {devices}"
    if len(runs) == 1 and (label := run.options.get("label")):
        title += f" ({plain(label)})"
    return title


def _legend(runs: Sequence[Run], table: TimingTable, has_intervals: bool) -> Iterator[str]:
    """The lines below a table of timings, which say how to read it."""
    yield from (f"All rows: {note}" for note in table.common_notes)
    if has_intervals:
        thresholds = " or ".join(dict.fromkeys(str(r.options.get("threshold", "2%")) for r in runs))
        yield (
            f"Brackets are 99% intervals, and a winner must be over {plain(thresholds)} faster. "
            "After `same` and `unclear` they give the time as a multiple of the baseline's."
        )
    yield from workload_lines.what_is_counted(runs)
    if table.shows_changed and table.has_grid:
        yield workload_lines.changed([case for run in runs for case in run.cases])
    elif table.shows_changed:
        yield "`changed` is the share of operations that changed their slot, for each backend."
    elif table.common_changed not in (None, "100%"):
        yield f"In every case, {table.common_changed} of the operations changed their slot."
    if table.with_bytes:
        yield "Bytes are for one pass, and ≈ marks an estimate. Requested is 2 × slot size × rate."
