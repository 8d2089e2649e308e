"""Whether a change may go in. One set of rules serves a sweep, `inspect`, `check` and `compare`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from atomicbench.gate import code_changes
from atomicbench.options import parsers
from atomicbench.results.doubts import BLOCK_SCOPE, UNCHECKED, doubt_of
from atomicbench.results.run import (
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
NEW = "new"  # the baseline lacks the case
ABSENT = "absent"  # neither side has it
_WORST_FIRST = (FAILED, UNJUDGED, PASSED)
IDENTICAL = "identical code"


class Evidence(NamedTuple):
    """What a command's runs can show, besides machine code."""

    has_checks: bool  # whether an `ok` result was run and found right
    has_times: bool

    @property
    def is_only_checks(self) -> bool:
        return self.has_checks and not self.has_times


class Ruling(NamedTuple):
    """What a gate makes of one result, and why."""

    outcome: str
    reason: str = ""


class Finding(NamedTuple):
    """A ruling, with the case and the backend that it is about."""

    params: dict[str, Any]
    backend: str
    outcome: str
    reason: str


MISSING = Ruling(UNJUDGED, "it is missing")
LAUNCH_BOUND = Ruling(UNJUDGED, "it is launch-bound")
_UNKNOWN = Ruling(UNJUDGED, "the model could not decide it")
_NEW_DOUBTS = {
    BLOCK_SCOPE: Ruling(FAILED, f"it is {BLOCK_SCOPE}"),
    UNCHECKED: Ruling(UNJUDGED, f"its {UNCHECKED}"),
}


@dataclass
class Gate:
    """The rules that a run or a comparison is held to, and what they found."""

    evidence: Evidence
    limit: float | None  # --fail-above, as a fraction
    strict: bool  # whether what could not be judged fails
    complete: bool  # whether every case was run
    findings: list[Finding] = field(default_factory=list)

    @property
    def is_asked_for(self) -> bool:
        """Whether the user asked for a gate. A plain `compare` fails only what broke."""
        return self.strict or self.limit is not None

    def add(self, params: dict[str, Any], backend: str, ruling: Ruling) -> None:
        self.findings.append(Finding(params, backend, ruling.outcome, ruling.reason))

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
        if self.strict:
            return bool(self.findings) and not self.having(UNJUDGED) and not self.unseen
        return True

    def on_time(self, ratio: float | None, interval: Sequence[float] | None) -> Ruling:
        """Rule on a result's time over its baseline's."""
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
        """Rule on a result, given its baseline: first on their statuses, then on code and time.

        `time` is the ruling on its time. It counts only if both are `ok` and the run is timed.
        """
        if after.status == "unknown":
            return _UNKNOWN
        if after.failed:
            counts = self.is_asked_for or (before and not before.failed)
            return Ruling(FAILED if counts else ABSENT, _status("it", after))
        if before is None or before.status == "unsupported":
            return Ruling(NEW if after.status == "ok" else ABSENT)
        if after.status == "unsupported" and before.status == "ok":
            return Ruling(FAILED, "it is unsupported, and its baseline is not")
        if before.failed or before.status == "unknown":
            # A limit asks for the code to be compared, and only a wrong baseline is excused.
            lacks_code = self.limit is not None and before.status != "wrong"
            mended = self.evidence.is_only_checks and after.status == "ok" and not lacks_code
            return Ruling(PASSED if mended else UNJUDGED, _status("its baseline", before))
        rulings = list(self._on_code(before, after))
        rulings.append(time if self.evidence.has_times else Ruling(PASSED))
        return min(rulings, key=lambda ruling: _WORST_FIRST.index(ruling.outcome))

    def _on_code(self, before: Result, after: Result) -> Iterator[Ruling]:
        """Rule on the machine code.

        Code that cannot be right fails any gate. Code that only costs more fails where speed is
        asked about.
        """
        judges_cost = self.limit is not None or (self.strict and not self.evidence.is_only_checks)
        if self.is_asked_for or not self.evidence.has_times:
            yield from (Ruling(FAILED, fault) for fault in code_changes.new_faults(before, after))
        if judges_cost:
            yield from (Ruling(FAILED, cost) for cost in code_changes.new_costs(before, after))
            was_read, is_read = code_of(before).mechanism, code_of(after).mechanism
            if (was_read and not is_read) or (not self.evidence.has_checks and not was_read):
                yield Ruling(UNJUDGED, "its code was not read")
            if code_changes.other_spelling_changed(before, after):
                yield Ruling(UNJUDGED, "its code for `long` changed; add that to --types")
        if self.is_asked_for and (doubt := doubt_of(after)):
            yield Ruling(PASSED, doubt) if doubt == doubt_of(before) else _NEW_DOUBTS[doubt]


def _status(subject: str, result: Result) -> str:
    return f"{subject} is {'in error' if result.status == 'error' else result.status}"


def gate_of(run: Run, evidence: Evidence) -> Gate | None:
    """Each backend against its baseline in the same run, if the options ask for that."""
    limit, against = run.options.get("fail_above"), run.options.get("against")
    if not (limit or (against and evidence.is_only_checks)):
        return None
    fraction = parsers.fraction(parsers.percent(limit)) if limit else None
    gate = Gate(evidence, fraction, strict=True, complete=run.complete)
    # Under --against, by the label of each backend that has a baseline of its own.
    baselines = {r.backend: name for r in run.results() if (name := backend_of(r).baseline)}
    labels = backends_in(run)
    judged = list(baselines) or labels[1:]
    for case in run.cases:
        for label in labels:
            result = case.result(label)
            if label in judged:
                ruling = _in_case(gate, case, result) if result else MISSING
            elif not result or label in baselines.values():
                continue
            elif result.status == "unknown":
                ruling = _UNKNOWN
            elif result.failed:
                ruling = Ruling(FAILED, _status("it", result))
            else:
                continue
            gate.add(case.params, label, ruling)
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
    """The run's `gate` key in JSON: whether it passed, and the findings that stopped it."""
    stopping = [*gate.having(FAILED), *gate.having(UNJUDGED)]
    return {"passed": gate.passed, "findings": [finding._asdict() for finding in stopping]}
