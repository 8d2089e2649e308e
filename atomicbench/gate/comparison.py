"""What changed between two runs. They are not paired, so drift must not read as a change."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from atomicbench.errors import UsageError
from atomicbench.gate import code_changes, conclusion, handed_over, rules
from atomicbench.gate.account import (
    RESULT,
    Account,
    Item,
    Ruling,
    Standing,
    incomplete_run,
    passed,
    unjudged,
    worst,
)
from atomicbench.gate.rules import Terms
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
    is_identical,
    launch_of,
)
from atomicbench.results.set_up import Difference, differences, library_versions, set_up_differences
from atomicbench.results.statistics import Estimate

# An interval knows only the noise within a run. These allow for what moves between runs.
DRIFT, DRIFT_WITH_CONTROL = 0.10, 0.05
MACHINE_CHANGED = unjudged(
    "machine-changed",
    "every backend moved alike, so the machine changed",
    "add --control with a backend that did not change",
)
_USE_AGAINST = "build both versions in one run, with --against"
_PASSES = passed()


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
    ruling: Ruling | None = None  # and on all of it, unless neither run has anything to judge

    @property
    def regression(self) -> bool:
        return self.ruling is not None and self.ruling.outcome is Standing.FAILED


@dataclass
class Comparison:
    before: Run
    after: Run
    control: str | None
    terms: Terms
    changes: list[Change] = field(default_factory=list)
    unmatched: dict[str, list[tuple[dict[str, Any], str]]] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)

    @property
    def drift(self) -> float:
        return DRIFT_WITH_CONTROL if self.control else DRIFT

    @property
    def moved_with_machine(self) -> int:
        """How many results moved with the machine, and so have no verdict."""
        return sum(change.time.code == MACHINE_CHANGED.code for change in self.changes)

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.regression]

    @property
    def conclusion(self) -> conclusion.Conclusion:
        account = Account(tuple(_items(self)), is_strict=self.terms.is_gate)
        return conclusion.of_results(account, self.terms)


def compare(before: Run, after: Run, terms: Terms, control: str | None) -> Comparison:
    comparison = Comparison(before, after, control, terms)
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
            _give_verdict(change, old_case, new_case, comparison)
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
    keys = set(by_case)
    for change in comparison.changes:
        sides = change.before, change.after
        if ruling := rules.on_result(terms, change.params, *sides, change.time):
            spelling = handed_over.other_spelling(change.params, *sides, keys)
            change.ruling = worst([ruling, *spelling])
    return comparison


def _items(comparison: Comparison) -> Iterator[Item]:
    """Each result of either run, each backend, and each function that the later run left out."""
    before, after, terms = comparison.before, comparison.after, comparison.terms
    results = [
        Item(RESULT, change.after.backend, change.ruling, change.params)
        for change in comparison.changes
        if change.ruling
    ]
    old, new = _by_case_and_backend(before), _by_case_and_backend(after)
    for entry, (case, result) in (old | new).items():
        ruling = None
        if entry not in old:
            ruling = rules.on_result(terms, case.params, None, result, rules.MISSING)
        elif entry not in new and result.status != "unsupported":
            ruling = rules.MISSING
        if ruling:
            results.append(Item(RESULT, result.backend, ruling, case.params))
    for side, run in (("before", before), ("after", after)):
        if not run.complete:
            yield incomplete_run(f"the run {side}")
    yield from results
    yield from handed_over.without_a_baseline(backends_in(after), results)
    yield from handed_over.stray_functions(after, backends_in(after))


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
            change.verdict, change.time = "unclear", MACHINE_CHANGED
            change.note = MACHINE_CHANGED.reason


def _give_verdict(change: Change, old_case: Case, new_case: Case, comparison: Comparison) -> None:
    before, after = change.before, change.after
    if before.status != "ok" or after.status != "ok":
        broke = before.status == "ok" or (after.failed and not before.failed)
        if broke:
            change.verdict = "broken"
        else:
            change.verdict = "fixed" if after.status == "ok" else "same"
        if "unknown" in (before.status, after.status) and after.status != "wrong":
            change.verdict = "unclear"
    elif not comparison.terms.evidence.has_times:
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
    if not (before.samples or after.samples) and is_identical(after, before):
        change.verdict = "same"  # a gate does not time identical code
        return rules.IDENTICAL
    old_control = new_control = None
    if comparison.control:
        old_control = old_case.result(comparison.control)
        new_control = new_case.result(comparison.control)
        if not all(control and control.status == "ok" for control in (old_control, new_control)):
            change.note = "the control has no figure here"
            cure = "give --control a backend that has every case"
            return unjudged("no-control", "the control has no figure", cure)
    old = verdicts.estimate_of(old_case, before, old_control)
    new = verdicts.estimate_of(new_case, after, new_control)
    if old and new:
        change.ratio = new.median / old.median
    if not (old and new and old.interval and new.interval and change.ratio):
        change.note = "too few samples to judge"
        return rules.on_time(comparison.terms, None, None)
    change.interval = new.interval[0] / old.interval[1], new.interval[1] / old.interval[0]
    if any(launch_of(r).launch_bound for r in (before, after, old_control, new_control) if r):
        change.note = "launch-bound, so it is not judged"
        return rules.LAUNCH_BOUND
    winner_past = max(map(verdicts.winner_floor, (old_case, new_case)))
    found = Estimate(change.ratio, change.interval)
    change.verdict = statistics.verdict(found, comparison.drift, winner_past)
    if verdicts.is_contended(change.params):
        change.note = "contended on the CPU, so two runs cannot settle it"
        return unjudged("contended", "it is contended on the CPU", _USE_AGAINST)
    ruling = rules.on_time(comparison.terms, change.ratio, change.interval)
    if ruling.outcome is Standing.FAILED:
        change.verdict = "slower"
    return ruling
