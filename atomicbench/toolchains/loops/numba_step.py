"""One operation of the workload, for the Numba loops on both devices. step.hpp is its twin."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types

from atomicbench.errors import Unsupported
from atomicbench.options.backends import Backend
from atomicbench.toolchains.python_file import run_file
from atomicbench.workload.operations import Successor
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


class Step:
    """`function(array, index, value, expected, loads, advances)`, all as bits.

    With `loads`, it expects what it sees in the slot, and with `advances` it offers the pattern
    after that. It returns the slot before and after, and what it expected.
    """

    def __init__(self, target: Target, backend: Backend, shape: Shape) -> None:
        self.returns = True  # whether the backend's function does; known once this is compiled
        self.successor = isinstance(shape.op.operands, Successor)
        self.function = _make_step(self, target, backend, shape)


def _make_step(step: Step, target: Target, backend: Backend, shape: Shape) -> Any:
    function = getattr(run_file(backend.path), shape.op.function, None)
    if function is None:
        raise Unsupported(f"the file has no {shape.op.function}")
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

    @target.intrinsic
    def load_bits(typing: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(array)(context, builder, arguments[0]).data
            slot = builder.gep(data, [arguments[1]], inbounds=True)
            pointer = context.get_value_type(bits).as_pointer()
            return target.load_relaxed(builder, builder.bitcast(slot, pointer))

        return bits(array, types.uint64), generate

    @target.intrinsic
    def outcome(typing: Any, old: Any, expected: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            names = dict(zip(("old", "expected", "value"), arguments, strict=True))
            both = (names["old"], _emit(builder, shape, names)) if step.returns else arguments[1:]
            word = context.get_value_type(bits)
            return context.make_tuple(builder, change, [builder.bitcast(v, word) for v in both])

        step.returns = old != types.none
        return change(element if step.returns else old, element, element), generate

    def one(array: Any, index: Any, value: Any, expected: Any, loads: Any, advances: Any) -> Any:
        seen = load_bits(array, index) if loads else bits(expected)
        given = from_bits(value)
        before, after = outcome(function(array, index, given), given, given)
        return before, after, seen

    def two(array: Any, index: Any, value: Any, expected: Any, loads: Any, advances: Any) -> Any:
        seen = load_bits(array, index) if loads else bits(expected)
        wanted, given = (
            from_bits(seen),
            from_bits(bits(seen + bits(1)) if advances else bits(value)),
        )
        before, after = outcome(function(array, index, wanted, given), wanted, given)
        return before, after, seen

    return target.inline({("value",): one, ("expected", "value"): two}[shape.op.takes])


def _emit(builder: Any, shape: Shape, names: dict[str, Any]) -> Any:
    """What the operation's row says that it leaves. Numba's own arithmetic would widen it."""
    real, word = shape.element.is_float, ir.IntType(8 * shape.element.size)
    compare = builder.icmp_signed if shape.element.name.startswith("int") else builder.icmp_unsigned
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
