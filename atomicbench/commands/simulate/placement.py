"""Where a launch's arrays lie in the model's memory.

Arrays that overlap in the host's memory, such as one that is passed twice, overlap there too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from atomicbench.commands.simulate.values import Array, arrays_in
from atomicbench.model.launch.description import MAX_ARRAY_BYTES, address_of_array

MAX_PARAMETER_BYTES = 32_764  # of a kernel, on any GPU


@dataclass(frozen=True)
class Pointer:
    """What a compiler needs to know of an array that is an argument."""

    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    layout: str  # C, F, or A for any other, as Numba names them
    contents: bytes | None  # if it is small enough to be passed by value, as a struct


class Placed(NamedTuple):
    values: Array  # the user's own
    argument: int  # the position of the argument that is or holds it
    allocation: int
    offset: int  # in bytes


def _bounds(array: Array) -> tuple[int, int]:
    """The host's addresses of its first byte, and of the byte after its last."""
    start = array.ctypes.data
    if not array.size:
        return start, start
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    below, above = sum(min(0, r) for r in reaches), sum(max(0, r) for r in reaches)
    return start + below, start + above + array.itemsize


def _overlapping(arrays: Sequence[Array]) -> list[list[Array]]:
    """Groups of them, between which no byte is shared."""
    groups: list[list[Array]] = []
    reached = 0
    for array in sorted(arrays, key=_bounds):
        start, end = _bounds(array)
        if start >= reached:
            groups.append([])
        groups[-1].append(array)
        reached = max(reached, end)
    return groups


def _allocation(group: Sequence[Array]) -> Array:
    """A view of all the bytes that the group spans, as the elements of its first array."""
    first = group[0]
    size = max(_bounds(array)[1] for array in group) - _bounds(first)[0]
    if first.flags.c_contiguous and first.nbytes == size:
        return first
    lowest = first[tuple(slice(-1, None) if s < 0 else slice(0, 1) for s in first.strides)]
    span = as_strided(lowest.reshape(1).view(np.uint8), (size,), (1,), writeable=False)
    return span if size % first.itemsize else span.view(first.dtype)


class Placement:
    def __init__(self, values: Sequence[Any]) -> None:
        held = [(at, array) for at, value in enumerate(values) for array in arrays_in([value])]
        self.is_too_large = any(array.nbytes > MAX_ARRAY_BYTES for _, array in held)
        arrays = list({id(array): array for _, array in held}.values())
        self.allocations: list[Array] = []
        self._places: dict[int, tuple[int, int]] = {}  # an array's allocation and offset, by id
        for group in [[one] for one in arrays] if self.is_too_large else _overlapping(arrays):
            whole = group[0] if self.is_too_large else _allocation(group)
            for array in group:
                offset = array.ctypes.data - whole.ctypes.data
                self._places[id(array)] = len(self.allocations), offset
            self.allocations.append(whole)
        self.arrays = [Placed(array, at, *self._places[id(array)]) for at, array in held]

    def with_pointers(self, value: Any) -> Any:
        """The argument, with a `Pointer` in the place of each array."""
        if isinstance(value, tuple):
            fields = map(self.with_pointers, value)
            return value._make(fields) if hasattr(value, "_make") else tuple(fields)
        if not isinstance(value, np.ndarray):
            return value
        allocation, offset = self._places[id(value)]
        layout = "F" if value.flags.f_contiguous else "A"
        if value.flags.c_contiguous or self.is_too_large:
            layout = "C"
        contents = value.tobytes() if value.nbytes <= MAX_PARAMETER_BYTES else None
        address = address_of_array(allocation) + offset
        return Pointer(address, value.dtype, value.shape, value.strides, layout, contents)

    def views_of(self, allocations: Sequence[Array]) -> list[Array]:
        """Each of `arrays`, as it is in these copies of the allocations."""
        return [
            np.ndarray(
                own.shape,
                own.dtype,
                allocations[at].reshape(-1).view(np.uint8),
                offset,
                own.strides,
            )
            for own, _, at, offset in self.arrays
        ]

    def element_at(self, allocation: int, offset: int) -> tuple[Placed, list[int]]:
        """The array and index of a byte. Outside every array, the index counts along memory."""
        members = [placed for placed in self.arrays if placed.allocation == allocation]
        for placed in members:
            if (index := _index_of(placed.values, offset - placed.offset)) is not None:
                return placed, index
        return members[0], [(offset - members[0].offset) // members[0].values.itemsize]


def _index_of(array: Array, offset: int) -> list[int] | None:
    """The index of the element that has this byte, if one does."""
    index = [0] * array.ndim
    offset += array.ctypes.data - _bounds(array)[0]
    for axis in sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])):
        length, stride = array.shape[axis], array.strides[axis]
        if stride and length > 1:
            steps, offset = divmod(offset, abs(stride))
            index[axis] = steps if stride > 0 else length - 1 - steps
        if not 0 <= index[axis] < length:
            return None
    return index if 0 <= offset < array.itemsize else None
