"""LLVM's atomic instructions, relaxed, as Numba intrinsics. Numba has no CPU atomics of its own.

Min and max always write, with no early exit. For floats they ignore a NaN on either side, and
may keep either of -0.0 and 0.0.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

RELAXED = "monotonic"


def _slot(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _read_modify_write(signed: str, unsigned: str, real: str) -> Any:
    @intrinsic
    def operation(typing: Any, array: Any, index: Any, value: Any) -> Any:
        dtype = array.dtype
        name = real if isinstance(dtype, types.Float) else signed if dtype.signed else unsigned

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            slot = _slot(context, builder, signature, arguments)
            return builder.atomic_rmw(name, slot, arguments[2], RELAXED)

        return dtype(array, types.uintp, dtype), generate

    return operation


atomic_add = _read_modify_write("add", "add", "fadd")
atomic_sub = _read_modify_write("sub", "sub", "fsub")
atomic_min = _read_modify_write("min", "umin", "fmin")
atomic_max = _read_modify_write("max", "umax", "fmax")
atomic_exchange = _read_modify_write("xchg", "xchg", "xchg")


@intrinsic
def atomic_cas(typing: Any, array: Any, index: Any, expected: Any, desired: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = ir.IntType(array.dtype.bitwidth)  # cmpxchg takes integers only
        slot = builder.bitcast(_slot(context, builder, signature, arguments), bits.as_pointer())
        old, new = (builder.bitcast(value, bits) for value in arguments[2:])
        found = builder.extract_value(builder.cmpxchg(slot, old, new, RELAXED, RELAXED), 0)
        return builder.bitcast(found, arguments[2].type)

    return array.dtype(array, types.uintp, array.dtype, array.dtype), generate
