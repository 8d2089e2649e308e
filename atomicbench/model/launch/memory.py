"""The memory of one launch on one schedule.

On a plain schedule every read sees the latest write. On a hostile one a load returns the oldest
value that it may, and a write that nothing waits for lands as late as it may.
"""

from collections.abc import Sequence
from dataclasses import replace

from atomicbench.model.addresses import LOCAL, SHARED, WINDOW, require_legal, undefined_bytes
from atomicbench.model.events import DEVICE, Access, Fault, Fence, Meeting, Operands
from atomicbench.model.kernel import Kernel
from atomicbench.model.launch.cells import Cell, LandedWrite, Touch
from atomicbench.model.launch.habits import Habits, is_waiting
from atomicbench.model.launch.late_reads import LateReads, is_news
from atomicbench.model.launch.ordering import Offer, Ordering
from atomicbench.model.launch.outcome import Schedule
from atomicbench.model.launch.races import RaceFinder, kind_masks
from atomicbench.model.launch.regions import Region, Regions
from atomicbench.model.launch.threads import Barrier, RunningThread
from atomicbench.model.launch.trace import Trace
from atomicbench.model.rules import can_acquire, may_land_late

MAX_BEHIND = 8  # writes that a load may miss, and that may stay in flight once a thread has looked
_MAX_LOOKS = 64  # at a cell, after which its late writes land, whether or not we saw a wait
_OWN_WINDOWS = SHARED, LOCAL


class OutOfBounds(Fault):
    pass


class NeedsFinerCells(Exception):
    """A region needs finer records than it has had. It will get them in the next attempt."""


class LaunchMemory:
    """`contents` has the bytes of each region, by its start. `finish` updates them."""

    def __init__(
        self,
        kernel: Kernel,
        regions: Regions,
        contents: dict[int, bytearray],
        habits: Habits,
        schedule: Schedule,
        trace: Trace | None,
        lists_loads: bool,
    ) -> None:
        self._regions, self._contents, self._local_bytes = regions, contents, kernel.local_bytes
        is_hostile = schedule.is_hostile
        self._habits, self._is_hostile, self._trace = habits, is_hostile, trace
        self._keeps_history = is_hostile or trace is not None
        self._ordering = Ordering(kernel.events)
        self.races = RaceFinder(self._ordering.publisher, lists_loads)
        accesses = [event for event in kernel.events if isinstance(event, Access)]
        self._global_masks, self._shared_masks = (kind_masks(accesses, b) for b in (False, True))
        self._late = {access for access in accesses if is_hostile and may_land_late(access)}
        self._may_release = any(e.releases for e in kernel.events if isinstance(e, Access | Fence))
        may_acquire = any(e.acquires for e in kernel.events if isinstance(e, Access | Fence))
        # The atomics from which a thread may later acquire, whether or not it uses their answers.
        self._acquirable = {a for a in accesses if may_acquire and can_acquire(a)}
        self._late_reads = LateReads()
        # A fence that already knows a release lets it pass a late atomic, and a `fence.sc` knows
        # the most. So one schedule takes each `fence.acq_rel` for that, as any GPU may.
        self._stronger: dict[Fence, Fence] = {}
        if schedule.order == "stalling" and self._late & self._acquirable:
            fences = (e for e in kernel.events if isinstance(e, Fence) and e.acquires)
            self._stronger = {f: replace(f, is_sequential=True) for f in fences if f.releases}
        self._has_cas = any(access.is_cas for access in accesses)
        trusted = (range(r.start, r.start + r.size) for r in regions.all if r.is_trusted)
        self._never_stale = next(trusted, range(0))
        self._last_regions: dict[Access, Region] = {}  # most instructions keep to one
        self._read_untracked: set[Region] = set()
        self.cells: dict[int, Cell] = {}  # of global memory, by address
        self.now = self.changes = 0
        self.stirred: dict[Cell, None] = {}
        # Each instruction's first read of shared memory that nothing had written.
        self.unset_reads: dict[Access, Touch] = {}

    def access(self, thread: RunningThread, access: Access, operands: Operands) -> int:
        now = self.now = self.now + 1
        address = operands[0]
        window = address & WINDOW
        if window == SHARED and access.space != "global":
            cells, masks = thread.block.cells, self._shared_masks
        else:
            cells, masks = self.cells, self._global_masks
        touch = thread, now, access, operands
        cell = cells.get(address)
        if cell is None or cell.size != access.size or access.whole_size > access.size:
            found = self._find(cells, touch)
            if type(found) is int:
                return found
            if type(found) is list:
                return self._access_several(found, touch, *masks[access])
            assert type(found) is Cell
            cell = found
        if self._trace:
            self._trace.add(thread, now, access, address)
        kind, concerning = masks[access]
        if cell.kinds & concerning:
            if window == SHARED and cell.recent[-1][1] < thread.block.met_at:
                # A barrier has put all its accesses so far before all that are to come.
                cell.kinds, cell.recent, cell.crowds = 0, [], None
            else:
                self.races.check(cell, touch)
        cell.kinds |= kind
        cell.recent.append(touch)

        if not access.write:
            if not self._is_hostile:
                return self._read(touch, cell, cell.last, cell.value)
            write = self._oldest_allowed(thread, access, cell)
            return self._read(touch, cell, write, write.value if write else cell.first_value)
        if access in self._late and not cell.is_watched:
            if cell.late is None:
                cell.late = []
            offer = self._ordering.offer(thread, access, cell, now) if self._may_release else None
            cell.late.append((touch, offer))
            if access in self._acquirable:
                self._late_reads.add(thread, now, access, cell)
            thread.wrote_at = now
            return 0
        if cell.late:
            self._land_for(thread, access, cell)
        old = cell.value
        if access.reads and (cell.was_read or not access.is_unused or access.is_cas):
            self._read(touch, cell, cell.last, old)
        elif access in self._acquirable:
            self._read_unused(thread, access, cell)
        if (new := access.write(old, *operands)) != old:
            thread.wrote_at, thread.polled = self.now, None
        offer = None
        if access.scope and self._may_release:
            offer = self._ordering.offer(thread, access, cell, self.now)
        self._write(cell, touch, new, offer)
        return old

    def _find(self, cells: dict[int, Cell], touch: Touch) -> Cell | list[Cell] | int:
        """The access's cells. If it needs none, it is made here, and its answer is returned."""
        thread, _, access, operands = touch
        address, size = operands[0], access.size
        if address % size or access.whole_size > size or address & WINDOW in _OWN_WINDOWS:
            require_legal(access, address)
            if address & WINDOW == LOCAL:
                return self._access_local(thread, access, operands)
        region = self._last_regions.get(access)
        if not (region and 0 <= address - region.start <= region.size - size):
            region = self._last_regions[access] = self._regions.before(address)
            if not region.holds(address, size):
                raise OutOfBounds
        if not region.is_tracked and not (access.write or access.scope):
            self._read_untracked.add(region)
            return self._first_value(touch, region, address, size)
        if not region.is_tracked or size < region.cell_bytes:
            must_start_again = region.is_tracked or region in self._read_untracked
            region.is_tracked, region.cell_bytes = True, size
            if must_start_again:
                raise NeedsFinerCells
        size = region.cell_bytes
        for start in range(address, address + access.size, size):
            if start not in cells:
                value = self._first_value(touch, region, start, size)
                cells[start] = Cell(start, size, value, value)
        if size == access.size:
            return cells[address]
        return [cells[start] for start in range(address, address + access.size, size)]

    def _first_value(self, touch: Touch, region: Region, address: int, size: int) -> int:
        """What is at an address that this launch has not written."""
        if address & WINDOW == SHARED and touch[2].reads and not region.is_trusted:
            self.unset_reads.setdefault(touch[2], touch)
        offset = address - region.start
        return int.from_bytes(self._contents[region.start][offset : offset + size], "little")

    def _access_local(self, thread: RunningThread, access: Access, operands: Operands) -> int:
        if thread.local is None:
            thread.local = bytearray(undefined_bytes(self._local_bytes))
        start, end = operands[0] - LOCAL, operands[0] - LOCAL + access.size
        if end > self._local_bytes:
            raise OutOfBounds
        old = int.from_bytes(thread.local[start:end], "little")
        if access.write and (new := access.write(old, *operands)) != old:
            thread.local[start:end] = new.to_bytes(access.size, "little")
            self.changes += 1
        return old

    def _access_several(self, cells: list[Cell], touch: Touch, kind: int, concerning: int) -> int:
        """One access that is wider than the region's cells. It sees them all as at one time."""
        thread, now, access, operands = touch
        if self._trace:
            self._trace.add(thread, now, access, operands[0])
        for cell in cells:
            if cell.kinds & concerning:
                self.races.check(cell, touch)
            cell.kinds |= kind
            cell.recent.append(touch)
            if cell.late:
                self._land(cell, len(cell.late))
        writes, values = [cell.last for cell in cells], [cell.value for cell in cells]
        if self._is_hostile and not access.write:
            oldest = [self._oldest_allowed(thread, access, cell) for cell in cells]
            as_at = max((write.landed_at for write in oldest if write), default=0)
            writes = [cell.write_as_at(as_at) for cell in cells]
            values = [w.value if w else c.first_value for w, c in zip(writes, cells, strict=True)]
        width = 8 * cells[0].size
        old = sum(value << width * at for at, value in enumerate(values))
        if access.reads:
            for cell, write in zip(cells, writes, strict=True):
                self._read(touch, cell, write, old)
        if access.write:
            new, landed_at = access.write(old, *operands), self.now
            if new != old:
                thread.wrote_at, thread.polled = now, None
            for at, cell in enumerate(cells):
                offer = self._ordering.offer(thread, access, cell, now) if access.scope else None
                self._write(cell, touch, new >> width * at & (1 << width) - 1, offer)
                if cell.last:
                    cell.last.landed_at = landed_at
        return old

    def _oldest_allowed(
        self, thread: RunningThread, access: Access, cell: Cell
    ) -> LandedWrite | None:
        """The write that a hostile load returns. None stands for the cell's first value."""
        if cell.late:
            self._land_for(thread, access, cell)
        write, seen = cell.last, thread.seen.get(cell)
        synced_at = max(thread.synced_at, thread.block.met_at)
        behind = 0
        while write and not thread.is_after(write.thread, write.time):
            # It may have synchronised with a thread that had seen the write.
            if behind == MAX_BEHIND or write.seen_at < synced_at or (seen and write is seen[0]):
                write.seen_at = min(write.seen_at, self.now)
                break
            write, behind = write.before, behind + 1
        must_be_fresh = is_waiting(seen, access) or cell.address in self._never_stale
        if behind and cell.last and must_be_fresh:
            write = cell.last
            write.seen_at = min(write.seen_at, self.now)
        return write

    def _read(self, touch: Touch, cell: Cell, write: LandedWrite | None, value: int) -> int:
        """`value` is the whole access's, which may be wider than the cell."""
        thread, _, access, _ = touch
        if access.scope and (access.acquires or (write and write.releases)):
            self._ordering.read(thread, access, cell, write, self.now)
        if self._trace:
            self._trace.add_read(cell, write)
        if access.is_unused and access.write and not access.is_cas:
            return value
        if access.scope:
            cell.was_read = True
        self._habits.note_read(touch, cell, write, value)
        return value

    def _read_unused(self, thread: RunningThread, access: Access, cell: Cell) -> None:
        """The thread learns no value, but may acquire what the cell's last write released."""
        if cell.last and cell.last.releases:
            self._ordering.read(thread, access, cell, cell.last, self.now)

    def _write(self, cell: Cell, touch: Touch, value: int, offer: Offer | None) -> None:
        if self._keeps_history or offer or cell.last:
            self._record_write(cell, touch, value, offer)
        if value != cell.value:
            cell.value = value
            self.changes += 1
            if cell.is_watched:
                self.stirred[cell] = None

    def _record_write(self, cell: Cell, touch: Touch, value: int, offer: Offer | None) -> None:
        thread, time, access, _ = touch
        last, releases = cell.last, None
        if offer or (last and last.releases):
            self.now += 1  # each publication needs a time of its own
            releases = self._ordering.releases(thread, access, offer, cell, self.now)
        before = last if self._keeps_history else None
        cell.last = LandedWrite(thread, time, access, value, before, self.now, releases)
        if self._trace:
            self._trace.add_write(cell, cell.last)

    def _land_for(self, thread: RunningThread, access: Access, cell: Cell) -> None:
        """Land the late writes that this access must see. A wait must in time see them all."""
        assert cell.late
        cell.looks += 1
        is_due = is_waiting(thread.seen.get(cell), access) or cell.looks % _MAX_LOOKS == 0
        count = len(cell.late) - (0 if is_due else MAX_BEHIND)
        if self._acquirable:
            count = self._count_to_land(thread, access, cell, max(count, 0))
        self._land(cell, count, thread)

    def _count_to_land(self, thread: RunningThread, access: Access, cell: Cell, least: int) -> int:
        """More than `least`, if a release would otherwise pass an atomic that cannot acquire it."""
        assert cell.late
        passing: list[tuple[RunningThread, Offer | None]] = [
            (thread, self._ordering.foreseen_offer(thread, access, cell, self.now))
        ]
        for at in reversed(range(least, len(cell.late))):
            (other, time, _, _), its_offer = cell.late[at]
            if thread.is_after(other, time):
                passing.append((other, its_offer))
            elif self._late_reads.is_fenced(time):
                views = self._late_reads.views_of(time)
                if any(is_news(offer, t.block is other.block, *views) for t, offer in passing):
                    return at + 1
        return least

    def _land(self, cell: Cell, count: int, thread: RunningThread | None = None) -> None:
        """Land this many of the first late writes, and any others that the thread is after."""
        late, cell.late = cell.late or [], []
        for at, (touch, offer) in enumerate(late):
            other, time, access, operands = touch
            if at < count or (thread and thread.is_after(other, time)):
                assert access.write
                if access in self._acquirable and self._late_reads.remove(other, time):
                    self._read_unused(other, access, cell)
                self._write(cell, touch, access.write(cell.value, *operands), offer)
            else:
                cell.late.append((touch, offer))

    def fence(self, thread: RunningThread, fence: Fence) -> None:
        self.now += 1
        if self._trace:
            self._trace.add(thread, self.now, fence)
        fence = self._stronger.get(fence, fence)
        self._ordering.fence(thread, fence, self.now)
        if fence.acquires and (reads := self._late_reads.reached_by(thread, fence)):
            known = thread.knowledge
            for time, (access, cell) in reads.items():
                self._read_at_fence(thread, fence, time, access, cell)
            if thread.knowledge is not known:  # the fence has more to acquire, and to pass on
                self.now += 1
                self._ordering.fence(thread, fence, self.now)
            self._late_reads.note_fence(thread, fence)

    def _read_at_fence(
        self, thread: RunningThread, fence: Fence, time: int, access: Access, cell: Cell
    ) -> None:
        """The thread's late atomic lands if a write ahead of it has news for the fence."""
        self._land(cell, len(cell.late or ()) - MAX_BEHIND)
        view = thread.knowledge.view
        views, has_news = (view, view if fence.scope == DEVICE else None), False
        for at, ((other, its_time, _, _), offer) in enumerate(cell.late or ()):
            if its_time == time:
                if has_news:
                    self._land(cell, at + 1)
                else:
                    self._read_unused(thread, access, cell)
                return
            has_news = has_news or is_news(offer, other.block is thread.block, *views)

    def arrive(self, barrier: Barrier, threads: Sequence[RunningThread]) -> None:
        self.now += 1
        self._ordering.arrive(barrier, threads, self.now)
        if self._trace:
            self._trace.add_meeting(threads, self.now, barrier)

    def meet(self, threads: Sequence[RunningThread], barrier: Barrier | None) -> None:
        self.now += 1
        meeting = threads[0].event
        assert isinstance(meeting, Meeting)
        if self._trace:
            self._trace.add_meeting(threads, self.now, barrier)
        if meeting.orders_memory:
            self._ordering.meet(threads, barrier, self.now)

    def end(self, thread: RunningThread) -> None:
        if self._has_cas and not self._is_hostile:  # a CAS that lands late is not seen to follow
            self._habits.note_end(thread)
        if self._acquirable:
            self._late_reads.end(thread)

    def finish(self) -> None:
        for address, cell in self.cells.items():
            if cell.late:
                self._land(cell, len(cell.late))
            if cell.value != cell.first_value:
                start = self._regions.before(address).start
                data = cell.value.to_bytes(cell.size, "little")
                self._contents[start][address - start : address - start + cell.size] = data
