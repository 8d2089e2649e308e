"""numba-cuda-mlir's `cuda.atomic`, as it comes, faults included. It has no load or store.

Nor has it a multiply, or anything for 8- and 16-bit integers. Those are loops on its CAS.
"""

# atomicbench: takes order,scope
# atomicbench: integer-view exchange,cas

from typing import Any

from numba_cuda_mlir import cuda, types

from atomicbench.devices.cuda.backends.numba_loops import Toolkit, make_loop
from atomicbench.toolchains.loops.mlir_parts import bitcast, view_as


def atomic_add(array: Any, index: Any, value: Any) -> Any:
    return cuda.atomic.add(array, index, value)


def atomic_sub(array: Any, index: Any, value: Any) -> Any:
    return cuda.atomic.sub(array, index, value)


def atomic_min(array: Any, index: Any, value: Any) -> Any:
    return cuda.atomic.min(array, index, value)


def atomic_max(array: Any, index: Any, value: Any) -> Any:
    return cuda.atomic.max(array, index, value)


def atomic_exchange(array: Any, index: Any, value: Any) -> Any:
    return cuda.atomic.exch(array, index, value)


def atomic_cas(array: Any, index: Any, expected: Any, desired: Any) -> Any:
    return cuda.atomic.cas(array, index, expected, desired)


def atomic_inc(array: Any, index: Any) -> Any:
    return cuda.atomic.add(array, index, 1)


def atomic_dec(array: Any, index: Any) -> Any:
    return cuda.atomic.sub(array, index, 1)


def atomic_inc_wrap(array: Any, index: Any, limit: Any) -> Any:
    return cuda.atomic.inc(array, index, limit)


def atomic_dec_wrap(array: Any, index: Any, limit: Any) -> Any:
    return cuda.atomic.dec(array, index, limit)


def atomic_and(array: Any, index: Any, value: Any) -> Any:
    return cuda.atomic.and_(array, index, value)


def atomic_or(array: Any, index: Any, value: Any) -> Any:
    return cuda.atomic.or_(array, index, value)


def atomic_xor(array: Any, index: Any, value: Any) -> Any:
    return cuda.atomic.xor(array, index, value)


def make_atomic(name: str, order: str | None, scope: str | None) -> Any:
    """It has only its own order and scope."""
    is_own = order in (None, "relaxed") and scope in (None, "device")
    return globals().get(f"atomic_{name.replace('-', '_')}") if is_own else None


_inline = cuda.jit(device=True, inline="always")


_TOOLKIT = Toolkit(
    inline=_inline,
    view=lambda name: view_as(getattr(types, name)),
    bitcast=lambda source, result: bitcast(getattr(types, source), getattr(types, result)),
    atomic=lambda name: _inline(make_atomic(name, None, None)),
    load=_inline(lambda array, index: array[index]),
)


def make_for_type(name: str, type_name: str, order: str | None, scope: str | None) -> Any:
    has_cas = make_atomic("cas", order, scope) is not None
    return make_loop(_TOOLKIT, name, type_name) if has_cas else None
