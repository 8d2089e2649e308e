"""Every step of one launch. It is kept only when a schedule is run again to explain a fault."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from atomicbench.model.events import Access, Event, Meeting
from atomicbench.model.launch.cells import Cell, LandedWrite
from atomicbench.model.launch.threads import Barrier, RunningThread

Graph = Mapping[int, Sequence[int]]  # from the time of each step, to those that must follow it


class TracedStep(NamedTuple):
    time: int  # the threads that meet have a step each, with one time
    thread: RunningThread
    event: Event
    address: int
    met_at: int  # the time of its block's last whole barrier


class Trace:
    def __init__(self) -> None:
        self.steps: list[TracedStep] = []
        self.steps_of: defaultdict[RunningThread, list[TracedStep]] = defaultdict(list)
        self._writes: defaultdict[Cell, list[int]] = defaultdict(list)  # times, as they landed
        # By a step's time: a cell, and how many of its writes a read saw or a write came to be.
        self.read_at: dict[int, tuple[Cell, int]] = {}
        self.written_at: dict[int, tuple[Cell, int]] = {}
        self._reads: list[tuple[TracedStep, Cell, int]] = []
        self._missed: list[
            tuple[int, TracedStep]
        ] = []  # a write that had been made, and who missed it
        self._arrivals: defaultdict[Barrier, list[int]] = defaultdict(list)
        self._handovers: list[tuple[int, int]] = []  # from a `bar.arrive` to its barrier's end

    def add(self, thread: RunningThread, time: int, event: Event, address: int = 0) -> None:
        self.steps.append(TracedStep(time, thread, event, address, thread.block.met_at))
        self.steps_of[thread].append(self.steps[-1])

    def add_meeting(
        self, threads: Sequence[RunningThread], time: int, barrier: Barrier | None
    ) -> None:
        for thread in threads:
            assert isinstance(thread.event, Meeting)
            self.add(thread, time, thread.event)
        meeting = threads[0].event
        assert isinstance(meeting, Meeting)
        if barrier and meeting.waits:
            self._handovers += [(arrival, time) for arrival in self._arrivals.pop(barrier, [])]
        elif barrier:
            self._arrivals[barrier].append(time)

    def add_read(self, cell: Cell, write: LandedWrite | None) -> None:
        """The last step has read this write, or else the cell's first value."""
        step, count, later = self.steps[-1], len(self._writes[cell]), cell.last
        while later and later is not write:
            self._missed.append((later.time, step))
            later, count = later.before, count - 1
        self._missed += [(touch[1], step) for touch, _ in cell.late or ()]
        self.read_at[step.time] = cell, count
        self._reads.append((step, cell, count))

    def add_write(self, cell: Cell, write: LandedWrite) -> None:
        self._writes[cell].append(write.time)
        self.written_at[write.time] = cell, len(self._writes[cell])
        if write.time == self.steps[-1].time and not write.access.reads:
            self._missed += [(touch[1], self.steps[-1]) for touch, _ in cell.late or ()]

    def step_at(self, time: int) -> TracedStep:
        return self.steps[bisect_left(self.steps, time, key=lambda step: step.time)]

    def steps_after(self, time: int) -> list[TracedStep]:
        return self.steps[bisect_left(self.steps, time + 1, key=lambda step: step.time) :]

    def impossible_misses(
        self, waits: Collection[Access]
    ) -> Iterator[tuple[TracedStep, TracedStep]]:
        """Each write, and a step that missed it, which no interleaving of the threads explains.

        There is one just if the steps cannot be put in an order in which every read sees the
        latest write. A wait may be stale for a while, since it only goes round again.
        """
        component = _strong_components(self._graph(waits))
        for time, step in self._missed:
            if step.event not in waits and component[time] == component[step.time]:
                yield self.step_at(time), step

    def _graph(self, waits: Collection[Access]) -> Graph:
        graph: dict[int, list[int]] = {step.time: [] for step in self.steps}
        last: dict[RunningThread, int] = {}
        edges = list(self._handovers)
        for step in self.steps:
            if step.thread in last:
                edges.append((last[step.thread], step.time))
            last[step.thread] = step.time
        for times in self._writes.values():
            edges += pairwise(times)
        for step, cell, count in self._reads:
            times = self._writes[cell]
            if count:
                edges.append((times[count - 1], step.time))
            if count < len(times) and step.event not in waits:
                edges.append((step.time, times[count]))
        for earlier, later in edges:
            graph[earlier].append(later)
        return graph


def _strong_components(graph: Graph) -> dict[int, int]:
    """For each node, one that stands for all those on a cycle with it, by Kosaraju's method."""
    finished, visited = [], set()
    backwards: defaultdict[int, list[int]] = defaultdict(list)
    for root in graph:
        path = [] if root in visited else [(root, iter(graph[root]))]
        visited.add(root)
        while path:
            node, onward = path[-1]
            if (following := next(onward, None)) is None:
                finished.append(path.pop()[0])
                continue
            backwards[following].append(node)
            if following not in visited:
                visited.add(following)
                path.append((following, iter(graph[following])))
    component: dict[int, int] = {}
    for root in reversed(finished):
        pending = [root]
        while pending:
            if (node := pending.pop()) not in component:
                component[node] = root
                pending += backwards[node]
    return component
