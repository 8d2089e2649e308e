"""The rate against a swept axis."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from atomicbench import units
from atomicbench.report import axis_labels
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import printable
from atomicbench.report.plot.panels import add_panels
from atomicbench.report.timing_table import grouped
from atomicbench.results.figures import own_estimate
from atomicbench.results.run import Case, Result, Run

MAX_TICKS = 12


def axis_of(run: Run, usual_axes: Sequence[str]) -> str | None:
    """The axis to draw along, or None for bars."""
    if axis := axis_labels.across(run, skip=["measure"]):
        return axis
    return next((axis for axis in usual_axes if axis in run.cases[0].params), None)


def draw(figure: Figure, runs: Sequence[Run], axis: str) -> tuple[int, int]:
    """A panel for each type and operation. Returns how many were drawn, and out of how many."""
    swept = dict.fromkeys(a for run in runs for a in axis_labels.swept(run) if a != axis)
    panel_axes = [a for a in swept if a in axis_labels.NAMING_AXES]
    line_axes = [a for a in swept if a not in panel_axes]
    unit = phrases.rate_unit(runs)
    names = phrases.run_names(runs) if len(runs) > 1 else [""]
    facets: dict[tuple[Any, ...], list[tuple[str, Case]]] = {}  # a panel's cases, with their runs
    for name, run in zip(names, runs, strict=True):
        cases = [case for case in run.cases if axis in axis_labels.axes_of(case)]
        for values, group in grouped(cases, panel_axes).items():
            facets.setdefault(values, []).extend((name, case) for case in group)
    panels = add_panels(figure, len(facets), 3.8, 3)
    styles: dict[str, int] = {}  # a line looks the same in every panel
    for panel, members in zip(panels, facets.values(), strict=False):
        cases = [case for _, case in members]
        places = _places(cases, axis)
        lines: dict[str, list[tuple[float, Result]]] = {}
        for run_name, case in members:
            x = places[axis_labels.axes_of(case)[axis]]
            for result in case.results:
                parts = [run_name, result.backend, axis_labels.case_name(case.params, line_axes)]
                if result.value:
                    label = printable(", ".join(filter(None, parts)))
                    lines.setdefault(label, []).append((x, result))
        for label, points in lines.items():
            _line(panel, points, unit, label, styles.setdefault(label, len(styles)))
        _label_axes(panel, axis, places, phrases.unit_of(cases[0].results[0], unit))
        title_axes = [a for a in axis_labels.NAMING_AXES if a != axis]
        panel.set_title(printable(axis_labels.case_name(cases[0].params, title_axes)))
    handles = {h.get_label()[1:]: h for panel in panels for h in panel.containers}
    figure.legend(
        handles.values(), handles, loc="outside lower center", ncols=min(3, len(handles) or 1)
    )
    return len(panels), len(facets)


def _places(cases: Sequence[Case], axis: str) -> dict[Any, float]:
    """Where each of the axis's values goes: numbers on a scale of doublings, words in order."""
    numbers = {axis_labels.axes_of(case)[axis]: case.params[axis] for case in cases}
    if all(isinstance(number, int) and number > 0 for number in numbers.values()):
        return {name: math.log2(number) for name, number in numbers.items()}
    return {name: at for at, name in enumerate(numbers)}


def _line(panel: Any, points: list[tuple[float, Result]], unit: str, name: str, style: int) -> None:
    xs, ys, errors = [], [], []
    for x, result in sorted(points, key=lambda point: point[0]):
        value, found = result.value or 0, own_estimate(result)
        ends = [value]
        if found and found.interval:  # the spread of its own samples, around the printed figure
            factors = [end / found.median for end in found.interval]  # on its time
            ends = [value / by if result.better == "higher" else value * by for by in factors]
        y, *bounds = (phrases.shown_value(result, v, unit) for v in (value, *ends))
        xs.append(x)
        ys.append(y)
        errors.append((max(0, y - min(bounds)), max(0, max(bounds) - y)))
    look = {"color": f"C{style}", "fillstyle": "none"}  # lines often coincide, so all else differs
    look |= {"marker": "oxs+^"[style % 5], "linestyle": ("-", "--")[style % 2]}
    # The space keeps matplotlib from hiding a label that starts with an underscore.
    panel.errorbar(xs, ys, np.transpose(errors), label=f" {name}", capsize=2, **look)


def _label_axes(panel: Any, axis: str, places: dict[Any, float], unit: str) -> None:
    ticks = list(places)[:: units.ceil_div(len(places), MAX_TICKS)]
    labels = [printable(axis_labels.axis_value(axis, tick)) for tick in ticks]
    crowded = sum(map(len, labels)) > 26
    panel.set_xticks([places[tick] for tick in ticks], labels, rotation=60 if crowded else 0)
    panel.set_xlabel(axis_labels.heading(axis))
    panel.set_ylabel(printable(unit))
    low, high = panel.dataLim.intervaly
    if high > 20 * low > 0:
        panel.set_yscale("log")
        panel.yaxis.set_major_locator(LogLocator())
        panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: units.figure(value, 1)))
        panel.yaxis.set_minor_formatter(NullFormatter())
    elif high > 0:
        panel.set_ylim(0, 1.1 * high)
    panel.grid(alpha=0.3)
