"""The rules of PTX's memory model, for both the search of a few threads and a whole launch.

A view is what a thread is ordered after, and `a | b` has all that is in either of two views. Each
runner has its own kind, since one must compare states and the other must scale. Neither decides
for itself what is atomic, what passes a view on, or what may be late.
"""

from typing import Generic, NamedTuple, Protocol, Self, TypeVar

from atomicbench.model.events import BLOCK, DEVICE, Access, Fence


class _Joinable(Protocol):
    def __or__(self, other: Self, /) -> Self: ...


V = TypeVar("V", bound=_Joinable)


class PlaceViews(NamedTuple, Generic[V]):
    """Views that belong to one place in memory, which any number may name."""

    place: int
    near: V  # within the thread's own block
    far: V  # beyond it


class Knowledge(NamedTuple, Generic[V]):
    """One thread's."""

    view: V
    fenced_near: V  # its view at its last releasing fence, which any later atomic releases
    fenced_far: V  # and at its last such fence of device scope
    pending: tuple[PlaceViews[V], ...] = ()  # what its reads would let a later acquire take up
    released: tuple[
        PlaceViews[V], ...
    ] = ()  # a release also covers its later atomics on that place


def covers(scope: str | None, is_same_block: bool) -> bool:
    """Whether one thread's access or fence of this scope reaches another thread."""
    return scope == DEVICE or (scope == BLOCK and is_same_block)


def are_morally_strong(scope: str | None, other_scope: str | None, is_same_block: bool) -> bool:
    """PTX's term for accesses by two threads that are atomic with respect to each other.

    Only between those can a release reach an acquire, or a wait be sure to end. Any other two
    accesses to one place are a data race if one writes and nothing orders them.
    """
    return covers(scope, is_same_block) and covers(other_scope, is_same_block)


def can_release(access: Access) -> bool:
    """Whether it ends a release pattern, and so passes on what an earlier fence released."""
    return access.write is not None and access.scope is not None


def can_acquire(access: Access) -> bool:
    """Whether it starts an acquire pattern, so that a later fence takes up what it read."""
    return access.reads and access.returns and access.scope is not None


def may_land_late(access: Access) -> bool:
    """Whether its thread may go on before this atomic or volatile write has taken effect.

    It must have landed when a thread that is ordered after it touches the same place.
    """
    needs_answer = access.reads and not access.is_unused
    return can_release(access) and not needs_answer and not access.acquires


def after_read(own: Knowledge[V], access: Access, place: int, near: V, far: V) -> Knowledge[V]:
    """The write that it read released `near` from the thread's block and `far` from the others.

    Both are empty unless the read and the write are morally strong.
    """
    if can_acquire(access) and own.view | near | far != own.view:
        own = own._replace(pending=_joined(own.pending, place, near, far))
    if access.acquires and own.pending:
        view = acquired(own, access.scope, place)
        pending = tuple(one for one in own.pending if view | one.near | one.far != view)
        own = own._replace(view=view, pending=pending)
    return own


def after_write(own: Knowledge[V], access: Access, place: int) -> tuple[Knowledge[V], V, V]:
    """Also returns what a write that `can_release` releases to its own block, and to the others.

    An atomic also passes on all that came with the write which it read, if they are morally strong.
    """
    near, far = own.fenced_near, own.fenced_far
    if access.releases:
        released_far = own.view if access.scope == DEVICE else far
        own = own._replace(released=_joined(own.released, place, own.view, released_far))
    for one in own.released:
        if one.place == place:
            near, far = one.near | near, one.far | far
    return own, near, far


def after_fence(own: Knowledge[V], fence: Fence, near: V, far: V) -> Knowledge[V]:
    """Earlier `fence.sc` instructions published `near` in the thread's block and `far` in others.

    If this is one too, it then publishes the thread's new view, as far as its scope reaches.
    """
    view = acquired(own, fence.scope) if fence.acquires else own.view
    if fence.is_sequential:
        view = view | near | far if fence.scope == DEVICE else view | near
    pending = () if fence.acquires and fence.scope == DEVICE else own.pending
    fenced_near = view if fence.releases else own.fenced_near
    fenced_far = view if fence.releases and fence.scope == DEVICE else own.fenced_far
    return Knowledge(view, fenced_near, fenced_far, pending, own.released)


def acquired(own: Knowledge[V], scope: str | None, place: int | None = None) -> V:
    """The thread's view after it acquires from its reads of one place, or of all."""
    view = own.view
    for pending in own.pending:
        if place in (None, pending.place):
            view = view | pending.near | pending.far if scope == DEVICE else view | pending.near
    return view


def _joined(
    views: tuple[PlaceViews[V], ...], place: int, near: V, far: V
) -> tuple[PlaceViews[V], ...]:
    by_place = {one.place: one for one in views}
    if earlier := by_place.get(place):
        near, far = near | earlier.near, far | earlier.far
    by_place[place] = PlaceViews(place, near, far)
    return tuple(by_place[place] for place in sorted(by_place))
