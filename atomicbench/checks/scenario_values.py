"""The values that scenarios use. They are found by trying them on the operation's row.

So a new operation needs nothing here: it gets whichever operands make its calls change a slot.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

from atomicbench.checks.judge import may_leave
from atomicbench.checks.scenario import Call, pattern_of
from atomicbench.workload.elements import Element
from atomicbench.workload.operations import Operation

START = 5  # an ordinary first value
HIGH = 120  # every type holds the whole numbers up to this


class Chain(NamedTuple):
    """A first value, and operands that keep changing it when they are applied in turn."""

    start: int
    operands: tuple[int, ...]
    held: tuple[int, ...]  # what the slot holds before each


def after(element: Element, old: int, call: Call) -> int:
    """What the call usually leaves. Both halves of a pair are alike in all these values."""
    lane = element.lane
    given = old & lane.mask, call.expected & lane.mask, call.value & lane.mask
    return may_leave(call.op, lane, *given)[0] * element.spread


@cache
def chain(op: Operation, element: Element, length: int) -> Chain:
    """The first of our sequences of operands that takes a slot through the most values."""
    best, most = Chain(0, (), ()), 0
    for first, numbers in _sequences(element, length):
        operands = tuple(pattern_of(element, number) for number in numbers)
        held = [pattern_of(element, first)]
        for operand in operands:
            held.append(after(element, held[-1], Call(op, 0, operand, expected=held[-1])))
        if len(set(held)) > most:
            best, most = Chain(held[0], operands, tuple(held[:-1])), len(set(held))
        if most > length:
            break
    return best


def _sequences(element: Element, length: int) -> Iterator[tuple[int, list[int]]]:
    """Those that round nothing come first, so that the order of a warp's calls cannot matter."""
    turns = range(length)
    for cycle in ((1, 2, 4), (2, 4), (2,), (3, 5, 7), (HIGH,)):
        yield START, [cycle[turn % len(cycle)] for turn in turns]
    yield START, [START + 1 + turn for turn in turns]
    yield HIGH, [HIGH - 1 - turn for turn in turns]
    if not element.is_float:
        single_bits = [1 << turn % (8 * element.size) for turn in turns]
        yield 0, single_bits
        yield -1, [~bit for bit in single_bits]


@cache
def special_starts(element: Element) -> list[int]:
    """The values for which code tends to have a path of its own."""
    if element.is_float:
        numbers = 0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan
        largest, sign = element.highest * element.spread, pattern_of(element, -0.0)
        return [*(pattern_of(element, number) for number in numbers), largest, largest | sign]
    lower_half = (1 << 4 * element.size) - 1
    return [*dict.fromkeys([0, 1, element.mask, lower_half, element.lowest, element.highest])]


def unlike_operands(element: Element) -> list[tuple[int, int]]:
    """Pairs for two calls on a special value. The second differs in sign and in every byte."""
    pairs = [(5, 3), (-3.3, 5.1), (-5, -3)]
    return [(pattern_of(element, one), pattern_of(element, other)) for one, other in pairs]


def there_and_back(op: Operation, element: Element, old: int) -> list[Call] | None:
    """Two calls on slot 0 that change `old` and then restore it, if the operation has them."""
    operands = [pattern_of(element, number) for number in (3, -3, -1)]
    for first, second in product(operands, [*operands, old]):
        there = Call(op, 0, first, expected=old)
        between = after(element, old, there)
        back = Call(op, 0, second, expected=between)
        if between != old and after(element, between, back) == old:
            return [there, back]
    return None


def idle_call(op: Operation, element: Element, old: int) -> Call | None:
    """A call on slot 0 that leaves `old` as it is, if the operation has one."""
    for number in (1, 0, -1, HIGH):
        operand = pattern_of(element, number)
        call = Call(op, 0, operand, expected=operand)
        if after(element, old, call) == old:
            return call
    return None


@cache
def rival_calls(one: Operation, other: Operation, element: Element) -> tuple[int, Call, Call]:
    """A first value and a call of each operation, such that losing either would show."""
    starts = [pattern_of(element, number) for number in (START, 12)]
    operands = [pattern_of(element, number) for number in (2, 9, 3, 20)]

    def variety(choice: tuple[int, Call, Call]) -> tuple[bool, int]:
        start, first, second = choice
        alone = [after(element, start, first), after(element, start, second)]
        both = [after(element, alone[0], second), after(element, alone[1], first)]
        return start not in alone, len({start, *alone, *both})

    choices = (
        (start, Call(one, 0, first, expected=start), Call(other, 0, second, expected=start))
        for start, first, second in product(starts, operands, operands)
    )
    return max(choices, key=variety)


@cache
def tearing_calls(one: Operation, other: Operation, element: Element) -> tuple[int, Call, Call]:
    """As `rival_calls`, but each changes as many bytes as it can, so that a torn access shows."""
    patterns = [*unlike_operands(element)[1], pattern_of(element, START)]
    if not element.is_float:
        patterns.append(element.mask)

    def call_of(op: Operation, start: int, taken: int | None = None) -> Call:
        calls = (Call(op, 0, value, expected=start) for value in patterns if value != taken)
        return max(calls, key=lambda call: changed_bytes(start, call))

    def changed_bytes(start: int, call: Call) -> int:
        changed = (start ^ after(element, start, call)).to_bytes(element.size)
        return element.size - changed.count(0)

    def choice(start: int) -> tuple[int, Call, Call]:
        first = call_of(one, start)
        return start, first, call_of(other, start, taken=first.value if one.takes else None)

    choices = map(choice, patterns)
    return max(choices, key=lambda c: changed_bytes(c[0], c[1]) + changed_bytes(c[0], c[2]))
