"""The arrays and variables of a launch: where each lies, and how finely it must be tracked."""

from bisect import bisect
from dataclasses import dataclass, replace

from atomicbench.model.addresses import (
    DYNAMIC_SHARED,
    LOCAL,
    RESERVED_SHARED,
    SHARED,
    WINDOW,
    Layout,
    undefined_bytes,
)
from atomicbench.model.launch.description import KernelLaunch, address_of_array
from atomicbench.model.launch.outcome import MemoryPlace

_WORD_BYTES = 4


@dataclass(slots=True, eq=False)
class Region:
    """An array or a variable. Its last two fields are learned as it is used, and then kept."""

    start: int
    size: int
    name: str
    first_bytes: bytes  # padded to whole words, which a narrow atomic may touch
    array: int | None = None
    element_bytes: int | None = None
    is_tracked: bool = False  # False while it has had only plain loads, which need no records
    cell_bytes: int = 0  # of its smallest access

    @property
    def is_trusted(self) -> bool:
        """Only NVIDIA's headers use this memory, and they rely on more than PTX promises."""
        return self.name == RESERVED_SHARED

    def holds(self, address: int, size: int) -> bool:
        offset = address - self.start
        return 0 <= offset < self.size and (offset + size <= self.size or size == _WORD_BYTES)


class Regions:
    def __init__(self, regions: list[Region]) -> None:
        self.all = sorted(regions, key=lambda region: region.start)
        self._starts = [region.start for region in self.all]

    def copy(self) -> "Regions":
        return Regions([replace(region) for region in self.all])

    def before(self, address: int) -> Region:
        """The only region that can hold this address."""
        return self.all[bisect(self._starts, address) - 1]

    def locate(self, address: int, size: int) -> MemoryPlace:
        """By the nearest region in the same window of addresses."""
        window = address & WINDOW
        space = {SHARED: "shared", LOCAL: "local"}.get(window, "global")
        near = [region for region in self.all if region.start & WINDOW == window]
        if not near:
            offset = address if space == "global" else address - window
            return MemoryPlace(space, "", None, offset, size, 0)
        region = min(near, key=lambda r: max(r.start - address, address - r.start - r.size + 1))
        offset, element_bytes = address - region.start, region.element_bytes or size
        return MemoryPlace(space, region.name, region.array, offset, element_bytes, region.size)


def regions_of(launch: KernelLaunch, layout: Layout) -> Regions:
    shared = undefined_bytes(launch.shared_bytes)
    regions = [Region(SHARED + DYNAMIC_SHARED, len(shared), "", _in_whole_words(shared))]
    for start, data in layout.contents.items():
        regions.append(Region(start, len(data), layout.names[start], data))
    for number, (name, values) in enumerate(launch.arrays):
        data, start = _in_whole_words(values.tobytes()), address_of_array(number)
        regions.append(Region(start, values.nbytes, name, data, number, values.itemsize))
    return Regions(regions)


def _in_whole_words(data: bytes) -> bytes:
    return data + bytes(-len(data) % _WORD_BYTES)
