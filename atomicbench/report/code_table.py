"""The table of an inspection, and its loops side by side."""

from collections.abc import Sequence
from itertools import zip_longest

from tabulate import tabulate

from atomicbench import units
from atomicbench.report import axis_labels, causes
from atomicbench.report import result_phrases as phrases
from atomicbench.report.gate_line import Stops
from atomicbench.report.markup import (
    FAILURE_WEIGHT,
    Footnotes,
    Row,
    block,
    leading_table,
    paragraphs,
    plain,
)
from atomicbench.results.doubts import BLOCK_SCOPE, doubt_of
from atomicbench.results.run import Case, Result, Run, baseline_of, code_of, is_identical

_COLUMNS = {
    "instruction": "instruction",
    "mechanism": "mechanism",
    "scope": "scope",
    "fences": "fences",
    "registers": "registers",
    "loop": "loop_length",
}


def _against(baseline: Result, result: Result) -> str:
    same_loop = code_of(result).same_loop
    if result is baseline or same_loop is None:
        return ""
    if is_identical(result, baseline):
        return "identical code"
    return "same" if same_loop else "differs"


def _weight(case: Case) -> float:
    odd = any(r.failed or code_of(r).mechanism in ("not-atomic", "other") for r in case.results)
    differs = any(code_of(r).same_loop is False for r in case.results)
    return FAILURE_WEIGHT * odd + 10 * bool(causes.differences(case)) + differs


def summary(runs: Sequence[Run]) -> str:
    cases = [case for run in runs for case in run.cases]
    differing = sum(bool(causes.differences(case)) for case in cases)
    unatomic = sum(code_of(r).mechanism == "not-atomic" for c in cases for r in c.results)
    counted = units.plural(len(cases), "case")
    text = f"Read {counted}."
    if len(cases[0].results) > 1:
        text = f"The backends' atomics differ in {differing} of {counted}."
    if unatomic:
        text += f" **No atomic was found in {units.plural(unatomic, 'kernel')}.**"
    others = sum(code_of(r).mechanism == "other" for case in cases for r in case.results)
    if others:
        text += (
            f" **In {units.plural(others, 'kernel')}, the atomics alone cannot do the operation.**"
        )
    if blocks := sum(doubt_of(r) == BLOCK_SCOPE for case in cases for r in case.results):
        text += f" **In {units.plural(blocks, 'kernel')}: {BLOCK_SCOPE}.**"
    return text


def render(runs: Sequence[Run], stops: Stops) -> str:
    axes = axis_labels.varying(case.params for run in runs for case in run.cases)
    footnotes, groups, listings = Footnotes(), [], []
    for name, run in zip(phrases.run_names(runs), runs, strict=True):
        for case in run.cases:
            key = {"run": plain(name)} if len(runs) > 1 else {}
            key |= {plain(axis_labels.heading(a)): plain(case.params.get(a, "")) for a in axes}
            rows: list[Row] = []
            for result in case.results:
                read = code_of(result)
                facts = {header: plain(getattr(read, k) or "") for header, k in _COLUMNS.items()}
                if "scope" in key:
                    facts = {"compiled scope" if h == "scope" else h: v for h, v in facts.items()}
                if result.status != "ok":
                    facts["instruction"] = result.status
                rest = {"rest of loop": _against(baseline_of(case, result), result)}
                rest["gate"] = stops.of(case, result)
                rest["notes"] = footnotes.mark(map(plain, result.notes))
                rows.append(key | {"backend": plain(result.backend)} | facts | rest)
            groups.append((_weight(case), rows))
            listings.append(_listing(case, axes))
    return paragraphs([leading_table(groups), str(footnotes), *listings])


def _listing(case: Case, axes: Sequence[str]) -> str:
    loops = {r.backend: loop for r in case.results if (loop := code_of(r).listing)}
    if not loops:
        return ""
    lines = list(zip_longest(*loops.values(), fillvalue=""))
    title = axis_labels.case_name(case.params, dict.fromkeys(["type", "op", *axes]))
    return f"#### {plain(title)}\n\n{block(tabulate(lines, list(loops), disable_numparse=True))}"
