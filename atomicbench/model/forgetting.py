"""Drops old writes from weak memory, so that a search meets the same states again, and ends.

A view counts a cell's writes, so every view changes when one is dropped or put in among them.
"""

from collections.abc import Callable

from atomicbench.model.events import DEVICE
from atomicbench.model.rules import Knowledge, PlaceViews
from atomicbench.model.views import (
    ENDED,
    HISTORY,
    Memory,
    Release,
    Releases,
    View,
    Write,
    merged,
    oldest_in,
    view_of,
)


def without_unreadable(memory: Memory) -> Memory:
    """Forget the writes that no thread may still read, so that more states are alike."""
    known_to_all = -1
    for own in memory.threads:
        known_to_all &= own.view
    cell = 0
    while known_to_all > 0:
        if count := oldest_in(known_to_all, 0):
            memory = without_oldest(memory, cell, count)
        known_to_all, cell = known_to_all >> HISTORY, cell + 1
    return memory


def without_oldest(memory: Memory, cell: int, count: int) -> Memory:
    """Drop a cell's first writes, and make every view count from the one that is then first."""
    histories = list(memory.histories)
    first, *rest = histories[cell][count:]
    for dropped in reversed(histories[cell][:count]):
        still_gives_values = dropped.mask & ~first.mask
        if dropped.releases and still_gives_values:
            releases = merged([*dropped.releases, *first.releases])
            first = Write(first.value, first.mask | dropped.mask, None, DEVICE, releases)
    histories[cell] = (first, *rest)
    field = view_of(cell, HISTORY)
    return _recounted(
        memory._replace(histories=tuple(histories)),
        field,
        lambda view: view & ~field | (view & field) >> count & field,
    )


def with_room_after(memory: Memory, cell: int, write: int) -> Memory:
    """Make every view count one more write after this one, which the caller then puts there."""

    def moved(view: View) -> View:
        oldest = oldest_in(view, cell)
        return view | view_of(cell, oldest + 1) if oldest > write else view

    return _recounted(memory, view_of(cell, HISTORY), moved)


def _recounted(memory: Memory, field: View, moved: Callable[[View], View]) -> Memory:
    """With `moved` applied to every view. It changes only the bits of `field`."""

    def moved_releases(releases: Releases) -> Releases:
        found = (Release(block, moved(near), moved(far)) for block, near, far in releases)
        return tuple(release for release in found if release.near)

    def moved_by_cell(views: tuple[PlaceViews[View], ...]) -> tuple[PlaceViews[View], ...]:
        if not views:
            return views
        found = (PlaceViews(at, moved(near), moved(far)) for at, near, far in views)
        return tuple(one for one in found if one.near or one.far)

    def moved_write(write: Write) -> Write:
        return write._replace(releases=moved_releases(write.releases)) if write.releases else write

    def moved_knowledge(own: Knowledge[View]) -> Knowledge[View]:
        if own is ENDED or not (own.view & field or own.pending):
            return own
        return Knowledge(
            moved(own.view),
            moved(own.fenced_near),
            moved(own.fenced_far),
            moved_by_cell(own.pending),
            moved_by_cell(own.released),
        )

    return memory._replace(
        histories=tuple(tuple(map(moved_write, history)) for history in memory.histories),
        threads=tuple(map(moved_knowledge, memory.threads)),
        sequential=moved_releases(memory.sequential),
    )
