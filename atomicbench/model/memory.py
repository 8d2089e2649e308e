"""What each access and fence may do to PTX's weak memory, by the rules of `rules`.

A data race is not reported. Instead, a read may be stale, and a write may land before one that ran
earlier. Each cell keeps its last writes, and each thread has a view: for every cell, the oldest
write that it may still read. A release puts the thread's view into its write, and an acquire takes
that up, if their scopes allow.

Every simplification here leaves out an outcome that PTX allows, and adds none that it forbids.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from atomicbench.model import rules
from atomicbench.model.cells import Location
from atomicbench.model.events import BLOCK, DEVICE, Access, Fence, Operands
from atomicbench.model.forgetting import with_room_after, without_oldest, without_unreadable
from atomicbench.model.rules import Knowledge
from atomicbench.model.views import (
    ENDED,
    HISTORY,
    NEW,
    WHOLE_CELL,
    Memory,
    Release,
    Releases,
    Tie,
    View,
    Who,
    Write,
    merged,
    offered,
    oldest_in,
    view_of,
)


class Effect(NamedTuple):
    """One way in which an access can go."""

    memory: Memory
    old: int  # the value that it read
    new: int | None  # the value that it wrote
    missed: Write | None  # the latest write, if it read an older one or landed before it
    is_sure: bool  # False if nothing would ever oblige it to go this way
    lacks_acquire: bool = False  # whether a fence before it would have ruled this way out
    overtakes: bool = False  # whether it landed before the write that it missed


def empty(threads: int) -> Memory:
    return Memory((), (NEW,) * threads)


def latest_value(memory: Memory, location: Location) -> int:
    """Of the whole cell."""
    return _history(memory, location)[-1].value


def effects(
    memory: Memory, who: Who, access: Access, location: Location, operands: Operands
) -> Iterator[Effect]:
    """Every way in which the access can go. The one that reads the latest write is first."""
    attempt = _Attempt(_having_begun(memory, who, access.releases), who, access, location, operands)
    if access.is_read_only:
        yield from attempt.through_the_read_only_cache()
        return
    yield from attempt.landing_last()
    if access.write:
        yield from attempt.landing_earlier()


class _Attempt:
    """One access, and the writes that it may follow. They are numbered as in the cell's history."""

    def __init__(
        self, memory: Memory, who: Who, access: Access, location: Location, operands: Operands
    ) -> None:
        self._memory, self._who, self._access = memory, who, access
        self._location, self._operands = location, operands
        self._history, self._own = _history(memory, location), memory.threads[who.thread]
        self._mask = (1 << 8 * access.size) - 1 << location.shift
        self._oldest = oldest_in(self._own.view, location.cell)

    def landing_last(self) -> Iterator[Effect]:
        access, history, last = self._access, self._history, len(self._history) - 1
        # Write `oldest` gives these bytes a value even if it only wrote their neighbours.
        later = range(self._oldest + 1, len(history))
        choices = [self._oldest, *(at for at in later if history[at].mask & self._mask)]
        from_last_strong = _from_last(choices, lambda at: self._is_strong_with(history[at]))
        sure = from_last_strong[0]  # in time, it must see this one
        if not access.reads:
            choices, sure = choices[-1:], choices[-1]
        elif access.write:  # an atomic must see it at once
            choices = from_last_strong
        for at in reversed(choices):
            old, new = self._values(at)
            own, releases = self._ordered(at)
            after = self._after(own, new, releases, at == last and new == old, last)
            if at == choices[-1]:
                yield Effect(after, old, new, None, at <= sure)
            else:
                missed = history[choices[-1]]
                yield Effect(after, old, new, missed, at <= sure, self._lacks_acquire(at))

    def landing_earlier(self) -> Iterator[Effect]:
        """Before a write that the thread knows nothing of, if that would then go as it did."""
        history, thread = self._history, self._who.thread
        for at in reversed(range(self._oldest, len(history) - 1)):
            following = history[at + 1]
            if following.tie is Tie.THREAD or self._mask & ~following.mask:
                continue
            old, new = self._values(at)
            if following.tie is Tie.NEW_VALUE and new != old:
                continue
            if following.tie is not Tie.NOTHING and self._memory.has_released >> thread & 1:
                continue
            own, releases = self._ordered(at)
            after = self._after(own, new, releases, new == old, at)
            yield Effect(after, old, new, history[-1], False, self._lacks_acquire(at), True)

    def through_the_read_only_cache(self) -> Iterator[Effect]:
        """It may have been filled at any time since the launch began, whatever the thread knows."""
        values = [write.value for write in reversed(self._history)] + [self._location.first_value]
        olds = [(value & self._mask) >> self._location.shift for value in values]
        for old in dict.fromkeys(olds):
            missed = None if old == olds[0] else self._history[-1]
            yield Effect(self._memory, old, None, missed, old == olds[-1])

    def _values(self, at: int) -> tuple[int, int | None]:
        """What it reads from this write, and what it then writes."""
        old = (self._history[at].value & self._mask) >> self._location.shift
        return old, self._access.write(old, *self._operands) if self._access.write else None

    def _lacks_acquire(self, at: int) -> bool:
        return oldest_in(rules.acquired(self._own, DEVICE), self._location.cell) > at

    def _is_strong_with(self, write: Write) -> bool:
        scope = self._access.scope
        if write.writer is None:
            return scope is not None
        return rules.are_morally_strong(scope, write.scope, write.writer.block == self._who.block)

    def _ordered(self, at: int) -> tuple[Knowledge[View], Releases]:
        """What the thread knows once it has read this write, and what its own write releases."""
        access, own, cell = self._access, self._own, self._location.cell
        releases: Releases = ()
        if access.reads:
            releases = self._observed(at)
            if at > self._oldest:
                own = own._replace(view=own.view | view_of(cell, at))
            own = rules.after_read(own, access, cell, *offered(releases, self._who))
        if rules.can_release(access):
            own, near, far = rules.after_write(own, access, cell)
            if near:
                releases = merged([*releases, Release(self._who.block, near, far)])
        return own, releases

    def _observed(self, at: int) -> Releases:
        """What comes with the writes that gave these bits the value that they have at this one."""
        found: list[Release] = []
        mask = self._mask
        for write in self._history[at::-1]:
            is_seen = write.releases and write.mask & mask
            if is_seen and (write.writer == self._who or self._is_strong_with(write)):
                found += write.releases
            mask &= ~write.mask
            if not mask:
                break
        return merged(found) if found else ()

    def _after(
        self, own: Knowledge[View], new: int | None, releases: Releases, is_same: bool, at: int
    ) -> Memory:
        """Memory, with any new value straight after write `at`. `is_same` if that has it too."""
        memory = _with_thread(self._memory, self._who, own)
        if new is None:
            return without_unreadable(memory)
        access, cell, before = self._access, self._location.cell, self._history[at]
        value = before.value & ~self._mask | new << self._location.shift
        write = Write(value, self._mask, self._who, access.scope, releases, _tie_of(access))

        # An atomic that leaves the value as it was joins the write that it read. Otherwise a
        # thread that spins on an exchange would go through many states.
        is_as_wide = not self._mask & ~before.mask and (
            before.scope == DEVICE or access.scope == BLOCK
        )
        if access.reads and is_same and is_as_wide and self._is_strong_with(before):
            joined = before._replace(releases=merged([*before.releases, *releases]))
            history = (*self._history[:at], joined, *self._history[at + 1 :])
            memory = _with_history(memory, cell, history)
        elif write != before:
            history = (*self._history[: at + 1], write, *self._history[at + 1 :])
            memory = _with_history(memory, cell, history)
            if at < len(self._history) - 1:
                memory = with_room_after(memory, cell, at)
            at += 1
        own = memory.threads[self._who.thread]
        memory = _with_thread(memory, self._who, own._replace(view=own.view | view_of(cell, at)))
        if len(_history(memory, self._location)) > HISTORY:
            memory = without_oldest(memory, cell, 1)
        return without_unreadable(memory)


def after_fence(memory: Memory, who: Who, fence: Fence) -> Memory:
    if fence.releases and memory.begun >> who.thread & 1:
        memory = _having_begun(memory, who, releases=True)
    sequential = memory.sequential
    own = rules.after_fence(memory.threads[who.thread], fence, *offered(sequential, who))
    if fence.is_sequential:
        far = own.view if fence.scope == DEVICE else 0
        sequential = merged([*sequential, Release(who.block, own.view, far)])
    return without_unreadable(_with_thread(memory, who, own)._replace(sequential=sequential))


def after_barrier(memory: Memory, threads: Iterable[int]) -> Memory:
    """Each of these threads gets to know all that any of them knew."""
    met, view = set(threads), 0
    for thread in met:
        view |= memory.threads[thread].view
    known = (own._replace(view=view) if at in met else own for at, own in enumerate(memory.threads))
    begun = memory.begun | sum(1 << thread for thread in met)
    return memory._replace(threads=tuple(known), begun=begun)


def after_end(memory: Memory, who: Who) -> Memory:
    """What an ended thread knew no longer tells states apart."""
    others = ~(1 << who.thread)
    memory = memory._replace(begun=memory.begun & others, has_released=memory.has_released & others)
    return without_unreadable(_with_thread(memory, who, ENDED))


def _having_begun(memory: Memory, who: Who, releases: bool) -> Memory:
    """A release that comes before all of its thread's accesses has nothing to pass on."""
    own = 1 << who.thread
    if not memory.begun & own:
        return memory._replace(begun=memory.begun | own)
    return memory._replace(has_released=memory.has_released | own) if releases else memory


def _tie_of(access: Access) -> Tie:
    if not access.reads:
        return Tie.NOTHING
    if not rules.may_land_late(access):
        return Tie.THREAD
    return Tie.RELEASES if access.is_exchange else Tie.NEW_VALUE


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


def _with_history(memory: Memory, cell: int, history: tuple[Write, ...]) -> Memory:
    histories = [*memory.histories, *[()] * (cell + 1 - len(memory.histories))]
    histories[cell] = history
    return memory._replace(histories=tuple(histories))


def _with_thread(memory: Memory, who: Who, own: Knowledge[View]) -> Memory:
    threads, at = memory.threads, who.thread
    if threads[at] == own:
        return memory
    return memory._replace(threads=(*threads[:at], own, *threads[at + 1 :]))
