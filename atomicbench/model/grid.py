"""Runs a whole launch once, on plain memory in which every read sees the latest write."""

import random
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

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
from atomicbench.model.events import Access, Fault, Fence, Operands, Stop
from atomicbench.model.kernel import Kernel, Place
from atomicbench.model.launch.scheduler import Halt, Order, Scheduler, Stuck
from atomicbench.model.launch.sleepers import Poll
from atomicbench.model.launch.threads import Barrier, RunningBlock, RunningThread

Memory = Callable[[int, int], memoryview]  # the bytes at an address. It raises outside its bounds.

MAX_EVENTS = 20_000_000


class NeverEnds(Fault):
    """A launch that a GPU would run for ever."""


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
        self._pauses = {event for event in kernel.events if isinstance(event, Access)}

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
        interleaves: bool = True,
    ) -> int:
        """Returns how many lines ran. With `running`, only that many threads of a block do.

        With `only_blocks`, the grid's other blocks do not run.

        In every other launch all threads take their steps in turn, as the lanes of a warp do. In
        the rest they drift apart at random. Unless it `interleaves`, each runs until it must wait.
        """
        kernel = self.kernel
        if kernel.required_threads not in (None, threads):
            raise Fault(f"{kernel.name} needs {kernel.required_threads} threads, not {threads}")
        dynamic = {SHARED + DYNAMIC_SHARED: undefined_bytes(shared_bytes)}
        shared = self._first_values(SHARED) | dynamic
        plain = _PlainMemory(memory, self._variables, shared, kernel.local_bytes)
        self._launches += 1
        drift = self._random if self._launches % 2 else None
        numbers = only_blocks or range(blocks)
        pauses = self._pauses if interleaves else ()
        order = Order(numbers, range(running or threads), len(numbers), pauses, (1,), drift)
        shape = Place(0, 0, blocks, threads, shared_bytes)
        scheduler = Scheduler(
            kernel, shape, arguments, plain, order, self._require_within_limit, self._strict_masks
        )
        try:
            scheduler.run()
        except Halt as halt:
            raise Fault(halt.cause.reason) if isinstance(halt.cause, Stop) else halt.cause from None
        except Stuck as stuck:
            if stuck.polls:
                raise NeverEnds(
                    "it never returns: it waits for a write that no thread makes"
                ) from None
            raise NeverEnds("it never returns: its threads loop or wait for each other") from None
        return scheduler.lines_run

    def _require_within_limit(self, scheduler: Scheduler) -> None:
        if scheduler.steps > self._max_events:
            raise Unknown(f"the end of a launch that takes over {self._max_events:,} steps")


@dataclass(slots=True, eq=False)
class _Watch:
    """An address that a thread has polled."""

    value: int = 0
    is_watched: bool = False


class _PlainMemory:
    """As `scheduler.Memory` asks. It needs no fences, and learns nothing from meetings."""

    def __init__(
        self, memory: Memory, variables: Memory, shared: Mapping[int, bytes], local_bytes: int
    ) -> None:
        self._global, self._variables = memory, variables
        local = {LOCAL: undefined_bytes(local_bytes)}
        self._shared: dict[RunningBlock, Memory] = defaultdict(lambda: Allocations(shared))
        self._local: dict[RunningThread, Memory] = defaultdict(lambda: Allocations(local))
        self._watches: defaultdict[tuple[int, Memory], _Watch] = defaultdict(_Watch)
        self.changes = 0
        self.stirred: dict[Any, None] = {}

    def access(self, thread: RunningThread, access: Access, operands: Operands) -> int:
        address = operands[0]
        require_legal(access, address)
        if (window := address & WINDOW) == SHARED:
            memory = self._shared[thread.block]
        elif window == LOCAL:
            memory = self._local[thread]
        else:
            memory = self._variables if window == VARIABLES else self._global
        cell = memory(address, access.size)
        old = int.from_bytes(cell, "little")
        if access.write and (new := access.write(old, *operands)) != old:
            cell[:] = new.to_bytes(access.size, "little")
            thread.wrote_at = self.changes = self.changes + 1
            if self._watches and (watch := self._watches.get((address, memory))):
                watch.value, self.stirred[watch] = new, None
        elif access.scope and access.reads:
            state = operands, thread.registers, old, thread.wrote_at
            if thread.seen.get(access) == state:
                watch = self._watches[address, memory]
                watch.value, thread.polled = old, Poll(watch, access, address)
            thread.seen[access] = state
        return old

    def fence(self, thread: RunningThread, fence: Fence) -> None:
        pass

    def arrive(self, barrier: Barrier, threads: Sequence[RunningThread]) -> None:
        pass

    def meet(self, threads: Sequence[RunningThread], barrier: Barrier | None) -> None:
        pass

    def end(self, thread: RunningThread) -> None:
        self._local.pop(thread, None)
