"""What changed between two runs. They are not paired, so drift must not read as a change."""

from dataclasses import dataclass, field
from typing import Any

from atomicbench.errors import UsageError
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
from atomicbench.results.set_up import differences, set_up_of
from atomicbench.results.statistics import Estimate

# An interval knows only the noise within a run. These allow for what moves between runs.
DRIFT, DRIFT_WITH_CONTROL = 0.10, 0.05
MACHINE_CHANGED = "every backend moved alike, so the machine changed; add --control to judge them"


@dataclass
class Change:
    params: dict[str, Any]
    before: Result
    after: Result
    ratio: float | None = None  # time after over time before
    interval: tuple[float, float] | None = None
    verdict: str = "unclear"  # or faster, slower, same; changed, broken, fixed; control
    regression: bool = False
    note: str = ""


@dataclass
class Comparison:
    before: Run
    after: Run
    control: str | None
    fail_above: float | None
    changes: list[Change] = field(default_factory=list)
    unmatched: dict[str, list[tuple[dict[str, Any], str]]] = field(default_factory=dict)
    differences: list[tuple[str, Any, Any]] = field(default_factory=list)

    @property
    def drift(self) -> float:
        return DRIFT_WITH_CONTROL if self.control else DRIFT

    @property
    def unjudged(self) -> int:
        """The results that moved with the machine."""
        return sum(change.note == MACHINE_CHANGED for change in self.changes)

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.regression]


def compare(before: Run, after: Run, control: str | None, fail_above: float | None) -> Comparison:
    _require_comparable(before, after, control)
    comparison = Comparison(before, after, control, fail_above)
    comparison.differences = differences(_set_up(before), _set_up(after))
    if all(clocks := [clocks_of(before), clocks_of(after)]):
        spans = ({f"{n} clock": f"{a}–{b} MHz" for n, (a, b) in seen.items()} for seen in clocks)
        comparison.differences += differences(*spans)
    old, new = (
        {(case_key(c.params), r.backend): (c, r) for c in run.cases for r in c.results}
        for run in (before, after)
    )
    for name, mine, theirs in (("before", old, new), ("after", new, old)):
        alone = [pair for key, pair in mine.items() if key not in theirs]
        comparison.unmatched[name] = [(case.params, result.backend) for case, result in alone]
    by_case: dict[Key, list[Change]] = {}
    for key, (case, result) in new.items():
        if key in old:
            change = Change(case.params, old[key][1], result)
            _judge(change, old[key][0], case, comparison)
            comparison.changes.append(change)
            by_case.setdefault(key[0], []).append(change)
    for changes in by_case.values():
        _blame_the_machine(changes, comparison)
    if all(change.after.backend == control for change in comparison.changes):
        raise UsageError(
            "the runs have no case and backend in common"
            + (" but the control" if comparison.changes else "")
            + "; make both with the same options and backend names"
        )
    return comparison


def _set_up(run: Run) -> dict[str, Any]:
    return set_up_of(run) | {"seed": run.options.get("seed")}


def _require_comparable(before: Run, after: Run, control: str | None) -> None:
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
    """`changes` are one case's. If all moved alike, none can be said to have changed."""
    moves = [change.ratio for change in changes if change.ratio]
    named = [c for c in changes if c.regression or c.verdict in ("faster", "slower")]
    if comparison.control or not named or len(moves) < max(2, len(changes)):
        return
    one_way = min(moves) > 1 or max(moves) < 1
    digests = ([code_of(r).code_digest for r in (c.before, c.after)] for c in changes)
    all_recompiled = all(old and new and old != new for old, new in digests)
    if one_way and max(moves) / min(moves) <= 1 + DRIFT_WITH_CONTROL and not all_recompiled:
        for change in changes:
            change.verdict, change.regression, change.note = "unclear", False, MACHINE_CHANGED


def _judge(change: Change, old_case: Case, new_case: Case, comparison: Comparison) -> None:
    before, after, label = change.before, change.after, comparison.control
    if before.status != "ok" or after.status != "ok":
        change.regression = before.status == "ok"
        mended = "fixed" if after.status == "ok" else "same"
        change.verdict = "broken" if change.regression else mended
        return
    if comparison.after.kind in ("inspect", "check"):
        _judge_code(change, gated=comparison.fail_above is not None)
        return
    if after.backend == label:
        change.verdict = "control"
        return
    controls = [case.result(label) if label else None for case in (old_case, new_case)]
    if label and not all(control and control.status == "ok" for control in controls):
        change.note = "the control has no figure here"
        return
    old, new = map(verdicts.estimate_of, (old_case, new_case), (before, after), controls)
    if old and new:
        change.ratio = new.median / old.median
    if not (old and new and old.interval and new.interval and change.ratio):
        change.note = "too few samples to judge"
        return
    change.interval = new.interval[0] / old.interval[1], new.interval[1] / old.interval[0]
    if any(launch_of(r).launch_bound for r in (before, after, *controls) if r):
        change.note = "launch-bound, so it is not judged"
        return
    contended_past = max(map(verdicts.winner_floor, (old_case, new_case)))
    found = Estimate(change.ratio, change.interval)
    change.verdict = statistics.verdict(found, comparison.drift, contended_past)
    if verdicts.is_contended(change.params):
        change.note = "contended on the CPU, so it never fails the comparison"
    elif comparison.fail_above is not None and change.ratio > 1 + comparison.fail_above:
        change.regression = change.interval[0] > 1
        change.verdict = "slower" if change.regression else change.verdict


def _judge_code(change: Change, gated: bool) -> None:
    old, new = code_of(change.before), code_of(change.after)
    keys = ["instruction", "scope", "registers", "loop_length"]
    keys += ["fences"] * ("fences" in change.before.extra)  # an older file has not read them
    recompiled = any(getattr(old, key) != getattr(new, key) for key in keys)
    change.verdict = "changed" if recompiled or old.mechanism != new.mechanism else "same"
    if old.mechanism == new.mechanism:
        return
    # An older file has `native` for these two. If nothing else differs, only the reading changed.
    if (
        new.mechanism in ("lock", "other")
        and not recompiled
        and "fences" not in change.before.extra
    ):
        return
    slower = old.mechanism == "native" and new.mechanism == "cas-loop"
    slower |= old.mechanism in ("native", "cas-loop") and new.mechanism == "lock"
    lost = new.mechanism == "not-atomic" or (
        new.mechanism == "other" and old.mechanism != "not-atomic"
    )
    change.regression = lost or (gated and slower)
