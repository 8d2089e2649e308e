"""LLVM's atomic instructions as Numba intrinsics. Numba has no CPU atomics of its own.

Min and max always write, with no early exit. For floats they ignore a NaN on either side, and
may keep either of -0.0 and 0.0.
"""

# atomicbench: takes order

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

RELAXED = "monotonic"
_SIGNED, _UNSIGNED, _FLOAT = range(3)  # the places in each row below
_UPDATES = {
    "add": ("add", "add", "fadd"),
    "sub": ("sub", "sub", "fsub"),
    "min": ("min", "umin", "fmin"),
    "max": ("max", "umax", "fmax"),
    "exchange": ("xchg", "xchg", "xchg"),
    "inc": ("add", "add", "fadd"),
    "dec": ("sub", "sub", "fsub"),
    "and": ("and", "and"),
    "or": ("or", "or"),
    "xor": ("xor", "xor"),
}


def _cas(builder: Any, slot: Any, old: Any, new: Any, order: str) -> Any:
    on_failure = {"release": RELAXED, "acq_rel": "acquire"}.get(order, order)
    return builder.cmpxchg(slot, old, new, order, on_failure)


def _wrapped(builder: Any, name: str, limit: Any, old: Any) -> Any:
    """The next value of a counter. LLVM has these operations itself only from version 16."""
    word = limit.type
    if name == "inc-wrap":
        new = builder.add(old, word(1))
        return builder.select(builder.icmp_unsigned("<", old, limit), new, word(0))
    new = builder.sub(old, word(1))  # below 0 lies the largest number, so one test serves
    return builder.select(builder.icmp_unsigned("<", new, limit), new, limit)


def _product(builder: Any, dtype: Any, factor: Any, old: Any) -> Any:
    multiply = builder.fmul if isinstance(dtype, types.Float) else builder.mul
    return builder.bitcast(multiply(builder.bitcast(old, factor.type), factor), old.type)


def _cas_loop(builder: Any, slot: Any, next_bits: Callable[[Any], Any], order: str) -> Any:
    """Replace the slot's bits by `next_bits` of them, and return those that were replaced."""
    word, before = slot.type.pointee, builder.block
    first = builder.load_atomic(slot, RELAXED, word.width // 8)
    again, done = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(again)
    builder.position_at_end(again)
    old = builder.phi(word)
    outcome = _cas(builder, slot, old, next_bits(old), order)
    old.add_incoming(first, before)
    old.add_incoming(builder.extract_value(outcome, 0), again)
    builder.cbranch(builder.extract_value(outcome, 1), done, again)
    builder.position_at_end(done)
    return old


def _emit(builder: Any, name: str, dtype: Any, slot: Any, values: Any, order: str) -> Any:
    element, bits = slot.type.pointee, ir.IntType(dtype.bitwidth)
    if name in _UPDATES:
        is_float = isinstance(dtype, types.Float)
        kind = _FLOAT if is_float else _SIGNED if dtype.signed else _UNSIGNED
        operand = values[0] if values else element(1)
        return builder.atomic_rmw(_UPDATES[name][kind], slot, operand, order)
    slot = builder.bitcast(slot, bits.as_pointer())  # cmpxchg takes integers only
    words = [builder.bitcast(value, bits) for value in values]
    if name == "cas":
        found = builder.extract_value(_cas(builder, slot, words[0], words[1], order), 0)
    elif name == "load":
        found = builder.load_atomic(slot, order, dtype.bitwidth // 8)
    elif name == "store":
        builder.store_atomic(found := words[0], slot, order, dtype.bitwidth // 8)
    elif name == "mul":
        found = _cas_loop(builder, slot, partial(_product, builder, dtype, values[0]), order)
    else:
        found = _cas_loop(builder, slot, partial(_wrapped, builder, name, words[0]), order)
    return builder.bitcast(found, element)


def make_atomic(name: str, order: str | None = None, scope: str | None = None) -> Any:
    ordering = order if order and order != "relaxed" else RELAXED

    def typed(array: Any, values: int) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(array)(context, builder, arguments[0]).data
            slot = builder.gep(data, [arguments[1]])
            return _emit(builder, name, array.dtype, slot, arguments[2:], ordering)

        return array.dtype(array, types.uintp, *[array.dtype] * values), generate

    if name == "cas":
        return intrinsic(lambda typing, array, index, expected, desired: typed(array, 2))
    if name in ("load", "inc", "dec"):
        return intrinsic(lambda typing, array, index: typed(array, 0))
    return intrinsic(lambda typing, array, index, value: typed(array, 1))


atomic_add = make_atomic("add")
atomic_sub = make_atomic("sub")
atomic_min = make_atomic("min")
atomic_max = make_atomic("max")
atomic_exchange = make_atomic("exchange")
atomic_cas = make_atomic("cas")
atomic_load = make_atomic("load")
atomic_store = make_atomic("store")
atomic_inc = make_atomic("inc")
atomic_dec = make_atomic("dec")
atomic_inc_wrap = make_atomic("inc-wrap")
atomic_dec_wrap = make_atomic("dec-wrap")
atomic_and = make_atomic("and")
atomic_or = make_atomic("or")
atomic_xor = make_atomic("xor")
atomic_mul = make_atomic("mul")
