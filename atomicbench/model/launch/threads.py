"""The threads, warps and blocks of a launch while it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from atomicbench.model.compiling import Code
from atomicbench.model.events import WARP, Event, Operands
from atomicbench.model.launch.views import NOTHING, Timeline, View
from atomicbench.model.rules import Knowledge

_KNOWS_NOTHING = Knowledge(NOTHING, NOTHING, NOTHING)


@dataclass(slots=True, eq=False)
class Warp:
    live: int  # a bit for each lane that has not ended
    # The lanes that have come to each meeting: by a barrier's number, or by opcode and mask.
    gathering: dict[int | tuple[str, int], list["RunningThread"]] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Barrier:
    """One that some whole warps have come to."""

    warps: int = 0
    waiting: list["RunningThread"] = field(default_factory=list)
    brought: View = field(default_factory=View)  # by those that went on, at a `bar.arrive`


@dataclass(slots=True, eq=False, repr=False)
class RunningBlock(Timeline):
    number: int
    threads: list["RunningThread"] = field(default_factory=list)
    live: int = 0  # threads that have not ended
    barriers: dict[int, Barrier] = field(default_factory=dict)  # by number
    met_at: int = 0  # the time of the last barrier that all its threads passed
    cells: dict[int, Any] = field(default_factory=dict)  # of its shared memory, by address

    def lanes_beside(self, thread: "RunningThread") -> Sequence["RunningThread"]:
        first = thread.number - thread.number % WARP
        return self.threads[first : first + WARP]


@dataclass(slots=True, eq=False, repr=False)
class RunningThread(Timeline):
    block: RunningBlock
    warp: Warp
    number: int
    code: Code
    registers: Operands
    event: Event | None = None  # at which it stands. With none, it goes on with `answer`.
    operands: Operands = ()
    answer: int = 0
    local: bytearray | None = None  # made when it is first used

    knowledge: Knowledge[View] = _KNOWS_NOTHING
    synced_at: int = 0  # the time of its last fence, acquire or warp barrier
    seen: dict[Any, Any] = field(default_factory=dict)  # by cell, its last read of it

    polled: Any = None  # a `Poll`, if its last step found nothing new
    wrote_at: int = 0  # the time of its last write that was not known to change nothing
    steps_awake: int = 0
    fruitless_turns: int = 0  # in a row, in which it wrote nothing

    def is_after(self, other: "RunningThread", time: int) -> bool:
        """Whether it is ordered after what that thread did at that time."""
        if other is self or (other.block is self.block and time < self.block.met_at):
            return True
        view = self.knowledge.view
        if not view:
            return False
        return view.get(other, 0) > time or other.is_known_beyond_block(view, time)

    def is_known_beyond_block(self, view: View, time: int) -> bool:
        return self.is_published_in(view, time) or self.block.is_published_in(view, time)

    def view_with_own_past(self, now: int) -> View:
        """What it passes on to others. Its own view need not say what it has done itself."""
        view = View(self.knowledge.view)
        view[self] = now
        if self.block.met_at:
            view[self.block] = self.block.met_at
        return view

    def learn(self, view: View) -> None:
        """The new view includes its old one."""
        self.knowledge = Knowledge(view, *self.knowledge[1:])

    def forget(self) -> None:
        """It has ended. Memory's records still name it, so it should be small."""
        self.knowledge, self.registers, self.local = _KNOWS_NOTHING, (), None
        self.polled = None
        self.seen.clear()
