"""The threads that have stopped polling for now, and whether they would poll for ever."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from atomicbench.model.events import Event
from atomicbench.model.launch.threads import RunningThread

_PATIENCE = 32  # rounds with no write, after which a wait that counts its turns is taken for a wait


class Poll(NamedTuple):
    """A read that found what the same instruction had found before."""

    cell: Any
    event: Event
    address: int


class _Queue:
    """The threads that sleep on one cell.

    Whoever wrote something longest ago is woken first, which in a ticket lock is the next in line.
    """

    def __init__(self) -> None:
        self.heap: list[tuple[int, int, int, int, RunningThread]] = []
        self._found: Counter[int] = Counter()  # how many last found each value

    def add(self, thread: RunningThread, value: int) -> None:
        heapq.heappush(
            self.heap, (thread.wrote_at, thread.block.number, thread.number, value, thread)
        )
        self._found[value] += 1

    def take_one(self, value: int) -> RunningThread | None:
        """One that last found another value than this."""
        if self._found[value] == len(self.heap):
            return None
        passed = []
        while self.heap[0][3] == value:
            passed.append(heapq.heappop(self.heap))
        *_, found, thread = heapq.heappop(self.heap)
        self._found[found] -= 1
        for entry in passed:
            heapq.heappush(self.heap, entry)
        return thread


class Sleepers:
    def __init__(self) -> None:
        self.sleeping: dict[RunningThread, Poll | None] = {}  # None if it only ran for long
        self._by_cell: defaultdict[Any, _Queue] = defaultdict(_Queue)
        self._changes = -1  # of memory, at the last round
        self._rounds = 0  # in a row with no change
        self._earlier: list[object] = []  # the threads' states, at one of those rounds

    def add(self, thread: RunningThread) -> None:
        poll = self.sleeping[thread] = thread.polled
        thread.polled, thread.steps_awake = None, 0
        if poll:
            poll.cell.is_watched = True
            self._by_cell[poll.cell].add(thread, poll.cell.value)

    def wake_one(self, stirred: dict[Any, None]) -> RunningThread | None:
        """One whose cell now holds another value. Cells with none such leave `stirred`."""
        while stirred:
            cell = next(reversed(stirred))
            if thread := self._by_cell[cell].take_one(cell.value):
                del self.sleeping[thread]
                cell.is_watched = bool(self._by_cell[cell].heap)
                return thread
            del stirred[cell]
        return None

    def wake_all(self) -> list[RunningThread]:
        threads = list(self.sleeping)
        for cell in self._by_cell:
            cell.is_watched = False
        self.sleeping.clear()
        self._by_cell.clear()
        return threads

    def are_in_a_cycle(
        self, changes: int, live_threads: Callable[[], Iterable[RunningThread]]
    ) -> bool:
        """Whether all threads have come back to where they were, with no write on the way.

        It is asked once in each round. The states of every 2^n-th round are kept, which finds a
        cycle of any length.
        """
        if changes != self._changes:
            self._changes = changes
            self.forget_rounds()
            return False
        self._rounds += 1
        states: list[object] = [(t, t.code, t.registers, t.operands) for t in live_threads()]
        if states == self._earlier:
            return True
        if self._rounds.bit_count() == 1:
            self._earlier = states
        return False

    def forget_rounds(self) -> None:
        self._rounds, self._earlier = 0, []

    @property
    def have_long_polled(self) -> bool:
        return self._rounds >= _PATIENCE and any(self.sleeping.values())

    def polls(self) -> dict[RunningThread, Poll]:
        return {thread: poll for thread, poll in self.sleeping.items() if poll}
