"""A CAS that is retried on one slot, and the values that go round its loop."""

from functools import cached_property
from typing import Literal, NamedTuple

from atomicbench.machine_code.classifier.region import CodeRegion
from atomicbench.machine_code.graph import Loop
from atomicbench.machine_code.instruction import registers_in
from atomicbench.machine_code.sass_parser import word_of
from atomicbench.machine_code.values import NodeResult, Origin

MIN_OR_MAX = "min or max"  # what a scan's JSON calls both
_EQUALITIES = {"EQ", "NE", "EQU", "NEU", "NAN", "NUM"}

# What a min or a max of floats leaves when either side is a NaN: the number, as `fmax` does; the
# slot as it was, as a comparison does; or the NaN, as NumPy does.
NanRule = Literal["number-wins", "slot-stays", "nan-wins"]


class Extreme(NamedTuple):
    """All that a replacement for a min or a max must keep."""

    op: str  # min or max
    is_unsigned: bool = False
    nans: NanRule | None = None  # None for integers
    keeps_ties: bool = True  # whether a slot stays when the operand equals it, as 0.0 does −0.0


class Update(NamedTuple):
    op: str
    element: str  # an integer is called signed, whatever it is
    extreme: Extreme | None = None


class CasLoop:
    def __init__(self, region: CodeRegion, cas: int, loop: Loop) -> None:
        self.region, self.values, self.graph = region, region.values, region.graph
        self.cas, self.loop = cas, loop
        self.stored, self.words = self.graph[cas].stored, self.graph[cas].words
        # The loop may be unrolled, and may load the slot again on each turn.
        address = self.values.address(cas)
        self.slot_reads = {
            at
            for at in loop
            if (self.graph[at].atomic or self.graph[at].loads)
            and self.values.address(at) == address
        }

    @cached_property
    def old(self) -> list[set[Origin]]:
        """For each word, what makes the slot's value as it was last seen, or first guessed."""
        found = []
        for word in range(self.words):
            origins: set[Origin] = {NodeResult(at, word) for at in self.slot_reads}
            for at in self.slot_reads:
                if expected := self.graph[at].expected:
                    guesses = self.values.origins(at, word_of(expected, word))
                    origins |= {guess for guess in guesses if not self.is_inside(guess)}
            found.append(origins)
        return found

    def is_inside(self, origin: Origin) -> bool:
        return isinstance(origin, NodeResult) and origin.at in self.loop

    def is_old(self, at: int, operand: str, word: int = 0) -> bool:
        """Whether the operand is that word of the slot, with no sign or other change to it."""
        if registers_in(operand) != (operand,):
            return False
        origins = self.values.origins(at, operand)
        return origins <= self.old[word] and any(
            isinstance(origin, NodeResult) for origin in origins
        )

    def depends_on_slot(self, at: int, operand: str) -> bool:
        registers = registers_in(operand)
        if self.values.inputs(at, registers, self.loop) & self.slot_reads:
            return True
        return any(self.is_old(at, name, word) for name in registers for word in range(self.words))

    def maker(self, word: int = 0) -> int | None:
        """The one node of the loop that makes a word of what the CAS stores."""
        origin, *others = self.values.origins(self.cas, word_of(self.stored, word)) or [""]
        return (
            origin.at
            if isinstance(origin, NodeResult) and origin.at in self.loop and not others
            else None
        )

    def does_nothing_else(self) -> bool:
        """Whether it expects the slot's own value, and writes or polls no other memory."""
        graph, expected = self.graph, self.graph[self.cas].expected
        for at in self.loop:
            is_effect = (
                graph[at].writes_memory or graph[at].is_strong or graph[at].callee is not None
            )
            if graph[at].stores or (is_effect and at not in self.slot_reads):
                return False
        return all(self.is_old(self.cas, word_of(expected, w), w) for w in range(self.words))

    @cached_property
    def tests(self) -> list[int]:
        """The comparisons that use the slot or can end the loop, except the test for a retry."""
        own = set[Origin]().union(*self.old)
        if self.depends_on_slot(self.cas, self.stored):
            for word in range(self.words):
                own |= self.values.origins(self.cas, word_of(self.stored, word))
        deciders, found = self.values.deciders(self.loop), []
        for at in self.loop:
            instruction = self.graph[at]
            sets_predicate = any("P" in name for name in instruction.writes)
            if not ("SETP" in instruction.stem or (instruction.stem == "LOP3" and sets_predicate)):
                continue
            operands = [s for s in instruction.sources if not s.lstrip("!U").startswith("P")]
            if at not in deciders and not any(self.depends_on_slot(at, o) for o in operands):
                continue
            if not (_EQUALITIES & {*instruction.modifiers} and self._are_own(at, operands, own)):
                found.append(at)
        return found

    def _are_own(self, at: int, operands: list[str], own: set[Origin]) -> bool:
        """Whether a comparison is only between the loop's own values: old, found and new."""
        compared = [self.values.origins(at, operand) for operand in operands]
        made = [
            origin.at
            for origins in compared
            for origin in origins
            if isinstance(origin, NodeResult)
        ]
        if any("CAST" in self.graph[other].modifiers for other in made):  # it reports success
            return True
        is_with_itself = len({*operands}) == 1  # as in a test for NaN
        return not is_with_itself and all(
            origins <= own and any(isinstance(origin, NodeResult) for origin in origins)
            for origins in compared
        )
