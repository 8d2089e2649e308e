"""The reads of late atomics, from which a fence acquires although their answers are unused.

Such an atomic may stay in flight past its thread's fence. That fence cannot acquire again, so from
then on a write may land before the atomic only if it releases nothing that the fence did not know.
"""

from collections import defaultdict

from atomicbench.model.events import DEVICE, Access, Fence
from atomicbench.model.launch.cells import Cell
from atomicbench.model.launch.ordering import Offer
from atomicbench.model.launch.threads import RunningThread
from atomicbench.model.launch.views import View

Reads = dict[int, tuple[Access, Cell]]  # by the time of the atomic


class LateReads:
    def __init__(self) -> None:
        # By thread: those that no fence has followed, and those that only one of block scope has.
        self._unfenced: defaultdict[RunningThread, Reads] = defaultdict(dict)
        self._block_fenced: defaultdict[RunningThread, Reads] = defaultdict(dict)
        # By time: the thread's view after its next fence, and after its next one of device scope.
        self._near: dict[int, View] = {}
        self._far: dict[int, View] = {}

    def add(self, thread: RunningThread, time: int, access: Access, cell: Cell) -> None:
        self._unfenced[thread][time] = access, cell

    def remove(self, thread: RunningThread, time: int) -> bool:
        """The atomic lands. Returns whether its thread has yet to acquire all that it reads."""
        self._near.pop(time, None)
        self._far.pop(time, None)
        kept = self._unfenced.get(thread), self._block_fenced.get(thread)
        return any(reads.pop(time, None) for reads in kept if reads)

    def end(self, thread: RunningThread) -> None:
        self._unfenced.pop(thread, None)
        self._block_fenced.pop(thread, None)

    def reached_by(self, thread: RunningThread, fence: Fence) -> Reads:
        """Those from which this fence can acquire more than earlier ones could."""
        reads = self._block_fenced.get(thread, {}) if fence.scope == DEVICE else {}
        return reads | self._unfenced.get(thread, {})

    def note_fence(self, thread: RunningThread, fence: Fence) -> None:
        """The thread has acquired from all that the fence reaches."""
        unfenced, view = self._unfenced.pop(thread, {}), thread.knowledge.view
        self._near.update(dict.fromkeys(unfenced, view))
        if fence.scope == DEVICE:
            self._far.update(dict.fromkeys(unfenced | self._block_fenced.pop(thread, {}), view))
        else:
            self._block_fenced[thread].update(unfenced)

    def is_fenced(self, time: int) -> bool:
        return time in self._near

    def views_of(self, time: int) -> tuple[View, View | None]:
        return self._near[time], self._far.get(time)


def is_news(
    offer: Offer | None, is_same_block: bool, near_view: View, far_view: View | None
) -> bool:
    """Whether fences that left these views would have learnt more from a write with this offer."""
    if not offer:
        return False
    if is_same_block:
        return not near_view.includes(offer[0])
    return far_view is not None and not far_view.includes(offer[1])
