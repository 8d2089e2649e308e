"""One operation of the workload, for the loops of every Numba. step.hpp is the same in C++."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from atomicbench.errors import Unsupported
from atomicbench.options.backends import Backend
from atomicbench.toolchains.python_file import function_of
from atomicbench.workload.work import Shape


class Parts(NamedTuple):
    """The pieces of a step that each Numba needs in its own intrinsics."""

    from_bits: Any  # from bits to the element
    load_bits: Any  # these three take (array, index, bits), and return bits
    store_bits: Any
    next_operand: Any  # from the top of the counter; it may first store in the slot
    outcome: Any  # of (returned, expected, value): the slot's bits before and after


@dataclass(frozen=True)
class Target:
    """Which Numba a step is compiled by: its types, its inlining decorator and its parts."""

    types: Any
    inline: Callable[[Any], Any]
    parts: Callable[["Step", Shape], Parts]
    halves: Mapping[str, Any] = field(default_factory=dict)  # its types for those that it has


class Step:
    """One call of a backend's function, wrapped so that a loop handles only bits.

    `function(array, index, value, expected, loads, ours)` returns the slot before and after, and
    what the call expected. With `loads`, it expects what it sees in the slot. With `ours`, it does
    our own part: it makes the timed operand from `value`, or, in a contest against a backend's load
    or store, it does the opposite access.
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
    """The arguments `loads` and `ours` that a timed or a counting loop gives its `Step`."""
    kind = shape.op.operands
    loads = kind.offers_successor or (counted and not shape.op.returns)
    return loads, kind.offers_successor or kind.restarts(shape.element)


def rare_value(shape: Shape) -> int:
    """A GPU loop stores what it consumed only if it is this, which the compiler cannot rule out."""
    return 0x5BD1E995 & shape.element.mask


def _make_step(step: Step, target: Target, backend: Backend, shape: Shape) -> Any:
    function = function_of(backend, shape)
    if inspect.isfunction(function):
        function = target.inline(function)
    bits = step.bits
    from_bits, load_bits, store_bits, next_operand, outcome = target.parts(step, shape)

    def nullary(array: Any, index: Any, value: Any, expected: Any, loads: Any, ours: Any) -> Any:
        before, after = outcome(function(array, index), from_bits(value), from_bits(value))
        return before, after, bits(expected)

    def unary(array: Any, index: Any, value: Any, expected: Any, loads: Any, ours: Any) -> Any:
        seen = load_bits(array, index, value) if loads else bits(expected)
        given = from_bits(value)
        before, after = outcome(function(array, index, given), given, given)
        return before, after, seen

    def binary(array: Any, index: Any, value: Any, expected: Any, loads: Any, ours: Any) -> Any:
        seen = load_bits(array, index, value) if loads else bits(expected)
        wanted = from_bits(seen)
        given = from_bits(bits(seen + bits(1)) if ours else bits(value))
        before, after = outcome(function(array, index, wanted, given), wanted, given)
        return before, after, seen

    call = target.inline((nullary, unary, binary)[len(shape.op.takes)])

    def restarting(array: Any, index: Any, value: Any, expected: Any, loads: Any, ours: Any) -> Any:
        operand = next_operand(array, index, value) if ours else bits(value)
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
    return target.inline(restarting) if shape.op.operands.restarts(shape.element) else call
