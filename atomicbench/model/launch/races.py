"""Finds the pairs of accesses to one place that nothing orders.

Most accesses cost one test of a mask and one append. Earlier ones are looked at only when a kind
of access comes that could clash with them.
"""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from atomicbench.model.events import DEVICE, Access
from atomicbench.model.launch.cells import Cell, Touch
from atomicbench.model.launch.scheduler import is_used_atomic_read
from atomicbench.model.launch.threads import RunningBlock, RunningThread
from atomicbench.model.launch.views import NOTHING, Publisher, View
from atomicbench.model.rules import are_morally_strong

_RECENT = 6  # accesses to a cell that are looked at one by one


class Concern(Enum):
    DATA_RACE = auto()
    SAME_VALUE = auto()
    READ_ONLY = auto()
    MIXED_SIZES = auto()
    VOLATILE = auto()


class Clash(NamedTuple):
    concern: Concern
    earlier: Touch
    later: Touch
    address: int


def concern_of(one: Access, other: Access, is_same_block: bool) -> Concern | None:
    """What it would mean if nothing ordered two threads' accesses to one place."""
    if not (one.write or other.write):
        return None
    if not are_morally_strong(one.scope, other.scope, is_same_block):
        return Concern.DATA_RACE
    if one.size != other.size:
        return Concern.MIXED_SIZES
    return Concern.VOLATILE if one.is_volatile or other.is_volatile else None


def plain_load_beside_store(one: Access, other: Access) -> Access | None:
    """The load, if these are a plain load and a plain store."""
    if one.scope or other.scope or one.reads == other.reads:
        return None
    return one if one.reads else other


def kind_masks(accesses: Iterable[Access], is_same_block: bool) -> dict[Access, tuple[int, int]]:
    """For each instruction, the bit of its kind, and the bits of the kinds that concern it."""
    kinds = {a: (bool(a.write), a.scope, a.size, a.is_volatile) for a in accesses}
    examples = {kind: access for access, kind in kinds.items()}
    bits = {kind: 1 << at for at, kind in enumerate(examples)}
    concerning = {
        kind: sum(bits[k] for k, other in examples.items() if concern_of(one, other, is_same_block))
        for kind, one in examples.items()
    }
    return {access: (bits[kind], concerning[kind]) for access, kind in kinds.items()}


class _Crowd:
    """Many accesses to a cell by one instruction.

    Two shortcuts keep thousands of later accesses from each going through all of them. One serves
    threads that come in turn, as under a lock. The other serves threads that come side by side,
    as after a barrier.
    """

    def __init__(self, block: RunningBlock) -> None:
        self.touches: list[Touch] = []
        self.only_block: RunningBlock | None = block
        # This many are before what this thread did at this time.
        self._witnessed: tuple[int, RunningThread, int] | None = None
        # This many are before any thread with this view, if it is in this block or that is None.
        self._common: tuple[int, View, RunningBlock | None] = 0, NOTHING, None

    def unordered(self, later: Touch, publisher: Publisher) -> Iterator[Touch]:
        thread, now, _, _ = later
        view = publisher.chains_of(thread.knowledge.view)
        start, needed, block = self._common
        is_common = is_witnessed = True
        if block not in (None, thread.block) or not publisher.includes(view, needed):
            start, block = 0, None
        if self._witnessed and self._witnessed[0] > start and thread.is_after(*self._witnessed[1:]):
            start, is_common = self._witnessed[0], False
        for at in range(start, len(self.touches)):
            other, time, _, _ = self.touches[at]
            if view and other.is_known_beyond_block(view, time):
                continue
            if other.block is thread.block and time < thread.block.met_at:
                block = thread.block
                continue
            is_common = False
            if not thread.is_after(other, time):
                is_witnessed = False
                yield self.touches[at]
        if is_witnessed:
            self._witnessed = len(self.touches), thread, now
        if is_common and start < len(self.touches):
            self._common = len(self.touches), view, block


class RaceFinder:
    """With `lists_loads`, it goes on to find every plain load that races with a plain store."""

    def __init__(self, publisher: Publisher, lists_loads: bool) -> None:
        self._publisher, self._lists_loads = publisher, lists_loads
        self.racing_loads: dict[int, Access] = {}  # by time
        # The first for each pair of instructions, unless a later one is of a graver kind.
        self.clashes: dict[tuple[Access, Access], Clash] = {}
        self._settled: set[tuple[Access, Access]] = set()  # the pairs that can get no graver

    def check(self, cell: Cell, later: Touch) -> None:
        """Compare a new access with the cell's earlier ones."""
        thread, _, access, _ = later
        if len(cell.recent) > _RECENT:
            _move_to_crowds(cell)
        for earlier in cell.recent:
            other, time, its, _ = earlier
            if (access.write or its.write) and not thread.is_after(other, time):
                self._consider(cell, earlier, later)
        if cell.crowds:
            for its, crowd in cell.crowds.items():
                self._check_crowd(cell, its, crowd, later)
        if access.is_read_only and (write := _last_write(cell)):
            self.clashes[write[2], access] = Clash(Concern.READ_ONLY, write, later, cell.address)
            self._settled.add((write[2], access))
        if access.write and not access.scope:
            # Whatever would clash with an earlier access also clashes with this plain store.
            cell.recent.clear()
            cell.kinds, cell.crowds = 0, None

    def _check_crowd(self, cell: Cell, its: Access, crowd: _Crowd, later: Touch) -> None:
        thread, _, access, _ = later
        if (its, access) in self._settled:
            return
        if not concern_of(its, access, crowd.only_block is thread.block):
            return
        for earlier in crowd.unordered(later, self._publisher):
            if its.scope == DEVICE and _was_observed(cell, crowd.touches[-1], thread, DEVICE):
                return
            self._consider(cell, earlier, later)
            if (its, access) in self._settled:
                return

    def _consider(self, cell: Cell, earlier: Touch, later: Touch) -> None:
        (other, _, its, its_operands), (thread, _, access, operands) = earlier, later
        if (its, access) in self._settled:
            return
        concern = concern_of(its, access, other.block is thread.block)
        if not concern or _was_observed(cell, earlier, thread):
            return
        if self._lists_loads and (load := plain_load_beside_store(its, access)):
            self.racing_loads[earlier[1] if load is its else later[1]] = load
            self.clashes.setdefault((its, access), Clash(concern, earlier, later, cell.address))
            return
        is_a_store = not (its.reads or access.reads)
        if is_a_store and (its.size, its_operands) == (access.size, operands):
            concern = Concern.SAME_VALUE
        if concern is Concern.DATA_RACE or (its, access) not in self.clashes:
            self.clashes[its, access] = Clash(concern, earlier, later, cell.address)
        may_yet_race = concern_of(its, access, is_same_block=False) is Concern.DATA_RACE
        if concern is Concern.DATA_RACE or not may_yet_race:
            self._settled.add((its, access))


def _move_to_crowds(cell: Cell) -> None:
    crowds = cell.crowds = cell.crowds or {}
    for touch in cell.recent:
        block = touch[0].block
        crowd = crowds.get(touch[2]) or crowds.setdefault(touch[2], _Crowd(block))
        crowd.touches.append(touch)
        if crowd.only_block is not block:
            crowd.only_block = None
    cell.recent.clear()


def _by_instruction(cell: Cell) -> Iterator[list[Touch]]:
    """Each list is in the order of time."""
    yield from ([touch] for touch in reversed(cell.recent))
    yield from (crowd.touches for crowd in (cell.crowds or {}).values())


def _last_write(cell: Cell) -> Touch | None:
    return next((some[-1] for some in _by_instruction(cell) if some[-1][2].write), None)


def _was_observed(cell: Cell, write: Touch, thread: RunningThread, scope: str = "") -> bool:
    """Whether the thread is after an atomic read that saw this atomic write, or a later one.

    PTX orders the write before the thread then, with no fence. That is why whoever draws the last
    ticket may reset the counter with a plain store. With `scope`, the read must have it.
    """
    writer, written_at, its, _ = write
    if not (its.write and its.scope):
        return False
    for touches in _by_instruction(cell):
        read = touches[0][2]
        if not is_used_atomic_read(read) or scope not in ("", read.scope):
            continue
        for reader, time, _, _ in reversed(touches):
            if time < written_at:
                break
            is_strong = are_morally_strong(its.scope, read.scope, reader.block is writer.block)
            if is_strong and thread.is_after(reader, time):
                return True
    return False
