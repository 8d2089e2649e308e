"""A kernel's instructions, and the loops that they form, whatever the processor."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from atomicbench.machine_code.assembly import is_alignment


class Atomic(NamedTuple):
    kind: str  # add, min, exchange, cas and so on; `reserved` is a store-conditional
    name: str
    scope: str | None = None


@dataclass(frozen=True)
class Instruction:
    """One machine instruction. Others are named by their positions in the listing."""

    text: str
    opcode: str  # one name for spellings that do the same
    successors: tuple[int, ...]  # the next instruction, and those that it can jump to
    calls: tuple[int, ...] = ()  # the first instruction of the function that it calls
    atomic: Atomic | None = None
    fence: str | None = None
    access: Atomic | None = None  # a load or a store that is atomic if its address is the slot's
    orders: tuple[str, ...] = ()  # which of acquire, release and seq_cst it can provide
    returns: bool = False  # whether it can leave its function
    stores: bool = False  # whether it is a plain store through a pointer
    stores_constant: bool = False  # whether it also stores a constant, as releasing a lock does
    locks: bool = False  # whether it calls a library to take a lock
    uses_data: bool = False  # whether it reads a constant or a variable that is not in the code
    calls_out: bool = False  # whether it calls code that the listing does not have
    fallback: tuple[int, ...] = ()  # a successor that only another kind of memory would take


@dataclass(frozen=True)
class Listing:
    """A timed kernel, which has one main loop that makes an operation on each turn."""

    instructions: Sequence[Instruction]  # the entry is first
    registers: int | None = None
    loop_starts_after: int | None = None  # the position of a mark just before the main loop

    def reached(
        self, starts: Iterable[int], *edges: str, avoid: Collection[int | None] = ()
    ) -> set[int]:
        """The positions that can run from `starts` on, without passing those in `avoid`.

        It follows each instruction's `successors`, and the further fields that `edges` names.
        """
        seen: set[int] = set()
        pending = list(starts)
        while pending:
            at = pending.pop()
            if at not in seen and at not in avoid and at < len(self.instructions):
                seen.add(at)
                for edge in ("successors", *edges):
                    pending += getattr(self.instructions[at], edge)
        return seen

    def _cycles(self, among: Iterable[int], avoid: Collection[int | None]) -> set[frozenset[int]]:
        """The loops that turn back at one of `among`, and pass nothing in `avoid`."""

        @cache
        def after(at: int) -> set[int]:
            return self.reached(self.instructions[at].successors, avoid=avoid)

        def goes_back(at: int) -> bool:
            return any(successor <= at for successor in self.instructions[at].successors)

        turns = [at for at in among if goes_back(at) and at in after(at)]
        return {frozenset(other for other in after(at) if at in after(other)) for at in turns}

    def _with_callees(self, places: Collection[int]) -> list[int]:
        callees = (callee for at in places for callee in self.instructions[at].calls)
        return sorted({*places} | self.reached(callees, "calls"))

    @cached_property
    def cycle(self) -> frozenset[int]:
        """The positions of the main loop: the longest with an atomic, or else the longest."""

        def rank(cycle: frozenset[int]) -> tuple[bool, int]:
            whole = self._with_callees(cycle)
            return any(self.instructions[at].atomic for at in whole), len(whole)

        cycles = self._cycles(self.reached([0], "calls"), [self.loop_starts_after])
        return max(sorted(cycles, key=sorted), key=rank, default=frozenset())

    @cached_property
    def positions(self) -> list[int]:
        return self._with_callees(self.cycle)

    @cached_property
    def loop(self) -> list[Instruction]:
        """The main loop's instructions, with those of the functions that it calls."""
        found = (self.instructions[at] for at in self.positions)
        return [instruction for instruction in found if not is_alignment(instruction.text)]

    @cached_property
    def end_tests(self) -> set[int]:
        """The positions at which the main loop can end. A way out to an abort does not count."""

        def can_end(at: int) -> bool:
            outside = self.reached({*self.instructions[at].successors} - self.cycle)
            return any(self.instructions[other].returns for other in {at} | outside)

        return {at for at in self.cycle if can_end(at)}

    @cached_property
    def retried(self) -> list[Instruction]:
        """The instructions that one operation can repeat: inner loops that pass no end test."""
        avoid = {self.loop_starts_after, *self.end_tests}
        inner = self._cycles(self._with_callees(self.cycle), avoid)
        return [self.instructions[at] for at in self._with_callees(frozenset().union(*inner))]

    @cached_property
    def exits_early(self) -> bool:
        """Whether the main loop has atomics, and can also make a turn without one."""
        atomics = {at for at in self.cycle if self.instructions[at].atomic}
        if not atomics:
            return False
        calls = {at for at in self.cycle if self.instructions[at].calls}
        cycles = self._cycles(self.cycle, {self.loop_starts_after, *atomics, *calls})
        return any(cycle & self.end_tests for cycle in cycles)
