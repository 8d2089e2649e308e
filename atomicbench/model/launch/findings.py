"""Turns what the schedules did into distinct faults and notes."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace

from atomicbench.model.events import Access, Endless, Event, Meeting
from atomicbench.model.launch.description import Mismatch
from atomicbench.model.launch.fixes import Adviser
from atomicbench.model.launch.habits import Habits
from atomicbench.model.launch.launcher import Launcher, ScheduleRun, UnorderedPair
from atomicbench.model.launch.outcome import (
    FaultCode,
    Fix,
    FixCode,
    LaunchFault,
    LaunchNote,
    NoteCode,
    Site,
)
from atomicbench.model.launch.races import Concern, plain_load_beside_store

MAX_RACES = 20  # that are told. Each takes some passes over a trace.
_NOTES = {
    Concern.SAME_VALUE: NoteCode.SAME_VALUE_STORES,
    Concern.MIXED_SIZES: NoteCode.MIXED_SIZE_ATOMICS,
    Concern.VOLATILE: NoteCode.UNORDERED_VOLATILE,
}
_FAULTS = {Concern.DATA_RACE: FaultCode.DATA_RACE, Concern.READ_ONLY: FaultCode.READ_ONLY_LOAD}


def of_unordered_pairs(
    launcher: Launcher, done: Sequence[ScheduleRun]
) -> tuple[list[LaunchFault], list[LaunchNote]]:
    faults: dict[Hashable, LaunchFault] = {}
    notes: dict[Hashable, LaunchNote] = {}
    needed: set[Access] = set()  # the racing loads whose values make a difference
    in_first_launch = {_lines_of(p.sites) for run in done for p in run.pairs if not p.launch}
    pairs = (pair.sites for run in done for pair in run.pairs)
    contested = {one.event for one, other in pairs if one.event is other.event}
    ends = (site.event for run in done if run.fault for site in run.fault.sites)
    endless = [event for event in ends if isinstance(event, Endless)]
    for run in done:
        dropped = _dropped_loads(launcher, run, needed)
        for pair in run.pairs:
            if pair.launch and _lines_of(pair.sites) in in_first_launch:
                continue
            if (
                pair.concern is Concern.DATA_RACE
                and plain_load_beside_store(*_accesses(pair)) in dropped
            ):
                continue
            code, lines = _code_for(pair, launcher.habits), _lines_of(pair.sites)
            if isinstance(code, NoteCode):
                notes.setdefault((code, lines), LaunchNote(code, pair.sites, pair.location))
            elif code and (code, lines) not in faults and len(faults) < MAX_RACES:
                fixes = _for_plain_wait(pair, endless) or _fixes_for(pair, launcher, run, contested)
                faults[code, lines] = LaunchFault(
                    code, run.schedule, pair.launch, pair.sites, pair.location, fixes
                )
        run.traces.clear()
    return list(faults.values()), list(notes.values())


def _dropped_loads(launcher: Launcher, run: ScheduleRun, needed: set[Access]) -> set[Access]:
    """Those that race on this schedule only where nothing uses the value. The rest are `needed`."""
    loads = {load for some in run.racing_loads for load in some.values()} - needed
    if loads and launcher.depends_on(run, loads):
        needed |= {load for load in loads if launcher.depends_on(run, {load})} or loads
    return loads - needed


def _accesses(pair: UnorderedPair) -> list[Access]:
    return [site.event for site in pair.sites if isinstance(site.event, Access)]


def _code_for(pair: UnorderedPair, habits: Habits) -> FaultCode | NoteCode | None:
    accesses = _accesses(pair)
    loads = [access for access in accesses if not access.write]
    is_with_atomic = any(access.write and access.scope for access in accesses)
    if loads and loads[0] in habits.before_cas and is_with_atomic:
        if pair.concern is Concern.VOLATILE:
            return None
        if pair.concern is Concern.DATA_RACE and not loads[0].scope:
            return NoteCode.READ_DECIDES_ON_CAS if loads[0] in habits.without_cas else None
    if pair.concern is Concern.VOLATILE and habits.waits.intersection(accesses):
        return None
    return _FAULTS.get(pair.concern) or _NOTES[pair.concern]


def _lines_of(sites: Sequence[Site]) -> Hashable:
    """A line is one place, however often the compiler has copied it."""
    return frozenset(site.event.source or site.event for site in sites)


def _for_plain_wait(pair: UnorderedPair, endless: Sequence[Endless]) -> list[Fix]:
    """An endless loop is placed at the load that the compiler has taken out of it."""
    places = {(loop.opcode, loop.source) for loop in endless}
    loads = (access for access in _accesses(pair) if not (access.write or access.scope))
    return [Fix(FixCode.WAIT_ATOMICALLY, a) for a in loads if (a.opcode, a.source) in places]


def _fixes_for(
    pair: UnorderedPair, launcher: Launcher, run: ScheduleRun, contested: Collection[Event]
) -> list[Fix]:
    if pair.concern is Concern.READ_ONLY:
        return [Fix(FixCode.USE_ORDINARY_LOAD, pair.sites[1].event)]
    if pair.launch:  # the first launch had no such race, so the cause is what that left behind
        return []
    trace = launcher.traces_of(run)[0]
    adviser = Adviser(trace, launcher.kernel.events, launcher.habits.waits)
    return adviser.for_race(trace.step_at(pair.times[0]), trace.step_at(pair.times[1]), contested)


def of_halts(launcher: Launcher, done: Sequence[ScheduleRun]) -> Iterator[LaunchFault]:
    """The faults that ended a kernel. If only hostile schedules have one, a fence may cure it."""
    told: set[Hashable] = set()
    for run in sorted(done, key=_plainest_first):
        if not (fault := run.fault):
            continue
        # Which threads are left waiting, and where, differs from one schedule to the next.
        waits = fault.code is FaultCode.NEVER_ENDS or isinstance(fault.sites[0].event, Meeting)
        key = fault.code, None if waits else _lines_of(fault.sites)
        if key not in told:
            told.add(key)
            cause = missing_fence(launcher, run) if run.schedule.is_hostile else None
            yield replace(fault, fixes=cause.fixes) if cause else fault


def _plainest_first(run: ScheduleRun) -> tuple[int, bool]:
    return run.fault.launch if run.fault else 0, run.schedule.is_hostile


def missing_fence(
    launcher: Launcher, run: ScheduleRun, mismatch: Mismatch | None = None
) -> LaunchFault | None:
    """None if some interleaving of the threads does all that this hostile schedule did."""
    found = None
    waits = launcher.habits.waits | launcher.habits.before_cas
    for launch, trace in enumerate(launcher.traces_of(run)):
        adviser = Adviser(trace, launcher.kernel.events, launcher.habits.waits)
        tried: set[tuple[Event, Event]] = set()
        for write, miss in trace.impossible_misses(waits):
            if (write.event, miss.event) in tried or len(tried) == MAX_RACES:
                continue
            tried.add((write.event, miss.event))
            sites = [launcher.site(step.thread, step.event) for step in (write, miss)]
            location = launcher.locate(miss.address, miss.event)
            fixes = adviser.for_miss(write, miss)
            fault = LaunchFault(
                FaultCode.MISSING_FENCE, run.schedule, launch, sites, location, fixes, mismatch
            )
            if not found or (fixes and not found.fixes):
                found = fault
    run.traces.clear()
    return found
