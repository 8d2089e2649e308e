"""The parts of a step that are intrinsics, for Numba on the CPU and for numba-cuda."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types

from atomicbench.toolchains.loops.numba_step import Parts, Step
from atomicbench.workload.work import Shape

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
}


class _VolatileLoad(ir.LoadInstr):  # type: ignore[misc]
    def descr(self, parts: list[str]) -> None:
        plain: list[str] = []
        super().descr(plain)
        parts.append("".join(plain).replace("load", "load volatile", 1))


def volatile_load(builder: Any, pointer: Any) -> Any:
    """NVVM has no atomic load, and llvmlite no volatile one; PTX treats the two alike."""
    load = _VolatileLoad(builder.block, pointer)
    builder._insert(load)
    return load


@dataclass(frozen=True)
class Llvm:
    """What differs between Numba on the CPU and numba-cuda."""

    intrinsic: Callable[[Any], Any]
    load_relaxed: Callable[[Any, Any], Any]  # (builder, pointer to an integer)
    opaque: Callable[[Any, Any], Any] = lambda builder, value: value  # as in step.hpp


def parts(target: Llvm, step: Step, shape: Shape) -> Parts:
    element, bits = step.element, step.bits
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
    store_bits = on_slot(_store)
    if shape.restarts_ramp:
        next_operand = on_slot(partial(_next_on_ramp, shape))
    else:
        next_operand = on_slot(partial(_next_bit, target, shape))

    @target.intrinsic
    def outcome(typing: Any, old: Any, expected: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            names = dict(zip(("old", "expected", "value"), arguments, strict=True))
            both = (names["old"], _emit(builder, shape, names)) if step.returns else arguments[1:]
            word = context.get_value_type(bits)
            return context.make_tuple(builder, change, [builder.bitcast(v, word) for v in both])

        step.returns = old != types.none
        return change(element if step.returns else old, element, element), generate

    return Parts(from_bits, load_bits, store_bits, next_operand, outcome)


def _store(builder: Any, slot: Any, value: Any) -> Any:
    builder.store(value, slot)
    return value


def _next_bit(target: Llvm, shape: Shape, builder: Any, slot: Any, counter: Any) -> Any:
    """The operand of a `WalkingBit`."""
    word = counter.type
    start = word(shape.timed_start)
    place = builder.lshr(counter, word(shape.element.place_shift))
    with builder.if_then(builder.icmp_unsigned("==", place, word(0)), likely=False):
        builder.store(start, slot)
    return builder.xor(start, target.opaque(builder, builder.shl(word(1), place)))


def _next_on_ramp(shape: Shape, builder: Any, slot: Any, operand: Any) -> Any:
    """The operand of a `WinningRamp` that restarts."""
    word = operand.type
    has_wrapped = builder.icmp_unsigned("==", operand, word(shape.timed_start))
    with builder.if_then(has_wrapped, likely=False):
        builder.store(word(shape.timed_start), slot)
    return builder.select(has_wrapped, word(shape.timed_start ^ 1), operand)


def _emit(builder: Any, shape: Shape, names: dict[str, Any]) -> Any:
    """What the operation's row says that it leaves. Numba's own arithmetic would widen it."""
    real, word = shape.element.kind == "float", ir.IntType(8 * shape.element.size)
    compare = builder.icmp_signed if shape.element.kind == "int" else builder.icmp_unsigned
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
                name = _OPERATORS[type(sign)]
                return getattr(builder, f"f{name}" if real else name)(emit(left), emit(right))
            case ast.Call(ast.Name(name), arguments):
                return functions[name](*map(emit, arguments))
        raise NotImplementedError(ast.unparse(node))

    return emit(ast.parse(shape.op.leaves, mode="eval").body)
