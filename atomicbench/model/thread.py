"""One thread's states. They are found as they are needed, and each is computed once.

A state is a point at which the thread needs the others: an access to memory that they can reach,
a fence, or a meeting. Everything between two such points happens at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from atomicbench.errors import Unknown
from atomicbench.model.addresses import LOCAL, WINDOW, require_legal, undefined_bytes
from atomicbench.model.events import (
    WARP,
    Access,
    ActiveMask,
    Event,
    Fault,
    Meeting,
    Operands,
    Stop,
    require_in_mask,
)
from atomicbench.model.grid import Allocations, apply
from atomicbench.model.kernel import Kernel, Place, Waiting, resume

RECORD = 0x13 << 32  # the address of a task's record
COUNTED_SPINS = 2  # a loop that gets one answer more often, in ever new states, counts its turns
MAX_COUNTED = 5000
MAX_OWN_EVENTS = 200_000


@dataclass(frozen=True)
class Task:
    """One run of a kernel by one thread."""

    kernel: Kernel
    place: Place
    arguments: Sequence[int]
    record: bytes  # global memory that only this task uses, for its input and its output


@dataclass(eq=False, slots=True)
class State:
    at: Waiting | None  # None when every task is done
    records: tuple[bytes, ...]  # as the tasks that are done left them
    record: bytes = b""
    local: bytes = b""
    parent: "State | None" = None  # from which it was first reached
    answer: int = 0  # by which it was
    counted: int = 0  # steps in a row that it has taken in a wait which counts its turns
    following: dict[int, "State"] = field(default_factory=dict)  # by answer

    @property
    def fault(self) -> str | None:
        return self.at.event.reason if self.at and isinstance(self.at.event, Stop) else None


class Thread:
    """`lanes` has a bit for each thread in its warp. `meets_block` says if it shares a barrier."""

    def __init__(self, tasks: Sequence[Task], lanes: int, meets_block: bool) -> None:
        self._tasks, self._lanes, self._meets_block = tasks, lanes, meets_block
        self._meets_warp = lanes.bit_count() > 1
        self._lane = tasks[0].place.thread % WARP
        self._states: dict[object, State] = {}
        self.first = self._begin(())

    def after(self, state: State, answer: int) -> State:
        if found := state.following.get(answer):
            return found
        assert state.at
        at = resume(state.at.code, state.at.registers, answer)
        known = len(self._states)
        found = state.following[answer] = self._settle(at, state.records, state.record, state.local)
        if len(self._states) > known:
            found.parent, found.answer = state, answer
            if found.records == state.records and _has_spun(found):
                found.counted = state.counted + 1
            if found.counted > MAX_COUNTED:
                raise Unknown(
                    f"whether a wait at {state.at.event.opcode} ends, which counts its turns and "
                    f"was still waiting after {MAX_COUNTED:,} steps"
                )
        return found

    def _begin(self, records: tuple[bytes, ...]) -> State:
        if len(records) == len(self._tasks):
            return self._states.setdefault(records, State(None, records))
        task = self._tasks[len(records)]
        at = task.kernel.start(task.place, task.arguments)
        return self._settle(at, records, task.record, undefined_bytes(task.kernel.local_bytes))

    def _settle(
        self, at: Waiting, records: tuple[bytes, ...], record: bytes, local: bytes
    ) -> State:
        """Answer every event that concerns no other thread."""
        own = Allocations({RECORD: record, LOCAL: local})
        for _ in range(MAX_OWN_EVENTS):
            try:
                answer = self._own_answer(at.event, at.operands, own)
            except Fault as fault:
                at = at._replace(event=stop_for(fault, at.event))
                answer = None
            if answer is not None:
                at = resume(at.code, at.registers, answer)
                continue
            record, local = bytes(own.buffers[RECORD]), bytes(own.buffers[LOCAL])
            if isinstance(at.event, Stop) and not at.event.reason:
                return self._begin((*records, record))
            key = at.event, at.operands, at.registers, records, record, local
            return self._states.setdefault(key, State(at, records, record, local))
        raise Unknown(f"the end of a loop of over {MAX_OWN_EVENTS:,} steps in one thread alone")

    def _own_answer(self, event: Event, operands: Operands, own: Allocations) -> int | None:
        if isinstance(event, Access):
            require_legal(event, operands[0])
            if operands[0] & WINDOW in (RECORD, LOCAL):
                return apply(own(operands[0], event.size), event, operands)
        elif isinstance(event, ActiveMask) and not self._meets_warp:
            return 1 << self._lane
        elif isinstance(event, Meeting):
            if event.is_counted:
                raise Unknown(f"a barrier that counts its threads, in `{event.opcode}`")
            if not event.is_of_block:
                self._require_right_mask(event.opcode, operands[0])
            if not (self._meets_block if event.is_of_block else self._meets_warp):
                return event.answer(self._lane, {self._lane: operands})
        return None

    def _require_right_mask(self, opcode: str, mask: int) -> None:
        """The warp's other lanes stand for other code, unless the kernel needs whole warps."""
        require_in_mask(self._lane, opcode, mask)
        if mask & ~self._lanes and not self._tasks[0].kernel.required_threads:
            raise Fault(f"{opcode} waits for lanes that make no call, with the mask {mask:#x}")


def stop_for(fault: Fault, event: Event) -> Stop:
    return Stop(opcode=event.opcode, source=event.source, reason=str(fault))


def _has_spun(state: State) -> bool:
    """Whether the thread came here by asking one thing and getting one answer too often."""
    assert state.parent and state.parent.at
    asked = state.parent.at.event, state.parent.at.operands, state.answer
    times, step = 0, state
    while step.parent and step.parent.at and step.records == state.records:
        if (step.parent.at.event, step.parent.at.operands, step.answer) == asked:
            times += 1
            if times > COUNTED_SPINS:
                return True
        step = step.parent
    return False
