"""Runs one scenario on the model in the ways that suit it, and judges every outcome."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from atomicbench.checks import unset_pointers
from atomicbench.checks.judge import MAX_SHOWN_CALLS, Objection, objection_to
from atomicbench.checks.scenario import Outcome, Scheduling, call_text
from atomicbench.checks.staging import Stage
from atomicbench.errors import Unknown, Wrong
from atomicbench.model import causes, counter_example, schedules
from atomicbench.model.counter_example import ScheduleStep
from atomicbench.model.machine import Execution, World
from atomicbench.model.search import Search


class WrongOnModel(Wrong):
    """A failure that comes with the schedule that shows it, and with its cause if that is known."""

    def __init__(self, message: str, cause: str | None, steps: Sequence[ScheduleStep]) -> None:
        super().__init__(message)
        self.cause, self.steps = cause, steps


class UnsetPointer(Unknown):
    """It is the same in every scenario, unlike a limit."""


def run(stage: Stage, seed: int) -> list[str]:
    """Raises `WrongOnModel` or `Unknown`, and returns the judge's notes."""
    try:
        return [*dict.fromkeys(_run(stage, seed, is_weak=True))]
    except WrongOnModel as wrong:
        raise _plainer(stage, seed, wrong) from None


def _run(stage: Stage, seed: int, is_weak: bool) -> Iterator[str]:
    right: set[Outcome] = set()
    if stage.scenario.scheduling is Scheduling.EVERY:
        search = Search(stage.machine, is_weak)
        for world in search.last_worlds():
            if objection := _objection(stage, world, right):
                yield _as_note(objection, stage, search.execution(world))
    else:
        for execution in _chosen_schedules(stage, seed):
            if objection := _objection(stage, execution.world, right):
                yield _as_note(objection, stage, execution)


def _plainer(stage: Stage, seed: int, wrong: WrongOnModel) -> WrongOnModel:
    """Look for a failure that is easier to read than `wrong`, and return `wrong` if there is none.

    An easier one has no stale read, or has fewer calls by the thread that keeps winning.
    """
    stages: Iterable[Stage] = ()
    if stage.scenario.scheduling is Scheduling.EVERY:
        stages = [stage]
    elif stage.scenario.scheduling is Scheduling.DEFEATS:
        unlucky, rival = stage.scenario.threads
        fewer = (replace(rival, calls=rival.calls[:count]) for count in range(1, len(rival.calls)))
        stages = (stage.with_threads((unlucky, one)) for one in fewer)
    try:
        for smaller in stages:
            list(_run(smaller, seed, is_weak=False))
    except WrongOnModel as plainer:
        return plainer
    except Unknown:
        pass
    return wrong


def _chosen_schedules(stage: Stage, seed: int) -> Iterator[Execution]:
    if stage.scenario.scheduling is Scheduling.DEFEATS:
        return schedules.with_defeats(stage.machine)
    if stage.scenario.scheduling is Scheduling.STALLS:
        return schedules.with_stalls(stage.machine)
    return schedules.of_a_warp(stage.machine, seed)


def _objection(stage: Stage, world: World, right: set[Outcome]) -> Objection | None:
    """What is wrong with the world in which a schedule ended, or None if nothing is.

    `right` caches the outcomes that the judge has accepted. This one is added if it is accepted.
    """
    if (thread := world.faulty_thread) is not None:
        return Objection(f"{world.states[thread].fault}: {_calls(stage)}")
    if not world.is_over:
        return Objection(f"it may never return: {_calls(stage)}")
    if stage.changed_past_the_end(world):
        return Objection(f"it changes bytes past the end of the array: {_calls(stage)}")
    if (outcome := stage.outcome(world)) in right:
        return None
    if not (objection := objection_to(stage.scenario, outcome)):
        right.add(outcome)
    return objection


def _calls(stage: Stage) -> str:
    scenario = stage.scenario
    told = [
        f"thread {number} called {call_text(scenario.element, call)}"
        for number, thread in enumerate(scenario.threads)
        for call in thread.calls
    ]
    more = "; and so on" if len(told) > MAX_SHOWN_CALLS else ""
    return f"with {scenario.title}, {'; '.join(told[:MAX_SHOWN_CALLS])}{more}"


def _as_note(objection: Objection, stage: Stage, execution: Execution) -> str:
    """Raises `WrongOnModel` if the objection is more than a note."""
    if not objection.is_wrong:
        return objection.text
    if execution.world.is_over:
        cause = causes.of_wrong_outcome(execution, stage)
    elif execution.world.faulty_thread is None:
        cause = causes.of_endless_wait(execution, stage)
    elif variable := unset_pointers.behind_the_fault(execution, stage):
        raise UnsetPointer(
            f"what the pointer {variable} points to, since no host has set it; give it a "
            "__device__ array as its first value"
        )
    else:
        cause = None
    raise WrongOnModel(objection.text, cause, counter_example.steps(execution, stage))
