"""How a command ends: whether its run passed, and what its gate says."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from atomicbench import units
from atomicbench.gate import first_line, handed_over
from atomicbench.gate.account import RESULT, Account, Standing, keys_of
from atomicbench.gate.rules import SAME_SOURCES, Evidence, Terms, terms_of
from atomicbench.report.gate_marks import GateMarks
from atomicbench.report.markup import plain
from atomicbench.results.run import Run, case_key

_CELLS = {Standing.UNJUDGED: "**not judged**", Standing.FAILED: "**failed**"}


@dataclass(frozen=True)
class Conclusion:
    passed: bool  # whether the command exits 0
    first_line: str = ""  # of the report, as markdown; empty unless there is a gate
    keys: dict[str, Any] | None = None  # what the run saves under `gate`
    marks: GateMarks = field(default_factory=GateMarks)


def of_account(account: Account, on_pass: str) -> Conclusion:
    """`on_pass` is the first line if all passed: "**Passed.**" and what that shows, as markdown."""
    cells = {
        (case_key(item.params), item.name): cell
        for outcome, cell in _CELLS.items()
        for item in account.having(outcome)
        if item.kind == RESULT
    }
    line = first_line.render(account, on_pass)
    return Conclusion(account.passed, line, keys_of(account), GateMarks(cells))


def of_backends(run: Run, evidence: Evidence) -> Conclusion:
    """The conclusion of the gate that the options ask for. With none, no result may have failed."""
    if terms := terms_of(run, evidence):
        return of_results(handed_over.account_of(run, terms), terms)
    return Conclusion(passed=not any(result.failed for result in run.results()))


def of_results(account: Account, terms: Terms) -> Conclusion:
    """The conclusion of an account of results and their baselines."""
    concluded = of_account(account, " ".join(_what_a_pass_shows(account, terms)))
    return concluded if terms.is_gate or not account.passed else replace(concluded, first_line="")


def _what_a_pass_shows(account: Account, terms: Terms) -> Iterator[str]:
    rulings = Counter(item.ruling for item in account.having(Standing.PASSED))
    results = units.plural(rulings.total(), "result")
    if {ruling.code for ruling in rulings} == {SAME_SOURCES.code}:
        yield (
            "**Nothing was compared.** Both sides read the same bytes, so a change to a "
            "dependency or to the build was not judged."
        )
        if terms.evidence.has_checks:
            yield f"Of {results} checked, none is wrong."
        return
    yield f"**Passed.** Of {results} judged, {_shown(terms)}."
    for ruling, count in rulings.items():
        if ruling.reason:
            yield f"In {count:,}, {plain(ruling.reason)}."


def _shown(terms: Terms) -> str:
    costlier = "has costlier atomics than its baseline"
    if not terms.evidence.has_checks:
        return f"none {costlier}. Nothing was run or timed"
    if not terms.evidence.has_times:
        is_read = terms.judges_cost
        return f"none is wrong or {costlier}. Nothing was timed" if is_read else "none is wrong"
    if terms.limit is None:
        return f"none is wrong or {costlier}. No limit was set on time"
    return f"none is wrong, {costlier}, or is over {100 * terms.limit:g}% slower"
