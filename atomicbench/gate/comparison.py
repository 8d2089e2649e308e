"""What changed between two runs. They are not paired, so drift must not read as a change."""

from dataclasses import dataclass, field
from typing import Any

from atomicbench.errors import UsageError
from atomicbench.gate import code_changes
from atomicbench.gate.rules import (
    FAILED,
    LAUNCH_BOUND,
    MISSING,
    PASSED,
    UNJUDGED,
    Evidence,
    Gate,
    Ruling,
)
from atomicbench.results import statistics, verdicts
from atomicbench.results.run import (
    Case,
    Key,
    Result,
    Run,
    backends_in,
    case_key,
    clocks_of,
    code_of,
    device_of,
    launch_of,
)
from atomicbench.results.set_up import Difference, differences, library_versions, set_up_differences
from atomicbench.results.statistics import Estimate

# An interval knows only the noise within a run. These allow for what moves between runs.
DRIFT, DRIFT_WITH_CONTROL = 0.10, 0.05
MACHINE_CHANGED = "every backend moved alike, so the machine changed; add --control to judge them"
_PASSES = Ruling(PASSED)


@dataclass
class Change:
    """One backend in one case, as the two runs have it."""

    params: dict[str, Any]
    before: Result
    after: Result
    ratio: float | None = None  # time after over time before
    interval: tuple[float, float] | None = None
    verdict: str = "unclear"  # or faster, slower, same; changed, broken, fixed; control
    note: str = ""
    time: Ruling = _PASSES  # the gate's ruling on its time alone
    ruling: Ruling = _PASSES  # and on all of it

    @property
    def regression(self) -> bool:
        return self.ruling.outcome == FAILED


@dataclass
class Comparison:
    before: Run
    after: Run
    control: str | None
    gate: Gate
    changes: list[Change] = field(default_factory=list)
    unmatched: dict[str, list[tuple[dict[str, Any], str]]] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)

    @property
    def drift(self) -> float:
        return DRIFT_WITH_CONTROL if self.control else DRIFT

    @property
    def unjudged(self) -> int:
        """How many results moved with the machine, and so have no verdict."""
        return sum(change.note == MACHINE_CHANGED for change in self.changes)

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.regression]


def compare(
    before: Run,
    after: Run,
    evidence: Evidence,
    control: str | None,
    fail_above: float | None,
    strict: bool = False,
) -> Comparison:
    gate = Gate(evidence, fail_above, strict, before.complete and after.complete)
    comparison = Comparison(before, after, control, gate)
    comparison.differences = _differences(before, after)
    old, new = _by_case_and_backend(before), _by_case_and_backend(after)
    for name, mine, theirs in (("before", old, new), ("after", new, old)):
        alone = [pair for key, pair in mine.items() if key not in theirs]
        comparison.unmatched[name] = [(case.params, result.backend) for case, result in alone]
    by_case: dict[Key, list[Change]] = {}
    for (key, backend), (new_case, new_result) in new.items():
        if (key, backend) in old:
            old_case, old_result = old[key, backend]
            change = Change(new_case.params, old_result, new_result)
            _judge(change, old_case, new_case, comparison)
            comparison.changes.append(change)
            by_case.setdefault(key, []).append(change)
    for changes in by_case.values():
        _blame_the_machine(changes, comparison)
    if all(change.after.backend == control for change in comparison.changes):
        raise UsageError(
            "the runs have no case and backend in common"
            + (" but the control" if comparison.changes else "")
            + "; make both with the same options and backend names"
        )
    for change in comparison.changes:
        change.ruling = gate.rule(change.before, change.after, change.time)
        gate.add(change.params, change.after.backend, change.ruling)
    for entry, (case, result) in (old | new).items():
        if entry not in new:
            gate.add(case.params, result.backend, MISSING)
        elif entry not in old:
            gate.add(case.params, result.backend, gate.rule(None, result, MISSING))
    return comparison


def _by_case_and_backend(run: Run) -> dict[tuple[Key, str], tuple[Case, Result]]:
    return {
        (case_key(case.params), result.backend): (case, result)
        for case in run.cases
        for result in case.results
    }


def _differences(before: Run, after: Run) -> list[Difference]:
    """How the runs' set-ups differ. Library versions and clocks count only if both have them."""
    found = set_up_differences(before, after)
    found += differences({"seed": before.options.get("seed")}, {"seed": after.options.get("seed")})
    old_versions, new_versions = library_versions(before), library_versions(after)
    if old_versions and new_versions:
        found += differences({"libcu++ of": old_versions}, {"libcu++ of": new_versions})
    old_clocks, new_clocks = _clock_ranges(before), _clock_ranges(after)
    if old_clocks and new_clocks:
        found += differences(old_clocks, new_clocks)
    return found


def _clock_ranges(run: Run) -> dict[str, str]:
    return {f"{name} clock": f"{low}–{high} MHz" for name, (low, high) in clocks_of(run).items()}


def require_comparable(before: Run, after: Run, control: str | None) -> None:
    for old, new in (
        (before.kind, after.kind),
        (device_of(before).kind, device_of(after).kind),
    ):
        if old and new and old != new:
            raise UsageError(f"one run is {old} and the other {new}; compare two of a kind")
    common = [label for label in backends_in(after) if label in backends_in(before)]
    if control and control not in common:
        raise UsageError(
            f"--control: {control} is not in both runs; use one of: {', '.join(common) or 'none'}"
        )


def _blame_the_machine(changes: list[Change], comparison: Comparison) -> None:
    """Withdraw the verdicts of one case if all of its backends moved alike."""
    moves = [change.ratio for change in changes if change.ratio]
    named = [c for c in changes if c.verdict in ("faster", "slower")]
    if comparison.control or not named or len(moves) < max(2, len(changes)):
        return
    one_way = min(moves) > 1 or max(moves) < 1
    digests = [(code_of(c.before).code_digest, code_of(c.after).code_digest) for c in changes]
    all_recompiled = all(old and new and old != new for old, new in digests)
    if one_way and max(moves) / min(moves) <= 1 + DRIFT_WITH_CONTROL and not all_recompiled:
        for change in changes:
            change.verdict, change.note = "unclear", MACHINE_CHANGED
            change.time = Ruling(UNJUDGED, "the machine changed")


def _judge(change: Change, old_case: Case, new_case: Case, comparison: Comparison) -> None:
    before, after = change.before, change.after
    if before.status != "ok" or after.status != "ok":
        broke = before.status == "ok" or (after.failed and not before.failed)
        if broke:
            change.verdict = "broken"
        else:
            change.verdict = "fixed" if after.status == "ok" else "same"
        if "unknown" in (before.status, after.status) and after.status != "wrong":
            change.verdict = "unclear"
    elif not comparison.gate.evidence.has_times:
        reread = code_of(before).mechanism != code_of(after).mechanism
        change.verdict = (
            "changed" if reread or code_changes.is_recompiled(before, after) else "same"
        )
    elif after.backend == comparison.control:
        change.verdict = "control"
    else:
        change.time = _judge_time(change, old_case, new_case, comparison)


def _judge_time(change: Change, old_case: Case, new_case: Case, comparison: Comparison) -> Ruling:
    """Give the change its ratio, interval and verdict, and return the gate's ruling on them."""
    before, after = change.before, change.after
    old_control = new_control = None
    if comparison.control:
        old_control = old_case.result(comparison.control)
        new_control = new_case.result(comparison.control)
        if not all(control and control.status == "ok" for control in (old_control, new_control)):
            change.note = "the control has no figure here"
            return Ruling(UNJUDGED, "the control has no figure")
    old = verdicts.estimate_of(old_case, before, old_control)
    new = verdicts.estimate_of(new_case, after, new_control)
    if old and new:
        change.ratio = new.median / old.median
    if not (old and new and old.interval and new.interval and change.ratio):
        change.note = "too few samples to judge"
        return comparison.gate.on_time(None, None)
    change.interval = new.interval[0] / old.interval[1], new.interval[1] / old.interval[0]
    if any(launch_of(r).launch_bound for r in (before, after, old_control, new_control) if r):
        change.note = "launch-bound, so it is not judged"
        return LAUNCH_BOUND
    winner_past = max(map(verdicts.winner_floor, (old_case, new_case)))
    found = Estimate(change.ratio, change.interval)
    change.verdict = statistics.verdict(found, comparison.drift, winner_past)
    if verdicts.is_contended(change.params):
        change.note = "contended on the CPU, so two runs cannot settle it"
        return Ruling(UNJUDGED, "it is contended on the CPU")
    ruling = comparison.gate.on_time(change.ratio, change.interval)
    if ruling.outcome == FAILED:
        change.verdict = "slower"
    return ruling
