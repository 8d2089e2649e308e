"""Pictures: rate against a swept axis, or else over types × operations."""

import io
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from atomicbench import files
from atomicbench.errors import UsageError
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import printable
from atomicbench.report.plot import bars, curves
from atomicbench.results.run import UNTIMED, Run, device_of


def save(runs: Sequence[Run], path: Path, wait: bool = True) -> None:
    runs = [run for run in runs if run.cases]
    if not runs or runs[0].kind in UNTIMED:
        raise UsageError("--plot: there are no timings to draw; give a run that was timed")
    # A `$` in a label is text, and an SVG keeps its text as text.
    with matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none"}):
        figure = Figure(layout="constrained")
        axis = next(filter(None, map(curves.axis_of, runs)), None)
        shown, total = curves.draw(figure, runs, axis) if axis else bars.draw(figure, runs)
        devices = dict.fromkeys(
            f"{phrases.device_word(run)}: {printable(device_of(run).name)}" for run in runs
        )
        cut = f" (the first {shown} of {total} panels)" if shown < total else ""
        partial = "" if all(run.complete for run in runs) else " (incomplete)"
        figure.suptitle("; ".join(devices) + cut + partial)
        picture = io.BytesIO()
        figure.savefig(picture, format=path.suffix[1:].lower(), dpi=120)
    files.replace(path, picture.getvalue(), wait)
