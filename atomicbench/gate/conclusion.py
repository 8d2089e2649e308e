"""How a command ends: whether its run passed, and what its gate says."""

from dataclasses import dataclass, field
from typing import Any

from atomicbench.gate import account as accounts
from atomicbench.gate import first_line, headline
from atomicbench.gate.account import RESULT, Account, Outcome
from atomicbench.gate.rules import FAILED, UNJUDGED, Evidence, Gate, gate_of, keys_of
from atomicbench.report.gate_marks import GateMarks
from atomicbench.results.run import Run, case_key


@dataclass(frozen=True)
class Conclusion:
    passed: bool  # whether the command exits 0
    first_line: str = ""  # of the report, as markdown; empty unless there is a gate
    keys: dict[str, Any] | None = None  # what the run saves under `gate`
    marks: GateMarks = field(default_factory=GateMarks)


def of_backends(run: Run, evidence: Evidence) -> Conclusion:
    """The conclusion of the gate that the options ask for. With none, no result may have failed."""
    if gate := gate_of(run, evidence):
        return of_gate(gate)
    return Conclusion(passed=not any(result.failed for result in run.results()))


def of_gate(gate: Gate) -> Conclusion:
    cells = {}
    for outcome, cell in ((UNJUDGED, "**not judged**"), (FAILED, "**failed**")):
        for finding in gate.having(outcome):
            cells[case_key(finding.params), finding.backend] = cell
    line = first_line.render(gate) if gate.is_asked_for or not gate.passed else ""
    return Conclusion(gate.passed, line, keys_of(gate), GateMarks(cells))


def of_account(account: Account, on_pass: str) -> Conclusion:
    """`on_pass` is the first line if all passed: "**Passed.**" and what that shows, as markdown."""
    cells = {
        (case_key(item.params), item.name): cell
        for outcome, cell in ((Outcome.UNJUDGED, "**not judged**"), (Outcome.FAILED, "**failed**"))
        for item in account.having(outcome)
        if item.kind == RESULT
    }
    line = headline.render(account, on_pass)
    return Conclusion(account.passed, line, accounts.keys_of(account), GateMarks(cells))
