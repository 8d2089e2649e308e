"""The ratios over types × operations, as coloured cells."""

import math
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import printable
from atomicbench.report.plot.panels import add_panels
from atomicbench.results.run import Case, Result, Run, backends_in


def draw(figure: Figure, runs: Sequence[Run]) -> tuple[int, int]:
    """Returns the panels drawn and wanted. With one backend, the cells show its rates."""
    pairs = [
        (name, run, backend)
        for name, run in zip(phrases.run_names(runs), runs, strict=True)
        for backend in backends_in(run)[1:] or backends_in(run)
    ]
    panels = add_panels(figure, len(pairs), 7, 4)
    ratios = [result.ratio for run in runs for result in run.results() if result.ratio]
    reach = max([2, *map(phrases.gap, ratios)])
    norm = LogNorm(1 / reach, reach)
    colours = matplotlib.colormaps["RdBu_r"].with_extremes(bad="0.9")
    for panel, (name, run, backend) in zip(panels, pairs, strict=False):
        baseline, unit = backends_in(run)[0], phrases.rate_unit([run])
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
        return "no baseline" if failed else phrases.figure(result, unit), math.nan
    if phrases.has_winner(result) and result.ratio:
        return f"{phrases.times(result.ratio)}\n{result.verdict}", result.ratio
    return str(result.verdict), 1
