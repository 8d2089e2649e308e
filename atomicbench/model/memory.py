"""What each access and fence does to PTX's weak memory.

A data race is not reported. Instead, a read may be stale. Each cell of 16 bytes keeps its last
writes, and each thread has a view: for every cell, the oldest write that it may still read. A
release puts the thread's view into its write, and an acquire takes that up, if their scopes allow.

Writes keep the order in which they ran. So this can miss an outcome that PTX allows, such as load
buffering, and every simplification here errs on that side.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from atomicbench.model.events import BLOCK, DEVICE, Access, Fence, Operands
from atomicbench.model.forgetting import without_oldest, without_unreadable
from atomicbench.model.views import (
    ENDED,
    HISTORY,
    WHOLE_CELL,
    CellViews,
    Knowledge,
    Memory,
    Release,
    Releases,
    View,
    Who,
    Write,
    merged,
    oldest_in,
    view_of,
)


class Location(NamedTuple):
    cell: int
    shift: int  # bits before it in the cell
    first_value: int  # of the whole cell


class Effect(NamedTuple):
    """One way in which an access can go."""

    memory: Memory
    old: int  # the value that it read
    new: int | None  # the value that it wrote
    missed: Write | None  # the latest write, if it read an older one
    is_sure: bool  # False if it read a write that nothing would ever oblige it to see
    lacks_acquire: bool = False  # whether a fence before it would have ruled this stale read out


def empty(threads: int) -> Memory:
    return Memory((), (Knowledge(),) * threads)


def latest_value(memory: Memory, location: Location) -> int:
    """Of the whole cell."""
    return _history(memory, location)[-1].value


def effects(
    memory: Memory, who: Who, access: Access, location: Location, operands: Operands
) -> Iterator[Effect]:
    """Every way in which the access can go. The one that reads the latest write is first."""
    history, own = _history(memory, location), memory.threads[who.thread]
    mask = (1 << 8 * access.size) - 1 << location.shift
    oldest = oldest_in(own.view, location.cell)
    # Write `oldest` gives these bytes a value even if it only wrote their neighbours.
    choices = [oldest, *(at for at in range(oldest + 1, len(history)) if history[at].mask & mask)]
    from_last_strong = _from_last(choices, lambda at: _are_strong(access.scope, who, history[at]))
    sure = from_last_strong[0]  # in time, it must see this one
    if not access.reads:
        choices, sure = choices[-1:], choices[-1]
    elif access.write:  # an atomic must see it at once
        choices = from_last_strong
    for at in reversed(choices):
        old = (history[at].value & mask) >> location.shift
        new = access.write(old, *operands) if access.write else None
        after, inherited = own, Releases()
        if access.reads:
            inherited = _observed(history[: at + 1], mask, who, access)
            after = _after_read(own, who, access, location.cell, at, inherited)
        changed = _with_thread(memory, who, after)
        if new is not None:
            is_idle = access.reads and new == old and at == len(history) - 1
            changed = _after_write(changed, who, access, location, new, inherited, is_idle)
        changed = without_unreadable(changed)
        if at == choices[-1]:
            yield Effect(changed, old, new, None, at <= sure)
        else:
            fenced = oldest_in(_acquired(own, DEVICE), location.cell)
            yield Effect(changed, old, new, history[choices[-1]], at <= sure, fenced > at)


def after_fence(memory: Memory, who: Who, fence: Fence) -> Memory:
    own, sequential = memory.threads[who.thread], memory.sequential
    view = _acquired(own, fence.scope) if fence.acquires else own.view
    if fence.is_sequential:
        near, far = _offered(sequential, who)
        view |= near | far if fence.scope == DEVICE else near
        sequential = merged([*sequential, _release(who, view, fence.scope)])
    own = own._replace(view=view)
    if fence.acquires and fence.scope == DEVICE:
        own = own._replace(pending=())
    if fence.releases:
        far = view if fence.scope == DEVICE else own.fenced_far
        own = own._replace(fenced_near=view, fenced_far=far)
    return without_unreadable(_with_thread(memory, who, own)._replace(sequential=sequential))


def after_barrier(memory: Memory, threads: Iterable[int]) -> Memory:
    """Each of these threads gets to know all that any of them knew."""
    met, view = set(threads), 0
    for thread in met:
        view |= memory.threads[thread].view
    known = (own._replace(view=view) if at in met else own for at, own in enumerate(memory.threads))
    return memory._replace(threads=tuple(known))


def after_end(memory: Memory, who: Who) -> Memory:
    """What an ended thread knew no longer tells states apart."""
    return without_unreadable(_with_thread(memory, who, ENDED))


def _history(memory: Memory, location: Location) -> tuple[Write, ...]:
    if location.cell < len(memory.histories) and memory.histories[location.cell]:
        return memory.histories[location.cell]
    return (Write(location.first_value, WHOLE_CELL, None, DEVICE),)


def _from_last(choices: list[int], test: Callable[[int], bool]) -> list[int]:
    """The choices from the last one that passes the test. All of them if none does."""
    for position in range(len(choices) - 1, 0, -1):
        if test(choices[position]):
            return choices[position:]
    return choices


def _covers(scope: str | None, who: Who, other: Who | None) -> bool:
    return other is None or scope == DEVICE or (scope == BLOCK and other.block == who.block)


def _are_strong(scope: str | None, who: Who, write: Write) -> bool:
    """What PTX calls morally strong: each access is atomic, with a scope that covers the other."""
    if write.writer is None:
        return scope is not None
    return _covers(scope, who, write.writer) and _covers(write.scope, write.writer, who)


def _observed(history: tuple[Write, ...], mask: int, who: Who, access: Access) -> Releases:
    """What comes with the writes that gave these bits their value."""
    found: list[Release] = []
    for write in reversed(history):
        if write.mask & mask and (write.writer == who or _are_strong(access.scope, who, write)):
            found += write.releases
        mask &= ~write.mask
        if not mask:
            break
    return merged(found)


def _release(who: Who, view: View, scope: str | None) -> Release:
    return Release(who.block, view, view if scope == DEVICE else 0)


def _offered(releases: Releases, who: Who) -> tuple[View, View]:
    """What an acquire of block scope takes up, and what one of device scope adds to that."""
    near = far = 0
    for release in releases:
        if release.block == who.block:
            near |= release.near
        else:
            far |= release.far
    return near, far


def _acquired(own: Knowledge, scope: str | None, cell: int | None = None) -> View:
    """The thread's view after it acquires from its reads of one cell, or of all."""
    view = own.view
    for pending in own.pending:
        if cell in (None, pending.cell):
            view |= pending.near | pending.far if scope == DEVICE else pending.near
    return view


def _after_read(
    own: Knowledge, who: Who, access: Access, cell: int, write: int, releases: Releases
) -> Knowledge:
    own = own._replace(view=own.view | view_of(cell, write))
    if releases and access.returns:
        near, far = _offered(releases, who)
        if (near | far) & ~own.view:
            own = own._replace(pending=_joined(own.pending, cell, near, far))
    if access.acquires and own.pending:
        view = _acquired(own, access.scope, cell)
        pending = tuple(one for one in own.pending if (one.near | one.far) & ~view)
        own = own._replace(view=view, pending=pending)
    return own


def _joined(
    views: tuple[CellViews, ...], cell: int, near: View, far: View
) -> tuple[CellViews, ...]:
    by_cell = {one.cell: one for one in views}
    if earlier := by_cell.get(cell):
        near, far = near | earlier.near, far | earlier.far
    by_cell[cell] = CellViews(cell, near, far)
    return tuple(sorted(by_cell.values()))


def _after_write(
    memory: Memory,
    who: Who,
    access: Access,
    location: Location,
    new: int,
    inherited: Releases,
    is_idle: bool,
) -> Memory:
    """`inherited` came with the write that an atomic read, and goes on with its own."""
    history, own = _history(memory, location), memory.threads[who.thread]
    mask, last = (1 << 8 * access.size) - 1 << location.shift, history[-1]
    releases = list(inherited)
    if access.scope:
        releases.append(Release(who.block, own.fenced_near, own.fenced_far))
        if access.releases:
            _, near, far = _release(who, own.view, access.scope)
            own = own._replace(released=_joined(own.released, location.cell, near, far))
        releases += [
            Release(who.block, one.near, one.far)
            for one in own.released
            if one.cell == location.cell
        ]
    value = last.value & ~mask | new << location.shift
    write = Write(value, mask, who, access.scope, merged(releases))

    # An atomic that leaves the value as it was joins the last write. Otherwise a thread that
    # spins on an exchange would go through many states.
    is_as_wide = last.mask & mask == mask and (last.scope == DEVICE or access.scope == BLOCK)
    if is_idle and is_as_wide and _are_strong(access.scope, who, last):
        history = (*history[:-1], last._replace(releases=merged([*last.releases, *releases])))
    elif write != last:
        history = (*history, write)
    histories = [*memory.histories, *[()] * (location.cell + 1 - len(memory.histories))]
    histories[location.cell] = history
    own = own._replace(view=own.view | view_of(location.cell, len(history) - 1))
    memory = _with_thread(Memory(tuple(histories), memory.threads, memory.sequential), who, own)
    return without_oldest(memory, location.cell, 1) if len(history) > HISTORY else memory


def _with_thread(memory: Memory, who: Who, own: Knowledge) -> Memory:
    threads, at = memory.threads, who.thread
    if threads[at] == own:
        return memory
    return Memory(memory.histories, (*threads[:at], own, *threads[at + 1 :]), memory.sequential)
