"""Takes the threads of one launch through their steps, in one order, until all have ended.

A thread that polls an unchanged value sleeps until the value changes, so a wait costs few steps.
Blocks start a few at a time, as on a GPU, and more start when those can get no further.
"""

import random
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from atomicbench.errors import Unknown
from atomicbench.model.events import (
    WARP,
    Access,
    ActiveMask,
    Event,
    Fault,
    Fence,
    Meeting,
    Operands,
    Stop,
)
from atomicbench.model.kernel import ENDLESS_LOOP, Kernel, Place, resume
from atomicbench.model.launch.gathering import Gatherings, Witness
from atomicbench.model.launch.sleepers import Poll, Sleepers
from atomicbench.model.launch.stalls import Stalls
from atomicbench.model.launch.threads import RunningBlock, RunningThread, Warp
from atomicbench.model.rules import can_acquire

UNLIMITED = 1 << 60
_STEPS_AWAKE = 1024  # after which a thread sleeps, in case it loops with no poll that we can see
_QUICK_JUMPS = 200  # with no event, after which `resume` takes over and watches for an endless loop
_LONGER_BURST = 4  # enough to read and retry, or to find that a value stays the same
_CHANCE_OF_WAKING = 0.25  # a sleeper, at each turn of a random order
_REPORT_EVERY = 20_000  # steps


class ScheduledMemory(Witness, Protocol):
    changes: int  # how many writes have changed a value
    stirred: dict[Any, None]  # the cells that have changed while a thread slept on them

    def access(self, thread: RunningThread, access: Access, operands: Operands) -> int: ...

    def fence(self, thread: RunningThread, fence: Fence) -> None: ...

    def end(self, thread: RunningThread) -> None: ...


@dataclass(frozen=True)
class Order:
    """How threads take turns."""

    blocks: Sequence[int]  # in the order in which they start
    threads: Sequence[int]  # of each block, likewise
    resident: int  # blocks that run at once, until more are needed
    pauses: Collection[Event] = ()  # before which a thread's turn may end
    bursts: Sequence[int] = (UNLIMITED,)  # how many of those a turn may take, chosen by chance
    chance: random.Random | None = None  # with none, threads take their turns in order
    # After this many turns in a row with no write, a thread gets a longer one. Otherwise n threads
    # that retry one CAS, or watch one counter, could take n² steps.
    fruitless_turns: int = UNLIMITED
    alternates: bool = False  # whether each round of turns goes the other way
    # Before these a thread may wait until all others do. The last to come then goes first.
    stalls: Collection[Event] = ()


class Halt(Exception):
    """The launch cannot go on. The cause is a `Fault`, an `Unknown`, or the `Stop` it reached."""

    def __init__(self, thread: RunningThread, cause: Exception | Stop) -> None:
        super().__init__(cause)
        self.thread, self.cause = thread, cause


class Stuck(Exception):
    """The launch never ends. These are its threads that have not, and what some of them poll."""

    def __init__(self, threads: Sequence[RunningThread], polls: dict[RunningThread, Poll]) -> None:
        super().__init__()
        self.threads, self.polls = threads, polls


class Scheduler:
    """`report` is called now and then with the scheduler, and may raise to stop the launch."""

    def __init__(
        self,
        kernel: Kernel,
        shape: Place,
        arguments: Sequence[int],
        memory: ScheduledMemory,
        order: Order,
        report: Callable[["Scheduler"], None],
        strict_masks: bool = False,
    ) -> None:
        self._kernel, self._shape, self._arguments = kernel, shape, arguments
        self._memory, self._order, self._report = memory, order, report
        self._access, self._breaks = memory.access, {*order.pauses, *order.stalls}
        self._ready: deque[RunningThread] = deque()
        self._stalled: list[RunningThread] = []
        self._sleepers, self._stalls = Sleepers(), Stalls(order.stalls)
        self._gatherings = Gatherings(memory, self._ready.extend, strict_masks)
        self._unstarted, self.room = deque(order.blocks), order.resident
        # A wait that keeps writing looks like work, so in time more blocks start anyway.
        self._steps_between_starts = UNLIMITED
        if any(is_used_atomic_read(event) for event in kernel.events):
            self._steps_between_starts = _STEPS_AWAKE * min(100, 4 * len(order.threads))
        self._resident: dict[RunningBlock, None] = {}
        self.steps = self.lines_run = self.blocks_done = 0
        self.last_block_steps = 0  # between the ends of the last two blocks
        self._steps_at_last_end = self._steps_at_last_start = 0
        self.running: RunningThread | None = None  # whose turn came just before the last report
        # The first thread that was found waiting for a block which had not started.
        self.waiter: tuple[RunningThread, Poll] | None = None

    def run(self) -> None:
        """Raises `Halt` or `Stuck` unless every thread ends well."""
        ready, bursts, chance = self._ready, self._order.bursts, self._order.chance
        burst, report_at, sleeping = bursts[0], _REPORT_EVERY, self._sleepers.sleeping
        fruitless_turns = self._order.fruitless_turns
        self._start_blocks()
        while ready or self._find_work():
            thread = ready.popleft()
            if chance and ready:
                if sleeping:
                    self._wake_by_chance(chance.random())
                at, part = divmod(chance.random() * (len(ready) + 1), 1)
                burst = bursts[int(part * len(bursts))]
                if at:
                    thread, ready[int(at) - 1] = ready[int(at) - 1], thread
            wrote_at, is_starved = thread.wrote_at, thread.fruitless_turns >= fruitless_turns
            try:
                self._take_turn(thread, burst + _LONGER_BURST if is_starved else burst)
            except (Fault, Unknown) as cause:
                raise Halt(thread, cause) from None
            if thread.wrote_at != wrote_at:
                thread.fruitless_turns = 0
            if self.steps + (self.lines_run >> 6) >= report_at:
                report_at = self.steps + (self.lines_run >> 6) + _REPORT_EVERY
                self.running = thread
                self._report(self)

    def _take_turn(self, thread: RunningThread, burst: int) -> None:
        """This is the inner loop, so the thread's state stays in local variables meanwhile."""
        event, operands, answer = thread.event, thread.operands, thread.answer
        code, registers, was_at = thread.code, thread.registers, thread.event
        steps, steps_left, lines_run = 0, _STEPS_AWAKE - thread.steps_awake, 0
        last: Event | None = None
        try:
            while True:
                jumps = 0
                while event is None:
                    if (jumps := jumps + 1) < _QUICK_JUMPS:
                        event, operands, code, registers, lines = code(registers, answer)
                    else:
                        event, operands, code, registers, lines = resume(code, registers, answer)
                        if event is ENDLESS_LOOP and last:
                            # It is placed at the last read, which the compiler may have hoisted.
                            event = replace(ENDLESS_LOOP, opcode=last.opcode, source=last.source)
                        steps_left = 0  # long work between events must reach `report` soon
                    lines_run += lines
                if thread.polled or steps >= steps_left:
                    break
                if event in self._breaks:
                    if steps and event in self._order.pauses and (burst := burst - 1) <= 0:
                        break
                    if self._stalls.holds(thread, event):
                        break
                if type(event) is Access:
                    answer = self._access(thread, event, operands)
                elif type(event) is Fence:
                    self._memory.fence(thread, event)
                else:
                    break
                last, event, steps = event, None, steps + 1
        finally:
            thread.event, thread.operands = event, operands
            thread.code, thread.registers = code, registers
            self.lines_run += lines_run

        if isinstance(event, Stop):
            self._end(thread, event)
        elif thread.polled or thread.steps_awake + steps >= _STEPS_AWAKE:
            self._sleepers.add(thread)
        elif type(event) is Meeting:
            steps += 1
            thread.steps_awake += steps
            self._gatherings.come(thread, event)
        else:
            if type(event) is ActiveMask and event is was_at and not steps:
                steps += 1  # the other lanes have had a turn, in which to come here too
                self._gatherings.answer_active_mask(thread)
            thread.steps_awake += steps
            self._queue(thread, event)
        self.steps += steps

    def _queue(self, thread: RunningThread, event: Event) -> None:
        if self._stalls.holds(thread, event):
            self._stalls.note(thread, event)
            self._stalled.append(thread)
            return
        thread.fruitless_turns += 1
        is_paused = self._order.alternates and event in self._order.pauses
        (self._stalled if is_paused else self._ready).append(thread)

    def _end(self, thread: RunningThread, stop: Stop) -> None:
        if stop.reason:
            raise Halt(thread, stop)
        self._gatherings.leave(thread)
        self._memory.end(thread)
        thread.forget()
        if not (block := thread.block).live:
            block.threads.clear()
            block.cells.clear()
            del self._resident[block]
            self.blocks_done += 1
            self.last_block_steps = self.steps - self._steps_at_last_end
            self._steps_at_last_end = self.steps
            self._start_blocks()

    def _start_blocks(self) -> None:
        while self._unstarted and len(self._resident) < self.room:
            block = RunningBlock(self._unstarted.popleft())
            count, entry = len(self._order.threads), self._kernel.entry
            rest, arguments = self._shape[2:], self._arguments
            for first in range(0, count, WARP):
                warp = Warp((1 << min(WARP, count - first)) - 1)
                for number in range(first, min(first + WARP, count)):
                    code, registers = entry((block.number, number, *rest), arguments)
                    block.threads.append(RunningThread(block, warp, number, code, registers))
            self._steps_at_last_start = self.steps
            block.live, self._resident[block] = count, None
            self._ready.extend(block.threads[number] for number in self._order.threads)

    def _find_work(self) -> bool:
        """No thread is ready. Returns False if that is because all have ended."""
        self._wake_one()
        self._ready.extend(reversed(self._stalled))
        self._stalled.clear()
        if self._resident and not self._ready:
            self._wake_all()
        return bool(self._ready)

    def _wake_one(self) -> None:
        if thread := self._sleepers.wake_one(self._memory.stirred):
            self._ready.append(thread)

    def _wake_by_chance(self, draw: float) -> None:
        """A wait may end while others still have work, and it may watch more than its cell."""
        if draw * len(self._sleepers.sleeping) ** 2 < _CHANCE_OF_WAKING / 4:
            self._ready.extend(self._sleepers.wake_all())
        elif draw < _CHANCE_OF_WAKING:
            self._wake_one()

    def _wake_all(self) -> None:
        """Sleepers may be waiting for more than their cell, so they all get another turn."""
        is_stuck = not self._sleepers.sleeping or self._sleepers.are_in_a_cycle(
            self._memory.changes, self._live_threads
        )
        waits = is_stuck or self._sleepers.have_long_polled
        is_overdue = self.steps > self._steps_at_last_start + self._steps_between_starts
        if self._unstarted and (waits or is_overdue):
            if waits and not self.waiter:
                self.waiter = next(iter(self._sleepers.polls().items()), None)
            self.room *= 2
            self._sleepers.forget_rounds()
            self._start_blocks()
        elif is_stuck:
            raise Stuck(list(self._live_threads()), self._sleepers.polls())
        else:
            self._ready.extend(self._sleepers.wake_all())

    def _live_threads(self) -> Iterable[RunningThread]:
        for block in self._resident:
            yield from (t for t in block.threads if t.warp.live >> t.number % WARP & 1)


def is_used_atomic_read(event: Event) -> bool:
    """Only by one of these, or by a volatile one, can a thread learn how far others have come."""
    return isinstance(event, Access) and can_acquire(event) and not event.is_unused
