"""A comparison of two runs, as markdown, JSON or CSV."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from atomicbench import units
from atomicbench.gate.comparison import Change, Comparison
from atomicbench.report import axis_labels, footer
from atomicbench.report import result_phrases as phrases
from atomicbench.report.exports import csv_text, json_text
from atomicbench.report.markup import (
    FAILURE_WEIGHT,
    Footnotes,
    Row,
    bullets,
    code,
    leading_table,
    paragraphs,
    plain,
)
from atomicbench.results.figures import with_own_median
from atomicbench.results.records import UNKNOWN
from atomicbench.results.run import Run, code_of, context_of, named

MAX_UNMATCHED_NAMED = 10
_CODE_FACTS = {  # each with the word that goes before it
    "instruction": "",
    "scope": "scope ",
    "fences": "fences ",
    "registers": "registers ",
    "loop_length": "loop ",
}


def render(comparison: Comparison, format: str) -> str:
    if format == "markdown":
        return _markdown(comparison)
    if format == "csv":
        return csv_text(change.params | _record(change) for change in comparison.changes)
    document = {
        "format": "atomicbench-comparison",
        "version": 1,
        "control": comparison.control,
        "fail_above": comparison.terms.limit,
        "gate": comparison.conclusion.keys,
        "regressions": len(comparison.regressions),
        "moved_with_machine": comparison.moved_with_machine,
        "changes": [{"params": change.params} | _record(change) for change in comparison.changes],
        "unmatched": {
            side: [{"params": params, "backend": backend} for params, backend in alone]
            for side, alone in comparison.unmatched.items()
        },
        "differences": {key: [old, new] for key, old, new in comparison.differences},
    }
    return json_text(document, indent=1)


def _record(change: Change) -> dict[str, Any]:
    low, high = change.interval or (None, None)
    record: dict[str, Any] = {"backend": change.after.backend}
    for side, result in (("before", change.before), ("after", change.after)):
        record |= {side: with_own_median(result).value, f"{side}_status": result.status}
        record[f"{side}_mechanism"] = code_of(result).mechanism
    record |= {"ratio": change.ratio, "ratio_low": low, "ratio_high": high}
    return record | {
        "verdict": change.verdict,
        "regression": change.regression,
        "note": change.note,
    }


def _code_change(change: Change, fact: str, prefix: str = "") -> str:
    """One fact of the machine code as `old → new`, or nothing if it did not change."""
    old, new = getattr(code_of(change.before), fact), getattr(code_of(change.after), fact)
    if fact == "fences" and not change.before.gaps.lacks_fences:
        old, new = old or "none", new or "none"
    return f"{prefix}{plain(old)} → {plain(new)}" if old and new and old != new else ""


def _change_cell(change: Change, timed: bool) -> str:
    before, after = change.before.status, change.after.status
    if before != "ok" or after != "ok":
        return f"{before} → {after}"
    verdict = phrases.change(change.verdict, change.ratio, change.interval)
    mechanism = _code_change(change, "mechanism")
    if timed:
        return "; ".join(filter(None, [verdict, mechanism]))
    others = [_code_change(change, fact, prefix) for fact, prefix in _CODE_FACTS.items()]
    return "; ".join(filter(None, [mechanism, *others])) or verdict


def _weight(change: Change) -> float:
    """In a long table, regressions lead, and then the larger changes."""
    weight = FAILURE_WEIGHT if change.regression else 0.0
    if change.verdict not in ("same", "unclear"):
        weight += 1 + abs(math.log(change.ratio or 1))
    return weight


def _row(change: Change, axes: list[str], comparison: Comparison, footnotes: Footnotes) -> Row:
    timed, unit = comparison.terms.evidence.has_times, phrases.rate_unit([comparison.after])
    row = axis_labels.cells(named(change.params), axes)
    row["backend"] = plain(change.after.backend)
    for side, result in (("before", change.before), ("after", change.after)):
        if timed:
            row[side] = phrases.figure(with_own_median(result), unit, with_unit=True)
    row["change"] = _change_cell(change, timed)
    if change.regression:
        row["change"] += " **regression**"
    row["notes"] = footnotes.mark(_notes(change))
    return row


def _notes(change: Change) -> Iterator[str]:
    """A note says which run it is from, unless both have it."""
    if change.note:
        yield change.note
    before, after = phrases.own_notes(change.before), phrases.own_notes(change.after)
    yield from (note if note in after else f"before: {note}" for note in before)
    yield from (f"after: {note}" for note in after if note not in before)


def _title(before: Run, after: Run) -> str:
    devices = " → ".join(dict.fromkeys(map(footer.device_title, (before, after))))
    title = f"### What changed on the {devices}"
    old, new = before.options.get("label"), after.options.get("label")
    return f"{title} ({plain(old)} → {plain(new)})" if old and new else title


def _markdown(comparison: Comparison) -> str:
    changes, footnotes = comparison.changes, Footnotes()
    axes = ["type", "op", *axis_labels.varying(named(change.params) for change in changes)]
    groups = [
        (_weight(change), [_row(change, axes, comparison, footnotes)])
        for change in changes
        if change.verdict != "control"
    ]
    parts = [
        comparison.conclusion.first_line,
        _title(comparison.before, comparison.after),
        _summary(comparison),
        leading_table(groups),
        str(footnotes),
        bullets(_remarks(comparison, axes)),
    ]
    return paragraphs(parts) + "\n"


def _summary(comparison: Comparison) -> str:
    tally = Counter(change.verdict for change in comparison.changes if change.verdict != "control")
    counted = ", ".join(f"{number} {verdict}" for verdict, number in tally.most_common())
    text = f"Of {units.plural(tally.total(), 'result')}: {counted}."
    if moved := comparison.moved_with_machine:
        text = (
            f"**The machine changed: in {units.plural(moved, 'result')} every backend moved alike, "
            "so those were not judged. Add `--control` with a backend that did not change.** "
            + text
        )
    if regressions := len(comparison.regressions):
        return f"**{units.plural(regressions, 'regression')}.** {text}"
    return text


def _remarks(comparison: Comparison, axes: list[str]) -> Iterator[str]:
    """The lines below the table: how to read it, what is unmatched, and what else differs."""
    if comparison.terms.evidence.has_times:
        how = "The runs are not paired, so drift counts as change; `--control` removes it."
        if comparison.control:
            how = f"Each change is relative to {plain(comparison.control)} in the same run."
        yield (
            f"{how} A change is named past {comparison.drift:.0%}. Brackets are intervals; after "
            "`same` and `unclear` they give the time after over the time before."
        )
    for side, run in (("before", comparison.before), ("after", comparison.after)):
        if not run.complete:
            yield f"The run {side} is incomplete."
        if alone := comparison.unmatched[side]:
            every = [named(params) for params, _ in alone]
            every += [named(change.params) for change in comparison.changes]
            shown = dict.fromkeys([*axes, *axis_labels.varying(every)])
            names = [
                plain(f"{backend} in {axis_labels.case_name(params, shown)}")
                for params, backend in alone[:MAX_UNMATCHED_NAMED]
            ]
            more = len(alone) - len(names)
            rest = f"; and {more:,} more, which `--format json` lists" if more else ""
            yield f"Only in the run {side}: {'; '.join(names)}{rest}"
    for key, old, new in comparison.differences:
        what = key.replace("headers_digest", "headers").replace("digest", "file contents")
        yield f"Differs: {plain(what)}, {code(old)} → {code(new)}"
    runs = comparison.before, comparison.after
    digests = [build.headers_digest for run in runs for build in context_of(run).backends.values()]
    if UNKNOWN in digests or any(run.gaps.lacks_provenance for run in runs):
        yield "A run has not recorded its headers or indices, so those may differ."
    elif not comparison.differences:
        yield "The machine, the versions and the backends' files and headers are the same."
