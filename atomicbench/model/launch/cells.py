"""One place in memory: its writes, those that have yet to land, and who has touched it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from atomicbench.model.events import Access, Operands
from atomicbench.model.launch.threads import RunningBlock, RunningThread
from atomicbench.model.launch.views import View

# An access: its thread, its time, its instruction and its operands. A plain tuple is fastest.
Touch = tuple[RunningThread, int, Access, Operands]
NEVER = 1 << 60


class Releases(NamedTuple):
    """What a write passes on, with all that the atomics before it in its sequence did."""

    near: dict[RunningBlock, View]  # within each block. The whole sequence shares one dict.
    far: View


@dataclass(slots=True, eq=False)
class Write:
    thread: RunningThread
    time: int  # at which the thread made it
    access: Access
    value: int
    before: "Write | None"
    landed_at: int
    releases: Releases | None
    seen_at: int = NEVER  # when a load that was not ordered after it first returned it


class Cell:
    __slots__ = (
        *(
            "address",
            "crowds",
            "first_value",
            "is_watched",
            "kinds",
            "last",
            "late",
            "looks",
            "recent",
        ),
        *("size", "value", "was_read"),
    )

    def __init__(self, address: int, size: int, value: int) -> None:
        self.address, self.size = address, size
        self.first_value = self.value = value
        self.last: Write | None = None  # a plain schedule keeps none until one releases
        self.was_read = False  # by an atomic or volatile read whose answer was used
        self.late: list[tuple[Touch, tuple[View, View] | None]] | None = None  # with its release
        self.looks = 0  # accesses that came while it had late writes
        self.is_watched = False  # by a sleeping thread

        self.kinds = 0  # a bit for each kind of access among the recent ones and the crowds
        self.recent: list[Touch] = []
        self.crowds: dict[Access, Any] | None = None  # older accesses, by instruction

    def write_as_at(self, time: int) -> Write | None:
        write = self.last
        while write and write.landed_at > time:
            write = write.before
        return write
