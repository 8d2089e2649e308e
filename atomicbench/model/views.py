"""The state of weak memory: each cell's last writes, and what each thread knows of them."""

from collections.abc import Iterable
from typing import NamedTuple

CELL_BYTES = 16
HISTORY = 8  # writes that a cell keeps
WHOLE_CELL = (1 << 8 * CELL_BYTES) - 1

# A view has HISTORY bits for each cell, of which the lowest n are set if write n is the oldest
# that may be read. So `a | b` has all that is known in either of two views.
View = int


class Release(NamedTuple):
    """What the threads of one block have released."""

    block: int
    near: View  # for that block
    far: View  # for the others


Releases = tuple[Release, ...]


class Who(NamedTuple):
    thread: int
    block: int


class Write(NamedTuple):
    value: int  # the whole cell afterwards
    mask: int  # the bits that it wrote
    writer: Who | None  # None for a cell's first value, which every thread has seen
    scope: str | None
    releases: Releases = ()


class CellViews(NamedTuple):
    """Views that belong to one cell: one for the thread's own block, and one beyond it."""

    cell: int
    near: View
    far: View


class Knowledge(NamedTuple):
    view: View = 0
    pending: tuple[CellViews, ...] = ()  # what its relaxed reads would let a later acquire take up
    released: tuple[CellViews, ...] = ()  # a release also covers its later atomics on that cell
    fenced_near: View = 0  # its view at its last releasing fence, which any later atomic releases
    fenced_far: View = 0  # and at its last such fence of device scope


ENDED = Knowledge(view=-1)  # it will read nothing, so it keeps no write alive


class Memory(NamedTuple):
    histories: tuple[tuple[Write, ...], ...]  # by cell. One that is missing or empty is unwritten.
    threads: tuple[Knowledge, ...]
    sequential: Releases = ()  # by the `fence.sc` instructions so far


def oldest_in(view: View, cell: int) -> int:
    return (view >> HISTORY * cell & (1 << HISTORY) - 1).bit_length()


def view_of(cell: int, write: int) -> View:
    return (1 << write) - 1 << HISTORY * cell


def merged(releases: Iterable[Release]) -> Releases:
    by_block: dict[int, Release] = {}
    for block, near, far in releases:
        if earlier := by_block.get(block):
            near, far = near | earlier.near, far | earlier.far
        if near:
            by_block[block] = Release(block, near, far)
    return tuple(sorted(by_block.values()))
