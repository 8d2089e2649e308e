"""The Numba loop for the CPU. host_loop.hpp is its twin, and says what the arguments are.

Numba compiles each kind of loop once and each operation once, and LLVM then inlines one into the
other. Compiling every pair whole takes several times as long.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import carray, njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from atomicbench.options.backends import Backend
from atomicbench.toolchains.interface import LEDGER
from atomicbench.toolchains.loops.host_intrinsics import align_to_line, keep, pointer
from atomicbench.toolchains.loops.numba_step import Target, make_step
from atomicbench.toolchains.numba_link import Function, compile_entry, compile_function
from atomicbench.workload.work import Shape

ZERO, ONE = np.uint64(0), np.uint64(1)  # with a plain 1, Numba would turn the sums into floats
_STEP = "atomicbench_step"
binding.add_symbol(_STEP, 1)  # Numba insists on linking a copy of the loop, which never runs
_STEP_SIGNATURE = types.UniTuple(types.uint64, 2)(*[types.uint64] * 4)
_TARGET = Target(
    njit(inline="always"),
    intrinsic,
    lambda builder, slot: builder.load_atomic(slot, "monotonic", slot.type.pointee.width // 8),
)


def functions(backend: Backend, shape: Shape, entry: str) -> list[Function]:
    """The loop and the operation, for `numba_link.link`."""
    with_ledger = entry == LEDGER
    used = shape.used and not with_ledger
    kept = shape.op.overwrites and not (used or with_ledger)
    return [_loop(shape.indexed, with_ledger, used, kept), _operation(backend, shape)]


@cache
def _operation(backend: Backend, shape: Shape) -> Function:
    step, element = make_step(_TARGET, backend, shape), getattr(types, shape.element.name)

    def operation(slots: Any, array_size: Any, index: Any, bits: Any) -> Any:
        return step(carray(pointer(slots), array_size, element), index, bits)

    return compile_function(operation, _STEP_SIGNATURE, _STEP)


@intrinsic
def _step(typing: Any, slots: Any, array_size: Any, index: Any, bits: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        returns, takes = signature.return_type, signature.args
        kind = context.call_conv.get_function_type(returns, takes)
        callee = cgutils.get_or_insert_function(builder.module, kind, _STEP)
        return context.call_conv.call_function(builder, callee, returns, takes, arguments)[1]

    return _STEP_SIGNATURE, generate


@cache
def _loop(indexed: bool, with_ledger: bool, used: bool, kept: bool) -> Function:
    def loop(arguments: Any, thread: Any, ledger_address: Any) -> None:
        a = carray(pointer(arguments), 10, types.uint64)
        slots, size, block_size, period, array_size = a[0], a[2], a[3], a[6], a[7]
        operand, operand_step = a[8], a[9]
        indices = carray(pointer(a[1]), period, types.uint32)
        stride = block_size * a[4]
        skip = (stride - block_size) % period
        begin = thread * block_size
        position = (a[5] + begin) % period
        total = done = changed = ZERO
        while begin < size:
            left = size - begin if size - begin < block_size else block_size
            bits = operand + begin * operand_step
            align_to_line()
            while True:
                index = indices[position] if indexed else position
                before, after = _step(slots, array_size, index, bits)
                if with_ledger:
                    total += after - before
                    done += ONE
                    changed += ONE if after != before else ZERO
                if used:
                    total ^= before
                if kept:
                    keep(before)  # or some versions of LLVM make it a plain store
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
        if with_ledger:
            ledger = carray(pointer(ledger_address), 3, types.uint64)
            ledger[0] += total
            ledger[1] += done
            ledger[2] += changed
        if used:
            keep(total)

    return compile_entry(loop)
