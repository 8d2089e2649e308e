"""The lines below a table of timings, which say how to read it."""

from collections.abc import Iterator

from atomicbench.report import workload_lines
from atomicbench.report.markup import bullets, plain
from atomicbench.report.timing_table import TimingTable


def with_legend(table: TimingTable) -> list[str]:
    """The table, its notes and its legend."""
    return [table.text, str(table.footnotes), bullets(_lines(table))]


def _lines(table: TimingTable) -> Iterator[str]:
    runs = table.runs
    yield from (f"All rows: {note}" for note in table.common_notes)
    if table.has_intervals:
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
