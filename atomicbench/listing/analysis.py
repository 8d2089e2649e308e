"""What a kernel's instructions say, whatever the processor."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, NamedTuple

from atomicbench.results.records import CodeFacts
from atomicbench.workload.operations import Operation


class Atomic(NamedTuple):
    kind: Literal["update", "cas", "reserved"]  # `reserved` is a store-conditional
    name: str
    scope: str | None = None


@dataclass(frozen=True)
class Instruction:
    text: str
    opcode: str  # one name for spellings that do the same
    successors: tuple[int, ...]  # the next one, and where it can jump
    calls: tuple[int, ...] = ()
    atomic: Atomic | None = None
    uses_data: bool = False  # a constant or a variable, whose value no instruction shows
    calls_out: bool = False  # into code that the listing does not have


@dataclass(frozen=True)
class Listing:
    instructions: Sequence[Instruction]  # the entry is first
    registers: int | None = None
    loop_starts_after: int | None = None  # a mark just before the loop over operations

    def _reached(self, starts: Sequence[int], calls: bool, stop: int | None = None) -> set[int]:
        seen: set[int] = set()
        pending = list(starts)
        while pending:
            at = pending.pop()
            if at not in seen and at != stop and at < len(self.instructions):
                seen.add(at)
                instruction = self.instructions[at]
                pending += instruction.successors + (instruction.calls if calls else ())
        return seen

    @cached_property
    def _live(self) -> list[Instruction]:
        return [self.instructions[at] for at in sorted(self._reached([0], calls=True))]

    @cached_property
    def loop(self) -> list[Instruction]:
        """The loop over operations, with the functions that it calls."""
        after = cache(
            lambda at: self._reached(
                self.instructions[at].successors, False, self.loop_starts_after
            )
        )
        turns = [  # every cycle has a step that does not go forwards
            at
            for at in self._reached([0], calls=True)
            if min(self.instructions[at].successors, default=at + 1) <= at and at in after(at)
        ]
        cycles = {frozenset(other for other in after(at) if at in after(other)) for at in turns}
        loops = []
        for cycle in cycles:
            callees = [callee for at in cycle for callee in self.instructions[at].calls]
            loops.append(sorted(cycle | self._reached(callees, calls=True)))
        best = max(
            sorted(loops),
            key=lambda loop: (any(self.instructions[at].atomic for at in loop), len(loop)),
            default=[],
        )
        return [self.instructions[at] for at in best]

    def facts(self, op: Operation, baseline: "Listing | None" = None) -> CodeFacts:
        """What the instructions alone cannot show is None."""
        atomics = [instruction.atomic for instruction in self.loop if instruction.atomic]
        retried = {"reserved", "cas"} - {*op.natively}
        mechanism: str | None = "cas-loop" if any(a.kind in retried for a in atomics) else "native"
        if not atomics:
            mechanism = None if any(i.calls_out for i in self.loop) else "not-atomic"
        scopes = dict.fromkeys(atomic.scope for atomic in atomics if atomic.scope)
        whole = "\n".join(instruction.text for instruction in self._live)
        partial = any(instruction.uses_data or instruction.calls_out for instruction in self._live)
        return CodeFacts(
            instruction=" + ".join(dict.fromkeys(atomic.name for atomic in atomics)) or None,
            mechanism=mechanism,
            scope=" + ".join(scopes) or None,
            registers=self.registers,
            loop_length=len(self.loop),
            code_digest=None if partial else hashlib.sha256(whole.encode()).hexdigest()[:16],
            same_loop=self.same_loop(baseline) if baseline else None,
        )

    def same_loop(self, other: "Listing") -> bool:
        """Whether the loops have the same opcodes, in any order, apart from their atomics."""
        mine, theirs = (
            Counter(instruction.opcode for instruction in listing.loop if not instruction.atomic)
            for listing in (self, other)
        )
        return mine == theirs
