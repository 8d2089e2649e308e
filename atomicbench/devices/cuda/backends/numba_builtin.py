"""Numba's `cuda.atomic`, as it comes. It has no load or store.

Nor has it a multiply, or anything for 8- and 16-bit integers. Those are loops on its CAS.
"""

# atomicbench: takes order,scope
# atomicbench: integer-view exchange,cas

from typing import Any

import numpy as np
from numba import cuda, types
from numba.cuda.extending import intrinsic

from atomicbench.devices.cuda.backends.numba_loops import Toolkit, make_loop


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


def _view_as(type_name: str) -> Any:
    """For indexing alone. `array.view` refuses an array that does not end on a whole word."""

    @intrinsic
    def view(typing: Any, array: Any) -> Any:
        viewed = types.Array(getattr(types, type_name), 1, "C")

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(array)(context, builder, arguments[0]).data
            made = context.make_array(viewed)(context, builder)
            made.data = builder.bitcast(data, made.data.type)
            return made._getvalue()

        return viewed(array), generate

    return view


def _bitcast(source_name: str, result_name: str) -> Any:
    source, result = np.dtype(source_name).type, np.dtype(result_name).type
    return _inline(lambda number: source(number).view(result))


TOOLKIT = Toolkit(
    inline=_inline,
    view=_view_as,
    bitcast=_bitcast,
    atomic=lambda name: _inline(make_atomic(name, None, None)),
    load=_inline(lambda array, index: array[index]),
)


def make_for_type(name: str, type_name: str, order: str | None, scope: str | None) -> Any:
    has_cas = make_atomic("cas", order, scope) is not None
    return make_loop(TOOLKIT, name, type_name) if has_cas else None
