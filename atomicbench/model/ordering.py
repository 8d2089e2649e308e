"""How releases, acquires and fences pass on what a thread knows, as the PTX manual has it.

A view is a set of bits, so `a | b` has all that is known in either of two views. What a bit stands
for is up to the runner. A place is any number that names one location in memory.
"""

from collections.abc import Iterable
from typing import NamedTuple

from atomicbench.model.events import DEVICE, Access, Fence

View = int


class Release(NamedTuple):
    """What the threads of one block have released."""

    block: int
    near: View  # for that block
    far: View  # for the others


Releases = tuple[Release, ...]


class PlaceViews(NamedTuple):
    """Views that belong to one place: one for the thread's own block, and one beyond it."""

    place: int
    near: View
    far: View


class Knowledge(NamedTuple):
    """One thread's."""

    view: View = 0
    pending: tuple[PlaceViews, ...] = ()  # what its relaxed reads would let a later acquire take up
    released: tuple[PlaceViews, ...] = ()  # a release also covers its later atomics on that place
    fenced_near: View = 0  # its view at its last releasing fence, which any later atomic releases
    fenced_far: View = 0  # and at its last such fence of device scope


def merged(releases: Iterable[Release]) -> Releases:
    by_block: dict[int, Release] = {}
    for block, near, far in releases:
        if earlier := by_block.get(block):
            near, far = near | earlier.near, far | earlier.far
        if near:
            by_block[block] = Release(block, near, far)
    return tuple(sorted(by_block.values()))


def after_read(
    own: Knowledge, block: int, access: Access, place: int, releases: Releases
) -> Knowledge:
    """`releases` came with the write that it read. There are none unless the two are strong."""
    if releases and access.returns:
        near, far = _offered(releases, block)
        if (near | far) & ~own.view:
            own = own._replace(pending=_joined(own.pending, place, near, far))
    if access.acquires and own.pending:
        view = acquired(own, access.scope, place)
        pending = tuple(one for one in own.pending if (one.near | one.far) & ~view)
        own = own._replace(view=view, pending=pending)
    return own


def after_write(
    own: Knowledge, block: int, access: Access, place: int, inherited: Releases
) -> tuple[Knowledge, Releases]:
    """Also returns what the write releases. An atomic passes on the `inherited`, which it read."""
    releases = list(inherited)
    if access.scope:
        releases.append(Release(block, own.fenced_near, own.fenced_far))
        if access.releases:
            _, near, far = _release(block, own.view, access.scope)
            own = own._replace(released=_joined(own.released, place, near, far))
        releases += [Release(block, near, far) for at, near, far in own.released if at == place]
    return own, merged(releases)


def after_fence(
    own: Knowledge, block: int, fence: Fence, sequential: Releases
) -> tuple[Knowledge, Releases]:
    """`sequential` is what earlier `fence.sc` instructions published. It is returned, updated."""
    view = acquired(own, fence.scope) if fence.acquires else own.view
    if fence.is_sequential:
        near, far = _offered(sequential, block)
        view |= near | far if fence.scope == DEVICE else near
        sequential = merged([*sequential, _release(block, view, fence.scope)])
    own = own._replace(view=view)
    if fence.acquires and fence.scope == DEVICE:
        own = own._replace(pending=())
    if fence.releases:
        far = view if fence.scope == DEVICE else own.fenced_far
        own = own._replace(fenced_near=view, fenced_far=far)
    return own, sequential


def acquired(own: Knowledge, scope: str | None, place: int | None = None) -> View:
    """The thread's view after it acquires from its reads of one place, or of all."""
    view = own.view
    for pending in own.pending:
        if place in (None, pending.place):
            view |= pending.near | pending.far if scope == DEVICE else pending.near
    return view


def _release(block: int, view: View, scope: str | None) -> Release:
    return Release(block, view, view if scope == DEVICE else 0)


def _offered(releases: Releases, block: int) -> tuple[View, View]:
    """What an acquire of block scope takes up, and what one of device scope adds to that."""
    near = far = 0
    for release in releases:
        if release.block == block:
            near |= release.near
        else:
            far |= release.far
    return near, far


def _joined(
    views: tuple[PlaceViews, ...], place: int, near: View, far: View
) -> tuple[PlaceViews, ...]:
    by_place = {one.place: one for one in views}
    if earlier := by_place.get(place):
        near, far = near | earlier.near, far | earlier.far
    by_place[place] = PlaceViews(place, near, far)
    return tuple(sorted(by_place.values()))
