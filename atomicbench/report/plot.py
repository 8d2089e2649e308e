"""Pictures: rate against a swept axis, or else the ratios over types × operations."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from atomicbench import files, units
from atomicbench.errors import UsageError
from atomicbench.report import words
from atomicbench.report.text import printable
from atomicbench.report.timing_table import grouped
from atomicbench.results.run import Case, Result, Run, backends_in, device_of
from atomicbench.results.statistics import estimate

MAX_PANELS = 36


def save(runs: Sequence[Run], path: Path) -> None:
    runs = [run for run in runs if run.cases]
    if not runs or runs[0].kind == "inspect":
        raise UsageError("--plot: there are no timings to draw; give a sweep or a probe")
    # A `$` in a label is text, and an SVG keeps its text as text.
    with matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none"}):
        figure = Figure(layout="constrained")
        axis = next(filter(None, (_along(run) for run in runs)), None)
        shown, total = _curves(figure, runs, axis) if axis else _ratios(figure, runs)
        devices = dict.fromkeys(
            f"{words.device_word(run)}: {printable(device_of(run).get('name'))}" for run in runs
        )
        cut = f" (the first {shown} of {total} panels)" if shown < total else ""
        partial = "" if all(run.complete for run in runs) else " (incomplete)"
        figure.suptitle("; ".join(devices) + cut + partial)
        picture = io.BytesIO()
        figure.savefig(picture, format=path.suffix[1:].lower(), dpi=120)
    files.replace(path, picture.getvalue())


def _along(run: Run) -> str | None:
    axis = words.across(run, skip=["measure"])
    if axis or run.kind == "sweep":
        return axis
    return next(
        (
            a
            for a in ("size_bytes", "threads", "blocks", "working_set_bytes", "scope")
            if a in run.cases[0].params
        ),
        None,
    )


def _panels(figure: Figure, count: int, width: float, height: float) -> list[Any]:
    columns = min(count, max(3, math.ceil(math.sqrt(count))))
    rows = -(-count // columns)
    figure.set_size_inches(max(7, columns * width), max(4, rows * height + 0.6))
    return [figure.add_subplot(rows, columns, at + 1) for at in range(count)]


def _ratios(figure: Figure, runs: Sequence[Run]) -> tuple[int, int]:
    """With one backend there are no ratios, and the cells show its rates."""
    pairs = [
        (name, run, backend)
        for name, run in zip(words.run_names(runs), runs, strict=True)
        for backend in backends_in(run)[1:] or backends_in(run)
    ]
    panels = _panels(figure, min(len(pairs), MAX_PANELS), 7, 4)
    ratios = [result.ratio for run in runs for result in run.results() if result.ratio]
    reach = max([2, *ratios, *(1 / ratio for ratio in ratios)])
    norm, colours = (
        LogNorm(1 / reach, reach),
        matplotlib.colormaps["RdBu_r"].with_extremes(bad="0.9"),
    )
    for panel, (name, run, backend) in zip(panels, pairs, strict=False):
        baseline, unit = backends_in(run)[0], words.rate_unit([run])
        types, ops = ([*dict.fromkeys(c.params[a] for c in run.cases)] for a in ("type", "op"))
        grid = np.full((len(types), len(ops)), np.nan)
        for case in run.cases:
            if result := case.result(backend):
                row, column = types.index(case.params["type"]), ops.index(case.params["op"])
                text, grid[row, column] = _cell(case, result, unit)
                dark = abs(math.log(grid[row, column])) > 0.6 * math.log(reach)
                style = {"ha": "center", "va": "center", "color": "white" if dark else "black"}
                panel.text(column, row, text, fontsize=9, **style)
        panel.imshow(grid, norm=norm, cmap=colours, aspect="auto")
        panel.set_xticks(range(len(ops)), ops)
        panel.set_yticks(range(len(types)), types)
        title = f"{backend} ({unit})" if backend == baseline else f"{backend} against {baseline}"
        panel.set_title(printable(f"{name}: {title}" if len(runs) > 1 else title))
    return len(panels), len(pairs)


def _cell(case: Case, result: Result, unit: str) -> tuple[str, float]:
    """The text, and the ratio that colours it. Only a winner gets a colour."""
    if result.verdict in (None, "baseline"):
        failed = case.results[0].status != "ok" and result.status == "ok"
        return "no baseline" if failed else words.figure(result, unit), math.nan
    if words.has_winner(result) and result.ratio:
        return f"{words.times(result.ratio)}\n{result.verdict}", result.ratio
    return str(result.verdict), 1


def _curves(figure: Figure, runs: Sequence[Run], axis: str) -> tuple[int, int]:
    others = [a for a in dict.fromkeys(a for run in runs for a in words.swept(run)) if a != axis]
    faceted = [a for a in others if a in ("type", "op", "measure")]
    lined = [a for a in others if a not in faceted]
    cases = [case for run in runs for case in run.cases if axis in words.axes_of(case)]
    facets = grouped(cases, faceted)
    owner = {
        id(c): name
        for name, run in zip(words.run_names(runs), runs, strict=True)
        for c in run.cases
    }
    panels, unit = _panels(figure, min(len(facets), MAX_PANELS), 3.8, 3), words.rate_unit(runs)
    styles: dict[str, int] = {}
    for panel, members in zip(panels, facets.values(), strict=False):
        places = _places(members, axis)
        lines: dict[str, list[tuple[float, Result]]] = {}
        for case in members:
            for result in case.results:
                parts = [owner[id(case)] * (len(runs) > 1), result.backend]
                name = ", ".join(filter(None, [*parts, words.case_name(case.params, lined)]))
                if result.value:
                    lines.setdefault(printable(name), []).append(
                        (places[words.axes_of(case)[axis]], result)
                    )
        for name, points in lines.items():
            _line(panel, points, unit, name, styles.setdefault(name, len(styles)))
        _label_axes(panel, axis, places, words.unit_of(members[0].results[0], unit))
        title = words.case_name(
            members[0].params, [a for a in ("type", "op", "measure") if a != axis]
        )
        panel.set_title(printable(title))
    handles = {h.get_label()[1:]: h for panel in panels for h in panel.containers}
    figure.legend(
        handles.values(), handles, loc="outside lower center", ncols=min(3, len(handles) or 1)
    )
    return len(panels), len(facets)


def _places(cases: Sequence[Case], axis: str) -> dict[Any, float]:
    """Numbers lie on a scale of doublings, and words in order."""
    numbers = {words.axes_of(case)[axis]: case.params[axis] for case in cases}
    if all(isinstance(number, int) and number > 0 for number in numbers.values()):
        return {name: math.log2(number) for name, number in numbers.items()}
    return {name: at for at, name in enumerate(numbers)}


def _line(panel: Any, points: list[tuple[float, Result]], unit: str, name: str, style: int) -> None:
    xs, ys, errors = [], [], []
    for x, result in sorted(points, key=lambda point: point[0]):
        value, found = result.value or 0, estimate(result.samples)
        ends = found.interval if found and found.interval else (value, value)
        y, *bounds = (words.shown_value(result, v, unit) for v in (value, *ends))
        xs.append(x)
        ys.append(y)
        errors.append((max(0, y - min(bounds)), max(0, max(bounds) - y)))
    look = {"color": f"C{style}", "fillstyle": "none"}  # lines often coincide, so all else differs
    look |= {"marker": "oxs+^"[style % 5], "linestyle": ("-", "--")[style % 2]}
    # The space keeps matplotlib from hiding a label that starts with an underscore.
    panel.errorbar(xs, ys, np.transpose(errors), label=f" {name}", capsize=2, **look)


def _label_axes(panel: Any, axis: str, places: dict[Any, float], unit: str) -> None:
    ticks = list(places)[:: -(-len(places) // 12)]
    labels = [printable(words.axis_value(axis, tick)) for tick in ticks]
    crowded = sum(map(len, labels)) > 26
    panel.set_xticks([places[tick] for tick in ticks], labels, rotation=60 * crowded)
    panel.set_xlabel(words.heading(axis))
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
