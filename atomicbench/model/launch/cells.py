"""One place in memory: its writes, those that have yet to land, and who has touched it."""

from dataclasses import dataclass, field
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
class LandedWrite:
    thread: RunningThread
    time: int  # at which the thread made it
    access: Access
    value: int
    before: "LandedWrite | None"
    landed_at: int
    releases: Releases | None
    seen_at: int = NEVER  # when a load that was not ordered after it first returned it


@dataclass(slots=True, eq=False)
class Cell:
    address: int
    size: int
    first_value: int
    value: int
    last: LandedWrite | None = None  # a plain schedule keeps none until one releases
    late: list[tuple[Touch, tuple[View, View] | None]] | None = None  # each with its release
    looks: int = 0  # accesses that came while it had late writes
    was_read: bool = False  # by an atomic or volatile read whose answer was used
    is_watched: bool = False  # by a sleeping thread

    kinds: int = 0  # a bit for each kind of access among the recent ones and the crowds
    recent: list[Touch] = field(default_factory=list)
    crowds: dict[Access, Any] | None = None  # older accesses, by instruction

    def write_as_at(self, time: int) -> LandedWrite | None:
        write = self.last
        while write and write.landed_at > time:
            write = write.before
        return write
