"""The parts of a step that are intrinsics, for numba-cuda-mlir. The others use llvm_parts.py."""

from collections.abc import Callable
from typing import Any

from numba_cuda_mlir import cuda, types
from numba_cuda_mlir._mlir.dialects import arith, builtin, llvm
from numba_cuda_mlir.extending import intrinsic, refresh_registries
from numba_cuda_mlir.lowering_utilities import (
    convert,
    index_of,
    memref_data_pointer,
    memref_descriptor_type,
    memref_to_llvm_ptr,
)

from atomicbench.toolchains.loops.numba_step import Parts, Step, Target
from atomicbench.toolchains.python_file import generated
from atomicbench.workload.work import Shape

_inline = cuda.jit(device=True, inline="always")


def bitcast(source: Any, result: Any) -> Any:
    """An intrinsic that gives a number of one Numba type as the same bits in another."""

    def generate(builder: Any, target: Any, arguments: Any, _: Any) -> None:
        value = convert(builder.load_var(arguments[0]), builder.get_mlir_type(source))
        builder.store_var(target, llvm.bitcast(builder.get_mlir_type(result), value))

    return intrinsic(lambda typing, value: (result(source), generate))


@intrinsic
def threadfence(typing: Any) -> Any:
    """The compiler declares `cuda.threadfence`, but cannot lower it."""

    def generate(builder: Any, target: Any, arguments: Any, _: Any) -> None:
        llvm.inline_asm(None, [], "membar.gl;", "~{memory}", has_side_effects=True)

    return types.none(), generate


def view_as(element: Any) -> Any:
    """An intrinsic that views a contiguous array as one of `element`, for indexing alone.

    The compiler's own view as a wider type counts as unaligned, and its atomics refuse that.
    """
    viewed = types.Array(element, 1, "C")

    def generate(builder: Any, target: Any, arguments: Any, _: Any) -> None:
        data = memref_data_pointer(builder.load_var(arguments[0]))
        zero, one = (arith.constant(builder.get_mlir_type(types.int64), n) for n in (0, 1))
        # Its allocation, its data, then an offset, a size and a stride in elements.
        fields = ([0], data), ([1], data), ([2], zero), ([3, 0], zero), ([4, 0], one)
        descriptor = llvm.UndefOp(memref_descriptor_type(1)).result
        for position, value in fields:
            descriptor = llvm.insertvalue(descriptor, value, position)
        memref = builder.get_mlir_type(viewed)
        builder.store_var(target, builtin.unrealized_conversion_cast([memref], [descriptor]))

    return intrinsic(lambda typing, array: (viewed(array), generate))


def _on_slot(bits: Any, emit: Callable[[Any, Any], Any]) -> Any:
    """An intrinsic of `(array, index, bits)`, from `emit(slot, bits)`."""

    def generate(builder: Any, target: Any, arguments: Any, _: Any) -> None:
        array, index, value = builder.load_vars(arguments)
        slot = memref_to_llvm_ptr(array, [index_of(index)])
        builder.store_var(target, emit(slot, convert(value, builder.get_mlir_type(bits))))

    return intrinsic(lambda typing, array, index, value: (bits(array, index, bits), generate))


def _store(slot: Any, value: Any) -> Any:
    llvm.store(value, slot)
    return value


def _parts(step: Step, shape: Shape) -> Parts:
    element, bits = step.element, step.bits
    number = bits if shape.element.is_half else element  # as in step.hpp
    to_bits, as_number = bitcast(element, bits), bitcast(element, number)
    bits_of = bitcast(number, bits)
    load_bits = _on_slot(bits, lambda slot, value: llvm.load(value.type, slot, volatile_=True))
    store_bits = _on_slot(bits, _store)
    start = shape.element.bits.as_signed(shape.timed_start)
    shift = shape.element.place_shift

    @_inline
    def next_bit(array: Any, index: Any, counter: Any) -> Any:
        place = bits(bits(counter) >> bits(shift))
        if place == 0:
            store_bits(array, index, bits(start))
        return bits(bits(start) ^ bits(1) << place)

    @_inline
    def next_on_ramp(array: Any, index: Any, counter: Any) -> Any:
        operand = bits(counter)
        if operand == bits(start):
            store_bits(array, index, operand)
            operand = bits(operand ^ bits(1))
        return operand

    def select(builder: Any, target: Any, arguments: Any, _: Any) -> None:
        test, *values = builder.load_vars(arguments)
        yes, no = (convert(value, builder.get_mlir_type(number)) for value in values)
        builder.store_var(target, arith.select(test, yes, no))

    names = {
        "select": intrinsic(lambda typing, test, yes, no: (number(test, number, number), select)),
        "less": _inline(lambda a, b: a < b),
        "same": _inline(lambda a, b: bits_of(a) == bits_of(b)),
    }
    text = f"def leaves(old, expected, value, zero, one):\n    return {shape.op.leaves}\n"
    leaves = _inline(generated(text, names)["leaves"])

    def typed(typing: Any, returned: Any, stand_in: Any) -> Any:
        """What was returned, or the stand-in if that was nothing."""

        def generate(builder: Any, target: Any, arguments: Any, _: Any) -> None:
            value = builder.load_var(arguments[1] if returned == types.none else arguments[0])
            builder.store_var(target, convert(value, builder.get_mlir_type(element)))

        step.returns = returned != types.none
        return element(returned, stand_in), generate

    or_else = intrinsic(typed)

    @_inline
    def outcome(returned: Any, expected: Any, value: Any) -> Any:
        old = or_else(returned, expected)
        new = leaves(as_number(old), as_number(expected), as_number(value), number(0), number(1))
        return to_bits(old), bits_of(number(new))

    from_bits = bitcast(bits, element)
    refresh_registries()  # or it knows only the intrinsics from before its first compile
    next_operand = next_on_ramp if shape.restarts_ramp else next_bit
    return Parts(from_bits, load_bits, store_bits, next_operand, outcome)


TARGET = Target(types, _inline, _parts, {"float16": types.float16, "bfloat16": types.bf16})
