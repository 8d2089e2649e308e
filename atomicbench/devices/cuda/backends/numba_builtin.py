"""Numba's `cuda.atomic`, as it comes."""

# atomicbench: integer-view exchange,cas
# atomicbench: unreliable min,max float32,float64: it returns the first value that it loaded

from typing import Any

from numba import cuda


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
