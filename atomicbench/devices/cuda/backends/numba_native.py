"""Numba, reaching native instructions where `cuda.atomic` has CAS loops: float sub, min and max.

Loads, stores, and anything with an order or a scope are inline PTX, from `make_atomic`.

Min and max work on the bits. Floats with a clear sign bit are ordered like signed integers, and
those with a set one like unsigned integers in reverse. That is IEEE 754's total order: -0.0 is
below 0.0, and a NaN is above infinity, or below minus infinity if its sign bit is set.
"""

# atomicbench: takes order,scope
# atomicbench: integer-view exchange,cas

from dataclasses import replace
from typing import Any

import numpy as np
from numba import cuda, types
from numba.cuda.extending import overload

from atomicbench.devices.cuda.backends import numba_builtin
from atomicbench.devices.cuda.backends.numba_loops import make_loop
from atomicbench.devices.cuda.backends.numba_ptx import make_atomic

atomic_add = numba_builtin.atomic_add
atomic_exchange = numba_builtin.atomic_exchange
atomic_cas = numba_builtin.atomic_cas
atomic_inc = numba_builtin.atomic_inc
atomic_inc_wrap = numba_builtin.atomic_inc_wrap
atomic_dec_wrap = numba_builtin.atomic_dec_wrap
atomic_and = numba_builtin.atomic_and
atomic_or = numba_builtin.atomic_or
atomic_xor = numba_builtin.atomic_xor
atomic_load = make_atomic("load", None, None)
atomic_store = make_atomic("store", None, None)


def make_for_type(name: str, type_name: str, order: str | None, scope: str | None) -> Any:
    """Multiply, and 8- and 16-bit integers, have no instruction to reach."""
    kit = numba_builtin.TOOLKIT
    if order or scope:
        kit = replace(
            kit,
            atomic=lambda name: make_atomic(name, order, scope),
            load=make_atomic("load", "relaxed", scope),
            may_exit=order in (None, "relaxed"),
        )
    return make_loop(kit, name, type_name)


def atomic_dec(array: Any, index: Any) -> Any:
    return cuda.atomic.add(array, index, -1)


def atomic_sub(array: Any, index: Any, value: Any) -> Any:
    return cuda.atomic.add(array, index, -value)


def atomic_min(array: Any, index: Any, value: Any) -> Any:
    return _extreme(array, index, value, True)


def atomic_max(array: Any, index: Any, value: Any) -> Any:
    return _extreme(array, index, value, False)


def _extreme(array: Any, index: Any, value: Any, minimum: bool) -> Any:
    raise TypeError("only a kernel can call this")


@cuda.jit(device=True, inline="always")
def _on_integers(array: Any, index: Any, value: Any, minimum: bool) -> Any:
    if minimum:
        return cuda.atomic.min(array, index, value)
    return cuda.atomic.max(array, index, value)


@overload(_extreme, strict=False)
def _by_type(array: Any, index: Any, value: Any, minimum: Any) -> Any:
    if not isinstance(array.dtype, types.Float):
        return _on_integers.py_func
    width = array.dtype.bitwidth
    real, signed, unsigned = (getattr(np, f"{kind}{width}") for kind in ("float", "int", "uint"))

    def on_bits(array: Any, index: Any, value: Any, minimum: bool) -> Any:
        bits = real(value).view(signed)
        if bits >= 0:
            old = _on_integers(array.view(signed), index, bits, minimum)
        else:
            old = signed(_on_integers(array.view(unsigned), index, unsigned(bits), not minimum))
        return signed(old).view(real)

    return on_bits
