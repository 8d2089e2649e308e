"""Chosen schedules, for threads that are too many or too long to try in every way."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from atomicbench.errors import Unknown
from atomicbench.model.cells import StartAgain
from atomicbench.model.events import Access
from atomicbench.model.machine import Execution, Machine, Move, World

DRIFTING_RUNS = 2
STALL_MOVES = 1100  # for which a thread stops. This outlasts a wait of 1,024 tries.
RIVAL_MOVES = 100  # that a rival's call may take, before it is taken to wait for a lock
MAX_STALLS = 24
MAX_MOVES = 60_000
_FIRST_WATCH = 400  # moves, after which a run is checked for an endless wait, and then ever less
_WATCHED_ROUNDS = 60

T = TypeVar("T")


class _Runner:
    """One execution, as it grows."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.moves: list[Move] = []
        self.world = machine.first
        self._threads = range(len(self.world.states))
        self._has_fault = self.world.faulty_thread is not None

    def step(self, thread: int, drift: random.Random | None = None) -> bool:
        """False if the thread cannot move. Without `drift` it reads the latest write."""
        lagging = {other for other in self._threads if drift.random() < 0.5} if drift else ()
        if self._has_fault:
            return False
        if not (moves := self._machine.moves(self.world, thread, lagging, is_weak=bool(drift))):
            return False
        move = drift.choice(moves) if drift else moves[0]
        self.moves.append(move)
        self.world = move.world
        self._has_fault = any(self.world.states[t].fault for t in move.company or [thread])
        return True

    def finish(self, drift: random.Random | None = None) -> Execution:
        """The threads take turns, each one step at a time, or with `drift` in random bursts."""
        watch_at = len(self.moves) + _FIRST_WATCH
        while not (self.world.is_over or self._has_fault):
            live = [thread for thread in self._threads if self.world.states[thread].at]
            if drift:
                drift.shuffle(live)
            before = len(self.moves)
            for thread in live:
                for _ in range(drift.choice((1, 1, 2, 5)) if drift else 1):
                    self.step(thread, drift)
            if len(self.moves) == before:
                break
            if len(self.moves) > watch_at:
                if _waits_for_ever(self._machine, self.world):
                    break
                watch_at *= 2
                # Strict turns can keep a sound retry from ever winning.
                if watch_at > MAX_MOVES / 4:
                    drift = drift or random.Random(0)
            if len(self.moves) > MAX_MOVES:
                raise Unknown(f"the end of a schedule of over {MAX_MOVES:,} steps")
        return Execution(self.moves, self.world)


def _waits_for_ever(machine: Machine, world: World) -> bool:
    """Whether the threads come back to a world with no write and no end on the way."""
    seen: set[World] = set()
    histories = world.memory.histories
    while world not in seen and len(seen) < _WATCHED_ROUNDS:
        seen.add(world)
        for thread in range(len(world.states)):
            if moves := machine.moves(world, thread, is_weak=False):
                world = moves[0].world
                if world.memory.histories != histories or not world.states[thread].at:
                    return False
    return world in seen


def _run(machine: Machine, schedule: Callable[[_Runner], T]) -> T:
    while True:
        with suppress(StartAgain):
            return schedule(_Runner(machine))


def in_turn(machine: Machine, first: Sequence[int] = ()) -> Execution:
    """The `first` threads take a step each, in that order, and then all take turns to the end."""

    def schedule(runner: _Runner) -> Execution:
        for thread in first:
            runner.step(thread)
        return runner.finish()

    return _run(machine, schedule)


def of_a_warp(machine: Machine, seed: int) -> Iterator[Execution]:
    """In lockstep, and then with lanes that drift apart and read stale values."""
    yield in_turn(machine)
    for run in range(DRIFTING_RUNS):
        yield _run(machine, partial(_drifting, seed=f"{seed} {run}"))


def _drifting(runner: _Runner, seed: str) -> Execution:
    return runner.finish(random.Random(seed))


def with_defeats(machine: Machine) -> Iterator[Execution]:
    """Before each atomic of thread 0, thread 1 does one whole task."""
    yield _run(machine, _defeating)


def _defeating(runner: _Runner) -> Execution:
    while (at := runner.world.states[0].at) and runner.world.states[1].at:
        is_atomic = isinstance(at.event, Access) and at.event.reads and at.event.write
        if is_atomic and not _do_task(runner, 1):
            break
        if not runner.step(0) or len(runner.moves) > MAX_MOVES / 2:
            break
    return runner.finish()


def _do_task(runner: _Runner, thread: int) -> bool:
    done = len(runner.world.states[thread].records)
    for _ in range(RIVAL_MOVES):
        if not runner.step(thread) or len(runner.world.states[thread].records) > done:
            break
    return len(runner.world.states[thread].records) > done


def with_stalls(machine: Machine) -> Iterator[Execution]:
    """Thread 0 stops after each of its steps in turn, while thread 1 goes on for a long time."""
    for steps in range(1, MAX_STALLS):
        if not (execution := _run(machine, partial(_stalling, steps=steps))):
            return
        yield execution


def _stalling(runner: _Runner, steps: int) -> Execution | None:
    """None if thread 0 does not have so many steps."""
    if not all(runner.step(0) for _ in range(steps)) or not runner.world.states[0].at:
        return None
    seen: set[World] = set()
    while runner.world not in seen and len(seen) < STALL_MOVES:
        seen.add(runner.world)
        runner.step(1)
    return runner.finish()
