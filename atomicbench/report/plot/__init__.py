"""Pictures: rate against a swept axis, or else over types × operations."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from atomicbench import files
from atomicbench.report import PLOT_MARK, is_foreign_picture
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import printable
from atomicbench.report.plot import bars, curves
from atomicbench.results.run import Run, device_of

# A `$` in a label is text, and an SVG keeps its text as text.
_STYLE: Any = {"text.parse_math": False, "svg.fonttype": "none"}


class Picture(Figure):
    """A figure that a notebook displays, though pyplot did not make it."""

    def encoded(self, format: str) -> bytes:
        picture = io.BytesIO()
        with matplotlib.rc_context(_STYLE):
            self.savefig(picture, format=format, dpi=120, metadata={"Description": PLOT_MARK})
        return picture.getvalue()

    def save(self, path: Path, wait: bool = True) -> None:
        data = self.encoded(path.suffix[1:].lower())
        if is_foreign_picture(path):
            files.refuse_and_write_beside(path, data, "--plot")
        files.replace(path, data, wait)

    def _repr_png_(self) -> bytes:
        return self.encoded("png")


def draw(runs: Sequence[Run], usual_axes: Sequence[str]) -> Picture:
    """Each run must have timed cases. `usual_axes` are drawn along even if none was swept."""
    with matplotlib.rc_context(_STYLE):
        figure = Picture(layout="constrained")
        axis = next(filter(None, (curves.axis_of(run, usual_axes) for run in runs)), None)
        shown, total = curves.draw(figure, runs, axis) if axis else bars.draw(figure, runs)
        devices = dict.fromkeys(
            f"{phrases.device_word(run)}: {printable(device_of(run).name)}" for run in runs
        )
        cut = f" (the first {shown} of {total} panels)" if shown < total else ""
        partial = "" if all(run.complete for run in runs) else " (incomplete)"
        figure.suptitle("; ".join(devices) + cut + partial)
    return figure
