"""The rules for one result and its baseline. They serve a sweep, `inspect`, `check`, `compare`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from atomicbench.gate import code_changes
from atomicbench.gate.account import Ruling, failed, passed, unjudged, worst
from atomicbench.gate.code_changes import FAULTY_MECHANISMS, RUN_CHECK
from atomicbench.options import parsers
from atomicbench.results.doubts import BLOCK_SCOPE, UNCHECKED, doubt_of
from atomicbench.results.gate_facts import pair_of
from atomicbench.results.run import Result, Run, code_of, is_identical
from atomicbench.workload.elements import ELEMENTS

IDENTICAL = passed("identical", "the code is identical")
SAME_SOURCES = passed("same-sources", "both sides read the same files, so nothing was compared")
NEW = passed("new", "the result is new, and has no baseline")
FIXED = passed("fixed", "the baseline failed, and the change mends that")
MISSING = unjudged("missing", "it is missing", "make both runs with the same options")
LAUNCH_BOUND = unjudged("launch-bound", "it is launch-bound", "raise --n")
FEW_SAMPLES = unjudged("few-samples", "it has too few samples", "raise --samples or --timeout")
UNDECIDED = unjudged("unknown", "the model could not decide it", "check it on a GPU")
_UNREAD = unjudged("unread", "its code was not read", "time it with the plain atomicbench")
_DOUBTS = {
    BLOCK_SCOPE: failed("block-scope", f"it is {BLOCK_SCOPE}"),
    UNCHECKED: unjudged("unchecked", f"its {UNCHECKED}", "see its note for the cause"),
}


class Evidence(NamedTuple):
    """What a command's runs can show, besides machine code."""

    has_checks: bool  # whether an `ok` result was run and found right
    has_times: bool

    @property
    def is_only_checks(self) -> bool:
        return self.has_checks and not self.has_times


@dataclass(frozen=True)
class Terms:
    """What a run or a comparison is held to."""

    evidence: Evidence
    limit: float | None  # --fail-above, as a fraction
    is_gate: bool = True  # a plain `compare` is none, and fails only what broke

    @property
    def judges_cost(self) -> bool:
        """Whether code that is right, and only costs more, fails."""
        return self.limit is not None or (self.is_gate and not self.evidence.is_only_checks)


def terms_of(run: Run, evidence: Evidence) -> Terms | None:
    """None unless the run's options ask for a gate."""
    limit, against = run.options.get("fail_above"), run.options.get("against")
    if not (limit or (against and evidence.is_only_checks)):
        return None
    return Terms(evidence, parsers.fraction(parsers.percent(limit)) if limit else None)


def on_time(terms: Terms, ratio: float | None, interval: Sequence[float] | None) -> Ruling:
    """Rule on a result's time over its baseline's."""
    if terms.limit is None:
        return passed()
    if not (ratio and interval):
        return FEW_SAMPLES
    limit = f"{terms.limit * 100:g}%"
    if ratio > 1 + terms.limit and interval[0] > 1:
        return failed("slower", f"it is over {limit} slower")
    if interval[1] > 1 + terms.limit:
        cure = "run it again on a quieter machine, or on one thread"
        return unjudged("wide-interval", f"its interval reaches past {limit}", cure)
    return passed()


def on_status(result: Result) -> Ruling:
    """Rule on a result that has failed."""
    if result.status == "unknown":
        return UNDECIDED
    return failed(result.status, f"it is {_status_word(result)}")


def on_result(
    terms: Terms, params: Mapping[str, Any], before: Result | None, after: Result, time: Ruling
) -> Ruling | None:
    """Rule on a result, given its baseline. None if there is nothing to judge on either side.

    `time` is the ruling on its time. It counts only if both are `ok` and the run is timed.
    """
    if after.failed:
        is_known = before is None or before.failed
        return None if is_known and not terms.is_gate else on_status(after)
    if after.status == "unsupported":
        return _on_unsupported(before, after)
    if before is None or before.status == "unsupported":
        return worst([NEW, *_on_its_own(terms, params, after)])
    if before.failed:
        return worst([_on_fix(terms, before), *_on_its_own(terms, params, after)])
    rulings = list(_on_code(terms, before, after))
    if (c_type := code_of(before).c_type) == params.get("c_type", "") != code_of(after).c_type:
        rulings.append(failed("removed", f"it does not take {c_type}, and its baseline does"))
    if pair_of(after).is_new_file:  # its baseline is itself, which excuses nothing
        rulings += _on_faults(terms, params, after)
    if _has_same_sources(before, after):
        return worst([SAME_SOURCES, *rulings])
    rulings += _on_unread_code(terms, before, after)
    if terms.evidence.has_times:
        rulings.append(time)
    return worst([*rulings, IDENTICAL if is_identical(after, before) else passed()])


def needs_no_timing(before: Result, after: Result) -> bool:
    return is_identical(after, before) or _has_same_sources(before, after)


def _has_same_sources(before: Result, after: Result) -> bool:
    """Code that is seen to differ was compared, whatever made it differ."""
    digests = {code_of(before).code_digest, code_of(after).code_digest} - {None}
    return bool(pair_of(after).same_sources) and len(digests) < 2


def _status_word(result: Result) -> str:
    return "in error" if result.status == "error" else result.status


def _on_unsupported(before: Result | None, after: Result) -> Ruling | None:
    if before and before.status != "unsupported":
        return failed("removed", "it is unsupported, and its baseline is not")
    withdrawn = pair_of(after).withdrawn_code
    if withdrawn and not (before and pair_of(before).withdrawn_code == withdrawn):
        reason = "it compiles without the order or the scope that was asked for"
        return unjudged("not-as-asked", reason, "make it obey them, or do not ask for them")
    return None


def _on_fix(terms: Terms, before: Result) -> Ruling:
    """The time and the code of a wrong baseline are nothing to be held to."""
    if before.status == "wrong" or (terms.evidence.is_only_checks and terms.limit is None):
        return FIXED
    cure = "judge a fix with atomicbench check --against, and no --fail-above"
    return unjudged("baseline-failed", f"its baseline is {_status_word(before)}", cure)


def _on_its_own(terms: Terms, params: Mapping[str, Any], result: Result) -> Iterator[Ruling]:
    """Rule on an `ok` result that has no baseline to share its faults."""
    if not terms.is_gate:
        return
    yield from _on_faults(terms, params, result)
    if doubt_of(result) == UNCHECKED:
        yield _DOUBTS[UNCHECKED]
    if not (terms.evidence.has_checks or code_of(result).mechanism):
        yield unjudged(_UNREAD.code, _UNREAD.reason, RUN_CHECK)


def _on_faults(terms: Terms, params: Mapping[str, Any], result: Result) -> Iterator[Ruling]:
    yield from code_changes.faults(result)
    if _has_unasked_block_scope(params, result):
        yield _DOUBTS[BLOCK_SCOPE]
    if not terms.evidence.has_checks and (element := ELEMENTS.get(params.get("type", ""))):
        yield from code_changes.suspicions(result, element)


def _has_unasked_block_scope(params: Mapping[str, Any], result: Result) -> bool:
    return doubt_of(result) == BLOCK_SCOPE and params.get("scope") != "block"


def _on_code(terms: Terms, before: Result, after: Result) -> Iterator[Ruling]:
    """Code that cannot be right fails any gate. A fault that the baseline had is only named."""
    if terms.is_gate or not terms.evidence.has_times:
        yield from code_changes.new_faults(before, after)
    if terms.judges_cost:
        yield from code_changes.new_costs(before, after)
    if not terms.is_gate:
        return
    if doubt := doubt_of(after):
        shared = f"{doubt}, as in the baseline"
        yield passed("old-doubt", shared) if doubt == doubt_of(before) else _DOUBTS[doubt]
    if fault := FAULTY_MECHANISMS.get(code_of(after).mechanism or ""):
        yield passed("old-fault", f"{fault}, as in the baseline")


def _on_unread_code(terms: Terms, before: Result, after: Result) -> Iterator[Ruling]:
    """Code of unknown mechanism could cost anything. Only a timing can stand in for reading it."""
    was_read, is_read = code_of(before).mechanism, code_of(after).mechanism
    if not terms.judges_cost or (was_read and is_read) or is_identical(after, before):
        return
    if not terms.evidence.has_times:
        yield _UNREAD
    elif was_read:
        cure = "see its note, and keep its atomics in code that the backend's file includes"
        yield unjudged(_UNREAD.code, _UNREAD.reason, cure)
