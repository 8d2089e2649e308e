"""Tells from what a thread reads again whether it is waiting, or is about to try a CAS."""

from dataclasses import dataclass, field

from atomicbench.model.events import Access
from atomicbench.model.launch.cells import Cell, LandedWrite, Touch
from atomicbench.model.launch.sleepers import Poll
from atomicbench.model.launch.threads import RunningThread

_REPEATS = 2  # times that an instruction may find one value before it is taken to be waiting

# A thread's last read of a cell: the write, its value, the instructions that have found that value
# in a row, and the time.
Seen = tuple[LandedWrite | None, int, tuple[Access, ...], int]


@dataclass
class Habits:
    """What the kernel's reads have been seen to do, on any schedule."""

    waits: set[Access] = field(default_factory=set)
    before_cas: set[Access] = field(default_factory=set)  # loads whose value a CAS then expected
    without_cas: set[Access] = field(default_factory=set)  # loads that no CAS followed, at times

    def note_read(self, touch: Touch, cell: Cell, write: LandedWrite | None, value: int) -> None:
        """An atomic or volatile read that only repeats marks its thread as polling."""
        thread, now, access, operands = touch
        finders: tuple[Access, ...] = (access,)
        if seen := thread.seen.get(cell):
            _, seen_value, earlier, seen_at = seen
            follows_load = access.is_cas and not earlier[-1].write
            if follows_load and (earlier[-1].size != access.size or operands[1] == seen_value):
                self.before_cas.add(earlier[-1])
            if value == seen_value:
                finders = earlier if is_waiting(seen, access) else (*earlier, access)
            if finders is earlier and access.scope and thread.wrote_at < seen_at:
                thread.polled = Poll(cell, access, cell.address)
                self.waits.update(finders)
        thread.seen[cell] = write, value, finders, now

    def note_end(self, thread: RunningThread) -> None:
        self.without_cas.update(finders[-1] for _, _, finders, _ in thread.seen.values())


def is_waiting(seen: Seen | None, access: Access) -> bool:
    return seen is not None and seen[2].count(access) >= _REPEATS
