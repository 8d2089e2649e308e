"""The table of a sweep or a probe: a row for each case, or a swept axis going across."""

import math
from collections.abc import Sequence
from typing import Any

from atomicbench import units
from atomicbench.options.settings import Output
from atomicbench.report import axis_labels, causes
from atomicbench.report import result_phrases as phrases
from atomicbench.report.gate_marks import GateMarks
from atomicbench.report.markup import (
    FAILURE_WEIGHT,
    Footnotes,
    Group,
    leading_table,
    paragraphs,
    plain,
    table,
)
from atomicbench.report.order_costs import OrderCosts
from atomicbench.report.workload_lines import percent
from atomicbench.results import statistics
from atomicbench.results.run import DEFAULT_PARAMS, Case, Run, baseline_of, launch_of
from atomicbench.results.verdicts import ratio_between, threshold_of, winner_floor
from atomicbench.workload.elements import ELEMENTS

MIN_GRID_CASES = 7  # more than one line of it


def grouped(cases: Sequence[Case], axes: Sequence[str]) -> dict[tuple[Any, ...], list[Case]]:
    """The cases that have the same values on these axes, under those values."""
    groups: dict[tuple[Any, ...], list[Case]] = {}
    for case in cases:
        values = DEFAULT_PARAMS | axis_labels.axes_of(case)
        groups.setdefault(tuple(values.get(axis) for axis in axes), []).append(case)
    return groups


def best_block_sizes(run: Run, cases: Sequence[Case], backend: str) -> list[int]:
    """The fastest block size, then every size that is not clearly slower.

    The cases differ only in block size, so their samples took turns and can be paired.
    """
    timed = {
        case.params["block_size"]: result
        for case in cases
        if (result := case.result(backend)) and result.value
    }
    if not timed or any(launch_of(result).launch_bound for result in timed.values()):
        return []
    best = min(timed, key=lambda size: timed[size].value or 0)
    sizes = [best]
    for size, result in timed.items():
        ratio = ratio_between(cases[0], result, timed[best])
        verdict = statistics.verdict(ratio, threshold_of(run), winner_floor(cases[0]))
        if size != best and verdict != "slower":
            sizes.append(size)
    return sizes


class TimingTable:
    """`text` is the table. Its other attributes say what the lines below must explain."""

    def __init__(
        self,
        runs: Sequence[Run],
        output: Output,
        marks: Sequence[GateMarks] = (),
        cost_axes: Sequence[str] = (),
    ) -> None:
        """`marks` has one for each run, if there is a gate. `cost_axes` are for `OrderCosts`."""
        self.runs, self.with_bytes, self._cost_axes = runs, output.bytes, cost_axes
        self._marks = marks or [GateMarks() for _ in runs]
        cases = [case for run in runs for case in run.cases]
        self.unit = phrases.rate_unit(runs)
        self.footnotes = Footnotes()
        self.axes = _axes_in_table(runs)
        self.common_notes = _common_notes(cases)
        shares = {percent(r.changed) for c in cases for r in c.results if r.changed is not None}
        self.shows_changed = len(shares) > 1
        self.common_changed = shares.pop() if len(shares) == 1 else None
        wants_rows = len(runs) > 1 or output.bytes or output.all_rows
        self.has_grid = (
            not wants_rows
            and set(self.axes) == {"type", "op"}
            and sum(map(self._fits_grid, cases)) >= MIN_GRID_CASES
        )
        self.has_intervals = False  # until a cell gets one
        self.text = self._text()

    def _text(self) -> str:
        if len(self.runs) == 1 and (across := axis_labels.across(self.runs[0])):
            return leading_table(self._rows_across(across))
        groups = self._rows_by_case()
        if not self.has_grid:
            return leading_table(groups)
        groups.sort(key=lambda group: -group[0])
        return paragraphs([groups and leading_table(groups), self._grid()])

    def _fits_grid(self, case: Case) -> bool:
        """Whether the case's row would say no more than one rate does. A grid is of one run."""
        if all(result.status == "unsupported" for result in case.results):
            return True
        rivals, (gate,) = case.results[1:], self._marks
        if not rivals or causes.cause(case) or gate.has(case):
            return False
        return all(
            r.value and (r.verdict == "same" or phrases.is_unchanged(case, r)) for r in rivals
        )

    def _grid(self) -> str:
        """The baseline's rates over types × operations, for the cases that have no row."""
        (run,) = self.runs
        timed = [case for case in run.cases if self._fits_grid(case) and case.results[0].value]
        if not timed:
            return ""
        cells: dict[str, dict[str, str]] = {}
        for case in run.cases:
            element, op = plain(case.params.get("type")), plain(case.params.get("op"))
            cells.setdefault(element, {})[op] = self._grid_cell(case)
        blank = {"", "unsupported"}
        ops = {op for row in cells.values() for op, cell in row.items() if cell not in blank}
        rows = [
            {"type": element} | {op: cell for op, cell in row.items() if op in ops}
            for element, row in cells.items()
            if set(row.values()) - blank
        ]
        baseline = plain(timed[0].results[0].backend)
        title = (
            f"Where they are the same, these are the rates of {baseline} in {self.unit} "
            "(`--all-rows` gives each case a row):"
        )
        return paragraphs([title, table(rows)])

    def _grid_cell(self, case: Case) -> str:
        if not self._fits_grid(case):
            return ""
        if not case.results[0].value:
            return "unsupported"
        return f"{phrases.figure(case.results[0], self.unit)} {self._note_marks(case)}".strip()

    def _note_marks(self, case: Case) -> str:
        notes = phrases.notes_of(case)
        if not self._is_in_grid(case):  # there it would only confirm the verdict
            notes += phrases.identical_code_notes(case)
        return self.footnotes.mark(note for note in notes if note not in self.common_notes)

    def _is_in_grid(self, case: Case) -> bool:
        return self.has_grid and self._fits_grid(case)

    def _weight(self, case: Case, costs: OrderCosts, gate: GateMarks) -> float:
        """How much a case has to say: failures first, then the larger differences."""
        gaps = [abs(math.log(r.ratio or 1)) for r in case.results if phrases.has_winner(r)]
        weight = max([*gaps, math.log(costs.largest(case) or 1)])
        if any(result.failed for result in case.results) or gate.has(case):
            weight += FAILURE_WEIGHT
        return weight

    def _cells(self, case: Case, costs: OrderCosts, gate: GateMarks) -> dict[str, str]:
        """All that the table says of one case, by heading."""
        cells, digits = {}, phrases.digits_for(case, self.unit)
        for result in case.results:
            heading = plain(result.backend)
            if phrases.unit_of(result, self.unit) == self.unit:
                heading += f" ({self.unit})"
            cells[heading] = phrases.figure(result, self.unit, digits=digits)
        for result in case.results[1:]:
            pair = f"{plain(result.backend)} against {plain(baseline_of(case, result).backend)}"
            cells["verdict" if len(case.results) == 2 else pair] = phrases.verdict(case, result)
        cells["gate"] = " / ".join(filter(None, (gate.of(case, r) for r in case.results)))
        cells |= costs.cells(case)
        if costs.has_interval(case) or any(phrases.shows_interval(case, r) for r in case.results):
            self.has_intervals = True
        cells["why"] = "; ".join(filter(None, [costs.cause(case), causes.cause(case)]))
        if self.shows_changed:
            shares = [percent(result.changed) for result in case.results]
            cells["changed"] = shares[0] if len(set(shares)) == 1 else " / ".join(shares)
        if self.with_bytes:
            cells |= _byte_cells(case)
        cells["notes"] = self._note_marks(case)
        return cells

    def _rows_by_case(self) -> list[Group]:
        """A row for each case. Several runs share a row where they have the same case."""
        rows: dict[tuple[Any, ...], dict[str, str]] = {}
        weights: dict[tuple[Any, ...], float] = {}
        names = phrases.run_names(self.runs)
        for name, run, gate in zip(names, self.runs, self._marks, strict=True):
            prefix = f"{plain(name)}: " if len(self.runs) > 1 else ""
            costs = OrderCosts(run, self._cost_axes)
            with_row = [case for case in run.cases if not self._is_in_grid(case)]
            for values, cases in grouped(with_row, self.axes).items():
                for repeat, case in enumerate(cases):
                    key = (*values, repeat)
                    row = rows.setdefault(key, _labels(self.axes, values))
                    for heading, cell in self._cells(case, costs, gate).items():
                        row[prefix + heading] = cell
                    weights[key] = max(weights.get(key, 0), self._weight(case, costs, gate))
        return [(weights[key], [row]) for key, row in rows.items()]

    def _rows_across(self, across: str) -> list[Group]:
        """A column for each value of `across`. What would be a case's columns become rows."""
        (run,), (gate,) = self.runs, self._marks
        axes, costs = (
            [axis for axis in self.axes if axis != across],
            OrderCosts(run, self._cost_axes),
        )
        prefix = "" if across == "measure" else f"{axis_labels.heading(across)} "
        groups: list[Group] = []
        for values, cases in grouped(run.cases, axes).items():
            lines: dict[str, dict[str, str]] = {}
            for case in cases:
                value = axis_labels.axis_value(across, axis_labels.axes_of(case)[across])
                for title, cell in self._cells(case, costs, gate).items():
                    lines.setdefault(title, {})[prefix + plain(value)] = cell
            if across == "block_size":  # the first lines are the backends' rates
                for line, result in zip(lines.values(), cases[0].results, strict=False):
                    line["best"] = _best_cell(best_block_sizes(run, cases, result.backend))
            self._move_common_cause_to_notes(lines)
            rows = [
                _labels(axes, values) | {" ": title} | line
                for title, line in lines.items()
                if any(line.values())
            ]
            groups.append((max(self._weight(case, costs, gate) for case in cases), rows))
        return groups

    def _move_common_cause_to_notes(self, lines: dict[str, dict[str, str]]) -> None:
        """A cause that is the same all along its line is said once, as a note."""
        cause, *others = set(lines["why"].values())
        if others:
            return
        del lines["why"]
        if cause:
            column, marks = next(iter(lines["notes"].items()))
            lines["notes"][column] = f"{marks} {self.footnotes.mark([cause])}".strip()


def _axes_in_table(runs: Sequence[Run]) -> list[str]:
    swept = list(dict.fromkeys(axis for run in runs for axis in axis_labels.swept(run)))
    if len(runs) == 1:
        return swept
    # Two runs of one case each sweep nothing, and can still be of different types or operations.
    varying = axis_labels.varying(axis_labels.axes_of(case) for run in runs for case in run.cases)
    return [axis for axis in varying if axis in swept or axis in axis_labels.NAMING_AXES]


def _common_notes(cases: Sequence[Case]) -> list[str]:
    """The notes of every case that has a figure. They are said once, below the table."""
    timed = [case for case in cases if any(result.value for result in case.results)] or cases
    first, *others = (phrases.notes_of(c) + phrases.identical_code_notes(c) for c in timed)
    return [note for note in first if all(note in notes for notes in others)]


def _labels(axes: Sequence[str], values: Sequence[Any]) -> dict[str, str]:
    return axis_labels.cells(dict(zip(axes, values, strict=True)), axes)


def _best_cell(sizes: Sequence[int]) -> str:
    if len(sizes) > 1:
        return f"{sizes[0]} (ties: {', '.join(map(str, sizes[1:]))})"
    return str(sizes[0]) if sizes else ""


def _byte_cells(case: Case) -> dict[str, str]:
    """As in RAJAPerf, the read and written columns include the modify-written bytes."""
    counts = next(filter(None, (launch_of(r).bytes for r in case.results)), None)
    element = ELEMENTS.get(case.params.get("type", ""))
    if counts is None or counts.touched is None or element is None:
        return {}
    about = "≈" if counts.estimate else ""
    sizes = {
        "read": counts.read + counts.modify_written,
        "written": counts.written + counts.modify_written,
        "atomic": counts.atomic_modify_written,
        "traffic": counts.traffic,
        "touched": counts.touched,
    }
    rates = (units.figure(2 * element.size / r.value) if r.value else "–" for r in case.results)
    return {
        **{f"bytes {name}": about + units.size(int(size)) for name, size in sizes.items()},
        "fits in": plain(counts.fits or ""),
        "requested (GB/s)": " / ".join(rates),
    }
