"""The gate's rules on machine code: what cannot be right, and what costs more than it did."""

from collections.abc import Iterator
from typing import Protocol

from atomicbench.gate.account import Ruling, failed, unjudged
from atomicbench.results.run import Result, call_of, code_of
from atomicbench.workload.elements import Element

# Each from the cheapest to the worst.
_MECHANISMS = ("native", "rmw", "cas-loop", "lock", "other", "not-atomic")
_SCOPES = ("block", "device", "system")
_FENCE_SCOPES = ("CTA", "SM", "GPU", "VC", "SYS")
_ATOMICS_OF_A_LOCK = 2  # one takes it, and one may give it back
FAULTY_MECHANISMS = {
    "other": "its atomics cannot do the operation",
    "not-atomic": "no atomic was found",
}
RUN_CHECK = "judge this change with atomicbench check, which runs the code"


class AtomicCode(Protocol):
    """What both a timed kernel's facts and a scanned atomic's have."""

    @property
    def mechanism(self) -> str | None: ...
    @property
    def scope(self) -> str | None: ...
    @property
    def fences(self) -> str | None: ...


def is_recompiled(before: Result, after: Result) -> bool:
    """Whether the facts that both results have show different code."""
    old, new = code_of(before), code_of(after)
    keys = ["instruction", "scope", "registers", "loop_length"]
    if not (before.gaps.lacks_fences or after.gaps.lacks_fences):
        keys.append("fences")
    return any(getattr(old, key) != getattr(new, key) for key in keys)


def faults(result: Result) -> Iterator[Ruling]:
    """What the code shows by itself that cannot be right."""
    code = code_of(result)
    if code.mechanism in FAULTY_MECHANISMS:
        yield failed("mechanism", FAULTY_MECHANISMS[code.mechanism])
    if mismatch := call_of(result).type_mismatch:
        yield failed("type-mismatch", f"its atomic, {code.instruction}, {mismatch}")


def suspicions(result: Result, element: Element) -> Iterator[Ruling]:
    """What looks wrong in code that has no baseline, though right code can look the same."""
    code, call = code_of(result), call_of(result)
    if code.mechanism != "native" and call.other_sign_comparisons:
        # Our loop's own comparisons are unsigned, and C++ compares any narrow integer as an int.
        is_unsigned = element.kind == "uint" and not element.is_narrow
        if is_unsigned or not call.same_sign_comparisons:
            yield unjudged("signedness", "it seems to compare with the wrong signedness", RUN_CHECK)
    if call.lock_orders is not None and {"acquire", "release"} - {*call.lock_orders}:
        yield unjudged("lock-fence", "its lock seems to lack a fence", RUN_CHECK)


def new_faults(before: Result, after: Result) -> Iterator[Ruling]:
    """What the new code shows that cannot be right, and that the old did not."""
    old, new = code_of(before), code_of(after)
    if new.mechanism in FAULTY_MECHANISMS and not _was_only_reworded(before, after):
        if old.mechanism is None:
            yield failed("mechanism", FAULTY_MECHANISMS[new.mechanism])
        yield from worse_mechanism(old, new)
    mismatch = call_of(after).type_mismatch
    is_new = mismatch != call_of(before).type_mismatch and new.instruction != old.instruction
    if mismatch and is_new:
        yield failed("type-mismatch", f"its atomic, {new.instruction}, {mismatch}")
    elif _signedness_turned(before, after):
        yield failed("signedness", "it now compares with the wrong signedness")
    if old.mechanism == new.mechanism == "lock" and (lost := _lost_by_lock(before, after)):
        yield failed("lock-fence", f"its lock lost {lost}")


def _was_only_reworded(before: Result, after: Result) -> bool:
    is_possible = code_of(after).mechanism in before.gaps.could_have_been
    return is_possible and not is_recompiled(before, after)


def _signedness_turned(before: Result, after: Result) -> bool:
    """Whether comparisons of the element's own signedness gave way to ones of the other."""
    old, new = call_of(before), call_of(after)
    if old.same_sign_comparisons is None or new.same_sign_comparisons is None:
        return False
    has_fewer_right = new.same_sign_comparisons < old.same_sign_comparisons
    return has_fewer_right and (new.other_sign_comparisons or 0) > (old.other_sign_comparisons or 0)


def _lost_by_lock(before: Result, after: Result) -> str | None:
    old, new = call_of(before).lock_orders, call_of(after).lock_orders
    lost = [order for order in old if order not in new] if old and new is not None else []
    if len(lost) == 1:
        return f"its {lost[0]} fence"
    lost_all = code_of(before).fences and not code_of(after).fences and not new
    return "its fences" if lost or lost_all else None


def new_costs(before: Result, after: Result) -> Iterator[Ruling]:
    """What makes the new code's atomics dearer than the old's."""
    old, new = code_of(before), code_of(after)
    if not _was_only_reworded(before, after):
        yield from worse_mechanism(old, new)
    if old.mechanism == new.mechanism and (more := _more_atomics(before, after)):
        yield failed("more-atomics", more)
    yield from wider_scope(old, new)
    if not before.gaps.lacks_fences:
        yield from added_fences(old, new)


def worse_mechanism(old: AtomicCode, new: AtomicCode) -> Iterator[Ruling]:
    was, now = old.mechanism, new.mechanism
    are_known = was in _MECHANISMS and now in _MECHANISMS
    if are_known and _MECHANISMS.index(now) > _MECHANISMS.index(was):
        yield failed("mechanism", f"{was} → {now}")


def wider_scope(old: AtomicCode, new: AtomicCode) -> Iterator[Ruling]:
    if old.scope and _widest(new.scope, " + ", _SCOPES) > _widest(old.scope, " + ", _SCOPES):
        yield failed("wider-scope", f"its scope widened from {old.scope} to {new.scope}")


def added_fences(old: AtomicCode, new: AtomicCode) -> Iterator[Ruling]:
    if old.mechanism and new.fences:
        had = (old.fences or "").split(" + ")
        added = [f for f in new.fences.split(" + ") if not any(_covers(o, f) for o in had)]
        if added:
            yield failed("new-fence", f"it has a new fence, {' + '.join(added)}")


def _more_atomics(before: Result, after: Result) -> str | None:
    old, new = call_of(before), call_of(after)
    if not (old.atomics_per_call and new.atomics_per_call):
        return None
    allowed = old.atomics_per_call
    if code_of(after).mechanism == "lock":
        allowed = max(allowed, _ATOMICS_OF_A_LOCK)
    if new.atomics_per_call > allowed:
        return f"a call has {new.atomics_per_call} atomics, and had {old.atomics_per_call}"
    if new.repeats_atomic and not old.repeats_atomic:
        return "a call now has its atomic in a loop"
    return None


def other_spelling_changed(before: Result, after: Result) -> bool:
    """Whether `long` has atomics that differ both from `long long`'s and from those that it had."""
    old = code_of(before)
    had = call_of(before).other_spelling or spelling_summary(old.mechanism, old.instruction)
    has = call_of(after).other_spelling
    return bool(has and has != had and call_of(before).atomics_per_call)


def spelling_summary(mechanism: str | None, instruction: str | None) -> str:
    return f"{mechanism or 'unknown'}, {instruction or 'no atomic'}"


def _widest(names: str | None, separator: str, order: tuple[str, ...]) -> int:
    """The highest position in `order` of any of the names, or -1 if it has none of them."""
    return max((order.index(n) for n in (names or "").split(separator) if n in order), default=-1)


def _covers(old: str, new: str) -> bool:
    """Whether the old fence is at least as strong and as wide as the new one."""
    if not (old.startswith("MEMBAR") and new.startswith("MEMBAR")):
        return old == new
    as_wide = _widest(old, ".", _FENCE_SCOPES) >= _widest(new, ".", _FENCE_SCOPES)
    return as_wide and (".SC" in old or ".SC" not in new)
