"""Where the values in a kernel's registers come from."""

import re
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

from atomicbench.machine_code.kernels.graph import Graph, Loop
from atomicbench.machine_code.kernels.statements import STACK, Statement, registers_in

_MAX_DEPTH = 40  # of the expressions that are compared
_NUMBER = re.compile(r"-?0x[0-9a-f]+")
_CLOCKS = re.compile("CLOCK|TIMER")


class Made(NamedTuple):
    """A word of a node's result."""

    at: int
    word: int


Origin = Made | str  # the text of a constant, or of a register as the function's caller left it


class Values:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._writers: dict[tuple[int, str], frozenset[int | None]] = {}
        self._numbers: dict[Hashable, int] = {}
        self._number_of: dict[Made, int] = {}
        self._deciders: dict[Loop, set[int]] = {}

    @cached_property
    def _block_starts(self) -> list[int]:
        """For each node, the first of the run of nodes that can only be entered at its top."""
        starts: list[int] = []
        for at, predecessors in enumerate(self.graph.predecessors):
            starts.append(starts[-1] if predecessors == [at - 1] else at)
        return starts

    @cached_property
    def _writers_by_block(self) -> dict[tuple[int, str], list[int]]:
        found: dict[tuple[int, str], list[int]] = {}
        for at in reversed(self.graph.live):
            for register in self.graph[at].writes:
                found.setdefault((self._block_starts[at], register), []).append(at)
        return found

    def writers(self, at: int, register: str) -> frozenset[int | None]:
        """The nodes whose result node `at` can find in a register. None stands for the caller."""
        if (at, register) not in self._writers:
            self._writers[at, register] = frozenset(self._find_writers(at, register))
        return self._writers[at, register]

    def _find_writers(self, reader: int, register: str) -> set[int | None]:
        graph = self.graph
        found: set[int | None] = set()
        seen: set[int] = set()
        pending = [reader]  # each is a node before which, in its block, the search goes on
        while pending:
            end = pending.pop()
            start = self._block_starts[end if end == reader and not seen else end - 1]
            is_settled = False
            for at in self._writers_by_block.get((start, register), ()):
                if at < end and self._in_same_frame(at, reader, register):
                    found.add(at)
                    # One that is guarded may not run, unless the reader has the same guard.
                    if is_settled := graph[at].guard in ("", graph[reader].guard):
                        break
            if not is_settled:
                if start == 0:
                    found.add(None)
                pending += [at + 1 for at in graph.predecessors[start] if at not in seen]
                seen.update(graph.predecessors[start])
        return found

    def _in_same_frame(self, writer: int, reader: int, register: str) -> bool:
        nodes = self.graph.nodes
        return not register.startswith(STACK) or nodes[writer].depth == nodes[reader].depth

    def origins(self, at: int, operand: str) -> frozenset[Origin]:
        """What first made the value of one of a node's operands, looking through all copies."""
        found: set[Origin] = set()
        seen, pending = set(), [(at, operand)]
        while pending:
            reader, operand = item = pending.pop()
            if item in seen:
                continue
            seen.add(item)
            registers = [operand] if operand.startswith(STACK) else registers_in(operand)
            if not registers:
                found.add("RZ" if operand in ("0x0", "URZ") else operand)
                continue
            for writer in self.writers(reader, registers[0]):
                if writer is None:
                    found.add(registers[0])
                    continue
                word = self.graph[writer].writes[registers[0]]
                if (source := self.graph[writer].copied(word)) is not None:
                    pending.append((writer, source))
                else:
                    found.add(Made(writer, word))
        return frozenset(found)

    def number(self, at: int, operand: str, depth: int = 0) -> int:
        """A number for an operand's value. It is equal where the same expression is repeated."""
        origins = self.origins(at, operand)
        if len(origins) > 1:  # it depends on the path taken
            return self._numbered(origins)
        origin = next(iter(origins), "")
        if isinstance(origin, str):
            return self._numbered(origin)
        if origin not in self._number_of:
            statement = self.graph[origin.at]
            self._number_of[origin] = self._numbered(origin)
            if _is_pure(statement) and depth < _MAX_DEPTH:
                inputs = tuple(self._input(origin.at, o, depth + 1) for o in statement.sources)
                self._number_of[origin] = self._numbered((statement.opcode, origin.word, inputs))
        return self._number_of[origin]

    def _input(self, at: int, operand: str, depth: int) -> Hashable:
        """An operand's signs and offsets, with the numbers of the values in it."""
        operand = re.sub(r"desc\[\w+\]|\.64", "", operand)
        registers = registers_in(operand)
        if not registers:
            return "", (self.number(at, operand),)
        shape = re.sub(r"\bU?[RP]\d+", "", operand)
        return shape, tuple(self.number(at, register, depth) for register in registers)

    def _numbered(self, expression: Hashable) -> int:
        return self._numbers.setdefault(expression, len(self._numbers))

    def address(self, at: int) -> Hashable:
        """Equal for two accesses whose addresses are worked out in the same way."""
        terms, offset = [], 0
        for part in self.graph[at].address.replace(".64", "").split("+"):
            if _NUMBER.fullmatch(part):
                offset += int(part, 16)
            else:
                source_at, source, added = self._without_offset(at, part)
                terms.append(self._input(source_at, source, depth=0))
                offset += added
        return tuple(terms), offset

    def _without_offset(self, at: int, operand: str) -> tuple[int, str, int]:
        """If the operand is another plus a number: that sum's node, the other, and the number."""
        origin, *others = self.origins(at, operand) or [""]
        if isinstance(origin, Made) and not others and "." not in operand:  # R2.X4 is scaled
            statement = self.graph[origin.at]
            summands = [s for s in statement.sources if s not in ("RZ", "URZ")]
            is_sum = statement.stem in ("IADD3", "UIADD3", "IADD", "VIADD") and len(summands) == 2
            if is_sum and _NUMBER.fullmatch(summands[1]):
                return origin.at, summands[0], int(summands[1], 16)
        return at, operand, 0

    def is_constant(self, at: int, operand: str) -> bool:
        """Whether the operand is a literal number, as opposed to an argument or a result."""

        def is_literal(origin: Origin) -> bool:
            if isinstance(origin, str):
                return not (registers_in(origin) or "[" in origin)
            made_by = self.graph[origin.at]  # ptxas also makes a constant as 0 × 0 + c
            return made_by.stem == "HFMA2" and not made_by.reads

        return all(map(is_literal, self.origins(at, operand)))

    def is_fixed(self, at: int, operand: str, loop: Loop, depth: int = 0) -> bool:
        """Whether an operand has the same value on every turn of a loop."""
        for register in registers_in(operand):
            origins = self.origins(at, register)
            inside = [o.at for o in origins if isinstance(o, Made) and o.at in loop]
            if not inside:
                copies = self.writers(at, register) & loop
                if len(origins) > 1 and any(self._replaces(c, register, origins) for c in copies):
                    return False
            elif (
                len(inside) < len(origins)
                or depth > _MAX_DEPTH // 4
                or not all(self._is_repeated(made_at, loop, depth) for made_at in inside)
            ):
                return False
        return True

    def _replaces(self, copy: int | None, register: str, origins: frozenset[Origin]) -> bool:
        """Whether a copy in a loop gives the register another value than it may have had."""
        assert copy is not None
        source = self.graph[copy].copied(self.graph[copy].writes[register])
        return self.origins(copy, source or "") != origins

    def _is_repeated(self, at: int, loop: Loop, depth: int) -> bool:
        statement = self.graph[at]
        inputs = " ".join(statement.reads)
        return _is_pure(statement) and self.is_fixed(at, inputs, loop, depth + 1)

    def inputs(self, at: int, registers: Iterable[str], among: Loop | None = None) -> set[int]:
        """All the nodes that some of a node's registers are worked out from, of those in `among`.

        The search ends at an access to memory, except that a load from shared memory may read
        what any node in `among` stored there. That is how a block shares an atomic's result.
        """
        graph = self.graph
        found: set[int] = set()
        pending = [writer for register in registers for writer in self.writers(at, register)]
        while pending:
            writer = pending.pop()
            if writer is None or writer in found or (among is not None and writer not in among):
                continue
            found.add(writer)
            statement = graph[writer]
            if statement.stem == "LDS":
                pending += [other for other in among or () if graph[other].stem == "STS"]
            elif not (statement.loads or statement.atomic):
                for register in statement.reads:
                    pending += self.writers(writer, register)
        return found

    def deciders(self, loop: Loop) -> set[int]:
        """The nodes of a loop whose results decide whether it makes another turn."""
        if loop not in self._deciders:
            self._deciders[loop] = self._find_deciders(loop)
        return self._deciders[loop]

    def _find_deciders(self, loop: Loop) -> set[int]:
        graph = self.graph
        found: set[int] = set()
        for at in graph.exits(loop):
            found |= self.inputs(at, graph[at].reads, loop)
        # A flag such as `done` is a constant that is set in one arm of a branch.
        flags = {at for at in found if self._sets_flag(at)}
        branches = [at for at in loop if len(loop.intersection(graph.nodes[at].successors)) > 1]
        for at in branches if flags else ():
            tested = self.inputs(at, graph[at].reads, loop)
            if any(graph[other].is_strong for other in tested - found):
                arms = [self._rest_of_turn(start, loop) for start in graph.nodes[at].successors]
                if flags & (set.union(*arms) - set.intersection(*arms)):
                    found |= tested
        return found

    def _sets_flag(self, at: int) -> bool:
        """Whether a node makes a literal number or truth value, and not an argument or an index."""
        statement = self.graph[at]
        return not (statement.reads or re.search(r"\[|SR_", " ".join(statement.sources)))

    def _rest_of_turn(self, start: int, loop: Loop) -> set[int]:
        """The nodes from `start` until the loop is left or begins again."""
        predecessors = self.graph.predecessors

        def ends(at: int) -> bool:
            return at not in loop or not loop.issuperset(predecessors[at])

        return {at for at in self.graph.reached([start], stops_at=ends) if not ends(at)}


def _is_pure(statement: Statement) -> bool:
    """Whether the same operands give the same result. We take that to hold for a plain load."""
    return not (statement.is_strong or _CLOCKS.search(" ".join(statement.sources)))
