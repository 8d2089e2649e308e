"""Tells an execution as steps that a person can follow."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from atomicbench import units
from atomicbench.model.events import BLOCK, Access, Fence, Stop
from atomicbench.model.kernel import Waiting
from atomicbench.model.machine import Execution, Move
from atomicbench.model.ptx_text import Source


class Names(Protocol):
    """How the user knows the memory. The data is what the threads are meant to change."""

    def is_data(self, address: int) -> bool: ...

    def anothers_data(self, thread: int, address: int) -> str | None:
        """The name of the data at this byte, if the thread was not asked to change it."""

    def place(self, address: int, size: int) -> str: ...

    def value(self, address: int, size: int, bits: int) -> str: ...


class ScheduleStep(NamedTuple):
    thread: int
    action: str
    instruction: str
    source: Source


def steps(execution: Execution, names: Names) -> list[ScheduleStep]:
    """A step that a waiting thread only repeats is told once."""
    told: list[ScheduleStep] = []
    since_write: set[ScheduleStep] = set()
    for move in execution.moves:
        event = move.at.event
        step = ScheduleStep(move.thread, _action(move, names), event.opcode, event.source)
        if step not in since_write:
            told.append(step)
        since_write.add(step)
        if is_change(move):
            since_write.clear()
    return [*told, *_last_steps(execution, names)]


def is_change(move: Move) -> bool:
    return move.effect is not None and move.effect.new not in (None, move.effect.old)


def is_failed_swap(move: Move) -> bool:
    event, effect = move.at.event, move.effect
    is_cas = isinstance(event, Access) and event.is_cas
    return is_cas and effect is not None and effect.old != move.at.operands[1]


def place_of(at: Waiting, names: Names) -> str:
    assert isinstance(at.event, Access)
    return names.place(at.operands[0], at.event.size)


def _action(move: Move, names: Names) -> str:
    event, effect = move.at.event, move.effect
    if isinstance(event, Fence):
        return "fences its block" if event.scope == BLOCK else "fences"
    if not isinstance(event, Access):
        return f"meets {units.plural(len(move.company) - 1, 'other thread')}"
    place = place_of(move.at, names)
    if effect is None:
        return f"reaches for {place}"
    old, new = (
        names.value(move.at.operands[0], event.size, v or 0) for v in (effect.old, effect.new)
    )
    if not event.reads:
        action = f"writes {new} to {place}"
    elif not event.write:
        action = f"reads {old} from {place}"
    elif is_failed_swap(move):
        action = f"finds {old} in {place}, so its swap fails"
    else:
        action = (
            f"changes {place} from {old} to {new}" if is_change(move) else f"finds {old} in {place}"
        )
    if effect.missed and effect.missed.writer:
        theirs = f"thread {effect.missed.writer.thread}'s write"
        action += f", before {theirs} lands" if effect.overtakes else f", missing {theirs}"
    if move.passes:
        action += f", ahead of its own access to {place_of(move.passes, names)}"
    return action


def _last_steps(execution: Execution, names: Names) -> Iterator[ScheduleStep]:
    """Where the fault is, or else where each thread that has not ended waits."""
    faulty = execution.world.faulty_thread
    for thread, state in enumerate(execution.world.states):
        if state.at and faulty in (None, thread):
            event = state.at.event
            if isinstance(event, Stop):
                action = f"fails: {event.reason}"
            elif isinstance(event, Access):
                action = f"waits for ever on {place_of(state.at, names)}"
            else:
                action = "waits for ever"
            yield ScheduleStep(thread, action, event.opcode, event.source)
