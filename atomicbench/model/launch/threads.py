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


class RunningBlock(Timeline):
    __slots__ = ("barriers", "cells", "live", "met_at", "number", "threads")

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number
        self.threads: list[RunningThread] = []
        self.live = 0  # threads that have not ended
        self.barriers: dict[int, Barrier] = {}  # by number
        self.met_at = 0  # the time of the last barrier that all its threads passed
        self.cells: dict[int, Any] = {}  # of its shared memory, by address

    def lanes_beside(self, thread: "RunningThread") -> Sequence["RunningThread"]:
        first = thread.number - thread.number % WARP
        return self.threads[first : first + WARP]


class RunningThread(Timeline):
    __slots__ = (
        *(
            "answer",
            "block",
            "code",
            "event",
            "fruitless_turns",
            "knowledge",
            "local",
            "number",
            "operands",
        ),
        *(
            "polled",
            "registers",
            "seen",
            "steps_awake",
            "synced_at",
            "warp",
        ),
        "wrote_at",
    )

    def __init__(
        self, block: RunningBlock, warp: Warp, number: int, code: Code, registers: Operands
    ) -> None:
        self.published = {}
        self.block, self.warp, self.number = block, warp, number
        self.code, self.registers = code, registers
        self.event: Event | None = None  # at which it stands. With none, it goes on with `answer`.
        self.operands: Operands = ()
        self.answer = 0
        self.local: bytearray | None = None  # made when it is first used

        self.knowledge: Knowledge[View] = _KNOWS_NOTHING
        self.synced_at = 0  # the time of its last fence, acquire or warp barrier
        self.seen: dict[Any, Any] = {}  # by cell, its last read of it

        self.polled: Any = None  # a `Poll`, if its last step found nothing new
        self.wrote_at = 0  # the time of its last write that was not known to change nothing
        self.steps_awake = self.fruitless_turns = 0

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
