"""One operation of the workload, for the loops of every Numba. step.hpp is its twin."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from atomicbench.errors import Unsupported
from atomicbench.options.backends import Backend
from atomicbench.toolchains.python_file import function_of
from atomicbench.workload.work import Shape


class Parts(NamedTuple):
    from_bits: Any
    load_bits: Any  # these three take (array, index, bits), and return bits
    store_bits: Any
    next_bit: Any
    outcome: Any  # of (returned, expected, value): the slot's bits before and after


@dataclass(frozen=True)
class Target:
    types: Any
    inline: Callable[[Any], Any]
    parts: Callable[["Step", Shape], Parts]
    halves: Mapping[str, Any] = field(default_factory=dict)  # its types for those that it has


class Step:
    """`function(array, index, value, expected, loads, advances)`, all as bits.

    With `loads`, it expects what it sees in the slot. With `ours`, it does the loop's own part: it
    makes a `Successor` or a `WalkingBit`, or stores against a load, or loads against a store.
    It returns the slot before and after, and what it expected.
    """

    def __init__(self, target: Target, backend: Backend, shape: Shape) -> None:
        self.returns = shape.op.returns  # whether its function does; known once this is compiled
        self.types, name = target.types, shape.element.name
        if shape.element.is_half and name not in target.halves:
            raise Unsupported(f"Numba has no {name}")
        self.element = target.halves.get(name) or getattr(self.types, name)
        self.bits = getattr(self.types, shape.element.bits.name)
        self.function = _make_step(self, target, backend, shape)


def loop_switches(shape: Shape, counted: bool) -> tuple[bool, bool]:
    """`loads` and `ours`, in a loop over operations."""
    successor = shape.op.operands.offers_successor
    walks = shape.op.operands.walks_bits
    return successor or (counted and not shape.op.returns), successor or walks


def _make_step(step: Step, target: Target, backend: Backend, shape: Shape) -> Any:
    function = function_of(backend, shape)
    if inspect.isfunction(function):
        function = target.inline(function)
    bits = step.bits
    from_bits, load_bits, store_bits, next_bit, outcome = target.parts(step, shape)

    def none(array: Any, index: Any, value: Any, expected: Any, loads: Any, ours: Any) -> Any:
        before, after = outcome(function(array, index), from_bits(value), from_bits(value))
        return before, after, bits(expected)

    def one(array: Any, index: Any, value: Any, expected: Any, loads: Any, ours: Any) -> Any:
        seen = load_bits(array, index, value) if loads else bits(expected)
        given = from_bits(value)
        before, after = outcome(function(array, index, given), given, given)
        return before, after, seen

    def two(array: Any, index: Any, value: Any, expected: Any, loads: Any, ours: Any) -> Any:
        seen = load_bits(array, index, value) if loads else bits(expected)
        wanted = from_bits(seen)
        given = from_bits(bits(seen + bits(1)) if ours else bits(value))
        before, after = outcome(function(array, index, wanted, given), wanted, given)
        return before, after, seen

    call = target.inline((none, one, two)[len(shape.op.takes)])

    def walk(array: Any, index: Any, value: Any, expected: Any, loads: Any, ours: Any) -> Any:
        operand = next_bit(array, index, value) if ours else bits(value)
        return call(array, index, operand, expected, loads, False)

    def load(array: Any, index: Any, value: Any, expected: Any, loads: Any, ours: Any) -> Any:
        if ours:
            seen = store_bits(array, index, value)
        else:
            seen = call(array, index, value, expected, loads, False)[0]
        return seen, seen, seen

    def store(array: Any, index: Any, value: Any, expected: Any, loads: Any, ours: Any) -> Any:
        seen = load_bits(array, index, value) if loads or ours else bits(expected)
        if not ours:
            function(array, index, from_bits(value))
        return seen, bits(value), seen

    if shape.op.is_one_way:
        return target.inline(load if shape.op.only_reads else store)
    return target.inline(walk) if shape.op.operands.walks_bits else call
