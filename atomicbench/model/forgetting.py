"""Drops old writes from weak memory, so that a search meets the same states again, and ends."""

from atomicbench.model.events import DEVICE
from atomicbench.model.views import (
    ENDED,
    HISTORY,
    CellViews,
    Knowledge,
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
    field = view_of(cell, HISTORY)

    def moved(view: View) -> View:
        return view & ~field | (view & field) >> count & field

    def moved_releases(releases: Releases) -> Releases:
        found = (Release(block, moved(near), moved(far)) for block, near, far in releases)
        return tuple(release for release in found if release.near)

    def moved_by_cell(views: tuple[CellViews, ...]) -> tuple[CellViews, ...]:
        found = (CellViews(at, moved(near), moved(far)) for at, near, far in views)
        return tuple(one for one in found if one.near or one.far)

    def moved_write(write: Write) -> Write:
        if not write.releases:
            return write
        return Write(
            write.value, write.mask, write.writer, write.scope, moved_releases(write.releases)
        )

    def moved_knowledge(own: Knowledge) -> Knowledge:
        if own is ENDED or not (own.view & field or own.pending):
            return own
        return Knowledge(
            moved(own.view),
            moved_by_cell(own.pending),
            moved_by_cell(own.released),
            moved(own.fenced_near),
            moved(own.fenced_far),
        )

    histories = list(memory.histories)
    first, *rest = histories[cell][count:]
    for dropped in reversed(histories[cell][:count]):
        if (
            dropped.releases and dropped.mask & ~first.mask
        ):  # it still gives other bytes their value
            releases = merged([*dropped.releases, *first.releases])
            first = Write(first.value, first.mask | dropped.mask, None, DEVICE, releases)
    histories[cell] = (first, *rest)
    return Memory(
        tuple(tuple(map(moved_write, history)) for history in histories),
        tuple(map(moved_knowledge, memory.threads)),
        moved_releases(memory.sequential),
    )
