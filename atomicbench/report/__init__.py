"""Runs as text and as pictures. Nothing here knows how a figure was measured."""

from collections.abc import Sequence

from atomicbench.options.settings import Output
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
    if format == "markdown":
        return markdown.render(listed, bytes, all_rows)
    export = {"json": exports.as_json, "csv": exports.as_csv, "gbench": exports.as_gbench}[format]
    return export(listed)
