"""The code that is classified: a whole kernel, or one call in one of our timed loops."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from atomicbench.machine_code.graph import Graph, Loop
from atomicbench.machine_code.values import Values


@dataclass(frozen=True)
class CodeRegion:
    values: Values
    nodes: frozenset[int]
    loops: list[Loop]  # the shortest first
    ends: frozenset[int] = frozenset()  # the nodes after which the next call begins
    is_one_operation: bool = False  # whether it is known to be one operation on one slot

    @staticmethod
    def whole(graph: Graph) -> "CodeRegion":
        return CodeRegion(Values(graph), frozenset(graph.live), graph.loops)

    @property
    def graph(self) -> Graph:
        return self.values.graph

    def loops_around(self, at: int) -> list[Loop]:
        """The innermost is first."""
        return [loop for loop in self.loops if at in loop]

    def after(self, start: int, stops_at: Callable[[int], object] = lambda at: False) -> set[int]:
        """The nodes that can follow one. A node that the walk stops at is among them."""

        def stops(at: int) -> bool:
            return at in self.ends or at not in self.nodes or bool(stops_at(at))

        return self.graph.after(start, stops_at=stops) & self.nodes

    def adds_nothing(self, at: int) -> bool:
        """Whether it is an atomic that only reads, as `atomicAdd(flag, 0)` does."""
        instruction, origins = self.graph[at], self.values.origins
        if not (instruction.atomic and instruction.writes):
            return False
        if instruction.atomic.kind == "cas":
            return origins(at, instruction.stored) == origins(at, instruction.expected)
        is_sum = instruction.atomic.kind in ("add", "or")
        return is_sum and origins(at, instruction.stored) == {"RZ"}

    def changes_memory(self, at: int) -> bool:
        return self.graph[at].writes_memory and not self.adds_nothing(at)

    @cached_property
    def polls(self) -> list[tuple[int, Loop]]:
        """Each read that a loop repeats on one address until it changes, with that loop."""
        graph, values, found = self.graph, self.values, []
        for loop in self.loops:
            reads = [at for at in loop if graph[at].reads_memory]
            if not reads or any(map(self.changes_memory, loop)) or self._counts_turns(loop):
                continue
            for at in sorted(values.deciders(loop).intersection(reads)):
                if values.is_fixed(at, graph[at].address, loop):
                    found.append((at, loop))
        return found

    def _counts_turns(self, loop: Loop) -> bool:
        """Whether a counter can end it, and none of its reads is known to be atomic.

        A pause whose length is in a variable would otherwise look like a wait.
        """
        graph, values = self.graph, self.values
        if any(graph[at].is_strong for at in loop):
            return False
        deciders = values.deciders(loop)
        return any(at in values.inputs(at, graph[at].flows_from, loop) for at in deciders)
