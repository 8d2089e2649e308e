"""Passes views between the threads of a launch, at fences, atomics and barriers, by `rules`."""

from collections.abc import Sequence

from atomicbench.model import rules
from atomicbench.model.events import BLOCK, DEVICE, Access, Event, Fence
from atomicbench.model.launch.cells import Cell, LandedWrite, Releases
from atomicbench.model.launch.threads import Barrier, RunningBlock, RunningThread
from atomicbench.model.launch.views import NOTHING, Publisher, View, joined

Offer = tuple[View, View]  # what one write releases to its own block, and to the others


class Ordering:
    def __init__(self, events: Sequence[Event]) -> None:
        self.publisher = Publisher()
        # Unless something orders only a block, what reaches all blocks is all that there is.
        self._keeps_near = any(_orders_only_a_block(event) for event in events)
        self._has_relaxed_writes = any(
            isinstance(e, Access) and rules.can_release(e) and not e.releases for e in events
        )
        self._block_fences: dict[RunningBlock, View] = {}  # what each one's `fence.sc` published

    def fence(self, thread: RunningThread, fence: Fence, now: int) -> None:
        near = far = NOTHING
        if fence.is_sequential:
            near = self._block_fences.get(thread.block, NOTHING)
            far = View({self.publisher.fences: now})
        thread.learn(thread.view_with_own_past(now))
        own = thread.knowledge = rules.after_fence(thread.knowledge, fence, near, far)
        thread.synced_at = now
        if fence.is_sequential and fence.scope == DEVICE:
            self.publisher.at_fence(own.view, now)
        if fence.is_sequential and self._keeps_near:
            self._block_fences[thread.block] = near | own.view

    def read(
        self, thread: RunningThread, access: Access, cell: Cell, write: LandedWrite | None, now: int
    ) -> None:
        near = far = NOTHING
        if write and write.releases and _are_strong(thread, access, write):
            near, far = write.releases.near.get(thread.block, NOTHING), write.releases.far
        thread.knowledge = rules.after_read(thread.knowledge, access, cell.address, near, far)
        if access.acquires:
            thread.synced_at = now

    def offer(self, thread: RunningThread, access: Access, cell: Cell, now: int) -> Offer | None:
        """What the thread's atomic or volatile write releases, if anything."""
        own = thread.knowledge
        if access.releases:
            view = thread.view_with_own_past(now + 1)
            # Its earlier releases matter only to a later write that is no release itself.
            own = own._replace(view=view, released=own.released if self._has_relaxed_writes else ())
        elif not (own.fenced_near or own.released):
            return None
        thread.knowledge, near, far = rules.after_write(own, access, cell.address)
        return (near, far) if near else None

    def foreseen_offer(self, thread: RunningThread, access: Access, cell: Cell, now: int) -> Offer:
        """As `offer`, but before the access has read anything, and with no effect."""
        if not rules.can_release(access):
            return NOTHING, NOTHING
        own = thread.knowledge
        if access.releases:
            own = own._replace(view=thread.view_with_own_past(now + 1))
        return rules.after_write(own, access, cell.address)[1:]

    def releases(
        self, thread: RunningThread, access: Access, offer: Offer | None, cell: Cell, now: int
    ) -> Releases | None:
        """Those of a write that lands on the cell now. An atomic passes on what it read."""
        last, inherited = cell.last, None
        if last and access.reads and _are_strong(thread, access, last):
            inherited = last.releases
        if not offer:
            return inherited
        near, far = inherited or ({}, NOTHING)
        if self._keeps_near:
            near[thread.block] = near.get(thread.block, NOTHING) | offer[0]
        return Releases(near, self.publisher.at_write(far | offer[1], now) if offer[1] else far)

    def arrive(self, barrier: Barrier, threads: Sequence[RunningThread], now: int) -> None:
        barrier.brought |= _view_of_all(threads, now)

    def meet(self, threads: Sequence[RunningThread], barrier: Barrier | None, now: int) -> None:
        """Each of these threads gets to know all that any of them knew."""
        block, brought = threads[0].block, barrier.brought if barrier else NOTHING
        if not barrier or len(threads) < block.live:
            view = _view_of_all(threads, now) | brought
            for thread in threads:
                thread.learn(view)
                thread.synced_at = now
            return
        block.met_at = now
        if view := joined([thread.knowledge.view for thread in threads]) | brought:
            view = self.publisher.chains_of(view)  # `met_at` now covers the block's own threads
            for thread in threads:
                thread.learn(view)


def _view_of_all(threads: Sequence[RunningThread], now: int) -> View:
    return joined(t.knowledge.view for t in threads) | View(dict.fromkeys(threads, now))


def _are_strong(thread: RunningThread, access: Access, write: LandedWrite) -> bool:
    is_same_block = thread.block is write.thread.block
    return rules.are_morally_strong(access.scope, write.access.scope, is_same_block)


def _orders_only_a_block(event: Event) -> bool:
    if isinstance(event, Access):
        return event.scope == BLOCK and (event.acquires or event.releases)
    return isinstance(event, Fence) and event.scope == BLOCK
