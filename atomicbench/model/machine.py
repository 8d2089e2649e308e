"""A few threads and their memory, and the moves that each can make next."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from atomicbench.model import memory
from atomicbench.model.addresses import SHARED, WINDOW
from atomicbench.model.events import WARP, Access, ActiveMask, Fault, Fence, Meeting
from atomicbench.model.grid import Allocations
from atomicbench.model.kernel import Waiting
from atomicbench.model.memory import Effect, Location
from atomicbench.model.thread import State, Task, Thread, stop_for
from atomicbench.model.views import CELL_BYTES, Memory, Who


class World(NamedTuple):
    """All that decides what can happen next."""

    states: tuple[State, ...]
    memory: Memory

    @property
    def is_over(self) -> bool:
        return not any(state.at for state in self.states)

    @property
    def faulty_thread(self) -> int | None:
        return next((at for at, state in enumerate(self.states) if state.fault), None)


class Move(NamedTuple):
    thread: int
    at: Waiting  # the event that it passes
    world: World  # afterwards
    effect: Effect | None = None  # of an access
    company: Sequence[int] = ()  # the threads that pass a meeting together

    @property
    def is_sure(self) -> bool:
        return self.effect is None or self.effect.is_sure


class Execution(NamedTuple):
    """A schedule, up to its end, a fault, or a world from which there is no way to the end."""

    moves: Sequence[Move]
    world: World


class Machine:
    """Each thread makes its tasks in turn. `contents` is the memory that they share, by address."""

    def __init__(self, tasks: Sequence[Sequence[Task]], contents: Mapping[int, bytes]) -> None:
        self._places = [own[0].place for own in tasks]
        self._who = [Who(at, place.block) for at, place in enumerate(self._places)]
        numbers = range(len(tasks))
        warps = [(place.block, place.thread // WARP) for place in self._places]
        self._warp_of = [[other for other in numbers if warps[other] == warp] for warp in warps]
        # A thread whose kernels have no barrier stands for other code, and is not waited for.
        barred = [at for at in numbers if any(task.kernel.has_barrier for task in tasks[at])]
        self._block_of = [
            [other for other in barred if self._places[other].block == place.block]
            for place in self._places
        ]
        self._threads = [
            Thread(tasks[at], self._mask_of(self._warp_of[at]), len(self._block_of[at]) > 1)
            for at in numbers
        ]
        self._contents = Allocations(contents)
        self._cells: dict[tuple[int, int], Location] = {}  # by block and address
        self._stopped: dict[State, State] = {}  # by the state whose access was out of bounds
        self.first = World(tuple(t.first for t in self._threads), memory.empty(len(tasks)))

    def moves(self, world: World, thread: int, lagging: Collection[int] = ()) -> list[Move]:
        """Those that read the latest write come first. There are none if it has ended or waits.

        The `lagging` threads do not yet count as having come to an `activemask`.
        """
        state, who = world.states[thread], self._who[thread]
        if (at := state.at) is None:
            return []
        event = at.event
        if isinstance(event, Access):
            return self._accesses(world, thread, at, event)
        if isinstance(event, Fence):
            fenced = memory.after_fence(world.memory, who, event)
            return [Move(thread, at, self._answered(world, {thread: 0}, fenced))]
        if isinstance(event, Meeting):
            return self._meeting(world, thread, at, event)
        if isinstance(event, ActiveMask):
            lanes = [
                other
                for other in self._warp_of[thread]
                if _event_of(world, other) is event and (other == thread or other not in lagging)
            ]
            mask = self._mask_of(lanes)
            after = self._answered(world, dict.fromkeys(lanes, mask), world.memory)
            return [Move(thread, at, after, company=lanes)]
        return []

    def final_bytes(self, world: World, start: int) -> bytes:
        """What the buffer at this address holds. For shared memory, that of block 0."""
        data = bytearray(self._contents.buffers[start])
        for (block, address), location in self._cells.items():
            if block == 0 and 0 <= (offset := address - start) < len(data):
                value = memory.latest_value(world.memory, location).to_bytes(CELL_BYTES, "little")
                data[offset : offset + CELL_BYTES] = value[: len(data) - offset]
        return bytes(data)

    def _accesses(self, world: World, thread: int, at: Waiting, access: Access) -> list[Move]:
        try:
            location = self._location(thread, at.operands[0], access.size)
        except Fault as fault:
            stopped = State(at._replace(event=stop_for(fault, access)), ())
            stopped = self._stopped.setdefault(world.states[thread], stopped)
            states = (*world.states[:thread], stopped, *world.states[thread + 1 :])
            return [Move(thread, at, World(states, world.memory))]
        who = self._who[thread]
        return [
            Move(
                thread,
                at,
                self._answered(world, {thread: _answer(access, effect)}, effect.memory),
                effect,
            )
            for effect in memory.effects(world.memory, who, access, location, at.operands)
        ]

    def _location(self, thread: int, address: int, size: int) -> Location:
        self._contents(address, size)  # this raises if it is outside every buffer
        offset = address % CELL_BYTES
        block = self._who[thread].block if address & WINDOW == SHARED else 0
        key = block, address - offset
        if key not in self._cells:
            first_value = int.from_bytes(self._contents.up_to(key[1], CELL_BYTES), "little")
            self._cells[key] = Location(len(self._cells), 0, first_value)
        cell, _, first_value = self._cells[key]
        return Location(cell, 8 * offset, first_value)

    def _meeting(self, world: World, thread: int, at: Waiting, meeting: Meeting) -> list[Move]:
        """A block's barrier excuses a thread that has ended. A warp's mask does not."""
        if meeting.is_of_block:
            named = self._block_of[thread]
        else:
            named = [t for t in self._warp_of[thread] if at.operands[0] >> self._lane(t) & 1]
        waiting = {other: there for other in named if (there := world.states[other].at)}
        if len(waiting) < len(named) and not meeting.is_of_block:
            return []
        if not all(_is_same_meeting(there, at) for there in waiting.values()):
            return []
        number = {t: t if meeting.is_of_block else self._lane(t) for t in waiting}
        brought = {number[other]: there.operands for other, there in waiting.items()}
        answers = {other: meeting.answer(number[other], brought) for other in waiting}
        met = memory.after_barrier(world.memory, waiting) if meeting.orders_memory else world.memory
        return [Move(thread, at, self._answered(world, answers, met), company=list(waiting))]

    def _lane(self, thread: int) -> int:
        return self._places[thread].thread % WARP

    def _mask_of(self, threads: Sequence[int]) -> int:
        return sum(1 << self._lane(thread) for thread in threads)

    def _answered(self, world: World, answers: Mapping[int, int], after: Memory) -> World:
        states = list(world.states)
        for thread, answer in answers.items():
            states[thread] = self._threads[thread].after(states[thread], answer)
            if states[thread].at is None:
                after = memory.after_end(after, self._who[thread])
        return World(tuple(states), after)


def _answer(access: Access, effect: Effect) -> int:
    """A store learns nothing of the old value."""
    return effect.old if access.reads and access.returns else 0


def _event_of(world: World, thread: int) -> object:
    at = world.states[thread].at
    return at.event if at else None


def _is_same_meeting(one: Waiting, other: Waiting) -> bool:
    """Threads may meet from different places in the code, by one instruction with one mask."""
    return one.event.opcode == other.event.opcode and one.operands[0] == other.operands[0]
