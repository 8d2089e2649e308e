"""Whether a change may go in. One set of rules serves a sweep, `inspect`, `check` and `compare`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from atomicbench.options import parsers
from atomicbench.results import code_changes
from atomicbench.results.doubts import BLOCK_SCOPE, UNCHECKED, doubt_of
from atomicbench.results.run import (
    UNTIMED,
    Case,
    Result,
    Run,
    backend_of,
    backends_in,
    baseline_of,
    code_of,
    is_identical,
    launch_of,
)

PASSED, FAILED, UNJUDGED = "passed", "failed", "unjudged"
NEW, ABSENT = "new", "absent"  # its baseline lacks it, and both do
IDENTICAL = "identical code"


class Ruling(NamedTuple):
    outcome: str
    reason: str = ""


class Finding(NamedTuple):
    params: dict[str, Any]
    backend: str
    outcome: str
    reason: str


MISSING = Ruling(UNJUDGED, "it is missing")
LAUNCH_BOUND = Ruling(UNJUDGED, "it is launch-bound")
_NEW_DOUBTS = {
    BLOCK_SCOPE: Ruling(FAILED, f"it is {BLOCK_SCOPE}"),
    UNCHECKED: Ruling(UNJUDGED, f"its {UNCHECKED}"),
}


@dataclass
class Gate:
    kind: str  # of run
    limit: float | None
    strict: bool  # whether what could not be judged fails
    complete: bool
    findings: list[Finding] = field(default_factory=list)

    @property
    def is_asked_for(self) -> bool:
        """Otherwise this is a plain `compare`, which fails only what broke."""
        return self.strict or self.limit is not None

    def having(self, outcome: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.outcome == outcome]

    @property
    def unseen(self) -> list[str]:
        """The backends of which no result was set against a baseline."""
        seen = {f.backend for f in self.findings if f.outcome not in (NEW, ABSENT)}
        return [
            name for name in dict.fromkeys(f.backend for f in self.findings) if name not in seen
        ]

    @property
    def passed(self) -> bool:
        if self.having(FAILED) or (self.is_asked_for and not self.complete):
            return False
        return not self.strict or not (self.having(UNJUDGED) or self.unseen or not self.findings)

    def on_time(self, ratio: float | None, interval: Any) -> Ruling:
        if self.limit is None:
            return Ruling(PASSED)
        if not (ratio and interval):
            return Ruling(UNJUDGED, "it has too few samples")
        if ratio > 1 + self.limit and interval[0] > 1:
            return Ruling(FAILED, f"it is over {self.limit * 100:g}% slower")
        if interval[1] > 1 + self.limit:
            return Ruling(UNJUDGED, f"its interval reaches past {self.limit * 100:g}%")
        return Ruling(PASSED)

    def rule(self, before: Result | None, after: Result, time: Ruling) -> Ruling:
        """`time` counts only if both are `ok`, and the run is timed."""
        if after.failed:
            counts = self.is_asked_for or (before and not before.failed)
            return Ruling(FAILED if counts else ABSENT, _status("it", after))
        if before is None or before.status == "unsupported":
            return Ruling(NEW if after.status == "ok" else ABSENT)
        if after.status == "unsupported" and before.status == "ok":
            return Ruling(FAILED, "it is unsupported, and its baseline is not")
        if before.failed:
            # A limit asks for the code to be compared, and a baseline in error has none to show.
            lacks_code = self.limit is not None and before.status != "wrong"
            mended = self.kind == "check" and after.status == "ok" and not lacks_code
            return Ruling(PASSED if mended else UNJUDGED, _status("its baseline", before))
        rulings = [*self._on_code(before, after), Ruling(PASSED) if self.kind in UNTIMED else time]
        return min(rulings, key=lambda ruling: (FAILED, UNJUDGED, PASSED).index(ruling.outcome))

    def _on_code(self, before: Result, after: Result) -> Iterator[Ruling]:
        """What cannot be right always counts. What only costs more counts under a limit."""
        costs = self.limit is not None or (self.strict and self.kind != "check")
        if self.is_asked_for or self.kind in UNTIMED:
            yield from (Ruling(FAILED, fault) for fault in code_changes.new_faults(before, after))
        if costs:
            yield from (Ruling(FAILED, cost) for cost in code_changes.new_costs(before, after))
            unread = [not code_of(result).mechanism for result in (before, after)]
            if unread == [False, True] or (self.kind == "inspect" and any(unread)):
                yield Ruling(UNJUDGED, "its code was not read")
            if code_changes.other_spelling_changed(before, after):
                yield Ruling(UNJUDGED, "its code for `long` changed; add that to --types")
        if self.is_asked_for and (doubt := doubt_of(after)):
            yield Ruling(PASSED, doubt) if doubt == doubt_of(before) else _NEW_DOUBTS[doubt]


def _status(subject: str, result: Result) -> str:
    return f"{subject} is {'wrong' if result.status == 'wrong' else 'in error'}"


def gate_of(run: Run) -> Gate | None:
    """Each backend against its baseline in the same run, if the options ask for that."""
    limit, against = run.options.get("fail_above"), run.options.get("against")
    if not (limit or (against and run.kind == "check")):
        return None
    gate = Gate(run.kind, limit and parsers.fraction(parsers.percent(limit)), True, run.complete)
    twins = {r.backend: name for r in run.results() if (name := backend_of(r).baseline)}
    labels = backends_in(run)
    for case in run.cases:
        for label in labels:
            result = case.result(label)
            if label in (twins or labels[1:]):
                ruling = _in_case(gate, case, result) if result else MISSING
            elif result and result.failed and label not in twins.values():
                ruling = Ruling(FAILED, _status("it", result))
            else:
                continue
            gate.findings.append(Finding(case.params, label, *ruling))
    return gate


def _in_case(gate: Gate, case: Case, result: Result) -> Ruling:
    baseline = baseline_of(case, result)
    if baseline is result or backend_of(result).baseline not in (None, baseline.backend):
        return Ruling(UNJUDGED, "its baseline is missing")
    if (reason := backend_of(result).not_compared) and not result.failed:
        return Ruling(UNJUDGED, reason)
    time = gate.on_time(result.ratio, result.interval)
    if is_identical(result, baseline):
        time = Ruling(PASSED, IDENTICAL)
    elif any(launch_of(r).launch_bound for r in (result, baseline)):
        time = LAUNCH_BOUND
    return gate.rule(baseline, result, time)


def keys_of(gate: Gate) -> dict[str, Any]:
    """As JSON has it."""
    stopping = [*gate.having(FAILED), *gate.having(UNJUDGED)]
    return {"passed": gate.passed, "findings": [finding._asdict() for finding in stopping]}
