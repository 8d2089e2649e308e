"""A timed kernel's machine code: its main loop, and the part of that which is one call."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from atomicbench.machine_code.classifier.mechanisms import Construct, constructs_in
from atomicbench.machine_code.classifier.region import CodeRegion
from atomicbench.machine_code.graph import Graph, Loop, Routine
from atomicbench.machine_code.instruction import Instruction
from atomicbench.machine_code.values import Values


@dataclass(frozen=True)
class Listing:
    """A timed kernel, which has one main loop that makes an operation on each turn."""

    taken: Routine  # as it runs on the memory that its slots are in
    whole: Routine  # with the code for other kinds of memory too
    registers: int | None = None
    shared: bool = False  # whether its slots are in a GPU's shared memory
    loop_mark: int | None = None  # the position of a mark just before the main loop

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.taken, self.taken.neighbour)

    @cached_property
    def _marks(self) -> set[int]:
        return {at for at in self.graph.live if self.graph.nodes[at].position == self.loop_mark}

    def _instructions(self, graph: Graph, nodes: Iterable[int]) -> list[Instruction]:
        """As they lie in the code. A function that is called twice is listed once."""
        by_position = {graph.nodes[at].position: graph[at] for at in nodes}
        return [by_position[position] for position in sorted(by_position, key=self.taken.rank)]

    @cached_property
    def instructions(self) -> list[Instruction]:
        """All that can run in the kernel, on any kind of memory."""
        is_whole = not self.taken.has_fallback
        graph = self.graph if is_whole else Graph(self.whole, self.whole.neighbour)
        return self._instructions(graph, graph.live)

    @cached_property
    def cycle(self) -> Loop:
        """The nodes of the main loop: the longest with an atomic, or else the longest."""

        def rank(cycle: Loop) -> tuple[bool, int]:
            return any(self.graph[at].atomic for at in cycle), len(cycle)

        cycles = _joined(self.graph.loops_avoiding(self._marks))
        return max(sorted(cycles, key=min), key=rank, default=frozenset())

    @cached_property
    def loop(self) -> list[Instruction]:
        """The main loop's instructions, with those of the functions that it calls."""
        found = self._instructions(self.graph, self.cycle)
        return [instruction for instruction in found if not instruction.is_alignment]

    @cached_property
    def end_tests(self) -> frozenset[int]:
        """The nodes at which the main loop can end. A way out to an abort does not count."""
        graph = self.graph

        def can_end(at: int) -> bool:
            outside = graph.reached({*graph.nodes[at].successors} - self.cycle)
            return any(graph.nodes[other].can_finish for other in {at} | outside)

        return frozenset(filter(can_end, graph.exits(self.cycle)))

    @cached_property
    def call(self) -> CodeRegion:
        """One turn of the main loop. What it can repeat are the inner loops with no end test."""
        loops = self.graph.loops_avoiding(self._marks | self.end_tests)
        inner = [loop for loop in loops if loop <= self.cycle]
        return CodeRegion(
            Values(self.graph), self.cycle, inner, self.end_tests, is_one_operation=True
        )

    @cached_property
    def constructs(self) -> list[Construct]:
        return constructs_in(self.call)

    @cached_property
    def retried(self) -> list[Instruction]:
        """The instructions that one operation can repeat."""
        return self._instructions(self.graph, frozenset[int]().union(*self.call.loops))

    @cached_property
    def exits_early(self) -> bool:
        """Whether the main loop has atomics, and can also make a turn without one."""
        graph = self.graph
        depth = min((graph.nodes[at].depth for at in self.cycle), default=0)
        called = {at for at in self.cycle if graph.nodes[at].depth > depth}
        atomics = {at for at in self.cycle - called if graph[at].atomic}
        if not atomics:
            return False
        loops = graph.loops_avoiding(self._marks | atomics | called)
        return any(loop & self.end_tests for loop in loops)


def _joined(loops: Iterable[Loop]) -> list[Loop]:
    """With the loops that overlap made into one."""
    joined: list[Loop] = []
    for loop in loops:
        apart = [other for other in joined if other.isdisjoint(loop)]
        joined = [*apart, loop.union(*(other for other in joined if other not in apart))]
    return joined
