"""How control flows through a kernel. Each call is replaced by a copy of the function called."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from atomicbench.machine_code.instruction import Instruction

MAX_NODES = 200_000  # past this, a function that is called is not copied

Loop = frozenset[int]


class FileAndLine(NamedTuple):
    file: str
    line: int


@dataclass(frozen=True)
class Routine:
    """The machine code of a function, as a reader gives it. Other code may lie around it."""

    symbol: str
    instructions: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    start: int = 0
    # For each instruction: its source line, and then those of the calls that it was inlined at.
    places: list[tuple[FileAndLine, ...]] = field(default_factory=list)
    has_fallback: frozenset[int] = frozenset()  # see `sass.without_fallbacks`

    def neighbour(self, label: str) -> "Routine | None":
        """The function that starts at one of these labels."""
        if label not in self.labels:
            return None
        return replace(self, symbol=label, start=self.labels[label])

    def successors(self, at: int) -> list[int]:
        """The targets of a jump, and then the next instruction. A call is taken to return."""
        instruction = self.instructions[at]
        targets = () if instruction.guard == "!PT" else instruction.targets  # that never holds
        found = [self.labels[name] for name in targets if name in self.labels]
        if instruction.goes_on:
            found.append(at + 1)
        return [position for position in found if position < len(self.instructions)]

    def rank(self, position: int) -> int:
        """A key that sorts instructions as they lie, with this function's start first."""
        return (position - self.start) % len(self.instructions)

    @cached_property
    def positions(self) -> list[int]:
        """Of the instructions that can run, apart from those of the functions that it calls."""
        seen, pending = set(), [self.start] if self.start < len(self.instructions) else []
        while pending:
            at = pending.pop()
            if at not in seen:
                seen.add(at)
                pending += self.successors(at)
        return sorted(seen, key=self.rank)


@dataclass(slots=True)
class Node:
    instruction: Instruction
    position: int  # in its routine. The copies of a function have the same positions.
    places: tuple[FileAndLine, ...]  # its source line, and then those of the calls that lead to it
    depth: int  # of calls, which tells one function's frame from another's
    has_fallback: bool
    successors: list[int]
    can_finish: bool  # whether the thread can end here in the ordinary way


class Graph:
    """The nodes that can run from a function's start. Each is named by its position in `nodes`.

    A node whose instruction still has a `callee` calls code that is not at hand.
    """

    def __init__(self, root: Routine, find: Callable[[str], Routine | None]) -> None:
        """`find` gives the function that has a symbol, if its code is at hand."""
        self.nodes: list[Node] = []
        self.included: set[str] = set()  # the symbols of the functions that it has copies of
        self._find = find
        self._add(root, callers=(), call_places=(), return_to=[])
        self.live = sorted(self.reached([0])) if self.nodes else []

    def __getitem__(self, at: int) -> Instruction:
        return self.nodes[at].instruction

    def _add(
        self,
        routine: Routine,
        callers: tuple[str, ...],
        call_places: tuple[FileAndLine, ...],
        return_to: list[int],
    ) -> None:
        """Append a copy of the function, and then copies of those that it calls."""
        self.included.add(routine.symbol)
        node_of = {position: at for at, position in enumerate(routine.positions, len(self.nodes))}
        calls = []
        for position in routine.positions:
            instruction = routine.instructions[position]
            if instruction.guard == "!PT":
                instruction = instruction.idle()
            successors = [node_of[successor] for successor in routine.successors(position)]
            node = Node(
                instruction,
                position,
                (routine.places[position] if routine.places else ()) + call_places,
                len(callers),
                position in routine.has_fallback,
                [*return_to, *successors] if instruction.returns else successors,
                can_finish=instruction.exits or (instruction.returns and not callers),
            )
            self.nodes.append(node)
            if instruction.callee:
                calls.append((node, instruction.callee))
        callers = (*callers, routine.symbol)
        for node, symbol in calls:
            callee = self._find(symbol) if symbol not in callers else None
            if callee and callee.positions and len(self.nodes) < MAX_NODES:
                following, start = node.successors, len(self.nodes)
                node.instruction = node.instruction.as_jump()
                node.successors = [start, *following] if node.instruction.guard else [start]
                self._add(callee, callers, node.places, following)

    @cached_property
    def predecessors(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.nodes]
        for at in self.live:
            for successor in self.nodes[at].successors:
                found[successor].append(at)
        return found

    def reached(
        self,
        starts: Iterable[int],
        backwards: bool = False,
        stops_at: Callable[[int], object] = lambda at: False,
    ) -> set[int]:
        """The nodes found by walking from `starts`. One that the walk stops at is among them."""
        seen, pending = set(), list(starts)
        while pending:
            at = pending.pop()
            if at not in seen:
                seen.add(at)
                if not stops_at(at):
                    pending += self.predecessors[at] if backwards else self.nodes[at].successors
        return seen

    def after(self, at: int, stops_at: Callable[[int], object] = lambda at: False) -> set[int]:
        return self.reached(self.nodes[at].successors, stops_at=stops_at)

    def before(self, at: int, stops_at: Callable[[int], object]) -> set[int]:
        return self.reached(self.predecessors[at], backwards=True, stops_at=stops_at)

    @cached_property
    def loops(self) -> list[Loop]:
        return self.loops_avoiding(())

    def loops_avoiding(self, avoided: Collection[int]) -> list[Loop]:
        """A loop for each jump back to a node that is still running, the shortest first.

        None passes a node in `avoided`.
        """
        found = []
        for tail, head in self._back_edges:
            before_tail = {head, *avoided}.__contains__
            body = self.reached([tail], backwards=True, stops_at=before_tail)
            if (0 in body and head != 0) or not body.isdisjoint(avoided):
                # It can also be entered in its middle.
                body &= self.reached([head], stops_at={tail, *avoided}.__contains__)
                body.difference_update(avoided)
            if head in body and tail in body:
                found.append(frozenset(body))
        return sorted(found, key=len)

    @cached_property
    def _back_edges(self) -> list[tuple[int, int]]:
        if not self.nodes:
            return []
        edges, seen, running = [], {0}, {0}
        path = [(0, iter(self.nodes[0].successors))]
        while path:
            at, successors = path[-1]
            successor = next(successors, None)
            if successor is None:
                running.remove(at)
                path.pop()
            elif successor in running:
                edges.append((at, successor))
            elif successor not in seen:
                seen.add(successor)
                running.add(successor)
                path.append((successor, iter(self.nodes[successor].successors)))
        return edges

    def exits(self, loop: Loop) -> list[int]:
        """The nodes at which a thread can leave the loop."""

        def leaves(node: Node) -> bool:
            ends = node.can_finish or node.instruction.aborts
            return ends or not loop.issuperset(node.successors)

        return [at for at in loop if leaves(self.nodes[at])]
