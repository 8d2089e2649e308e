"""Memory that gives some reads other values, to show whether a result depends on them."""

from collections.abc import Collection
from typing import NamedTuple

from atomicbench.model.addresses import SHARED, WINDOW
from atomicbench.model.events import Access, Operands
from atomicbench.model.launch.cells import Touch
from atomicbench.model.launch.memory import LaunchMemory
from atomicbench.model.launch.regions import Region
from atomicbench.model.launch.threads import RunningThread

_LARGE = b"\x7b"  # any number of these bytes is a large integer and a large finite float


class Refill(NamedTuple):
    readers: Collection[Access]
    byte: bytes


class SpoiledMemory(LaunchMemory):
    """The loads at some times get a wrong value, to show whether anything depends on them."""

    spoiled: Collection[int] = ()

    def access(self, thread: RunningThread, access: Access, operands: Operands) -> int:
        is_spoiled = self.now + 1 in self.spoiled
        value = super().access(thread, access, operands)
        if not is_spoiled:
            return value
        # No one wrong value shows in every test or maximum, so the schedules differ in theirs.
        if self._is_hostile:
            return 0 if value else int.from_bytes(_LARGE * access.size)
        return value ^ (1 << 8 * access.size) - 1


class RefilledMemory(LaunchMemory):
    """Where some instructions are the first to touch shared memory, it holds another byte."""

    refill: Refill

    def _first_value(self, touch: Touch, region: Region, address: int, size: int) -> int:
        if touch[2] in self.refill.readers and address & WINDOW == SHARED and not region.is_trusted:
            return int.from_bytes(self.refill.byte * size)
        return super()._first_value(touch, region, address, size)
