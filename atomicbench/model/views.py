"""The state of weak memory: each cell's last writes, and what each thread knows of them."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from atomicbench.model.rules import Knowledge

HISTORY = 8  # writes that a cell keeps
WHOLE_CELL = -1  # as a mask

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


class Tie(IntEnum):
    """What hangs on the value that a write replaced, which decides what may yet land before it."""

    NOTHING = 0  # a store
    RELEASES = 1  # an exchange whose result is unused, which may still acquire and pass them on
    NEW_VALUE = 2  # any other atomic whose result is unused
    THREAD = 3  # an atomic whose result is used


class Write(NamedTuple):
    value: int  # the whole cell afterwards
    mask: int  # the bits that it wrote
    writer: Who | None  # None for a cell's first value, which every thread has seen
    scope: str | None
    releases: Releases = ()
    tie: Tie = Tie.NOTHING


NEW: Knowledge[View] = Knowledge(0, 0, 0)
ENDED: Knowledge[View] = Knowledge(-1, 0, 0)  # it will read nothing, so it keeps no write alive


class Memory(NamedTuple):
    histories: tuple[tuple[Write, ...], ...]  # by cell. One that is missing or empty is unwritten.
    threads: tuple[Knowledge[View], ...]
    sequential: Releases = ()  # the writes that earlier `fence.sc` instructions published
    # A bit for each thread. Views cannot tell these, since they forget what all threads know.
    begun: int = 0  # it has made an access
    has_released: int = 0  # and has then made a release or a releasing fence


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


def offered(releases: Releases, who: Who) -> tuple[View, View]:
    """What an acquire of block scope takes up, and what one of device scope adds to that."""
    near = far = 0
    for release in releases:
        if release.block == who.block:
            near |= release.near
        else:
            far |= release.far
    return near, far
