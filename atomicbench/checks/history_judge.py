"""Whether the long histories of histories.py are right, and how to say what is wrong with one.

They have too many calls to search for an order, as judge.py does for a scenario. So these are
conditions that any right history meets, tested on all of a round's slots at once.
"""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from atomicbench.checks.semantics import Values, bits, call, leaves, same_bits, shown
from atomicbench.checks.tape import Calls
from atomicbench.errors import Wrong
from atomicbench.workload.work import Shape

# Added to a value once for each slot before its own, so that one search serves all the slots.
_SLOT_SALT = np.uint64(0x9E3779B97F4A7C15)


def judge_returned_values(shape: Shape, calls: Calls, new: Values) -> None:
    """Raise `Wrong` unless each value that was put into a slot was taken out of it exactly once.

    A call takes out what it returns, and puts in its item of `new`. The first value counts as put
    in, and the final one as taken out. The calls are by slot, thread and turn.
    """
    taken = np.hstack([_by_slot(calls.returned), _by_slot(calls.final)])
    put = np.hstack([_by_slot(new), _by_slot(calls.initial)])
    is_broken = np.any(np.sort(taken) != np.sort(put), axis=1)
    is_broken[_slots_with_invented_values(taken, put)] = True
    if not is_broken.any():
        return
    broken = np.flatnonzero(is_broken).tolist()
    slot = min(broken, key=lambda slot: len(shown(calls.initial[slot])))  # the shortest to write
    on_that_slot = Calls._make(np.ravel(part[slot]) for part in calls)
    contradiction = _contradiction(shape, on_that_slot, new[slot].ravel())
    raise Wrong(f"not atomic: {_contest_text(calls, slot)}, {contradiction}")


def _by_slot(values: Values) -> NDArray[np.uint64]:
    return bits(values).reshape(len(values), -1)


def _slots_with_invented_values(
    taken: NDArray[np.uint64], put: NDArray[np.uint64]
) -> NDArray[np.intp]:
    """Where a call that changed nothing returned a value that the slot never held.

    Such a call takes out what it puts in, so it passes the count whatever it returned.
    """
    is_idle = taken == put
    is_idle[:, -1] = False  # that column is no call
    salted = put + np.arange(len(put), dtype=np.uint64)[:, None] * _SLOT_SALT
    held, seen = np.sort(salted[~is_idle]), salted[is_idle]
    never_held = held.take(np.searchsorted(held, seen), mode="clip") != seen
    slot_of_each_idle_call, _ = np.nonzero(is_idle)
    slots: NDArray[np.intp] = slot_of_each_idle_call[never_held]
    return slots


def _contest_text(calls: Calls, slot: int) -> str:
    began, ended = shown(calls.initial[slot]), shown(calls.final[slot])
    return f"as {calls.value.shape[1]} threads took a slot from {began} to {ended}"


def _contradiction(shape: Shape, calls: Calls, new: Values) -> str:
    """The plainest sign that one slot's history is wrong. Its calls are in one flat list."""
    changed = ~same_bits(calls.returned, new)
    returned = bits(calls.returned).tolist()
    times_held = Counter([bits(calls.initial).item(), *bits(new)[changed].tolist()])
    replaced_by: dict[int, list[int]] = {}  # for each value, the calls that claim to have done so

    def named(at: int) -> str:
        return call(shape, calls.expected[at], calls.value[at])

    for at in np.flatnonzero(changed).tolist():
        earlier = replaced_by.setdefault(returned[at], [])
        if earlier and len(earlier) == times_held[returned[at]]:
            return (
                f"{named(earlier[-1])} and {named(at)} both returned {shown(calls.returned[at])}; "
                f"only one can have replaced it, with {shown(new[earlier[-1]])} or "
                f"{shown(new[at])}, and the other should have returned a later value"
            )
        earlier.append(at)
    for at, old in enumerate(returned):
        if not times_held[old]:
            return (
                f"{named(at)} returned {shown(calls.returned[at])}, which by the other returned "
                "values the slot never held"
            )
    if replacers := replaced_by.get(bits(calls.final).item()):
        return (
            f"{named(replacers[-1])} returned {shown(calls.final[0])}, so it should have left "
            f"{shown(new[replacers[-1]])}"
        )
    never_replaced = next(
        pattern
        for pattern, times in times_held.items()
        if times > len(replaced_by.get(pattern, []))
    )
    should = np.array(never_replaced, bits(new).dtype).view(new.dtype)[()]
    return f"the returned values say that it should have ended at {shown(should)}"


def judge_final_slots(shape: Shape, calls: Calls) -> None:
    """Judge a function that returns nothing reliable, by what it left. Raises `Wrong`.

    Where the order of the calls cannot matter, a slot must end as if one thread had made them all.
    An operation that only stores operands must also leave one of those, or the first value.
    """
    operands = calls.value.reshape(len(calls.value), -1)
    serial = calls.initial
    for column in operands.T:
        serial = leaves(shape, serial, serial, column)
    all_alike = np.all(operands == operands[:, :1], axis=1)
    has_one_result = all_alike | _commutes(shape, operands)
    is_right = ~has_one_result | same_bits(calls.final, serial)
    if shape.op.operands.only_stores_operands:
        allowed = np.hstack([operands, calls.initial[:, None]])
        is_right &= same_bits(allowed, calls.final[:, None]).any(axis=1)
    if is_right.all():
        return
    slot = int(is_right.argmin())
    first_calls = ", ".join(call(shape, value, value) for value in operands[slot, :2])
    should = shown(serial[slot]) if has_one_result[slot] else "one of their operands"
    raise Wrong(
        f"not atomic: {_contest_text(calls, slot)}, in {operands.shape[1]:,} calls that began "
        f"{first_calls}, it should have ended at {should}"
    )


def _commutes(shape: Shape, operands: Values) -> bool:
    """Whether two calls leave the same in either order, for each three neighbouring operands.

    It is tried and not looked up, because rounding makes the order of float sums matter.
    """
    start, one, other = (np.roll(operands, shift, axis=1) for shift in range(3))

    def after(first: Values, second: Values) -> Values:
        between = leaves(shape, start, start, first)
        return leaves(shape, between, between, second)

    return bool(same_bits(after(one, other), after(other, one)).all())
