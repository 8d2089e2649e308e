"""The table of an inspection, and its loops side by side."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from tabulate import tabulate

from atomicbench import units
from atomicbench.gate.conclusion import Conclusion
from atomicbench.report import axis_labels, build_errors, causes, page
from atomicbench.report import result_phrases as phrases
from atomicbench.report.gate_marks import GateMarks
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
from atomicbench.results.run import Case, Result, Run, baseline_of, code_of, device_of, is_identical


def markdown(runs: Sequence[Run], conclusions: Sequence[Conclusion]) -> str:
    body = []
    if tabled := build_errors.with_a_table(runs):
        kept = [*tabled.values()]
        body = [summary(kept), render(kept, [conclusions[at].marks for at in tabled])]
    first_lines = [one.first_line for one in conclusions]
    return page.render(
        runs, title="Atomics as compiled for the", body=body, first_lines=first_lines
    )


def progress_row(run: Run, case: Case) -> str:
    parts = []
    for result in case.results:
        shown = causes.mechanism(code_of(result), str) if result.status == "ok" else result.status
        parts.append(f"{result.backend} {shown}")
    return ", ".join(parts)


def summary(runs: Sequence[Run]) -> str:
    """In how many cases the backends differ, and how many kernels look unsound."""
    cases = [case for run in runs for case in run.cases]
    results = [result for case in cases for result in case.results]
    total = units.plural(len(cases), "case")
    text = f"Read {total}."
    if len(cases[0].results) > 1:
        differing = sum(1 for case in cases if causes.differences(case))
        text = f"The backends' atomics differ in {differing} of {total}."
    mechanisms = Counter(code_of(result).mechanism for result in results)
    if count := mechanisms["not-atomic"]:
        text += f" **No atomic was found in {units.plural(count, 'kernel')}.**"
    if count := mechanisms["other"]:
        kernels = units.plural(count, "kernel")
        text += f" **In {kernels}, the atomics alone cannot do the operation.**"
    if count := [doubt_of(result) for result in results].count(BLOCK_SCOPE):
        text += f" **In {units.plural(count, 'kernel')}: {BLOCK_SCOPE}.**"
    check = "check --device model" if device_of(runs[0]).kind == "cuda" else "check"
    return f"{text} Correctness was not judged; `atomicbench {check}` does that."


def render(runs: Sequence[Run], marks: Sequence[GateMarks]) -> str:
    """A row for each backend in each case, then the loops if they were asked for."""
    axes = axis_labels.varying(case.params for run in runs for case in run.cases)
    footnotes, groups, listings = Footnotes(), [], []
    for name, run, gate in zip(phrases.run_names(runs), runs, marks, strict=True):
        run_cell = {"run": plain(name)} if len(runs) > 1 else {}
        for case in run.cases:
            labels = run_cell | axis_labels.param_cells(case, axes)
            rows: list[Row] = [
                labels
                | _code_cells(result, "compiled scope" if "scope" in labels else "scope")
                | {
                    "rest of loop": _rest_of_loop(baseline_of(case, result), result),
                    "gate": gate.of(case, result),
                    "notes": footnotes.mark(map(plain, result.notes)),
                }
                for result in case.results
            ]
            groups.append((_weight(case), rows))
            listings.append(_listing(case, axes))
    return paragraphs([leading_table(groups), str(footnotes), *listings])


def _code_cells(result: Result, scope_heading: str) -> dict[str, str]:
    code = code_of(result)
    facts = {
        "backend": result.backend,
        "instruction": code.instruction if result.status == "ok" else result.status,
        "mechanism": code.mechanism,
        scope_heading: code.scope,
        "fences": code.fences,
        "registers": code.registers,
        "loop": code.loop_length,
    }
    return {heading: plain(fact or "") for heading, fact in facts.items()}


def _rest_of_loop(baseline: Result, result: Result) -> str:
    """Whether the instructions around the atomics are those of the baseline."""
    same_loop = code_of(result).same_loop
    if result is baseline or same_loop is None:
        return ""
    if is_identical(result, baseline):
        return "identical code"
    return "same" if same_loop else "differs"


def _weight(case: Case) -> float:
    """In a long table, unsound kernels lead, then different atomics, then different loops."""
    weight = 0
    if any(r.failed or code_of(r).mechanism in ("not-atomic", "other") for r in case.results):
        weight += FAILURE_WEIGHT
    if causes.differences(case):
        weight += 10
    if any(code_of(result).same_loop is False for result in case.results):
        weight += 1
    return weight


def _listing(case: Case, axes: Sequence[str]) -> str:
    loops = {r.backend: loop for r in case.results if (loop := code_of(r).listing)}
    if not loops:
        return ""
    lines = list(zip_longest(*loops.values(), fillvalue=""))
    title = axis_labels.case_name(case.params, dict.fromkeys(["type", "op", *axes]))
    return f"#### {plain(title)}\n\n{block(tabulate(lines, list(loops), disable_numparse=True))}"
