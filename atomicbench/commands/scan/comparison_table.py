"""The report of `compare` on two scans, as markdown, JSON or CSV."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from atomicbench import units
from atomicbench.commands.scan import comparison, saved
from atomicbench.commands.scan.comparison import AtomicChange
from atomicbench.commands.scan.records import ScannedAtomic
from atomicbench.gate.account import Standing
from atomicbench.gate.conclusion import Conclusion
from atomicbench.gate.rules import Terms
from atomicbench.report.exports import csv_text, json_text
from atomicbench.report.markup import Row, bullets, code, leading_table, paragraphs, plain
from atomicbench.results.run import Run
from atomicbench.results.set_up import Difference, set_up_differences

_FACTS = ("mechanism", "instruction", "scope", "fences", "memory", "copies")
_MARKS = {
    Standing.FAILED: "**regression**",
    Standing.UNJUDGED: "**not judged**",
    Standing.PASSED: "",
}


def report(before: Run, after: Run, terms: Terms, format: str) -> tuple[str, Conclusion]:
    old, new = saved.inventory_of(before), saved.inventory_of(after)
    changes = comparison.changes_between(old, new, terms)
    concluded = comparison.conclude(changes, old, new, terms)
    differences = set_up_differences(before, after)
    if format == "markdown":
        return _markdown(changes, concluded, differences), concluded
    if format == "csv":
        return csv_text(_params(change.atomic) | _record(change) for change in changes), concluded
    document = {
        "format": "atomicbench-comparison",
        "version": 1,
        "fail_above": terms.limit,
        "gate": concluded.keys,
        "regressions": sum(map(_is_regression, changes)),
        "changes": [{"params": _params(change.atomic)} | _record(change) for change in changes],
        "differences": {key: [was, now] for key, was, now in differences},
    }
    return json_text(document, indent=1), concluded


def _is_regression(change: AtomicChange) -> bool:
    return change.ruling.outcome is Standing.FAILED


def _params(atomic: ScannedAtomic) -> dict[str, Any]:
    return {"file": atomic.file, "kernel": atomic.kernel, "arch": atomic.arch, "line": atomic.line}


def _record(change: AtomicChange) -> dict[str, Any]:
    record: dict[str, Any] = {
        f"{side}_{fact}": getattr(atomic, fact, None)
        for fact in _FACTS
        for side, atomic in (("before", change.before), ("after", change.after))
    }
    return record | {
        "verdict": change.verdict,
        "regression": _is_regression(change),
        "note": change.ruling.reason,
    }


def _markdown(
    changes: list[AtomicChange], concluded: Conclusion, differences: list[Difference]
) -> str:
    tally = Counter(change.verdict for change in changes)
    counted = ", ".join(f"{number:,} {verdict}" for verdict, number in tally.most_common())
    summary = f"Of {units.plural(len(changes), 'atomic')}: {counted}."
    if regressions := sum(map(_is_regression, changes)):
        summary = f"**{units.plural(regressions, 'regression')}.** {summary}"
    shown = [change for change in changes if change.verdict != "same"]
    shown.sort(key=lambda change: list(Standing).index(change.ruling.outcome))
    has_several_archs = len({change.atomic.arch for change in changes}) > 1
    groups = [(1.0, [_row(change, has_several_archs)]) for change in shown]
    parts = [
        concluded.first_line,
        "### What changed between the scans",
        summary if changes else "Neither scan has an atomic.",
        leading_table(groups) if groups else "",
        bullets(
            f"Differs: {plain(key)}, {code(was)} → {code(now)}" for key, was, now in differences
        ),
    ]
    return paragraphs(parts) + "\n"


def _row(change: AtomicChange, with_arch: bool) -> Row:
    return {
        "kernel": plain(change.atomic.short_name),
        "arch": plain(change.atomic.arch) if with_arch else "",
        "line": plain(change.atomic.place),
        "change": "; ".join(_what_changed(change)),
        "gate": _MARKS[change.ruling.outcome],
    }


def _what_changed(change: AtomicChange) -> Iterator[str]:
    if not (change.before and change.after):
        atomic = change.atomic
        yield f"{change.verdict}: {plain(atomic.mechanism or 'unknown')}"
        yield plain(atomic.instruction)
        yield f"scope {plain(atomic.scope)}"
        return
    for fact in _FACTS:
        absent = "none" if fact == "fences" else "unknown"
        was, now = (getattr(side, fact) or absent for side in (change.before, change.after))
        if was != now:
            heading = "" if fact in ("mechanism", "instruction") else f"{fact} "
            yield f"{heading}{plain(was)} → {plain(now)}"
