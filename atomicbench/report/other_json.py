"""Reading back the JSON that holds no run: a comparison, or an export for Google Benchmark."""

from typing import Any

from atomicbench import units
from atomicbench.errors import UsageError
from atomicbench.report.exports import csv_text, json_text
from atomicbench.report.markup import paragraphs, plain, table


def render(document: Any, format: str, path: str) -> str | None:
    """Returns None if the document is neither a comparison nor such an export."""
    try:
        if not isinstance(document, dict) or not (found := _rows(document)):
            return None
        title, rows = found
        if format == "markdown":
            cells = [{plain(key): _cell(value) for key, value in row.items()} for row in rows]
            return paragraphs([f"### {title}", cells and table(cells)]) + "\n"
        return csv_text(rows) if format == "csv" else json_text(document)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise UsageError(f"{path} is damaged; make it again from the saved runs") from None


def _rows(document: dict[str, Any]) -> tuple[str, list[dict[str, Any]]] | None:
    """The document's title and its table."""
    if document.get("format") == "atomicbench-comparison":
        changes = document["changes"]
        rows = [c["params"] | {k: v for k, v in c.items() if k != "params"} for c in changes]
        return "A saved comparison", rows
    if "benchmarks" in document and document.get("context", {}).get("executable") == "atomicbench":
        medians = (one for one in document["benchmarks"] if one["run_type"] == "aggregate")
        rows = [{"name": one["run_name"], "median (ns)": one["real_time"]} for one in medians]
        return "An export for Google Benchmark", rows
    return None


def _cell(value: Any) -> str:
    return (
        units.figure(value) if isinstance(value, float) else plain("" if value is None else value)
    )
