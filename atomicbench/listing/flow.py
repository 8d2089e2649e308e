"""A kernel's instructions, and the loops that they form, whatever the processor."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple


class Atomic(NamedTuple):
    kind: str  # add, min, exchange, cas and so on; `reserved` is a store-conditional
    name: str
    scope: str | None = None


@dataclass(frozen=True)
class Instruction:
    text: str
    opcode: str  # one name for spellings that do the same
    successors: tuple[int, ...]  # the next one, and where it can jump
    calls: tuple[int, ...] = ()
    atomic: Atomic | None = None
    fence: str | None = None
    access: Atomic | None = None  # a load or a store that would be atomic, were it to the slot
    orders: tuple[str, ...] = ()  # of acquire, release and seq_cst, those that it can give
    returns: bool = False  # always, or on a condition
    stores: bool = False  # plainly, and through a pointer
    stores_constant: bool = False  # anywhere but on the stack, as the release of a lock does
    locks: bool = False  # a call that takes a library's lock
    uses_data: bool = False  # a constant or a variable, whose value no instruction shows
    calls_out: bool = False  # into code that the listing does not have
    fallback: tuple[int, ...] = ()  # a successor that the slots' memory never takes


@dataclass(frozen=True)
class Listing:
    instructions: Sequence[Instruction]  # the entry is first
    registers: int | None = None
    loop_starts_after: int | None = None  # a mark just before the loop over operations

    def reached(
        self, starts: Iterable[int], *edges: str, avoid: Collection[int | None] = ()
    ) -> set[int]:
        """By way of successors, and of the fields that `edges` names."""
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
        after = cache(lambda at: self.reached(self.instructions[at].successors, avoid=avoid))
        turns = [  # every cycle has a step that does not go forwards
            at
            for at in among
            if min(self.instructions[at].successors, default=at + 1) <= at and at in after(at)
        ]
        return {frozenset(other for other in after(at) if at in after(other)) for at in turns}

    def _with_callees(self, places: Collection[int]) -> list[int]:
        callees = (callee for at in places for callee in self.instructions[at].calls)
        return sorted({*places} | self.reached(callees, "calls"))

    @cached_property
    def _cycle(self) -> frozenset[int]:
        def rank(cycle: frozenset[int]) -> tuple[bool, int]:
            whole = self._with_callees(cycle)
            return any(self.instructions[at].atomic for at in whole), len(whole)

        cycles = self._cycles(self.reached([0], "calls"), [self.loop_starts_after])
        return max(sorted(cycles, key=sorted), key=rank, default=frozenset())

    @cached_property
    def loop(self) -> list[Instruction]:
        """The loop over operations, with the functions that it calls."""
        return [self.instructions[at] for at in self._with_callees(self._cycle)]

    @cached_property
    def _end_tests(self) -> set[int]:
        def ends(at: int) -> bool:  # a way out that only leads to an abort is no such test
            out = self.reached({*self.instructions[at].successors} - self._cycle)
            return any(self.instructions[other].returns for other in {at} | out)

        return {*filter(ends, self._cycle)}

    @cached_property
    def retried(self) -> list[Instruction]:
        """What one operation can repeat: the cycles that pass no test for the loop's end."""
        avoid = {self.loop_starts_after, *self._end_tests}
        inner = self._cycles(self._with_callees(self._cycle), avoid)
        return [self.instructions[at] for at in self._with_callees(frozenset().union(*inner))]

    @cached_property
    def exits_early(self) -> bool:
        """Whether the loop has atomics, and can also go round without one."""
        atomic = {at for at in self._cycle if self.instructions[at].atomic}
        avoid = {
            self.loop_starts_after,
            *atomic,
            *(at for at in self._cycle if self.instructions[at].calls),
        }
        return bool(atomic) and any(c & self._end_tests for c in self._cycles(self._cycle, avoid))
