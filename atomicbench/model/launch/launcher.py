"""Runs all the launches of a simulation on one schedule, and keeps what happened."""

import gc
import random
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from atomicbench.errors import Unknown
from atomicbench.model.addresses import VARIABLES, WINDOW
from atomicbench.model.events import Access, Endless, Event, Stop, Unmodelled
from atomicbench.model.kernel import Kernel, Place
from atomicbench.model.launch import description
from atomicbench.model.launch.altered_memory import Refill, RefilledMemory, SpoiledMemory
from atomicbench.model.launch.cells import Touch
from atomicbench.model.launch.description import KernelLaunch, Size
from atomicbench.model.launch.habits import Habits
from atomicbench.model.launch.memory import LaunchMemory, NeedsFinerCells, OutOfBounds
from atomicbench.model.launch.orders import order_of
from atomicbench.model.launch.outcome import (
    FaultCode,
    LaunchFault,
    LaunchNote,
    LimitCode,
    MemoryPlace,
    NoteCode,
    ReachedLimit,
    Schedule,
    Site,
)
from atomicbench.model.launch.races import Clash, Concern
from atomicbench.model.launch.regions import Regions, regions_of
from atomicbench.model.launch.scheduler import Halt, Scheduler, Stuck
from atomicbench.model.launch.threads import RunningThread
from atomicbench.model.launch.trace import Trace

_STEPS_FOR_A_CELL = 3  # the records of a place that is written take the memory of this many steps


class UnorderedPair(NamedTuple):
    concern: Concern
    launch: int
    sites: tuple[Site, Site]
    times: tuple[int, int]  # by which a trace of the same schedule finds the two steps
    location: MemoryPlace


@dataclass(eq=False)
class ScheduleRun:
    """What one schedule did. It stops at a fault that ends the kernel, or at a limit."""

    schedule: Schedule
    regions: Regions  # as they were known when it began, so that it can be repeated exactly
    arrays: list[NDArray[Any]] = field(default_factory=list)
    variables: dict[str, bytes] = field(default_factory=dict)
    pairs: list[UnorderedPair] = field(default_factory=list)
    racing_loads: list[dict[int, Access]] = field(default_factory=list)  # by launch and time
    unset_reads: dict[Access, LaunchFault] = field(default_factory=dict)  # if the values matter
    fault: LaunchFault | None = None
    limit: ReachedLimit | None = None
    wait_for_block: LaunchNote | None = None
    traces: list[Trace] = field(default_factory=list)  # of each launch, if they were asked for
    steps: int = 0

    @property
    def has_ended(self) -> bool:
        return not (self.fault or self.limit)


class _PastLimit(Exception):
    def __init__(self, limit: ReachedLimit) -> None:
        super().__init__()
        self.limit = limit


class Launcher:
    """`report` is given the fraction of the current schedule that is done."""

    def __init__(
        self, kernel: Kernel, launch: KernelLaunch, seed: int, report: Callable[[float], None]
    ) -> None:
        self.kernel, self.launch, self._seed, self._report = kernel, launch, seed, report
        self.habits = Habits()
        self._regions = regions_of(launch, kernel.layout)
        self._arguments = [int.from_bytes(argument, "little") for argument in launch.arguments]
        sizes = launch.blocks, launch.block_threads, launch.shared_bytes
        self._shape = Place(0, 0, *sizes, *launch.grid[1:], *launch.block[1:])

    def run(self, schedule: Schedule) -> ScheduleRun:
        while True:
            try:
                return self._attempt(schedule, self._regions)
            except NeedsFinerCells:
                continue

    def refilled(self, run: ScheduleRun, refill: Refill) -> ScheduleRun:
        """The same schedule, if its shared memory had held something else at first."""
        regions = run.regions.copy()
        while True:
            try:
                return self._attempt(run.schedule, regions, refill=refill)
            except NeedsFinerCells:
                continue

    def traces_of(self, run: ScheduleRun) -> list[Trace]:
        if not run.traces:
            run.traces = self._attempt(run.schedule, run.regions.copy(), is_traced=True).traces
        return run.traces

    def depends_on(self, run: ScheduleRun, loads: Collection[Access]) -> bool:
        """Whether the schedule goes otherwise if these loads get wrong values where they race."""
        spoiled = [{at for at in some if some[at] in loads} for some in run.racing_loads]
        try:
            again = self._attempt(run.schedule, run.regions.copy(), spoiled=spoiled)
        except NeedsFinerCells:  # it made an access that it had never made
            return True
        arrays = zip(run.arrays, again.arrays, strict=True)
        has_same_arrays = all(one.tobytes() == other.tobytes() for one, other in arrays)
        has_same_course = again.steps == run.steps and again.has_ended == run.has_ended
        return not (has_same_arrays and has_same_course)

    def site(self, thread: RunningThread, event: Event) -> Site:
        block = _coordinates(thread.block.number, self.launch.grid)
        return Site(event, block, _coordinates(thread.number, self.launch.block))

    def locate(self, address: int, event: Event) -> MemoryPlace | None:
        return self._regions.locate(address, event.size) if isinstance(event, Access) else None

    def _attempt(
        self,
        schedule: Schedule,
        regions: Regions,
        is_traced: bool = False,
        spoiled: Sequence[Collection[int]] = (),
        refill: Refill | None = None,
    ) -> ScheduleRun:
        run = ScheduleRun(schedule, regions.copy())
        contents = {region.start: bytearray(region.first_bytes) for region in regions.all}
        chance = random.Random(f"{self._seed} {schedule.number}")
        for number in range(self.launch.launches):
            trace = Trace() if is_traced else None
            run.traces += [trace] if trace else []
            kind = SpoiledMemory if spoiled else RefilledMemory if refill else LaunchMemory
            lists_loads = self.launch.has_replicas
            memory = kind(self.kernel, regions, contents, self.habits, schedule, trace, lists_loads)
            if isinstance(memory, SpoiledMemory) and number < len(spoiled):
                memory.spoiled = spoiled[number]
            if isinstance(memory, RefilledMemory) and refill:
                memory.refill = refill
            with _no_garbage_collection():
                self._launch(run, number, memory, chance)
                for clash in memory.races.clashes.values():
                    if not regions.before(clash.address).is_trusted:
                        run.pairs.append(self._pair(clash, number))
                run.racing_loads.append(memory.races.racing_loads)
                for access, touch in memory.unset_reads.items():
                    run.unset_reads.setdefault(access, self._unset_read(schedule, number, touch))
                del memory
            if not run.has_ended:
                break
        for region in regions.all:
            if region.array is not None:
                given = self.launch.arrays[region.array].values
                values = np.frombuffer(contents[region.start], given.dtype, given.size)
                run.arrays.append(values.reshape(given.shape))
            elif region.start & WINDOW == VARIABLES:
                run.variables[region.name] = bytes(contents[region.start])
        return run

    def _launch(
        self, run: ScheduleRun, number: int, memory: LaunchMemory, chance: random.Random
    ) -> None:
        def report(scheduler: Scheduler) -> None:
            if _STEPS_FOR_A_CELL * len(memory.cells) > description.MAX_STEPS:
                raise _PastLimit(ReachedLimit(LimitCode.STEPS, description.MAX_STEPS))
            self._require_within_limits(scheduler, may_predict=run.schedule.number == 0)
            self._report(
                (number + scheduler.blocks_done / self.launch.blocks) / self.launch.launches
            )

        order = order_of(run.schedule, self.launch, self.kernel.events, chance)
        scheduler = Scheduler(self.kernel, self._shape, self._arguments, memory, order, report)
        try:
            scheduler.run()
        except Halt as halt:
            self._note_halt(run, number, halt)
        except Stuck as stuck:
            run.fault = self._never_ends(run.schedule, number, stuck)
        except _PastLimit as past:
            run.limit = past.limit
            # In a loop with no end, this is where to look.
            if (running := scheduler.running) and running.event and not past.limit.needed:
                run.limit = replace(past.limit, site=self.site(running, running.event))
        memory.finish()
        run.steps += scheduler.steps
        if scheduler.waiter and run.schedule.order == "forward" and run.has_ended:
            thread, poll = scheduler.waiter
            sites, location = [self.site(thread, poll.event)], self.locate(poll.address, poll.event)
            run.wait_for_block = LaunchNote(NoteCode.NEEDS_ALL_BLOCKS_AT_ONCE, sites, location)

    def _require_within_limits(self, scheduler: Scheduler, may_predict: bool) -> None:
        """A launch that is plainly too long is refused once its first blocks have shown that."""
        most = description.MAX_STEPS
        if scheduler.steps > most:
            raise _PastLimit(ReachedLimit(LimitCode.STEPS, most))
        if scheduler.lines_run > description.MAX_INSTRUCTIONS:
            raise _PastLimit(ReachedLimit(LimitCode.INSTRUCTIONS, description.MAX_INSTRUCTIONS))
        # The first block may do all the work of a queue, and blocks that run together end at once.
        if may_predict and scheduler.blocks_done > 2 and scheduler.steps > most // 8:
            left = self.launch.blocks - scheduler.blocks_done
            needed = scheduler.steps + left * scheduler.last_block_steps
            if needed > 2 * most and scheduler.room == 1:
                raise _PastLimit(ReachedLimit(LimitCode.STEPS, most, needed))

    def _note_halt(self, run: ScheduleRun, launch: int, halt: Halt) -> None:
        thread, cause = halt.thread, halt.cause
        site = self.site(thread, thread.event) if thread.event else None
        reason = cause.reason if isinstance(cause, Stop) else str(cause)
        if isinstance(cause, Unknown | Unmodelled):
            run.limit = ReachedLimit(LimitCode.INSTRUCTION, site=site, reason=reason)
            return
        assert site
        code = FaultCode.OUT_OF_BOUNDS if isinstance(cause, OutOfBounds) else FaultCode.ILLEGAL
        if isinstance(cause, Stop):
            code = FaultCode.NEVER_ENDS if isinstance(cause, Endless) else FaultCode.STOPPED
        location = self.locate(thread.operands[0], site.event) if thread.operands else None
        run.fault = LaunchFault(code, run.schedule, launch, [site], location, reason=reason)

    def _never_ends(self, schedule: Schedule, launch: int, stuck: Stuck) -> LaunchFault:
        places = [(thread, poll.event) for thread, poll in stuck.polls.items()]
        places += [(t, t.event) for t in stuck.threads if t.event and t not in stuck.polls]
        elsewhere = [place for place in places if place[1] is not places[0][1]]
        sites = [self.site(*place) for place in (places[0], *elsewhere[:1])]
        poll = next(iter(stuck.polls.values()), None)
        location = poll and self.locate(poll.address, poll.event)
        return LaunchFault(FaultCode.NEVER_ENDS, schedule, launch, sites, location)

    def _unset_read(self, schedule: Schedule, launch: int, touch: Touch) -> LaunchFault:
        thread, _, access, operands = touch
        sites, location = [self.site(thread, access)], self.locate(operands[0], access)
        return LaunchFault(FaultCode.UNSET_SHARED_MEMORY, schedule, launch, sites, location)

    def _pair(self, clash: Clash, launch: int) -> UnorderedPair:
        (one, its_time, its, _), (other, time, access, _) = clash.earlier, clash.later
        sites = self.site(one, its), self.site(other, access)
        location = self._regions.locate(clash.address, min(its.size, access.size))
        return UnorderedPair(clash.concern, launch, sites, (its_time, time), location)


def _coordinates(number: int, size: Size) -> Size:
    return number % size[0], number // size[0] % size[1], number // (size[0] * size[1])


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A launch makes millions of records and no cycles, so the collector would only slow it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
