"""Where a thread lets all the others go first, so that a `fence.sc` orders as little as it can."""

from collections.abc import Collection

from atomicbench.model.events import Event, Fence
from atomicbench.model.launch.threads import RunningThread
from atomicbench.model.launch.views import NOTHING, View


class Stalls:
    """A thread stalls at a fence that follows a write, and at a read that follows a fence.

    It stalls at no further read until it has written, since it is then only waiting.
    """

    def __init__(self, events: Collection[Event]) -> None:
        self._events = events
        self._wrote_at: dict[RunningThread, int] = {}  # when it last stalled
        self._at_read: dict[RunningThread, tuple[View, int]] = {}  # its view and `wrote_at` then

    def holds(self, thread: RunningThread, event: Event) -> bool:
        if event not in self._events:
            return False
        if isinstance(event, Fence):
            return thread.wrote_at > self._wrote_at.get(thread, 0)
        view, wrote_at = self._at_read.get(thread, (NOTHING, -1))
        return thread.knowledge.view is not view and thread.wrote_at > wrote_at

    def note(self, thread: RunningThread, event: Event) -> None:
        self._wrote_at[thread] = thread.wrote_at
        if not isinstance(event, Fence):
            self._at_read[thread] = thread.knowledge.view, thread.wrote_at
