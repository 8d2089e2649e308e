"""Holds threads at barriers and warp meetings until all have come, and gives them their answers."""

from collections.abc import Callable, Sequence
from typing import Protocol

from atomicbench.model.events import WARP, Event, Fault, Meeting, require_in_mask
from atomicbench.model.launch.threads import Barrier, RunningBlock, RunningThread, Warp

Threads = Sequence[RunningThread]
_BARRIERS = 16  # in a block


class Witness(Protocol):
    """It is told of each meeting, before the threads go on."""

    def arrive(self, barrier: Barrier, threads: Threads) -> None:
        """These pass a `bar.arrive`."""

    def meet(self, threads: Threads, barrier: Barrier | None) -> None:
        """With no barrier, they are the lanes of a warp."""


class Gatherings:
    """Nobody waits for a thread that has ended. With `strict_masks`, a mask must not name one."""

    def __init__(
        self, witness: Witness, wake: Callable[[Threads], None], strict_masks: bool
    ) -> None:
        self._witness, self._wake, self._strict_masks = witness, wake, strict_masks

    def come(self, thread: RunningThread, meeting: Meeting) -> None:
        """A block's barrier first gathers each warp, since it counts whole warps."""
        warp, key = thread.warp, thread.operands[0]
        if meeting.is_of_block:
            lanes = warp.gathering.setdefault(key, [])
            if lanes and lanes[0].event is not meeting:
                _require_one_barrier(_meeting_of(lanes[0]), meeting)
            lanes.append(thread)
            if len(lanes) == warp.live.bit_count():
                self._bring_to_barrier(warp, key)
        else:
            require_in_mask(thread.number, meeting.opcode, key)
            warp.gathering.setdefault((meeting.opcode, key), []).append(thread)
            self._try_warp_meeting(warp, meeting.opcode, key)

    def leave(self, thread: RunningThread) -> None:
        """It has ended, which may be all that others were waiting for."""
        warp, block = thread.warp, thread.block
        warp.live &= ~(1 << thread.number % WARP)
        block.live -= 1
        if warp.gathering:
            for key, lanes in list(warp.gathering.items()):
                if isinstance(key, tuple):
                    self._try_warp_meeting(warp, *key)
                elif len(lanes) == warp.live.bit_count():
                    self._bring_to_barrier(warp, key)
        if block.barriers:
            for number in list(block.barriers):
                self._try_barrier(block, number)

    def answer_active_mask(self, thread: RunningThread) -> None:
        """The lanes that stand at the same instruction count as active, and all are answered."""
        together = [
            lane for lane in thread.block.lanes_beside(thread) if lane.event is thread.event
        ]
        mask = sum(1 << lane.number % WARP for lane in together)
        for lane in together:
            lane.event, lane.answer = None, mask

    def _try_warp_meeting(self, warp: Warp, opcode: str, mask: int) -> None:
        if self._strict_masks and mask & ~warp.live:
            raise Fault(f"{opcode} names a lane that never runs it")
        if len(warp.gathering[opcode, mask]) < (mask & warp.live).bit_count():
            return
        lanes = warp.gathering.pop((opcode, mask))
        self._witness.meet(lanes, None)
        brought = {lane.number % WARP: lane.operands for lane in lanes}
        for lane in lanes:
            lane.answer = _meeting_of(lane).answer(lane.number % WARP, brought)
            lane.event = None
        self._wake(lanes)

    def _bring_to_barrier(self, warp: Warp, number: int) -> None:
        lanes = warp.gathering.pop(number)
        block, meeting = lanes[0].block, _meeting_of(lanes[0])
        if number >= _BARRIERS:
            raise Fault(f"{meeting.opcode} names barrier {number}, and a block has {_BARRIERS}")
        if meeting.is_counted and (count := lanes[0].operands[2]) % WARP:
            raise Fault(f"{meeting.opcode} counts {count} threads, which is no multiple of {WARP}")
        barrier = block.barriers.get(number) or block.barriers.setdefault(number, Barrier())
        barrier.warps += 1
        is_full = meeting.is_counted and barrier.warps * WARP == lanes[0].operands[2]
        if meeting.waits:
            barrier.waiting += lanes
        else:
            self._witness.arrive(barrier, lanes)
            for lane in lanes:
                lane.event = None
            self._wake(lanes)
        self._try_barrier(block, number, is_full)

    def _try_barrier(self, block: RunningBlock, number: int, is_full: bool = False) -> None:
        barrier = block.barriers[number]
        if not is_full and len(barrier.waiting) < block.live:
            return
        del block.barriers[number]
        if not (threads := barrier.waiting):
            return
        self._witness.meet(threads, barrier)
        brought = {thread.number: thread.operands for thread in threads}
        answers: dict[Event | None, int] = {}  # all threads at one instruction get the same
        for thread in threads:
            if thread.event not in answers:
                answers[thread.event] = _meeting_of(thread).answer(thread.number, brought)
            thread.event, thread.answer = None, answers[thread.event]
        self._wake(threads)


def _require_one_barrier(earlier: Meeting, meeting: Meeting) -> None:
    """PTX defines `bar`, which is `__syncthreads()`, only if a whole warp runs the same one."""
    is_aligned = meeting.opcode.startswith("bar.") or ".aligned" in meeting.opcode
    if is_aligned and earlier.source and earlier.source != meeting.source:
        raise Fault(
            f"one warp's threads wait at different barriers, here and at line "
            f"{earlier.source[-1].line}; take the barrier out of the branch or loop that parts them"
        )


def _meeting_of(thread: RunningThread) -> Meeting:
    assert isinstance(thread.event, Meeting)
    return thread.event
