"""How one kernel's atomics are worse than another's."""

from collections.abc import Iterator

from atomicbench.results.run import Result, code_of

# Each from the cheapest to the worst.
_MECHANISMS = ("native", "rmw", "cas-loop", "lock", "other", "not-atomic")
_SCOPES = ("block", "device", "system")
_FENCE_SCOPES = ("CTA", "SM", "GPU", "VC", "SYS")


def is_recompiled(before: Result, after: Result) -> bool:
    old, new = code_of(before), code_of(after)
    keys = ["instruction", "scope", "registers", "loop_length"]
    keys += ["fences"] * _has_fences(before, after)
    return any(getattr(old, key) != getattr(new, key) for key in keys)


def _has_fences(*results: Result) -> bool:
    """An older file has not read them."""
    return all("fences" in result.extra for result in results)


def _worse_mechanism(before: Result, after: Result) -> str | None:
    old, new = code_of(before).mechanism, code_of(after).mechanism
    if old not in _MECHANISMS or new not in _MECHANISMS:
        return None
    # An older file has `native` for these two. If nothing else differs, only the reading changed.
    reread = new in ("lock", "other") and not (_has_fences(before) or is_recompiled(before, after))
    return (
        f"{old} → {new}" if _MECHANISMS.index(new) > _MECHANISMS.index(old) and not reread else None
    )


def lost_atomicity(before: Result, after: Result) -> str | None:
    lost = code_of(after).mechanism in ("other", "not-atomic")
    return _worse_mechanism(before, after) if lost else None


def new_costs(before: Result, after: Result) -> Iterator[str]:
    old, new = code_of(before), code_of(after)
    if worse := _worse_mechanism(before, after):
        yield worse
    if old.scope and _widest(new.scope, " + ", _SCOPES) > _widest(old.scope, " + ", _SCOPES):
        yield f"its scope widened from {old.scope} to {new.scope}"
    if old.mechanism and new.fences and _has_fences(before):
        had = (old.fences or "").split(" + ")
        added = [f for f in new.fences.split(" + ") if not any(_covers(o, f) for o in had)]
        if added:
            yield f"it has a new fence, {' + '.join(added)}"


def _widest(names: str | None, separator: str, order: tuple[str, ...]) -> int:
    return max((order.index(n) for n in (names or "").split(separator) if n in order), default=-1)


def _covers(old: str, new: str) -> bool:
    """A fence that became weaker is not a new one."""
    if not (old.startswith("MEMBAR") and new.startswith("MEMBAR")):
        return old == new
    as_wide = _widest(old, ".", _FENCE_SCOPES) >= _widest(new, ".", _FENCE_SCOPES)
    return as_wide and (".SC" in old or ".SC" not in new)
