"""Scenarios on a real device: each is run many times, and each distinct outcome is judged.

The model runs the same table of scenarios, with the same judge, on every schedule.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from atomicbench.checks.judge import Objection, objection_to
from atomicbench.checks.scenario import (
    Call,
    Caller,
    Outcome,
    Scenario,
    Scheduling,
    Showing,
    call_text,
)
from atomicbench.checks.scenario_values import chain, idle_call
from atomicbench.devices.trials import Played, Script, TrialRunner
from atomicbench.errors import Wrong
from atomicbench.toolchains.scenario_kernel import NO_CALL, OUR_EXCHANGE, OUR_LOAD, OUR_STORE
from atomicbench.units import ceil_div
from atomicbench.workload.operations import Operation
from atomicbench.workload.work import Shape

# On a busy machine, we wait for threads to overlap until both of these are spent.
MAX_S, MIN_ROUNDS = 3, 3
LINE_BYTES = 64
# One thread, or the lanes of one warp, do much the same each time, so they get fewer trials.
STEADY_SHARE = 8
_OUR_ACTIONS = {"load": OUR_LOAD, "store": OUR_STORE, "exchange": OUR_EXCHANGE}


@dataclass(frozen=True)
class Library:
    """One backend's operations on one type, with one order and scope, loaded on a device."""

    runner: TrialRunner
    shape: Shape  # of any one of them
    kernels: Mapping[Operation, Any]  # in the order of the operations' numbers
    trusted: frozenset[Operation]  # those whose returned values can be judged
    lock_free: frozenset[Operation]  # those whose machine code shows that they take no lock


@dataclass(frozen=True)
class Tally:
    """What the trials of one scenario have shown so far."""

    scenario: Scenario
    objection: Objection | None = None
    overlapped: int = 0  # trials whose threads overlapped
    is_settled: bool = False  # whether it is wrong, or has overlapped often enough

    def showing(self) -> Showing:
        if self.objection and self.objection.is_wrong:
            return Showing(self.scenario, Wrong(self.objection.text))
        notes = [self.objection.text] if self.objection else []
        return Showing(self.scenario, notes=notes, is_settled=self.is_settled)


def run_trials(
    library: Library,
    scenarios: Iterable[Scenario],
    clock: Callable[[], float],
    announce: Callable[[], None],
) -> list[Showing]:
    """Run rounds of trials until each scenario that suits the device is settled, or time is up."""
    runner, kernels = library.runner, list(library.kernels.values())
    tallies, scripts = [], []
    for scenario in _adapted(scenarios, runner):
        script = _script(library, scenario)
        if runner.can_play(script):
            tallies.append(Tally(scenario))
            scripts.append(script)

    deadline = clock() + MAX_S
    for rounds in count():
        pending = [at for at, tally in enumerate(tallies) if not tally.is_settled]
        if not pending or (rounds >= MIN_ROUNDS and clock() > deadline):
            break
        announce()
        played = runner.play(kernels, library.shape, [scripts[at] for at in pending])
        for at, trials in zip(pending, played, strict=True):
            tallies[at] = _updated(library, tallies[at], trials)
    return [tally.showing() for tally in tallies]


def find_overreach(library: Library, op: Operation) -> str | None:
    """Why the operation is wrong, if it touches memory beyond either end of an array."""
    element, kernels = library.shape.element, list(library.kernels.values())
    values = chain(op, element, 4)
    calls = [
        Call(op, slot=0, value=operand, expected=held)
        for operand, held in zip(values.operands, values.held, strict=True)
    ]
    if idle := idle_call(op, element, values.start):
        calls.insert(0, idle)
    script = _script(library, Scenario("", element, (values.start,), (Caller(0, 0, (*calls,)),)))
    end = library.runner.reaches_outside(kernels, script)
    if end == "last":
        return (
            f"it reaches past the end of the array: {op.function} on the last slot touches memory "
            "after that slot's aligned 32-bit word, and crashes if a page ends there"
        )
    if end == "first":
        return (
            f"it reaches before the start of the array: {call_text(element, calls[-1])} touches "
            "memory before the first slot, and crashes if a page begins there"
        )
    return None


def _adapted(scenarios: Iterable[Scenario], runner: TrialRunner) -> Iterator[Scenario]:
    """Those that mean something on real threads, each with as much of its array as it needs."""
    for scenario in scenarios:
        title = scenario.title
        if not runner.has_blocks:
            if not scenario.has_one_thread_a_block:
                continue
            title = title.removesuffix(" in different blocks")
        line = LINE_BYTES // scenario.element.size
        width = line * ceil_div(max(call.slot for call in scenario.calls) + 2, line)  # one to spare
        initial = (*scenario.initial, *scenario.initial[1:])[:width]  # cut short, or filled up
        yield replace(scenario, title=title, initial=initial)


def _script(library: Library, scenario: Scenario) -> Script:
    actions = {op: number for number, op in enumerate(library.kernels)}
    turns = max(len(thread.calls) for thread in scenario.threads)
    calls = np.zeros((len(scenario.threads), turns, 4), np.uint64)
    calls[..., 3] = NO_CALL
    for number, thread in enumerate(scenario.threads):
        for turn, call in enumerate(thread.calls):
            action = _OUR_ACTIONS[call.op.name] if call.our_order else actions[call.op]
            calls[number, turn] = call.slot, call.value, call.expected, action
    return Script(
        slots=np.array(scenario.initial, scenario.element.bits.name),
        calls=calls,
        places=[(thread.block, thread.number) for thread in scenario.threads],
        trials=_share(scenario, library.runner.trials),
    )


def _share(scenario: Scenario, trials: int) -> int:
    is_steady = len(scenario.threads) == 1 or scenario.scheduling is Scheduling.WARP
    return ceil_div(trials, STEADY_SHARE) if is_steady else trials


def _updated(library: Library, tally: Tally, played: Played) -> Tally:
    """The tally after one more round of trials."""
    scenario, objection = tally.scenario, tally.objection
    outcomes = _distinct_outcomes(library, scenario, played)
    objections = [found for outcome in outcomes if (found := objection_to(scenario, outcome))]
    if objections and scenario.has_our_calls and _may_use_a_lock(library, scenario, outcomes):
        return Tally(scenario, is_settled=True)
    for found in objections:
        if found.is_wrong:
            return Tally(scenario, found, is_settled=True)
        objection = found
    overlapped = tally.overlapped + int(played.overlapped.sum())
    is_settled = overlapped >= _overlaps_wanted(scenario, library.runner)
    return Tally(scenario, objection, overlapped, is_settled)


def _overlaps_wanted(scenario: Scenario, runner: TrialRunner) -> int:
    if len(scenario.threads) == 1:
        return 0
    may_tear = any(op.is_one_way for op in scenario.backends_ops)
    if scenario.orders_slots or may_tear:
        return _share(scenario, runner.wanted_for_rare)
    return _share(scenario, runner.wanted)


def _may_use_a_lock(library: Library, scenario: Scenario, outcomes: Sequence[Outcome]) -> bool:
    """Our own accesses take no lock, so they prove nothing against an operation that takes one.

    Machine code does not give every lock away. So a test of order also counts for nothing if the
    operation has lost one of our writes, as it does under a lock.
    """
    if not library.lock_free.issuperset(scenario.backends_ops):
        return True
    slot_by_slot = replace(scenario, orders_slots=False)
    return scenario.orders_slots and any(
        objection_to(slot_by_slot, outcome) for outcome in outcomes
    )


def _distinct_outcomes(library: Library, scenario: Scenario, played: Played) -> list[Outcome]:
    def is_judged(call: Call) -> bool:
        return call.op.returns if call.our_order else call.op in library.trusted

    judged = [[is_judged(call) for call in thread.calls] for thread in scenario.threads]
    trials = len(played.slots)
    parts = played.slots.view(np.uint64), played.returned.reshape(trials, -1)
    words = np.ascontiguousarray(np.hstack(parts))
    rows = words.view(f"V{words[0].nbytes}").ravel().tolist()  # as bytes, which can be hashed
    examples = dict(zip(rows, range(trials), strict=True)).values()

    outcomes, mask = [], np.uint64(scenario.element.mask)
    for trial in examples:
        returned = tuple(
            tuple(old if counts else None for counts, old in zip(own, olds, strict=False))
            for own, olds in zip(judged, (played.returned[trial] & mask).tolist(), strict=True)
        )
        outcomes.append(Outcome(returned, tuple(played.slots[trial].tolist())))
    return list(dict.fromkeys(outcomes))
