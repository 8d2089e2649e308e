"""One operation of the workload, for the Numba loops on both devices. step.hpp is its twin."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types

from atomicbench.errors import Unsupported
from atomicbench.options.backends import Backend
from atomicbench.toolchains.python_file import run_file
from atomicbench.workload.operations import Successor, WalkingBit
from atomicbench.workload.work import Shape

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
}


@dataclass(frozen=True)
class Target:
    """What differs between Numba's CPU and CUDA targets."""

    inline: Callable[[Any], Any]
    intrinsic: Callable[[Any], Any]
    load_relaxed: Callable[[Any, Any], Any]  # (builder, pointer to an integer)
    opaque: Callable[[Any, Any], Any] = lambda builder, value: value  # as in step.hpp


class Step:
    """`function(array, index, value, expected, loads, advances)`, all as bits.

    With `loads`, it expects what it sees in the slot. With `ours`, it does the loop's own part: it
    makes a `Successor` or a `WalkingBit`, or stores against a load, or loads against a store.
    It returns the slot before and after, and what it expected.
    """

    def __init__(self, target: Target, backend: Backend, shape: Shape) -> None:
        self.returns = shape.op.returns  # whether its function does; known once this is compiled
        self.function = _make_step(self, target, backend, shape)


def loop_switches(shape: Shape, counted: bool) -> tuple[bool, bool]:
    """`loads` and `ours`, in a loop over operations."""
    successor = isinstance(shape.op.operands, Successor)
    walks = isinstance(shape.op.operands, WalkingBit)
    return successor or (counted and not shape.op.returns), successor or walks


def _function(backend: Backend, shape: Shape) -> Any:
    module, asked = run_file(backend.path), [*filter(None, (shape.order, shape.scope))]
    if asked:
        function = module.make_atomic(shape.op.name, shape.order, shape.scope)
    else:
        function = getattr(module, shape.op.function, None)
    if function is None:
        raise Unsupported(
            f"the file has no {shape.op.function}{' for ' * bool(asked)}{', '.join(asked)}"
        )
    return function


def _make_step(step: Step, target: Target, backend: Backend, shape: Shape) -> Any:
    function = _function(backend, shape)
    if inspect.isfunction(function):
        function = target.inline(function)
    element = getattr(types, shape.element.name)
    bits = getattr(types, shape.element.bits.name)
    change = types.UniTuple(bits, 2)

    @target.intrinsic
    def from_bits(typing: Any, pattern: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(element))

        return element(bits), generate

    def on_slot(emit: Callable[[Any, Any, Any], Any]) -> Any:
        """An intrinsic of `(array, index, bits)`, from `emit(builder, slot, bits)`."""

        def typed(typing: Any, array: Any, index: Any, value: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
                data = context.make_array(array)(context, builder, arguments[0]).data
                slot = builder.gep(data, [arguments[1]], inbounds=True)
                pointer = context.get_value_type(bits).as_pointer()
                return emit(builder, builder.bitcast(slot, pointer), arguments[2])

            return bits(array, types.uint64, bits), generate

        return target.intrinsic(typed)

    load_bits = on_slot(lambda builder, slot, _: target.load_relaxed(builder, slot))
    store_bits, next_bit = on_slot(_store), on_slot(partial(_next_bit, target, shape))

    @target.intrinsic
    def outcome(typing: Any, old: Any, expected: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            names = dict(zip(("old", "expected", "value"), arguments, strict=True))
            both = (names["old"], _emit(builder, shape, names)) if step.returns else arguments[1:]
            word = context.get_value_type(bits)
            return context.make_tuple(builder, change, [builder.bitcast(v, word) for v in both])

        step.returns = old != types.none
        return change(element if step.returns else old, element, element), generate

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
    return target.inline(walk) if isinstance(shape.op.operands, WalkingBit) else call


def _store(builder: Any, slot: Any, value: Any) -> Any:
    builder.store(value, slot)
    return value


def _next_bit(target: Target, shape: Shape, builder: Any, slot: Any, counter: Any) -> Any:
    word = counter.type
    start = word(-1 if shape.op.operands == WalkingBit(clears=True) else 0)
    place = builder.lshr(counter, word(shape.element.place_shift))
    with builder.if_then(builder.icmp_unsigned("==", place, word(0)), likely=False):
        builder.store(start, slot)
    return builder.xor(start, target.opaque(builder, builder.shl(word(1), place)))


def _emit(builder: Any, shape: Shape, names: dict[str, Any]) -> Any:
    """What the operation's row says that it leaves. Numba's own arithmetic would widen it."""
    real, word = shape.element.is_float, ir.IntType(8 * shape.element.size)
    compare = builder.icmp_signed if shape.element.name.startswith("int") else builder.icmp_unsigned
    names = names | {"zero": names["old"].type(0), "one": names["old"].type(1)}
    functions: dict[str, Callable[..., Any]] = {
        "select": builder.select,
        "less": lambda a, b: (builder.fcmp_ordered if real else compare)("<", a, b),
        "same": lambda a, b: compare("==", builder.bitcast(a, word), builder.bitcast(b, word)),
    }

    def emit(node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return names[name]
            case ast.UnaryOp(ast.Invert(), operand):
                return builder.not_(emit(operand))
            case ast.BinOp(left, sign, right):
                return getattr(builder, "f" * real + _OPERATORS[type(sign)])(
                    emit(left), emit(right)
                )
            case ast.Call(ast.Name(name), arguments):
                return functions[name](*map(emit, arguments))
        raise NotImplementedError(ast.unparse(node))

    return emit(ast.parse(shape.op.leaves, mode="eval").body)
