"""How control flows through a kernel. Each call is replaced by a copy of the function called."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from atomicbench.machine_code.kernels.functions import Function, Place
from atomicbench.machine_code.kernels.statements import Statement, parse

MAX_NODES = 200_000  # past this, a function that is called is read on its own
_LABEL = re.compile(r"\.L_\w+")
_CALLEE = re.compile(r"`\((.+)\)")
_JUMPS = ("BRA", "BRX", "BRXU", "JMP", "JMX")
_ENDS = ("EXIT", "RET", "BPT", "KILL")
_NOTHING = parse("NOP")
# By NVIDIA's convention, arguments and results start at R4.
_UNREAD_CALL = parse("UNREAD.64 R4, R4, R5, R6, R7, R8, R9, R10, R11")

Loop = frozenset[int]


@dataclass(slots=True)
class Node:
    statement: Statement
    places: tuple[Place, ...]  # its source line, and then those of the calls that lead to it
    depth: int  # of calls, which tells one function's stack from another's
    has_fallback: bool
    successors: list[int] = field(default_factory=list)
    can_end: bool = False  # whether the thread can end here


class Graph:
    """The nodes that can run from a function's start. Each is named by its position in `nodes`."""

    def __init__(self, root: Function, find: Callable[[str], Function | None]) -> None:
        """`find` gives the function that has a symbol, if its code is at hand."""
        self.nodes: list[Node] = []
        self.included: set[str] = set()  # the symbols of the functions that it has copies of
        self._find = find
        self._add(root, callers=(), call_places=(), return_to=None)
        self.live = sorted(self.reached([0])) if self.nodes else []

    def __getitem__(self, at: int) -> Statement:
        return self.nodes[at].statement

    def _add(
        self,
        function: Function,
        callers: tuple[str, ...],
        call_places: tuple[Place, ...],
        return_to: int | None,
    ) -> None:
        """Append a copy of the function, and then copies of those that it calls."""
        start, count = len(self.nodes), len(function.statements)
        self.included.add(function.symbol)
        labels = {name: start + at for name, at in function.labels.items() if at < count}
        calls = []
        for at, statement in enumerate(function.statements):
            if statement.guard == "!PT":  # it never runs
                statement = _NOTHING
            places = function.places[at] + call_places
            node = Node(statement, places, len(callers), at in function.has_fallback)
            following = start + at + 1 if at + 1 < count else None
            _link(node, following, labels, return_to)
            self.nodes.append(node)
            if statement.stem == "CALL":
                calls.append((node, following))
        callers = (*callers, function.symbol)
        for node, following in calls:
            named = _CALLEE.fullmatch(" ".join(node.statement.operands))  # not through a pointer
            if named and named[1] in labels:  # ptxas also uses a call as a far jump
                self._lead_to(node, labels[named[1]])
                continue
            callee = self._find(named[1]) if named and named[1] not in callers else None
            if callee and callee.statements and len(self.nodes) < MAX_NODES:
                self._lead_to(node, len(self.nodes))
                self._add(callee, callers, node.places, following)
            else:
                node.statement = _UNREAD_CALL

    @staticmethod
    def _lead_to(call: Node, target: int) -> None:
        call.successors = [*call.successors, target] if call.statement.guard else [target]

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
        """A loop for each jump back to a node that is still running, the shortest first."""
        found = []
        for tail, head in self._back_edges():
            body = self.reached([tail], backwards=True, stops_at=head.__eq__)
            if 0 in body and head != 0:  # it can also be entered in its middle
                body &= self.reached([head], stops_at=tail.__eq__)
            found.append(frozenset(body))
        return sorted(found, key=len)

    def _back_edges(self) -> list[tuple[int, int]]:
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

    def loops_around(self, at: int) -> list[Loop]:
        """The innermost is first."""
        return [loop for loop in self.loops if at in loop]

    def exits(self, loop: Loop) -> list[int]:
        """The nodes at which a thread can leave the loop."""
        nodes = self.nodes
        return [at for at in loop if nodes[at].can_end or not loop.issuperset(nodes[at].successors)]


def _link(
    node: Node, following: int | None, labels: Mapping[str, int], return_to: int | None
) -> None:
    """Set where control goes from a node. A call is taken to return."""
    statement = node.statement
    goes_on = True
    if statement.stem in _JUMPS:
        named = _LABEL.findall(" ".join(statement.operands))
        node.successors += [labels[name] for name in named if name in labels]
        has_condition = statement.stem == "BRA" and len(statement.operands) > 1
        goes_on = bool(statement.guard) or has_condition
    elif statement.stem in _ENDS:
        goes_on = bool(statement.guard) or (statement.stem == "EXIT" and bool(statement.operands))
        if statement.stem == "RET" and return_to is not None:
            node.successors.append(return_to)
        else:
            node.can_end = True
    if goes_on and following is not None:
        node.successors.append(following)
