"""The rules of PTX's memory model, for both the search of a few threads and a whole launch.

The two keep different records, since one must compare states and the other must scale. Neither
decides for itself what is atomic, what orders, or what may be late.
"""

from atomicbench.model.events import BLOCK, DEVICE, Access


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
