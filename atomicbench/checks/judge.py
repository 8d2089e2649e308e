"""Whether a scenario's outcome is right. One judge serves the model and the real devices.

An outcome is right if some order of the calls, keeping each thread's own order, gives those
returned values and those final slots, and no other slot changed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from atomicbench.checks.scenario import Call, Outcome, Scenario, call_text, lanes_of, value_text
from atomicbench.checks.semantics import bits, dtype_of, leaves
from atomicbench.workload.elements import Element
from atomicbench.workload.operations import Operation
from atomicbench.workload.work import Shape

CLEARS_SIGN = "it turns a -0.0 in the other half of its word into 0.0"
MAX_UNGUIDED_THREADS = 6  # whose every order is tried when no returned value says which came first
MAX_SHOWN_CALLS = 4


@dataclass(frozen=True)
class Objection:
    text: str
    is_wrong: bool = True  # if not, sound libraries differ here, and the text is a note


class _Made(NamedTuple):
    """A call, and what it returned."""

    call: Call
    returned: int | None


History = tuple[_Made, ...]  # one thread's


class _Habit(NamedTuple):
    """Whether a library departs from the usual value where `may_leave` allows two.

    It must do so every time or never, or a lost update on a NaN would pass as "the NaN stayed".
    But it may have another path for a negative operand.
    """

    if_positive: bool
    if_negative: bool


_HABITS = [_Habit(positive, negative) for positive in (False, True) for negative in (False, True)]


def objection_to(scenario: Scenario, outcome: Outcome) -> Objection | None:
    """None if the outcome is right."""
    called = sorted({call.slot for call in scenario.calls})
    bystanders = _judge_bystanders(scenario, outcome, called)
    if bystanders and bystanders.is_wrong:
        return bystanders
    for slot in called:
        if not _has_order(scenario, outcome, [slot]):
            return Objection(f"not atomic: {_account(scenario, outcome, [slot])}")
    if scenario.orders_slots and not _has_order(scenario, outcome, called):
        if scenario.note:
            return Objection(scenario.note, is_wrong=False)
        return Objection(f"not ordered: {_account(scenario, outcome, called)}")
    return bystanders


@lru_cache(maxsize=1 << 16)
def may_leave(op: Operation, lane: Element, old: int, expected: int, value: int) -> tuple[int, ...]:
    """What a call may leave in a slot, with the usual value first.

    There are two if a float comparison meets a NaN or both zeros, which may go either way.
    """
    given = np.array([[old], [expected], [value]], f"u{lane.size}").view(dtype_of(lane))
    shape = Shape(lane, op)
    found = [leaves(shape, given[0], given[1], given[2])]
    if lane.is_float:
        found.append(leaves(shape, given[0], given[1], given[2], lambda a, b: ~(b < a), np.equal))
    return tuple(dict.fromkeys(_canonical(lane, int(bits(one)[0])) for one in found))


@lru_cache(maxsize=1 << 16)
def _canonical(lane: Element, pattern: int) -> int:
    """Every NaN becomes the same one, since right implementations differ in the payload."""
    if not lane.is_float:
        return pattern
    infinity = lane.highest + 1
    is_nan = pattern & lane.mask >> 1 > infinity
    return infinity | lane.lowest >> 1 if is_nan else pattern


def only_clears_sign(element: Element, before: int, after: int) -> bool:
    """Whether a half went from -0.0 to 0.0, as it does when a paired add gives it 0.0."""
    return element.is_float and element.size == 2 and (before, after) == (element.sign_bit, 0)


def _judge_bystanders(
    scenario: Scenario, outcome: Outcome, called: Sequence[int]
) -> Objection | None:
    """The slots that no call names must keep their bits."""
    element, note = scenario.element, None
    for slot, (before, after) in enumerate(zip(scenario.initial, outcome.final, strict=True)):
        if before == after or slot in called:
            continue
        if only_clears_sign(element, before, after):
            note = Objection(CLEARS_SIGN, is_wrong=False)
            continue
        calls = ", ".join(call_text(element, call) for call in scenario.calls[:MAX_SHOWN_CALLS])
        return Objection(
            f"it damages another slot: with {scenario.title}, {calls} took slot {slot} from "
            f"{value_text(element, before)} to {value_text(element, after)}"
        )
    return note


def _has_order(scenario: Scenario, outcome: Outcome, slots: Sequence[int]) -> bool:
    """A pair is atomic half by half, so each half may have its own order."""
    element = scenario.element
    return all(_half_has_order(scenario, outcome, slots, half) for half in range(element.lanes))


def _half_has_order(scenario: Scenario, outcome: Outcome, slots: Sequence[int], half: int) -> bool:
    element, lane = scenario.element, scenario.element.lane

    def part(pattern: int) -> int:
        return _canonical(lane, lanes_of(element, pattern)[half])

    def made(call: Call, returned: int | None) -> _Made:
        """With its slot numbered among `slots`."""
        own = replace(
            call, slot=slots.index(call.slot), value=part(call.value), expected=part(call.expected)
        )
        return _Made(own, None if returned is None else part(returned))

    histories = []
    for thread, returned in zip(scenario.threads, outcome.returned, strict=True):
        pairs = zip(thread.calls, returned, strict=True)
        if history := tuple(made(call, old) for call, old in pairs if call.slot in slots):
            histories.append(history)
    initial = tuple(part(scenario.initial[slot]) for slot in slots)
    final = tuple(part(outcome.final[slot]) for slot in slots)

    orders = [histories]
    is_unguided = all(one.returned is None for history in histories for one in history)
    if is_unguided and len(histories) > MAX_UNGUIDED_THREADS:
        # In a warp's scenarios only the first call or the last can decide what remains.
        orders = [[sum(histories[at:] + histories[:at], ())] for at in range(len(histories))]
    habits = _HABITS if lane.is_float else _HABITS[:1]
    return any(_search(lane, order, initial, final, habit) for habit in habits for order in orders)


def _search(
    lane: Element,
    histories: Sequence[History],
    initial: tuple[int, ...],
    final: tuple[int, ...],
    habit: _Habit,
) -> bool:
    """Whether the histories can be interleaved to take the slots from `initial` to `final`."""
    first = (0,) * len(histories), initial  # how many calls each thread has made, and the slots
    seen, pending = {first}, [first]
    while pending:
        done, slots = pending.pop()
        waiting = [at for at, history in enumerate(histories) if done[at] < len(history)]
        if not waiting and slots == final:
            return True
        following = []
        alike = set()
        for at in waiting:
            call, returned = histories[at][done[at]]
            old = slots[call.slot]
            if returned not in (None, old) or histories[at][done[at] :] in alike:
                continue
            alike.add(histories[at][done[at] :])
            advanced = (*done[:at], done[at] + 1, *done[at + 1 :])
            usual, *others = may_leave(call.op, lane, old, call.expected, call.value)
            departs = habit.if_negative if call.value & lane.sign_bit else habit.if_positive
            new = others[0] if others and departs else usual
            if new == old and returned is not None:  # no later turn could suit it better
                following = [(advanced, slots)]
                break
            following.append((advanced, (*slots[: call.slot], new, *slots[call.slot + 1 :])))
        pending += [state for state in following if state not in seen]
        seen.update(following)
    return False


def _account(scenario: Scenario, outcome: Outcome, slots: Sequence[int]) -> str:
    """The calls on these slots, what they returned, and what they left."""
    element, told = scenario.element, []
    for number, thread in enumerate(scenario.threads):
        for call, old in zip(thread.calls, outcome.returned[number], strict=True):
            if call.slot in slots or len(scenario.calls) <= MAX_SHOWN_CALLS:
                text = f"thread {number} called {call_text(element, call)}"
                told.append(text if old is None else f"{text} and got {value_text(element, old)}")
    if len(told) > MAX_SHOWN_CALLS:
        told[MAX_SHOWN_CALLS - 1 :] = [f"{len(told) - MAX_SHOWN_CALLS + 1} more calls were made"]
    changes = " and ".join(
        f"slot {slot} went from {value_text(element, scenario.initial[slot])} to "
        f"{value_text(element, outcome.final[slot])}"
        for slot in slots
    )
    return f"with {scenario.title}, {'; '.join(told)}; {changes}. No order of the calls gives that"
