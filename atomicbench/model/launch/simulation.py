"""Runs a launch on each of its schedules, and judges what they did."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from atomicbench.errors import Unknown, UsageError
from atomicbench.model.kernel import Kernel
from atomicbench.model.launch import description, findings, unset_memory
from atomicbench.model.launch.description import (
    SCHEDULES,
    KernelLaunch,
    Mismatch,
    Progress,
    ResultTest,
)
from atomicbench.model.launch.differences import Difference, difference, differing
from atomicbench.model.launch.launcher import Launcher, ScheduleRun
from atomicbench.model.launch.orders import meets_only_at_barriers, schedule_numbered
from atomicbench.model.launch.outcome import (
    FaultCode,
    LaunchFault,
    LaunchNote,
    LimitCode,
    MemoryPlace,
    NoteCode,
    ReachedLimit,
    Schedule,
    Simulation,
)

_CONFIRMATIONS = 12  # further plain schedules, before a fence is blamed for an unusual result


def run_schedules(
    ptx: str,
    name: str,
    launch: KernelLaunch,
    *,
    schedules: int | None = None,
    seed: int = 0,
    test: ResultTest | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """Simulate the launch of the kernel with this name. `test` says if results are as expected.

    With no number of `schedules` it runs `SCHEDULES`, or more if the launch is tiny and seems
    sound, or only one if that proves that all are alike.
    """
    try:
        kernel = Kernel(ptx, name, approximate=True, allows_unknown=True)
    except Unknown as unknown:
        return _refused(launch, ReachedLimit(LimitCode.INSTRUCTION, reason=str(unknown)))
    if (given := [len(argument) for argument in launch.arguments]) != kernel.parameter_bytes:
        raise UsageError(f"{name} takes arguments of {kernel.parameter_bytes} bytes, not {given}")
    if limit := _limit_on_size(kernel, launch):
        return _refused(launch, limit)
    simulator = _Simulator(kernel, launch, schedules or SCHEDULES, seed, test, progress)
    return simulator.run(may_choose=schedules is None)


def _limit_on_size(kernel: Kernel, launch: KernelLaunch) -> ReachedLimit | None:
    if (threads := launch.blocks * launch.block_threads) > description.MAX_THREADS:
        return ReachedLimit(LimitCode.THREADS, description.MAX_THREADS, threads)
    size = sum(array.values.nbytes for array in launch.arrays) + launch.shared_bytes
    size += sum(map(len, kernel.layout.contents.values()))
    if size > description.MAX_ARRAY_BYTES:
        return ReachedLimit(LimitCode.MEMORY, description.MAX_ARRAY_BYTES, size)
    return None


def _refused(launch: KernelLaunch, limit: ReachedLimit) -> Simulation:
    return Simulation([], [], limit, [array.values for array in launch.arrays], {}, [], 0)


class _Simulator:
    def __init__(
        self,
        kernel: Kernel,
        launch: KernelLaunch,
        schedules: int,
        seed: int,
        test: ResultTest | None,
        progress: Progress | None,
    ) -> None:
        self._planned, self._test, self._progress = schedules, test, progress
        self._launcher = Launcher(kernel, launch, seed, self._report)
        self._done: list[ScheduleRun] = []

    def run(self, may_choose: bool) -> Simulation:
        """With `may_choose`, it may run fewer or more schedules than were planned."""
        first = self._add(schedule_numbered(0))
        is_determinate = first.has_ended and not first.pairs
        is_determinate &= meets_only_at_barriers(self._launcher.kernel.events)
        found = self._run_up_to(1 if is_determinate and may_choose else self._planned)
        if may_choose and not is_determinate and found.status == "ok":
            affordable = description.SPARE_STEPS * len(self._done) // max(1, found.steps)
            if affordable > len(self._done):
                found = self._run_up_to(min(affordable, description.MOST_SCHEDULES))
        # A read that races with its write may come first, and then the race is the fault.
        has_races = any(fault.code is FaultCode.DATA_RACE for fault in found.faults)
        if not (has_races or first.limit) and (
            fault := unset_memory.read_that_matters(self._launcher, first, self._test)
        ):
            found = replace(found, faults=[fault, *found.faults])
        return replace(found, is_determinate=is_determinate)

    def _run_up_to(self, count: int) -> Simulation:
        self._planned = count
        while len(self._done) < count and not self._done[-1].limit:
            self._add(schedule_numbered(len(self._done)))
        self._report(0)
        limit = self._done[-1].limit
        faults, notes = findings.of_unordered_pairs(self._launcher, self._done)
        has_races = bool(faults)
        faults += findings.of_halts(self._launcher, self._done)
        if fault := self._unexpected_result(has_races):
            faults.append(fault)
        if not (faults or limit) and (fault := self._result_of_a_missing_fence()):
            faults.append(fault)
        if not (faults or self._test) and (note := self._dependence_on_schedule()):
            notes.append(note)
        first = self._done[0]
        notes += [first.wait_for_block] if first.wait_for_block else []
        schedules, steps = [t.schedule for t in self._done], sum(t.steps for t in self._done)
        return Simulation(faults, notes, limit, first.arrays, first.variables, schedules, steps)

    def _add(self, schedule: Schedule) -> ScheduleRun:
        run = self._launcher.run(schedule)
        if self._done:  # equal arrays are kept once
            for at, first in enumerate(self._done[0].arrays):
                if not differing(first, run.arrays[at], beyond_rounding=False).size:
                    run.arrays[at] = first
            run.variables.clear()
        self._done.append(run)
        self._report(0)
        return run

    def _report(self, fraction: float) -> None:
        if self._progress:
            self._progress(min(len(self._done) + fraction, self._planned), self._planned)

    def _ended(self, is_hostile: bool) -> list[ScheduleRun]:
        return [t for t in self._done if t.has_ended and t.schedule.is_hostile == is_hostile]

    def _unexpected_result(self, has_races: bool) -> LaunchFault | None:
        if not self._test:
            return None
        for run in self._ended(is_hostile=False) + self._ended(is_hostile=True):
            if (mismatch := self._test([array.copy() for array in run.arrays])) is None:
                continue
            last = self._launcher.launch.launches - 1
            fault = LaunchFault(FaultCode.UNEXPECTED_RESULT, run.schedule, last, mismatch=mismatch)
            if run.schedule.is_hostile and not has_races:
                return findings.missing_fence(self._launcher, run, mismatch) or fault
            return fault
        return None

    def _result_of_a_missing_fence(self) -> LaunchFault | None:
        """A hostile result that is unlike the plain ones, by steps that no interleaving gives."""
        is_confirmed = False
        for run in self._ended(is_hostile=True):
            if (mismatch := self._unlike_plain_results(run)) is None:
                continue
            if not (fault := findings.missing_fence(self._launcher, run, mismatch)):
                continue
            if not is_confirmed:
                is_confirmed, self._planned = True, self._planned + _CONFIRMATIONS
                while len(self._done) < self._planned:
                    self._add(Schedule(len(self._done), "random", is_hostile=False))
            if self._unlike_plain_results(run) is not None:
                return fault
        return None

    def _unlike_plain_results(self, run: ScheduleRun) -> Mismatch | None:
        for at, usual in enumerate(self._done[0].arrays):
            among_plain = max(Difference.ROUNDING, self._spread(at, self._ended(is_hostile=False)))
            if difference(usual, run.arrays[at]) > among_plain:
                indices = differing(usual, run.arrays[at], beyond_rounding=True)
                found, expected = (_element(a, indices[0]) for a in (run.arrays[at], usual))
                return Mismatch(at, int(indices[0]), found, expected, len(indices))
        return None

    def _spread(self, array: int, runs: Sequence[ScheduleRun]) -> Difference:
        first = self._done[0].arrays[array]
        return max((difference(first, t.arrays[array]) for t in runs), default=Difference.NONE)

    def _dependence_on_schedule(self) -> LaunchNote | None:
        ended = [run for run in self._done if run.has_ended]
        spreads = [self._spread(at, ended) for at in range(len(self._done[0].arrays))]
        if (widest := max(spreads, default=Difference.NONE)) is Difference.NONE:
            return None
        at, is_rounding = spreads.index(widest), widest is Difference.ROUNDING
        first, name = self._done[0].arrays[at], self._launcher.launch.arrays[at].name
        indices = (differing(first, run.arrays[at], not is_rounding) for run in ended)
        offset = min(int(some[0]) for some in indices if some.size) * first.itemsize
        code = (
            NoteCode.ROUNDING_DEPENDS_ON_SCHEDULE if is_rounding else NoteCode.DEPENDS_ON_SCHEDULE
        )
        return LaunchNote(
            code, (), MemoryPlace("global", name, at, offset, first.itemsize, first.nbytes)
        )


def _element(values: NDArray[Any], index: int) -> Any:
    return values.ravel()[index].item()
