"""What one call of a backend's function can do: the paths through one turn of the timed loop."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from atomicbench.machine_code.flow import Instruction, Listing

MAX_STATES = 200_000  # past this, the paths are too many to follow
MAX_CALL_DEPTH = 8

State = TypeVar("State", bound=Hashable)


class _Place(NamedTuple):
    """An instruction, told apart by the calls that led to it."""

    at: int
    callers: tuple[int, ...] = ()


def atomics_per_turn(listing: Listing) -> int | None:
    """The most atomics that one turn of the loop issues if it need not try again.

    Branches that exclude each other count once, and so does a retry whose first try was written
    out, as compilers like to do.
    """
    retried_kinds = {i.atomic.kind for i in listing.retried if i.atomic}
    guards = {_guard(i) for i in listing.loop if i.atomic}

    def step(met: frozenset[_Place], place: _Place) -> frozenset[_Place]:
        instruction = listing.instructions[place.at]
        guard = _guard(instruction)
        is_else_branch = guard.startswith("@!") and guard.replace("!", "") in guards
        return met | {place} if instruction.atomic and not is_else_branch else met

    tries, others = [], []
    for met in _final_states(listing, frozenset[_Place](), step):
        atomics = filter(None, (listing.instructions[place.at].atomic for place in met))
        retryable = sum(atomic.kind in retried_kinds for atomic in atomics)
        others.append(len(met) - retryable)
        if retryable:
            tries.append(retryable)
    return max(others, default=0) + min(tries, default=0) or None


def _guard(instruction: Instruction) -> str:
    """The predicate under which a GPU's instruction runs, such as `@!P0`."""
    return instruction.text.split()[0] if instruction.text.startswith("@") else ""


@dataclass(frozen=True)
class _LockUse:
    """How far a path has come: it takes the lock, stores to the slot, and writes to unlock."""

    lock: _Place | None = None  # its first atomic
    acquired: bool = False  # between that and the first store
    stored: bool = False
    fenced_since_store: bool = False
    released: bool | None = None  # before its last write; None until it has one


def lock_orders(listing: Listing) -> list[str] | None:
    """Which of `acquire` and `release` a lock has on every path, and in the right place.

    None if no path shows a lock that is taken, a plain store, and then an unlock.
    """
    in_one_block = any(i.stores and i.opcode.startswith("STS") for i in listing.loop) or all(
        i.atomic.scope == "block" for i in listing.loop if i.atomic
    )

    def step(use: _LockUse, place: _Place) -> _LockUse | None:
        instruction = listing.instructions[place.at]
        orders = instruction.orders if in_one_block or not _is_for_one_block(instruction) else ()
        if not use.stored:
            if instruction.atomic and not use.lock:
                use = replace(use, lock=place)
            if use.lock and instruction.stores:
                return replace(use, stored=True)
            return replace(use, acquired=True) if use.lock and "acquire" in orders else use
        if place == use.lock:  # a flag keeps it from going round again, which we cannot see
            return None
        fenced = use.fenced_since_store or "release" in orders
        if instruction.atomic:
            return replace(use, released=fenced, fenced_since_store=fenced)
        if instruction.stores:
            return replace(use, released=fenced, fenced_since_store=False)
        return replace(use, fenced_since_store=fenced)

    whole = [use for use in _final_states(listing, _LockUse(), step) if use.released is not None]
    if not whole:
        return None
    found = []
    if all(use.acquired for use in whole):
        found.append("acquire")
    if all(use.released for use in whole):
        found.append("release")
    return found


def _is_for_one_block(instruction: Instruction) -> bool:
    if instruction.fence:
        return instruction.fence.endswith((".CTA", ".SM"))
    touches = instruction.atomic or instruction.access
    return bool(touches and touches.scope == "block")


def _final_states(
    listing: Listing, first: State, step: Callable[[State, _Place], State | None]
) -> set[State]:
    """Follow every path from one test for the loop's end to the next, carrying a state along.

    `step` gives the state after an instruction, or None to drop the path.
    """
    starts = (place for test in listing.end_tests for place in _next_places(listing, _Place(test)))
    pending = [(place, first) for place in starts]
    seen, final = set(pending), set()
    while pending:
        place, before = pending.pop()
        state = step(before, place)
        if state is None:
            continue
        if place.at in listing.end_tests:
            final.add(state)
            continue
        onward = {(following, state) for following in _next_places(listing, place)} - seen
        pending += onward
        seen |= onward
        if len(seen) > MAX_STATES:
            return set()
    return final


def _next_places(listing: Listing, place: _Place) -> Iterator[_Place]:
    instruction = listing.instructions[place.at]
    if instruction.calls and len(place.callers) < MAX_CALL_DEPTH:
        yield from (_Place(callee, (*place.callers, place.at)) for callee in instruction.calls)
        if not _guard(instruction):
            return
    yield from _successors(listing, place)
    if instruction.returns and place.callers:
        yield from _successors(listing, _Place(place.callers[-1], place.callers[:-1]))


def _successors(listing: Listing, place: _Place) -> Iterator[_Place]:
    for at in listing.instructions[place.at].successors:
        if at in listing.cycle or (place.callers and at < len(listing.instructions)):
            yield _Place(at, place.callers)
