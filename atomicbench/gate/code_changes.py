"""The ways in which one kernel's atomics can be worse than another's, as the gate words them."""

from collections.abc import Iterator

from atomicbench.results.run import Result, call_of, code_of

# Each from the cheapest to the worst.
_MECHANISMS = ("native", "rmw", "cas-loop", "lock", "other", "not-atomic")
_SCOPES = ("block", "device", "system")
_FENCE_SCOPES = ("CTA", "SM", "GPU", "VC", "SYS")
_ATOMICS_OF_A_LOCK = 2  # one takes it, and one may give it back


def is_recompiled(before: Result, after: Result) -> bool:
    """Whether the facts that both results have show different code."""
    old, new = code_of(before), code_of(after)
    keys = ["instruction", "scope", "registers", "loop_length"]
    if _fences_were_read(before) and _fences_were_read(after):
        keys.append("fences")
    return any(getattr(old, key) != getattr(new, key) for key in keys)


def _fences_were_read(result: Result) -> bool:
    """The first release did not read them."""
    return "fences" in result.extra


def new_faults(before: Result, after: Result) -> Iterator[str]:
    """What the new code shows that cannot be right, and that the old did not."""
    old, new = code_of(before), code_of(after)
    if new.mechanism in ("other", "not-atomic") and (worse := _worse_mechanism(before, after)):
        yield worse
    mismatch = call_of(after).type_mismatch
    is_new = mismatch != call_of(before).type_mismatch and new.instruction != old.instruction
    if mismatch and is_new:
        yield f"its atomic, {new.instruction}, {mismatch}"
    elif _signedness_turned(before, after):
        yield "it now compares with the wrong signedness"
    if old.mechanism == new.mechanism == "lock" and (lost := _lost_by_lock(before, after)):
        yield f"its lock lost {lost}"


def _signedness_turned(before: Result, after: Result) -> bool:
    """Whether comparisons of the element's own signedness gave way to ones of the other."""
    old, new = call_of(before), call_of(after)
    if old.same_sign_comparisons is None or new.same_sign_comparisons is None:
        return False
    has_fewer_right = new.same_sign_comparisons < old.same_sign_comparisons
    return has_fewer_right and (new.other_sign_comparisons or 0) > (old.other_sign_comparisons or 0)


def _lost_by_lock(before: Result, after: Result) -> str | None:
    old, new = call_of(before).lock_orders, call_of(after).lock_orders
    if old is None or new is None:  # where the fences stand is not known
        lost_all = code_of(before).fences and not code_of(after).fences and not new
        return "its fences" if lost_all else None
    lost = [order for order in old if order not in new]
    if len(lost) == 1:
        return f"its {lost[0]} fence"
    return "its fences" if lost else None


def new_costs(before: Result, after: Result) -> Iterator[str]:
    """What makes the new code's atomics dearer than the old's."""
    old, new = code_of(before), code_of(after)
    if worse := _worse_mechanism(before, after):
        yield worse
    if old.mechanism == new.mechanism and (more := _more_atomics(before, after)):
        yield more
    if old.scope and _widest(new.scope, " + ", _SCOPES) > _widest(old.scope, " + ", _SCOPES):
        yield f"its scope widened from {old.scope} to {new.scope}"
    if old.mechanism and new.fences and _fences_were_read(before):
        had = (old.fences or "").split(" + ")
        added = [f for f in new.fences.split(" + ") if not any(_covers(o, f) for o in had)]
        if added:
            yield f"it has a new fence, {' + '.join(added)}"


def _worse_mechanism(before: Result, after: Result) -> str | None:
    old, new = code_of(before).mechanism, code_of(after).mechanism
    if old not in _MECHANISMS or new not in _MECHANISMS:
        return None
    # The first release called these two `native`. If nothing else differs, only the word changed.
    is_from_first_release = not _fences_were_read(before)
    if new in ("lock", "other") and is_from_first_release and not is_recompiled(before, after):
        return None
    return f"{old} → {new}" if _MECHANISMS.index(new) > _MECHANISMS.index(old) else None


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
