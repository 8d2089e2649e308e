"""Runs as text and as pictures. Nothing here knows how a figure was measured."""

from collections.abc import Sequence
from pathlib import Path

from atomicbench import files
from atomicbench.errors import UsageError
from atomicbench.options.settings import Output
from atomicbench.results import figures
from atomicbench.results.run import Run


def render(
    runs: Run | Sequence[Run],
    format: str = "markdown",
    *,
    bytes: bool = False,
    all_rows: bool = False,
) -> str:
    """One run, or several side by side, as `markdown`, `json`, `csv` or `gbench`."""
    from atomicbench.report import exports, markdown

    listed = [runs] if isinstance(runs, Run) else list(runs)
    format = Output(format=format).format
    if format == "json":  # as it was saved
        return exports.as_json(listed)
    listed = [figures.derived(run) for run in listed]
    if format == "markdown":
        return markdown.render(listed, bytes, all_rows)
    export = {"csv": exports.as_csv, "gbench": exports.as_gbench}[format]
    return export(listed)


def require_picture_file(name: str, taken: Sequence[str | None] = ()) -> None:
    """Refuse a name that a plot cannot be saved under. `taken` are the command's other files."""
    files.require_writable(Path(name), "--plot", taken)
    if Path(name).suffix.lower() not in (".png", ".svg"):
        raise UsageError(f"--plot: {name} is no .png or .svg; give it one of those endings")
