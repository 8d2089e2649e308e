"""Where the values in a kernel's registers come from."""

import re
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

from atomicbench.machine_code.graph import Graph, Loop
from atomicbench.machine_code.instruction import FRAME, REGISTER, registers_in

_MAX_DEPTH = 40  # of the expressions that are compared
_MAX_SUM_DEPTH = 4
_NUMBER = re.compile(r"-?0x[0-9a-f]+")


class NodeResult(NamedTuple):
    """A word of a node's result."""

    at: int
    word: int


class Address(NamedTuple):
    terms: tuple[Hashable, ...]
    offset: int


Origin = (
    NodeResult | str
)  # the text of a constant, or of a register as the function's caller left it


class Values:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._writers: dict[tuple[int, str], frozenset[int | None]] = {}
        self._numbers: dict[Hashable, int] = {}
        self._number_of: dict[NodeResult, int] = {}
        self._addresses: dict[int, Address] = {}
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
        return not register.startswith(FRAME) or nodes[writer].depth == nodes[reader].depth

    def origins(self, at: int, operand: str) -> frozenset[Origin]:
        """What first made the value of one of a node's operands, looking through all copies."""
        found: set[Origin] = set()
        seen, pending = set(), [(at, operand)]
        while pending:
            reader, operand = item = pending.pop()
            if item in seen:
                continue
            seen.add(item)
            registers = registers_in(operand)
            if not registers:
                found.add("RZ" if operand in ("0x0", "URZ") else operand)
                continue
            for writer in self.writers(reader, registers[0]):
                if writer is None:
                    found.add(registers[0])
                    continue
                if source := self._copied(writer, registers[0]):
                    pending.append((writer, source))
                else:
                    found.add(NodeResult(writer, self.graph[writer].writes[registers[0]]))
        return frozenset(found)

    def _copied(self, at: int, register: str) -> str:
        """The operand that a node copies into a register. Empty if it makes a new value."""
        instruction = self.graph[at]
        word = instruction.writes[register]
        return instruction.copies[word] if 0 <= word < len(instruction.copies) else ""

    def number(self, at: int, operand: str, depth: int = 0) -> int:
        """A number for an operand's value. It is equal where the same expression is repeated."""
        origins = self.origins(at, operand)
        if len(origins) > 1:  # it depends on the path taken
            return self._numbered(origins)
        origin = next(iter(origins), "")
        if isinstance(origin, str):
            return self._numbered(origin)
        if origin not in self._number_of:
            instruction = self.graph[origin.at]
            self._number_of[origin] = self._numbered(origin)
            if instruction.is_repeatable and depth < _MAX_DEPTH:
                inputs = tuple(self._input(origin.at, o, depth + 1) for o in instruction.sources)
                self._number_of[origin] = self._numbered((instruction.opcode, origin.word, inputs))
        return self._number_of[origin]

    def _input(self, at: int, operand: str, depth: int) -> Hashable:
        """An operand's signs and offsets, with the numbers of the values in it."""
        operand = re.sub(r"desc\[\w+\]|\.64", "", operand)
        registers = registers_in(operand)
        if not registers:
            return "", (self.number(at, operand),)
        shape = REGISTER.sub("", operand)
        return shape, tuple(self.number(at, register, depth) for register in registers)

    def _numbered(self, expression: Hashable) -> int:
        return self._numbers.setdefault(expression, len(self._numbers))

    def address(self, at: int) -> Address:
        """Equal for two accesses whose addresses are worked out in the same way."""
        if at not in self._addresses:
            terms, offset = self._summed(at, self.graph[at].address, depth=0)
            self._addresses[at] = Address(tuple(sorted(terms, key=repr)), offset)
        return self._addresses[at]

    def _summed(self, at: int, total: str, depth: int) -> tuple[list[Hashable], int]:
        """The terms of a sum and its constant part, with each term that is a sum taken apart."""
        terms: list[Hashable] = []
        offset = 0
        for part in total.replace(".64", "").split("+"):
            if _NUMBER.fullmatch(part):
                offset += int(part, 16)
                continue
            origin, *others = self.origins(at, part) or [""]
            is_whole = "." not in part and not others and depth < _MAX_SUM_DEPTH  # R2.X4 is scaled
            if (
                is_whole
                and isinstance(origin, NodeResult)
                and (inner := self.graph[origin.at].total)
            ):
                inner_terms, inner_offset = self._summed(origin.at, inner, depth + 1)
                terms += inner_terms
                offset += inner_offset
            else:
                terms.append(self._input(at, part, depth=0))
        return terms, offset

    def is_constant(self, at: int, operand: str) -> bool:
        """Whether the operand is a literal number, as opposed to an argument or a result."""

        def is_literal(origin: Origin) -> bool:
            if isinstance(origin, str):
                return bool(origin) and not (registers_in(origin) or "[" in origin)
            made_by = self.graph[origin.at]  # ptxas also makes a constant as 0 × 0 + c
            return made_by.stem == "HFMA2" and not made_by.reads

        return all(map(is_literal, self.origins(at, operand)))

    def is_fixed(self, at: int, operand: str, loop: Loop, depth: int = 0) -> bool:
        """Whether an operand has the same value on every turn of a loop."""
        for register in registers_in(operand):
            origins = self.origins(at, register)
            inside = [o.at for o in origins if isinstance(o, NodeResult) and o.at in loop]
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
        return self.origins(copy, self._copied(copy, register)) != origins

    def _is_repeated(self, at: int, loop: Loop, depth: int) -> bool:
        """A plain load is taken to give the same again, unless the loop writes that address."""
        instruction = self.graph[at]
        if instruction.loads:
            written = (self.address(other) for other in loop if self.graph[other].writes_memory)
            if self.address(at) in written:
                return False
        inputs = " ".join(instruction.reads)
        return instruction.is_repeatable and self.is_fixed(at, inputs, loop, depth + 1)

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
            instruction = graph[writer]
            if instruction.stem == "LDS":
                pending += [other for other in among or () if graph[other].stem == "STS"]
            for register in instruction.flows_from:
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
            if any(graph[other].reads_memory for other in tested - found):
                arms = [self._rest_of_turn(start, loop) for start in graph.nodes[at].successors]
                if flags & (set.union(*arms) - set.intersection(*arms)):
                    found |= tested
        return found

    def _sets_flag(self, at: int) -> bool:
        """Whether a node makes a literal number or truth value, and not an argument or an index."""
        instruction = self.graph[at]
        return not (instruction.reads or re.search(r"\[|SR_|@", " ".join(instruction.sources)))

    def _rest_of_turn(self, start: int, loop: Loop) -> set[int]:
        """The nodes from `start` until the loop is left or begins again."""
        predecessors = self.graph.predecessors

        def ends(at: int) -> bool:
            return at not in loop or not loop.issuperset(predecessors[at])

        return {at for at in self.graph.reached([start], stops_at=ends) if not ends(at)}
