"""What one call of a backend's function can do: the paths through one turn of the timed loop."""

from collections.abc import Collection, Iterable

from atomicbench.machine_code.classifier.mechanisms import Construct
from atomicbench.machine_code.flow import Listing
from atomicbench.machine_code.instruction import Instruction

MAX_STATES = 200_000  # past this, the paths are too many to follow


def atomics_per_turn(listing: Listing) -> int | None:
    """The most atomics that one turn of the loop issues if it need not try again.

    Branches that exclude each other count once, and so does a retry whose first try was written
    out, as compilers like to do.
    """
    retried_kinds = {i.atomic.kind for i in listing.retried if i.atomic}
    tries, others = [], []
    for met in _atomics_on_each_path(listing):
        atomics = filter(None, (listing.graph[at].atomic for at in met))
        retryable = sum(atomic.kind in retried_kinds for atomic in atomics)
        others.append(len(met) - retryable)
        if retryable:
            tries.append(retryable)
    return max(others, default=0) + min(tries, default=0) or None


def _atomics_on_each_path(listing: Listing) -> set[frozenset[int]]:
    """The paths lead from one test for the loop's end to the next."""
    graph = listing.graph
    guards = {instruction.guard for instruction in listing.loop if instruction.atomic}

    def onward(at: int, met: frozenset[int]) -> set[tuple[int, frozenset[int]]]:
        return {(other, met) for other in graph.nodes[at].successors if other in listing.cycle}

    pending = [state for test in listing.end_tests for state in onward(test, frozenset())]
    seen, final = set(pending), set()
    while pending:
        at, met = pending.pop()
        guard = graph[at].guard
        is_else_branch = guard.startswith("!") and guard[1:] in guards
        if graph[at].atomic and not is_else_branch:
            met |= {at}
        if at in listing.end_tests:
            final.add(met)
            continue
        states = onward(at, met) - seen
        pending += states
        seen |= states
        if len(seen) > MAX_STATES:
            return set()
    return final


def writes_only_its_slot(listing: Listing) -> bool:
    """Whether a call writes one address at most. Triton passes values through shared memory."""
    graph, address = listing.graph, listing.call.values.address
    writes = (at for at in listing.cycle if graph[at].writes_memory)
    return len({address(at) for at in writes if listing.shared or graph[at].stem != "STS"}) <= 1


def lock_orders(listing: Listing) -> list[str] | None:
    """Which of `acquire` and `release` every lock has on every path, and in the right place.

    None if no lock is seen to guard an access: a library's, or one that is the slot itself.
    """
    locks = (construct for construct in listing.constructs if construct.mechanism == "lock")
    found = [orders for lock in locks if (orders := _orders_of(listing, lock)) is not None]
    return sorted(set.intersection(*found)) if found else None


def _orders_of(listing: Listing, lock: Construct) -> set[str] | None:
    graph, call = listing.graph, listing.call
    if not graph[lock.main].atomic:
        return None
    releases = {*lock.releases} or _last_writes(listing, lock)
    if not (guarded := _guarded(listing, lock, releases)):
        return None
    in_one_block = listing.shared or all(
        i.atomic.scope == "block" for i in listing.loop if i.atomic
    )

    def can_pass(starts: Iterable[int], ends: Collection[int], order: str) -> bool:
        """Whether a path leads from a start to an end with no such order after the start."""

        def provides(at: int) -> bool:
            return order in graph[at].orders and (in_one_block or not _is_for_one_block(graph[at]))

        # An access acquires for what follows it, and releases for what came before it.
        if order == "acquire":
            starts = [at for at in starts if not provides(at)]
        else:
            ends = {at for at in ends if not provides(at)}

        def stops(at: int) -> bool:
            return at in releases or (provides(at) and bool(graph[at].fence))

        return any(not call.after(start, stops).isdisjoint(ends) for start in starts)

    orders = set()
    if not can_pass(_entries(listing, lock), guarded, "acquire"):
        orders.add("acquire")
    if not can_pass(guarded, releases, "release"):
        orders.add("release")
    return orders


def _entries(listing: Listing, lock: Construct) -> list[int]:
    """The reads by which a thread finds that it has the lock."""
    graph, values = listing.graph, listing.call.values
    if lock.poll is not None:
        return [lock.poll]
    atomic = graph[lock.main].atomic
    if atomic and atomic.kind == "reserved":  # the load before a store-conditional
        address = values.address(lock.main)
        return [at for at in lock.loop if graph[at].loads and values.address(at) == address]
    return [lock.main, *lock.attempts]


def _last_writes(listing: Listing, lock: Construct) -> set[int]:
    """They stand in for a release that was not found by its address."""
    call = listing.call
    writes = set(filter(call.changes_memory, call.after(lock.main))) - {lock.main}
    return {at for at in writes if call.after(at, lock.main.__eq__).isdisjoint(writes - {at})}


def _guarded(listing: Listing, lock: Construct, releases: set[int]) -> set[int]:
    """The accesses to the data: its writes and the reads of what they write, or else all reads."""
    graph, call, address = listing.graph, listing.call, listing.call.values.address
    own = {address(at) for at in (lock.main, *lock.others, *releases)}
    inside = {
        at
        for at in call.after(lock.main, releases.__contains__)
        if (graph[at].loads or graph[at].writes_memory) and address(at) not in own
    }
    # What can lead back to the attempt with no release is a part of the wait.
    inside -= {at for at in inside if lock.main in call.after(at, releases.__contains__)}
    written = {address(at) for at in inside if call.changes_memory(at)}
    return {at for at in inside if address(at) in written} or inside


def _is_for_one_block(instruction: Instruction) -> bool:
    if instruction.fence:
        return instruction.fence.endswith((".CTA", ".SM"))
    touches = instruction.atomic or instruction.access
    return bool(touches and touches.scope == "block")
