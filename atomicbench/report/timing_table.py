"""The table of a sweep or a probe: a row for each case, or a swept axis going across."""

import math
from collections.abc import Sequence
from typing import Any

from atomicbench import units
from atomicbench.report import axis_labels, causes
from atomicbench.report import result_phrases as phrases
from atomicbench.report.gate_line import Stops
from atomicbench.report.markup import (
    FAILURE_WEIGHT,
    Footnotes,
    Row,
    leading_table,
    paragraphs,
    plain,
    table,
)
from atomicbench.report.order_costs import OrderCosts
from atomicbench.report.workload_lines import percent
from atomicbench.results import statistics
from atomicbench.results.run import DEFAULT_PARAMS, Case, Result, Run, baseline_of, launch_of
from atomicbench.results.verdicts import estimate_of, threshold_of, winner_floor
from atomicbench.workload.elements import ELEMENTS

MIN_GRID_CASES = 7  # more than one line of it


def grouped(cases: Sequence[Case], axes: Sequence[str]) -> dict[tuple[Any, ...], list[Case]]:
    groups: dict[tuple[Any, ...], list[Case]] = {}
    for case in cases:
        found = DEFAULT_PARAMS | axis_labels.axes_of(case)
        groups.setdefault(tuple(found.get(axis) for axis in axes), []).append(case)
    return groups


def best_block_sizes(run: Run, cases: Sequence[Case], backend: str) -> list[int]:
    """The fastest size, then every size that is not clearly slower. Their samples took turns."""
    timed = [
        (result, case.params["block_size"])
        for case in cases
        if (result := case.result(backend)) and result.value
    ]
    if not timed or any(launch_of(result).launch_bound for result, _ in timed):
        return []
    best = min(timed, key=lambda pair: pair[0].value or 0)
    threshold = threshold_of(run)
    past = winner_floor(cases[0])

    def ties(result: Result) -> bool:
        ratio = estimate_of(cases[0], result, best[0])
        return statistics.verdict(ratio, threshold, past) != "slower"

    return [best[1], *(size for result, size in timed if size != best[1] and ties(result))]


class TimingTable:
    def __init__(self, runs: Sequence[Run], with_bytes: bool, all_rows: bool, stops: Stops) -> None:
        self._runs, self._with_bytes, self._stops = runs, with_bytes, stops
        self.unit = phrases.rate_unit(runs)
        self.footnotes = Footnotes()
        cases = [case for run in runs for case in run.cases]
        self._costs = {
            id(c): costs for run in runs for costs in [OrderCosts(run)] for c in run.cases
        }
        self._notes = {id(case): phrases.notes_of(case) for case in cases}
        first, *others = self._notes.values()
        everywhere = set(first).intersection(*others)
        self.common_notes = [note for note in first if note in everywhere]
        shares = {percent(r.changed) for c in cases for r in c.results if r.changed is not None}
        self.shows_changed = len(shares) > 1
        self.common_changed = shares.pop() if len(shares) == 1 else None
        self.across = axis_labels.across(runs[0]) if len(runs) == 1 else None
        self.axes = list(dict.fromkeys(axis for run in runs for axis in axis_labels.swept(run)))
        if len(runs) > 1:  # two runs of one case each can still be different cases
            everything = axis_labels.varying(map(axis_labels.axes_of, cases))
            self.axes = [
                axis for axis in everything if axis in (*self.axes, *axis_labels.NAMING_AXES)
            ]
        simple = len(runs) == 1 and {*self.axes} <= {"type", "op"} and not (with_bytes or all_rows)
        alike = [case for case in cases if self._is_alike(case)] if simple else []
        self.in_grid = alike if len(self.axes) == 2 and len(alike) >= MIN_GRID_CASES else []
        self._in_grid = {*map(id, self.in_grid)}

    def _is_alike(self, case: Case) -> bool:
        """Whether its row would say no more than one rate does."""
        if all(result.status == "unsupported" for result in case.results):
            return True
        same = (
            result.value and (result.verdict == "same" or phrases.is_unchanged(case, result))
            for result in case.results[1:]
        )
        stopped = any(self._stops.of(case, result) for result in case.results)
        return len(case.results) > 1 and all(same) and not (stopped or causes.cause(case))

    def __str__(self) -> str:
        groups = self._pivoted(self.across) if self.across else self._by_case()
        if not self.in_grid:
            return leading_table(groups)
        groups.sort(key=lambda group: -group[0])
        return paragraphs([groups and leading_table(groups), *self._grid()])

    def _grid(self) -> list[str]:
        rows: dict[str, dict[str, str]] = {}
        for case in self._runs[0].cases:
            first, name = case.results[0], plain(case.params.get("type"))
            cell = "above"
            if id(case) in self._in_grid and first.value:
                notes = [n for n in self._notes[id(case)] if n not in self.common_notes]
                cell = f"{phrases.figure(first, self.unit)} {self.footnotes.mark(notes)}".strip()
            elif id(case) in self._in_grid:
                cell = "unsupported"
            rows.setdefault(name, {"type": name})[plain(case.params.get("op"))] = cell
        whose = plain(self.in_grid[0].results[0].backend)
        title = f"Where they are the same, in {self.unit} as timed for {whose}:"
        lacking = "unsupported"
        kept = {op for row in rows.values() for op, cell in row.items() if cell != lacking}
        grid = [
            {op: cell for op, cell in row.items() if op in kept}
            for row in rows.values()
            if {*[*row.values()][1:]} != {lacking}
        ]
        return [title, table(grid)] if any(case.results[0].value for case in self.in_grid) else []

    def _weight(self, case: Case) -> float:
        """How much a case has to say: failures first, then the larger differences."""
        ratios = [abs(math.log(r.ratio or 1)) for r in case.results if phrases.has_winner(r)]
        ratios.append(math.log(self._costs[id(case)].weight(case) or 1))
        failed = any(r.failed or self._stops.of(case, r) for r in case.results)
        return FAILURE_WEIGHT * failed + max(ratios, default=0)

    def _key_cells(self, axes: Sequence[str], key: Sequence[Any]) -> dict[str, str]:
        cells = zip(axes, key, strict=True)
        return {
            plain(axis_labels.heading(a)): plain(axis_labels.axis_value(a, value))
            for a, value in cells
        }

    def _cells(self, case: Case) -> dict[str, str]:
        cells = {}
        for result in case.results:
            rated = phrases.unit_of(result, self.unit) == self.unit
            header = plain(result.backend) + (f" ({self.unit})" if rated else "")
            cells[header] = phrases.figure(result, self.unit)
        for result in case.results[1:]:
            pair = f"{plain(result.backend)} against {plain(baseline_of(case, result).backend)}"
            cells["verdict" if len(case.results) == 2 else pair] = phrases.verdict(case, result)
        cells["gate"] = " / ".join(filter(None, (self._stops.of(case, r) for r in case.results)))
        costs = self._costs[id(case)]
        cells |= costs.cells(case)
        cells["why"] = "; ".join(filter(None, [costs.cause(case), causes.cause(case)]))
        if self.shows_changed:
            shares = [percent(result.changed) for result in case.results]
            cells["changed"] = shares[0] if len(set(shares)) == 1 else " / ".join(shares)
        if self._with_bytes:
            cells |= _byte_cells(case)
        notes = (note for note in self._notes[id(case)] if note not in self.common_notes)
        return cells | {"notes": self.footnotes.mark(notes)}

    def _by_case(self) -> list[tuple[float, list[Row]]]:
        rows: dict[tuple[Any, ...], dict[str, str]] = {}
        weights: dict[tuple[Any, ...], float] = {}
        for name, run in zip(phrases.run_names(self._runs), self._runs, strict=True):
            prefix = f"{plain(name)}: " if len(self._runs) > 1 else ""
            for key, cases in grouped(run.cases, self.axes).items():
                for repeat, case in enumerate(c for c in cases if id(c) not in self._in_grid):
                    row = rows.setdefault((*key, repeat), self._key_cells(self.axes, key))
                    row |= {prefix + header: cell for header, cell in self._cells(case).items()}
                    weights[*key, repeat] = max(weights.get((*key, repeat), 0), self._weight(case))
        return [(weights[key], [row]) for key, row in rows.items()]

    def _pivoted(self, across: str) -> list[tuple[float, list[Row]]]:
        """What would be a case's cells become lines, so that each reads along the axis."""
        (run,) = self._runs
        axes = [axis for axis in self.axes if axis != across]
        prefix = "" if across == "measure" else f"{axis_labels.heading(across)} "
        groups = []
        for key, cases in grouped(run.cases, axes).items():
            lines: dict[str, dict[str, str]] = {}
            for case in cases:
                column = prefix + plain(
                    axis_labels.axis_value(across, axis_labels.axes_of(case)[across])
                )
                for line, cell in self._cells(case).items():
                    lines.setdefault(line, {})[column] = cell
            if across == "block_size":
                for cells, result in zip(lines.values(), cases[0].results, strict=False):
                    best, *ties = [*map(str, best_block_sizes(run, cases, result.backend))] or [""]
                    tied = f" (ties: {', '.join(ties)})" if ties else ""
                    cells["best"] = f"{best}{tied}"
            if len(set(lines["why"].values())) == 1:  # it holds for the whole line; say it once
                cause = next(iter(lines.pop("why").values()))
                if cause:
                    notes = lines["notes"]
                    first = next(iter(notes))
                    notes[first] = f"{notes[first]} {self.footnotes.mark([cause])}".strip()
            rows: list[Row] = [
                self._key_cells(axes, key) | {" ": line} | cells
                for line, cells in lines.items()
                if any(cells.values())
            ]
            groups.append((max(map(self._weight, cases)), rows))
        return groups


def _byte_cells(case: Case) -> dict[str, str]:
    """As in RAJAPerf, the read and written columns include the modify-written bytes."""
    counts = next(filter(None, (launch_of(r).bytes for r in case.results)), None)
    element = ELEMENTS.get(case.params.get("type", ""))
    if counts is None or counts.touched is None or element is None:
        return {}
    about, both = "≈" if counts.estimate else "", counts.modify_written
    sizes = {
        "read": counts.read + both,
        "written": counts.written + both,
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
