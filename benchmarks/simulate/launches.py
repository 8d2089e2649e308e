"""Compiles the parts' kernels, and launches them with arrays for all their arguments."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atomicbench.model.launch.description import (
    KernelLaunch,
    Mismatch,
    NamedArray,
    ResultTest,
    Size,
    address_of_array,
)

Values = NDArray[Any]


def compiled(text: str) -> str:
    from atomicbench.toolchains import nvrtc

    return nvrtc.ptx_of(text, "sm_90", ["-lineinfo"])


def launch_on(arrays: Mapping[str, Values], grid: Size, block: Size) -> KernelLaunch:
    pointers = [address_of_array(number).to_bytes(8, "little") for number in range(len(arrays))]
    return KernelLaunch(grid, block, pointers, [NamedArray(*item) for item in arrays.items()])


def starts_with(array: int, expected: Values) -> ResultTest:
    def test(arrays: Sequence[Values]) -> Mismatch | None:
        is_right = np.array_equal(arrays[array].ravel()[: expected.size], expected.ravel())
        return None if is_right else Mismatch(array)

    return test
