"""A launch to simulate, and the limits on its size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

from numpy.typing import NDArray

Size = tuple[int, int, int]  # x, y and z

SCHEDULES = 12
# A launch so small that it has taken fewer steps than this gets more schedules, up to this many.
SPARE_STEPS, MOST_SCHEDULES = 30_000, 200
MAX_THREADS = 131_072
MAX_ARRAY_BYTES = 32 << 20  # of all arrays and variables together
# Accesses, fences and meetings, in one launch on one schedule. It may also touch a third as many
# elements of arrays that it writes.
MAX_STEPS = 2_000_000
MAX_INSTRUCTIONS = 100_000_000  # of any kind, likewise

_FIRST_ARRAY = 0x20  # each array has a window of 2^32 bytes, and lies in the middle of it


def address_of_array(number: int) -> int:
    """The pointer to the first element of `KernelLaunch.arrays[number]`."""
    return (_FIRST_ARRAY + number << 32) + (1 << 31)


class NamedArray(NamedTuple):
    name: str
    values: NDArray[Any]  # what it holds at first. They are laid out in C order, and not changed.


@dataclass(frozen=True)
class KernelLaunch:
    grid: Size
    block: Size
    # The little-endian bytes of each PTX parameter, as many as `Kernel.parameter_bytes` says.
    # A pointer, alone or inside a struct, is `address_of_array` plus any offset.
    arguments: Sequence[bytes]
    arrays: Sequence[NamedArray]
    shared_bytes: int = 0  # dynamic shared memory
    launches: int = 1  # one after another, on the same memory
    # Whether the compiler makes threads repeat each other's loads and drop the values, as Triton
    # does. A load that races is then a fault only if its value makes a difference.
    has_replicas: bool = False

    @property
    def blocks(self) -> int:
        return prod(self.grid)

    @property
    def block_threads(self) -> int:
        return prod(self.block)


@dataclass(frozen=True)
class Mismatch:
    """How the arrays differ from what was expected. A test that only says no leaves it empty."""

    array: int | None = None  # its number in `KernelLaunch.arrays`
    index: int | None = None  # of the first element that differs, in C order
    found: Any = None
    expected: Any = None
    elements: int = 0  # how many differ


# It is given the arrays as one schedule left them, with their types and shapes.
ResultTest = Callable[[Sequence[NDArray[Any]]], Mismatch | None]
# It is given how many schedules are done, with the fraction of the current one, and their number.
Progress = Callable[[float, int], None]
