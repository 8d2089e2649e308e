"""Runs a whole launch once, on plain memory in which every read sees the latest write."""

import random
from bisect import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from atomicbench.errors import Unknown
from atomicbench.model.addresses import (
    DYNAMIC_SHARED,
    LOCAL,
    SHARED,
    VARIABLES,
    WINDOW,
    require_legal,
    undefined_bytes,
)
from atomicbench.model.events import (
    WARP,
    Access,
    ActiveMask,
    Fault,
    Meeting,
    Operands,
    Stop,
    require_in_mask,
)
from atomicbench.model.kernel import Kernel, Place, Waiting, resume

Memory = Callable[[int, int], memoryview]  # the bytes at an address. It raises outside its bounds.

MAX_EVENTS = 20_000_000


class Allocations:
    """A `Memory` that is made of separate buffers."""

    def __init__(self, contents: Mapping[int, bytes]) -> None:
        self.buffers = {start: memoryview(bytearray(data)) for start, data in contents.items()}
        self._starts = sorted(contents)

    def __call__(self, address: int, size: int) -> memoryview:
        if len(found := self.up_to(address, size)) < size:
            raise Fault(f"an access of {size} bytes reaches outside its array")
        return found

    def up_to(self, address: int, size: int) -> memoryview:
        """As many of these bytes as lie in a buffer."""
        if not (at := bisect(self._starts, address)):
            return memoryview(b"")
        offset = address - self._starts[at - 1]
        return self.buffers[self._starts[at - 1]][offset : offset + size]


def apply(cell: memoryview, access: Access, operands: Operands) -> int:
    """Make an access to these bytes. Returns what they held."""
    old = int.from_bytes(cell, "little")
    if access.write:
        cell[:] = access.write(old, *operands).to_bytes(access.size, "little")
    return old


@dataclass(slots=True, eq=False)
class _Thread:
    block: int
    number: int
    windows: dict[int, Memory]  # its shared and local memory, and the variables
    at: Waiting
    is_held: bool = False  # at a meeting, for which others have yet to come
    has_ended: bool = False


class Grid:
    """Launches one kernel. The kernel's variables keep their values from launch to launch.

    PTX lets a warp's mask name a lane that has ended. With `strict_masks` that is a fault.
    """

    def __init__(
        self, kernel: Kernel, max_events: int = MAX_EVENTS, strict_masks: bool = False
    ) -> None:
        self.kernel, self._max_events, self._strict_masks = kernel, max_events, strict_masks
        self._variables = Allocations(self._first_values(VARIABLES))
        self._random = random.Random(0)
        self._launches = 0

    def _first_values(self, window: int) -> dict[int, bytes]:
        contents = self.kernel.layout.contents
        return {start: data for start, data in contents.items() if start & WINDOW == window}

    def run(
        self,
        blocks: int,
        threads: int,
        shared_bytes: int,
        arguments: Sequence[int],
        memory: Memory,
        running: int | None = None,
        only_blocks: Sequence[int] | None = None,
    ) -> int:
        """Returns how many lines ran. With `running`, only that many threads of a block do.

        With `only_blocks`, the grid's other blocks do not run.

        In every other launch all threads take their steps in turn, as the lanes of a warp do. In
        the rest they drift apart at random.
        """
        kernel = self.kernel
        if kernel.required_threads not in (None, threads):
            raise Fault(f"{kernel.name} needs {kernel.required_threads} threads, not {threads}")
        by_block = []
        for at, block in enumerate(only_blocks or range(blocks)):
            dynamic = {SHARED + DYNAMIC_SHARED: undefined_bytes(shared_bytes)}
            shared = Allocations(self._first_values(SHARED) | dynamic)
            own = []
            for number in range(running or threads):
                windows: dict[int, Memory] = {SHARED: shared, VARIABLES: self._variables}
                windows[LOCAL] = Allocations({LOCAL: undefined_bytes(kernel.local_bytes)})
                place = Place(block, number, blocks, threads, shared_bytes)
                own.append(_Thread(at, number, windows, kernel.start(place, arguments)))
            by_block.append(own)
        self._launches += 1
        drift = self._random if self._launches % 2 else None
        return _Launch(by_block, memory, self._strict_masks).run(drift, self._max_events)


class _Launch:
    def __init__(
        self, by_block: Sequence[Sequence[_Thread]], memory: Memory, strict_masks: bool
    ) -> None:
        self._by_block, self._memory, self._strict_masks = by_block, memory, strict_masks
        self._live = [len(block) for block in by_block]
        self._at_barrier: list[list[_Thread]] = [[] for _ in by_block]
        self._ready = [thread for block in by_block for thread in block]
        self._lines_run = sum(thread.at.lines_run for thread in self._ready)

    def run(self, drift: random.Random | None, max_events: int) -> int:
        events = 0
        while self._ready:
            turn, self._ready = self._ready, []
            events += len(turn)
            if events > max_events:
                raise Unknown(f"the end of a launch that takes over {max_events:,} steps")
            if drift and len(turn) > 1:
                drift.shuffle(turn)
                turn, self._ready = turn[: len(turn) // 2], turn[len(turn) // 2 :]
            for thread in turn:
                self._step(thread)
        if any(self._live):
            raise Fault("it never returns: its threads wait for each other at different places")
        return self._lines_run

    def _answer(self, thread: _Thread, answer: int) -> None:
        thread.at = resume(thread.at.code, thread.at.registers, answer)
        self._lines_run += thread.at.lines_run

    def _step(self, thread: _Thread) -> None:
        event = thread.at.event
        if isinstance(event, Access):
            self._answer(thread, self._access(thread, event))
        elif isinstance(event, Stop):
            self._end(thread, event)
            return
        elif isinstance(event, Meeting):
            thread.is_held = True
            if event.is_of_block:
                self._at_barrier[thread.block].append(thread)
                self._try_barrier(thread.block)
            else:
                self._try_warp_meeting(thread)
            return
        elif isinstance(event, ActiveMask):
            together = [lane for lane in self._warp_of(thread) if lane.at.event is event]
            mask = sum(1 << lane.number % WARP for lane in together)
            for lane in together:
                self._answer(lane, mask)
        else:  # a fence, which plain memory does not need
            self._answer(thread, 0)
        self._ready.append(thread)

    def _access(self, thread: _Thread, access: Access) -> int:
        address = thread.at.operands[0]
        require_legal(access, address)
        cell = thread.windows.get(address & WINDOW, self._memory)(address, access.size)
        return apply(cell, access, thread.at.operands)

    def _end(self, thread: _Thread, stop: Stop) -> None:
        """Nobody waits for a thread that has ended."""
        if stop.reason:
            raise Fault(stop.reason)
        thread.has_ended = True
        self._live[thread.block] -= 1
        self._try_barrier(thread.block)
        for lane in self._warp_of(thread):
            if lane.is_held and lane not in self._at_barrier[lane.block]:
                self._try_warp_meeting(lane)

    def _warp_of(self, thread: _Thread) -> Sequence[_Thread]:
        first = thread.number - thread.number % WARP
        return self._by_block[thread.block][first : first + WARP]

    def _try_barrier(self, block: int) -> None:
        waiting = self._at_barrier[block]
        if len(waiting) == self._live[block] and len({t.at.operands[0] for t in waiting}) == 1:
            self._at_barrier[block] = []
            self._release({thread.number: thread for thread in waiting})

    def _try_warp_meeting(self, thread: _Thread) -> None:
        opcode, mask = thread.at.event.opcode, thread.at.operands[0]
        require_in_mask(thread.number, opcode, mask)
        lanes = {
            lane.number % WARP: lane
            for lane in self._warp_of(thread)
            if mask >> lane.number % WARP & 1 and not lane.has_ended
        }
        if self._strict_masks and len(lanes) < mask.bit_count():
            raise Fault(f"{opcode} names a lane that never runs it")
        if all(_is_held_at(lane, opcode, mask) for lane in lanes.values()):
            self._release(lanes)

    def _release(self, threads: Mapping[int, _Thread]) -> None:
        brought = {number: thread.at.operands for number, thread in threads.items()}
        for number, thread in threads.items():
            assert isinstance(thread.at.event, Meeting)
            thread.is_held = False
            self._answer(thread, thread.at.event.answer(number, brought))
            self._ready.append(thread)


def _is_held_at(thread: _Thread, opcode: str, mask: int) -> bool:
    return thread.is_held and thread.at.event.opcode == opcode and thread.at.operands[0] == mask
