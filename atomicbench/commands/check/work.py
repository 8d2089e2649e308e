"""`check`: which checks a result gets, in what order, and which result each failure is laid on.

The functions run on real threads or on the model of a GPU. `runner.py` says what those two offer.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence

from atomicbench.checks import scenario_table
from atomicbench.checks.model_runs import WrongOnModel
from atomicbench.checks.scenario import Scenario, Showing
from atomicbench.checks.slots import check_slots
from atomicbench.commands.check import on_model, on_threads
from atomicbench.commands.check.options import Check
from atomicbench.commands.check.runner import CheckJob, Runner, Unit
from atomicbench.commands.check.schedules import attach_schedule
from atomicbench.errors import Failure, Unsupported, Wrong
from atomicbench.jobs.building import build_all
from atomicbench.jobs.kernel_facts import attach_checks, attach_code
from atomicbench.options.cases import DEFAULT_ARRAY_SIZE
from atomicbench.options.sweep import Sweep
from atomicbench.results.doubts import UNCHECKED, cast_doubt, doubt_of
from atomicbench.results.records import Context
from atomicbench.results.run import Result
from atomicbench.toolchains.interface import Request
from atomicbench.worker.job import CasesByGroup, Faults, Key, Observer
from atomicbench.worker.watch import COMPILE_S, blaming, fail
from atomicbench.workload.patterns import Cyclic
from atomicbench.workload.work import Work

LOOP_BLOCKS = 2  # few, since a lock under a full grid can take minutes


def resolve(settings: Sweep) -> CheckJob:
    if isinstance(settings, Check) and on_model.is_wanted(settings):
        return on_model.resolve(settings)
    return on_threads.resolve(settings)


def describe(job: CheckJob) -> Context:
    return job.describe()


def measure(
    job: CheckJob, groups: Sequence[int], faults: Faults, observer: Observer
) -> CasesByGroup:
    """Build all these groups, then check and record the first: every operation on one type."""
    requests = job.requests(groups)
    build_all(requests, faults, observer)
    units = _units(job, requests, faults)

    results = {key: Result(key.backend) for key in job.keys(groups[:1])}
    for unit, runner in zip(units, job.runners(units, faults, observer), strict=True):
        if next(iter(unit)) in results:
            _UnitCheck(runner, unit, results, observer).run(job.settings.block_size)
    attach_code(results, requests)
    return job.cases(results)


def _units(job: CheckJob, requests: Mapping[Key, Request], faults: Faults) -> list[Unit]:
    units: dict[Hashable, Unit] = {}
    for key, request in requests.items():
        shape = request.shape
        together = key.group, key.backend, shape.shared, shape.order, shape.scope
        is_apart = key in faults or job.runs_apart(request)
        units.setdefault(key if is_apart else together, {})[key] = request
    return list(units.values())


class _UnitCheck:
    def __init__(
        self, runner: Runner, unit: Unit, results: Mapping[Key, Result], observer: Observer
    ) -> None:
        self._runner, self._unit, self._results, self._observer = runner, unit, results, observer

    def run(self, block_sizes: Sequence[int]) -> None:
        """In this order, a function is called "not atomic" only if it is right on one thread."""
        for key in self._unit:
            self._check_calls(key)
        can_meet = self._check_scenarios()
        for key in self._passing():
            with blaming(self._results[key], self._observer, key):
                for block_size in block_sizes:
                    self._check_loop(key, block_size)
        if can_meet:
            self._check_pairs()
        self._observer.step(None, COMPILE_S)

    def _passing(self) -> list[Key]:
        return [key for key in self._unit if self._results[key].status == "ok"]

    def _check_calls(self, key: Key) -> None:
        self._observer.step(key, COMPILE_S)
        try:
            attach_checks(self._results[key], self._runner.check_calls(key))
        except Failure as failure:
            self._fail(key, failure)

    def _check_scenarios(self) -> bool:
        """Each operation against itself. False if the runner cannot run this unit's scenarios."""
        try:
            for key in self._passing():
                for showing in self._runner.run_scenarios(key, self._runner.scenarios(key)):
                    self._record(key, showing)
                    if showing.is_wrong:
                        break
        except Failure as failure:
            for result in (self._results[key] for key in self._passing()):
                if isinstance(failure, Unsupported):
                    result.notes.append(f"no scenario was run: {failure}")
                else:
                    why = f"its operations do not build together: {failure}"
                    cast_doubt(result, UNCHECKED, why)
            return False
        return True

    def _check_loop(self, key: Key, block_size: int) -> None:
        """A compiler can break a function in the timed loop alone."""
        shape = self._unit[key].shape
        work = Work(
            shape.element,
            shape.op,
            Cyclic(DEFAULT_ARRAY_SIZE),
            block_size,
            shared=shape.shared,
            most_blocks=1 if shape.scope == "block" and not shape.shared else LOOP_BLOCKS,
        )
        try:
            check_slots(work, *self._runner.run_loop(key, work))
        except Wrong as wrong:
            raise Wrong(f"its calls are right one at a time, but after a loop {wrong}") from None

    def _check_pairs(self) -> None:
        """The operations that are right alone, each against each."""
        right_alone = self._passing()
        key_of = {self._unit[key].shape.op: key for key in right_alone}
        for at, key in enumerate(right_alone):
            for showing in self._runner.run_scenarios(key, self._pairs(key, right_alone[at + 1 :])):
                blamed = [key_of[op] for op in showing.scenario.backends_ops]
                if showing.is_wrong:  # both are, unless one of them fails with any partner
                    blamed = [one for one in blamed if self._fails_with_native(one)] or blamed
                for one in blamed:
                    self._record(one, showing)
        if note := scenario_table.untried([self._unit[key].shape for key in right_alone]):
            for key in self._passing():
                self._results[key].notes.append(note)

    def _pairs(self, key: Key, others: Sequence[Key]) -> Iterator[Scenario]:
        for other in others:
            shapes = self._unit[key].shape, self._unit[other].shape
            for scenario in scenario_table.scenarios_of_pair(*shapes):
                if {key, other} & {*self._passing()}:
                    yield scenario

    def _fails_with_native(self, key: Key) -> bool:
        scenario = scenario_table.against_our_exchange(self._unit[key].shape)
        return any(showing.is_wrong for showing in self._runner.run_scenarios(key, [scenario]))

    def _record(self, key: Key, showing: Showing) -> None:
        """A result that has failed keeps its first reason, unless that only left it unknown."""
        result = self._results[key]
        if result.status != "ok" and not (result.status == "unknown" and showing.is_wrong):
            return
        if showing.failure:
            self._fail(key, showing.failure)
            return
        result.notes += [note for note in showing.notes if note not in result.notes]
        if not showing.is_settled and doubt_of(result) != UNCHECKED:
            why = f"with {showing.scenario.title}, its threads seldom overlapped"
            cast_doubt(result, UNCHECKED, f"{why}; run again on an idle machine")

    def _fail(self, key: Key, failure: Failure) -> None:
        result = self._results[key]
        fail(result, failure)
        if isinstance(failure, WrongOnModel):
            if failure.cause:
                result.notes.append(f"the cause: {failure.cause}")
            attach_schedule(result, failure.steps, self._unit[key].backend)
