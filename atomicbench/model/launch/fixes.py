"""Works out from a trace what would order two steps.

If one thread signalled to the other between them, the fix is the fence that the signal lacks. If
only another thread of its block did, a barrier is missing too. A fix is given only where the trace
supports it.
"""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import NamedTuple

from atomicbench.model.addresses import SHARED, WINDOW
from atomicbench.model.events import BLOCK, DEVICE, Access, Event, Fence, Meeting
from atomicbench.model.launch.cells import Cell
from atomicbench.model.launch.outcome import Fix, FixCode
from atomicbench.model.launch.scheduler import is_used_atomic_read
from atomicbench.model.launch.threads import RunningThread
from atomicbench.model.launch.trace import Trace, TracedStep
from atomicbench.model.rules import can_release, covers

Orderer = Access | Fence | None  # the widest release or acquire on one side of a signal


class _Signal(NamedTuple):
    """How word of the first step has reached a thread so far."""

    release: Orderer = None
    write: TracedStep | None = None  # the atomic or volatile write that first carried it
    read: TracedStep | None = None  # and the read that last took it up
    acquire: Orderer = None


class Adviser:
    def __init__(self, trace: Trace, events: Sequence[Event], waits: Collection[Access]) -> None:
        self._trace, self._events, self._waits = trace, events, waits

    def for_race(
        self, first: TracedStep, second: TracedStep, contested: Collection[Event]
    ) -> list[Fix]:
        """`contested` are the stores that two threads make to one place, on any schedule."""
        one, other = _access(first), _access(second)
        if one.scope and other.scope:
            narrow = dict.fromkeys(access for access in (one, other) if access.scope == BLOCK)
            return [Fix(FixCode.WIDEN_SCOPE, access, scope=DEVICE) for access in narrow]
        plain = [Fix(FixCode.USE_ATOMIC, a) for a in dict.fromkeys((one, other)) if not a.scope]
        is_same_block = first.thread.block is second.thread.block
        is_waited_for = one in self._waits or other in self._waits
        if is_waited_for and not self._sets_up(*sorted((first, second), key=self._is_wait)):
            return plain
        is_update = all(self._updates(step) for step in (first, second))
        signal = self._signal(first, second)
        if signal and (self._is_meant(signal) or not (is_same_block or is_update)):
            return _fences(first, signal, second)
        if not is_same_block and (fixes := self._through_other_threads(first, second)):
            return fixes
        if is_update:
            return plain[-1:]
        for step in (first, second):
            # As in `if (slot == EMPTY) slot = key`. A barrier would leave the stores to race.
            if step.event in contested and self._updates(step):
                return [Fix(FixCode.USE_ATOMIC, step.event)]
        if is_same_block and one is not other:
            after, before = self._in_program_order(first, second)
            is_of_warp = self._only_one_warp_runs(first, second)
            return [
                Fix(FixCode.ADD_WARP_BARRIER if is_of_warp else FixCode.ADD_BARRIER, after, before)
            ]
        return [Fix(FixCode.SEPARATE, one, other)]

    def for_miss(self, write: TracedStep, miss: TracedStep) -> list[Fix]:
        if signal := self._signal(write, miss):
            return _fences(write, signal, miss)
        return self._through_other_threads(write, miss) or self._before_next_read(write, miss)

    def _is_meant(self, signal: _Signal) -> bool:
        """Whether it looks like synchronisation, and not like a counter that both happen to use."""
        assert signal.read
        read = _access(signal.read)
        return bool(signal.release or signal.acquire or read in self._waits or read.is_cas)

    def _updates(self, step: TracedStep) -> bool:
        """Whether it is an atomic, or half of a plain load and store of one address."""
        if _access(step).scope:
            return _access(step).reads and _is_strong_write(step)
        own = (s for s in self._beside(step) if s.address == step.address and not _access(s).scope)
        if _access(step).reads:
            return any(s.time > step.time and _access(s).write for s in own)
        return any(s.time < step.time and _access(s).reads for s in own)

    def _only_one_warp_runs(self, first: TracedStep, second: TracedStep) -> bool:
        """Then a barrier of the whole block would wait for warps that never come."""
        steps = [step for step in self._trace.steps if step.thread.block is first.thread.block]
        running = {step.thread.warp for step in steps if step.event in (first.event, second.event)}
        return len(running) == 1 and any(step.thread.warp not in running for step in steps)

    def _is_wait(self, step: TracedStep) -> bool:
        return step.event in self._waits

    def _sets_up(self, store: TracedStep, wait: TracedStep) -> bool:
        """Whether it gives a lock or a counter its first value, which no atomic would make safe."""
        own = (s for s in self._trace.steps_of[store.thread] if s.event is wait.event)
        first_wait = next(own, None)
        return first_wait is not None and first_wait.time > store.time

    def _beside(self, step: TracedStep) -> list[TracedStep]:
        """Its thread's steps between the same two barriers."""
        return [s for s in self._trace.steps_of[step.thread] if s.met_at == step.met_at]

    def _between_any_barriers(self, step: TracedStep) -> list[TracedStep]:
        """As `_beside`, where those of its warp count too."""
        groups = groupby(
            self._beside(step), key=lambda s: isinstance(s.event, Meeting) and s.event.orders_memory
        )
        stretches = (list(steps) for _, steps in groups)
        return next(steps for steps in stretches if step in steps)

    def _in_program_order(self, first: TracedStep, second: TracedStep) -> list[Event]:
        """As one of the two threads ran them, or else as the code has them."""
        events = first.event, second.event
        # A barrier of the warp may part them one way round a loop, and not the other.
        for steps_near in (self._between_any_barriers, self._beside):
            for step in (first, second):
                ran = list(dict.fromkeys(s.event for s in steps_near(step) if s.event in events))
                if len(ran) == 2:
                    return ran
        return sorted(events, key=self._events.index)

    def _through_other_threads(self, one: TracedStep, other: TracedStep) -> list[Fix]:
        """For a signal that another thread sends or takes for the block, with no barrier."""
        for from_block, to_block in ((True, False), (False, True), (True, True)):
            for first, second in ((one, other), (other, one)):
                signal = self._signal(first, second, from_block, to_block)
                if not (signal and signal.write and signal.read and self._is_meant(signal)):
                    continue
                fixes = []
                if from_block:
                    if signal.write.thread is first.thread:
                        continue
                    before = signal.release or signal.write.event
                    fixes.append(Fix(FixCode.ADD_BARRIER, first.event, before))
                if to_block:
                    after = signal.acquire or signal.read.event
                    fixes.append(Fix(FixCode.ADD_BARRIER, after, second.event))
                if all(self._is_before(fix.after, fix.before) for fix in fixes):
                    return fixes + _fences(first, signal, second)
        return []

    def _is_before(self, one: Event, other: Event | None) -> bool:
        return other is not None and self._events.index(one) <= self._events.index(other)

    def _before_next_read(self, write: TracedStep, miss: TracedStep) -> list[Fix]:
        """Two threads each write and then read what the other wrote, and both miss it."""
        fixes = []
        writes = [s for s in self._beside(miss) if s.time < miss.time and _is_strong_write(s)]
        reads = [
            s for s in self._beside(write) if s.time > write.time and is_used_atomic_read(s.event)
        ]
        if writes and reads:
            for after, before in ((write, reads[0]), (writes[-1], miss)):
                between = (
                    s.event for s in self._beside(after) if after.time < s.time < before.time
                )
                if not any(isinstance(e, Fence) and e.is_sequential for e in between):
                    scope = _scope_for(write)
                    fixes.append(Fix(FixCode.ADD_FENCE, after.event, before.event, scope))
        return list(dict.fromkeys(fixes))

    def _signal(
        self,
        first: TracedStep,
        second: TracedStep,
        from_block: bool = False,
        to_block: bool = False,
    ) -> _Signal | None:
        """The best way by which word of the first step reached the second, through atomics.

        With `from_block` or `to_block`, another thread of that step's block may stand in for its
        own, between the same two barriers.
        """
        if not any(map(is_used_atomic_read, self._events)):
            return None
        reached: dict[RunningThread, _Signal] = {} if from_block else {first.thread: _Signal()}
        carried: dict[Cell, list[tuple[int, _Signal]]] = {}  # with the number of the write
        start, found = first.met_at if from_block else first.time, None
        for time, group in groupby(self._trace.steps_after(start), key=lambda step: step.time):
            steps = list(group)
            thread = steps[0].thread
            if time == second.time and not to_block:
                found = reached.get(second.thread)
                break
            if from_block and thread.block is first.thread.block and steps[0].met_at == start:
                reached.setdefault(thread, _Signal())
            if isinstance(steps[0].event, Meeting):
                known = [reached[step.thread] for step in steps if step.thread in reached]
                if known and steps[0].event.orders_memory:
                    reached |= dict.fromkeys((step.thread for step in steps), max(known, key=_rank))
                continue
            self._follow(steps[0], reached, carried)
            is_beside = thread.block is second.thread.block and steps[0].met_at == second.met_at
            if to_block and is_beside and thread is not second.thread and thread in reached:
                found = max(found or reached[thread], reached[thread], key=_rank)
        return found if found and found.read else None

    def _follow(
        self,
        step: TracedStep,
        reached: dict[RunningThread, _Signal],
        carried: dict[Cell, list[tuple[int, _Signal]]],
    ) -> None:
        event, signal = step.event, reached.get(step.thread)
        if is_used_atomic_read(event) and step.time in self._trace.read_at:
            cell, count = self._trace.read_at[step.time]
            for number, sent in carried.get(cell, ()):
                is_better = not signal or (
                    signal.read and _width(sent.release) > _width(signal.release)
                )
                if number <= count and is_better:
                    signal = sent._replace(read=step, acquire=None)
        if not signal:
            return
        assert isinstance(event, Access | Fence)
        if signal.read and event.acquires:
            signal = signal._replace(acquire=max(signal.acquire, event, key=_width))
        if not signal.read and event.releases and isinstance(event, Fence):
            signal = signal._replace(release=max(signal.release, event, key=_width))
        reached[step.thread] = signal
        if _is_strong_write(step) and step.time in self._trace.written_at:
            if not signal.read:
                release = max(signal.release, event if event.releases else None, key=_width)
                signal = _Signal(release, step)
            cell, number = self._trace.written_at[step.time]
            earlier = carried.setdefault(cell, [])
            if not any(
                n < number and _width(s.release) >= _width(signal.release) for n, s in earlier
            ):
                earlier.append((number, signal))


def _fences(first: TracedStep, signal: _Signal, second: TracedStep) -> list[Fix]:
    """What the signal lacks on each side."""
    assert signal.write and signal.read
    scope, fixes = _scope_for(first), []
    is_same_block = first.thread.block is second.thread.block
    sides = (signal.release, first, signal.write), (signal.acquire, signal.read, second)
    for orderer, after, before in sides:
        if not orderer:
            fixes.append(Fix(FixCode.ADD_FENCE, after.event, before.event, scope))
        elif not covers(orderer.scope, is_same_block):
            fixes.append(Fix(FixCode.WIDEN_SCOPE, orderer, scope=DEVICE))
    return fixes


def _scope_for(step: TracedStep) -> str:
    """Two threads of one block may stand for many, so global memory gets a fence for them all."""
    return BLOCK if step.address & WINDOW == SHARED else DEVICE


def _width(orderer: Orderer) -> int:
    return (None, BLOCK, DEVICE).index(orderer and orderer.scope)


def _rank(signal: _Signal) -> tuple[bool, int, int]:
    return signal.read is not None, _width(signal.release), _width(signal.acquire)


def _access(step: TracedStep) -> Access:
    assert isinstance(step.event, Access)
    return step.event


def _is_strong_write(step: TracedStep) -> bool:
    return isinstance(step.event, Access) and can_release(step.event)
