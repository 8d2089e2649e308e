"""The Numba loop for the CPU. host_loop.hpp is the same in C++, and says what the arguments are.

Numba compiles each kind of loop once and each operation once, and LLVM then inlines one into the
other. Compiling every pair whole takes several times as long.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import carray, njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from atomicbench.cache import cached
from atomicbench.options.backends import Backend
from atomicbench.toolchains.host_target import processor
from atomicbench.toolchains.interface import COUNTED, RECORDED, TIMED
from atomicbench.toolchains.loops import llvm_parts
from atomicbench.toolchains.loops.host_intrinsics import align_to_line, keep, mark_padding, pointer
from atomicbench.toolchains.loops.numba_step import Step, Target, loop_switches
from atomicbench.toolchains.numba_link import LlvmFunction, compile_entry, compile_function
from atomicbench.toolchains.python_file import numba_inputs
from atomicbench.workload.work import Shape

ZERO, ONE = np.uint64(0), np.uint64(1)  # with a plain 1, Numba would turn the sums into floats
_STEP = "atomicbench_step"
binding.add_symbol(_STEP, 1)  # Numba insists on linking a copy of the loop, which never runs
_STEP_SIGNATURE = types.UniTuple(types.uint64, 3)(*[types.uint64] * 5, types.boolean, types.boolean)
_LLVM = llvm_parts.Llvm(
    intrinsic,
    lambda builder, slot: builder.load_atomic(slot, "monotonic", slot.type.pointee.width // 8),
    lambda builder, value: builder.asm(
        ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], side_effect=False
    ),
)
_TARGET = Target(types, njit(inline="always"), partial(llvm_parts.parts, _LLVM))


def loop(shape: Shape, entry: str) -> LlvmFunction:
    """The compiled kernel for this entry. It calls an `operation`, which is linked in later."""
    if entry == RECORDED:
        return _kept_on_disk(_recorded)
    counted = entry == COUNTED
    used = shape.used and not counted
    could_be_simplified = shape.op.returns and (shape.op.overwrites or shape.op.only_reads)
    kept = could_be_simplified and not (used or counted)
    loads, ours = loop_switches(shape, counted)
    switches = shape.indexed, counted, used, kept, loads, ours, shape.element.counter_shift
    return _kept_on_disk(_loop, *switches)


@cache
def _kept_on_disk(compile_loop: Callable[..., LlvmFunction], *switches: int) -> LlvmFunction:
    """A loop has none of a backend's code in it, so even a user's file can have a cached one."""
    key = compile_loop.__name__, switches, numba_inputs(), processor()
    return cached(key, partial(compile_loop, *switches))


def drops_result(shape: Shape, entry: str) -> bool:
    """Whether the operation must be compiled to return nothing.

    Numba lowers it before we inline it, and on x86 a bitwise atomic that returns is a CAS loop.
    """
    return entry == TIMED and not shape.used and bool({"and", "or", "xor"} & {*shape.op.natively})


def operation(backend: Backend, shape: Shape, dropped: bool = False) -> tuple[LlvmFunction, bool]:
    """What a loop calls, and whether the backend's function returns anything."""
    made, element = Step(_TARGET, backend, shape), getattr(types, shape.element.name)
    step = made.function

    def called(
        slots: Any, size: Any, index: Any, value: Any, expected: Any, loads: Any, ours: Any
    ) -> Any:
        return step(carray(pointer(slots), size, element), index, value, expected, loads, ours)

    def unanswered(
        slots: Any, size: Any, index: Any, value: Any, expected: Any, loads: Any, ours: Any
    ) -> Any:
        step(carray(pointer(slots), size, element), index, value, expected, loads, ours)
        return ZERO, ZERO, ZERO

    return compile_function(unanswered if dropped else called, _STEP_SIGNATURE, _STEP), made.returns


@intrinsic
def _step(
    typing: Any,
    slots: Any,
    size: Any,
    index: Any,
    value: Any,
    expected: Any,
    loads: Any,
    ours: Any,
) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        returns, takes = signature.return_type, signature.args
        kind = context.call_conv.get_function_type(returns, takes)
        callee = cgutils.get_or_insert_function(builder.module, kind, _STEP)
        return context.call_conv.call_function(builder, callee, returns, takes, arguments)[1]

    return _STEP_SIGNATURE, generate


def _recorded() -> LlvmFunction:
    def recorded(arguments: Any, thread: Any, report: Any) -> None:
        a = carray(pointer(arguments), 5, types.uint64)
        slots, turns, loads, array_size = a[0], a[2], a[3] != ZERO, a[4]
        tape = carray(pointer(a[1] + np.uint64(32) * thread * turns), (turns, 4), types.uint64)
        for turn in range(turns):
            index, value, expected = tape[turn, 0], tape[turn, 1], tape[turn, 2]
            ours = tape[turn, 3] != ZERO
            before, _, seen = _step(slots, array_size, index, value, expected, loads, ours)
            tape[turn, 2], tape[turn, 3] = seen, before

    return compile_entry(recorded)


def _loop(
    indexed: bool,
    counted: bool,
    used: bool,
    kept: bool,
    loads: bool,
    ours: bool,
    counter_shift: int,
) -> LlvmFunction:
    shift = np.uint64(counter_shift)

    def timed(arguments: Any, thread: Any, report: Any) -> None:
        a = carray(pointer(arguments), 10, types.uint64)
        slots, size, block_size, threads, first = a[0], a[2], a[3], a[4], a[5]
        period, array_size, operand, operand_step = a[6], a[7], a[8], a[9]
        indices = carray(pointer(a[1]), period, types.uint32)
        stride = block_size * threads
        skip = (stride - block_size) % period
        begin = thread * block_size
        position = (first + begin) % period
        total = done = changed = ZERO
        while begin < size:
            left = size - begin if size - begin < block_size else block_size
            bits = operand + begin * operand_step
            align_to_line()
            while True:
                if not counted:
                    mark_padding()
                index = indices[position] if indexed else position
                value = bits >> shift
                before, after, _ = _step(slots, array_size, index, value, value, loads, ours)
                if counted:
                    done += ONE
                    changed += ONE if after != before else ZERO
                if used:
                    total ^= before
                if kept:
                    keep(before)  # or some versions of LLVM make it a plain store, or drop it
                bits += operand_step
                position += ONE
                position = ZERO if position == period else position
                left -= ONE
                if left == ZERO:
                    break
            position += skip
            if position >= period:
                position -= period
            begin += stride
        if counted:
            counts = carray(pointer(report), 2, types.uint64)
            counts[0] += done
            counts[1] += changed
        if used:
            keep(total)

    return compile_entry(timed)
