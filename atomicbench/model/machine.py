"""A few threads and their memory, and the moves that each can make next."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from atomicbench.model import memory
from atomicbench.model.cells import Cells
from atomicbench.model.events import BLOCK, WARP, Access, ActiveMask, Fault, Fence, Meeting
from atomicbench.model.kernel import Kernel, Waiting
from atomicbench.model.lookahead import Ahead, Lookahead
from atomicbench.model.memory import Effect
from atomicbench.model.thread import State, Task, Thread, stop_for
from atomicbench.model.views import Memory, Who


class Early(NamedTuple):
    """An access that has taken effect before its thread has come to it."""

    thread: int
    distance: int  # as in `Ahead`
    answer: int


class World(NamedTuple):
    """All that decides what can happen next."""

    states: tuple[State, ...]
    memory: Memory
    early: tuple[Early, ...] = ()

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
    passes: Waiting | None = None  # for an early access, the thread's read that has yet to be made

    @property
    def is_sure(self) -> bool:
        return self.passes is None and (self.effect is None or self.effect.is_sure)


class Execution(NamedTuple):
    """A schedule, up to its end, a fault, or a world from which there is no way to the end."""

    moves: Sequence[Move]
    world: World


class Machine:
    """Each thread makes its tasks in turn. `contents` is the memory that they share, by address.

    Asking for moves may raise `StartAgain`.
    """

    def __init__(self, tasks: Sequence[Sequence[Task]], contents: Mapping[int, bytes]) -> None:
        self._tasks, self._places = tasks, [own[0].place for own in tasks]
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
        blocks = [place.block for place in self._places]
        self._is_alone = [blocks.count(block) == 1 for block in blocks]  # in its block
        self._cells = Cells(contents)
        self._lookaheads: dict[Kernel, Lookahead] = {}
        self._ahead: dict[tuple[State, tuple[Early, ...]], list[Ahead]] = {}
        self._stopped: dict[State, State] = {}  # by the state whose access was out of bounds
        self.first = World(tuple(t.first for t in self._threads), memory.empty(len(tasks)))

    def moves(
        self, world: World, thread: int, lagging: Collection[int] = (), is_weak: bool = True
    ) -> list[Move]:
        """Those that read the latest write come first. There are none if it has ended or waits.

        The `lagging` threads do not yet count as having come to an `activemask`. Unless memory
        `is_weak`, there is only the first move.
        """
        state, who = world.states[thread], self._who[thread]
        if (at := state.at) is None:
            return []
        event = at.event
        if isinstance(event, Access):
            return self._accesses(world, thread, at, event, is_weak)
        if isinstance(event, Fence):
            is_idle = event.scope == BLOCK and self._is_alone[thread]
            fenced = world.memory if is_idle else memory.after_fence(world.memory, who, event)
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

    def early_moves(self, world: World, thread: int) -> list[Move]:
        """Later accesses that may take effect before the read at which the thread stands."""
        state, moves = world.states[thread], []
        ahead = self._early_accesses(world, thread)
        if not (ahead and state.at and self._others_can_see(thread, state.at)):
            return []
        for distance, at in ahead:
            assert isinstance(at.event, Access)
            may_feed_a_write = at is ahead[0].at and not at.event.write
            if not (may_feed_a_write or self._others_can_see(thread, at)):
                continue
            try:
                effects = self._effects(world, thread, at, at.event)
            except Fault:  # the thread will come to it in its turn
                continue
            for effect in effects:
                made = Early(thread, distance, _answer(at.event, effect))
                after = World(world.states, effect.memory, tuple(sorted([*world.early, made])))
                moves.append(Move(thread, at, after, effect, passes=state.at))
        return moves

    def final_bytes(self, world: World, start: int) -> bytes:
        """What the buffer at this address holds. For shared memory, that of the first thread."""
        data = bytearray(self._cells.contents.buffers[start])
        for cell, location in self._cells.all():
            offset = cell.start - start
            if cell.block in (None, self._who[0].block) and 0 <= offset < len(data):
                value = memory.latest_value(world.memory, location)
                data[offset : offset + cell.size] = value.to_bytes(cell.size, "little")
        return bytes(data)

    def _early_accesses(self, world: World, thread: int) -> list[Ahead]:
        state = world.states[thread]
        if not (state.at and isinstance(state.at.event, Access) and state.at.event.reads):
            return []
        own = tuple(one for one in world.early if one.thread == thread) if world.early else ()
        if (state, own) not in self._ahead:
            kernel = self._tasks[thread][len(state.records)].kernel
            if kernel not in self._lookaheads:
                self._lookaheads[kernel] = Lookahead(kernel)
            made = {one.distance: one.answer for one in own}
            found = self._lookaheads[kernel].early_accesses(state, made, self._is_alone[thread])
            self._ahead[state, own] = found
        return self._ahead[state, own]

    def _others_can_see(self, thread: int, at: Waiting) -> bool:
        assert isinstance(at.event, Access)
        try:
            location = self._cells.location(self._who[thread].block, at.operands[0], at.event.size)
        except Fault:
            return False
        return not self._cells.is_quiet(location.cell)

    def _effects(self, world: World, thread: int, at: Waiting, access: Access) -> Iterator[Effect]:
        who = self._who[thread]
        location = self._cells.location(who.block, at.operands[0], access.size)
        self._cells.note_use(location.cell, thread, access.write is not None)
        return memory.effects(world.memory, who, access, location, at.operands)

    def _accesses(
        self, world: World, thread: int, at: Waiting, access: Access, is_weak: bool
    ) -> list[Move]:
        try:
            effects = self._effects(world, thread, at, access)
        except Fault as fault:
            stopped = State(at._replace(event=stop_for(fault, access)), ())
            stopped = self._stopped.setdefault(world.states[thread], stopped)
            states = (*world.states[:thread], stopped, *world.states[thread + 1 :])
            return [Move(thread, at, World(states, world.memory))]
        return [
            Move(
                thread,
                at,
                self._answered(world, {thread: _answer(access, effect)}, effect.memory),
                effect,
            )
            for effect in islice(effects, None if is_weak else 1)
        ]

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
        states, early = list(world.states), world.early
        for thread, answer in answers.items():
            states[thread] = self._threads[thread].after(states[thread], answer)
            if early:
                states[thread], early = self._past_early(thread, states[thread], early)
            if states[thread].at is None:
                after = memory.after_end(after, self._who[thread])
        return World(tuple(states), after, early)

    def _past_early(
        self, thread: int, state: State, early: tuple[Early, ...]
    ) -> tuple[State, tuple[Early, ...]]:
        """The thread has taken one step. It goes on through the accesses that it has made early."""
        steps, left = 1, []
        for one in early:
            if one.thread != thread:
                left.append(one)
            elif one.distance == steps:
                state, steps = self._threads[thread].after(state, one.answer), steps + 1
            else:
                left.append(one._replace(distance=one.distance - steps))
        return state, tuple(left)


def _answer(access: Access, effect: Effect) -> int:
    """A store learns nothing of the old value."""
    return effect.old if access.reads and not access.is_unused else 0


def _event_of(world: World, thread: int) -> object:
    at = world.states[thread].at
    return at.event if at else None


def _is_same_meeting(one: Waiting, other: Waiting) -> bool:
    """Threads may meet from different places in the code, by one instruction with one mask."""
    return one.event.opcode == other.event.opcode and one.operands[0] == other.operands[0]
