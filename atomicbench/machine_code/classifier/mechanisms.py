"""What atomic instructions add up to: CAS loops, locks, or single operations."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from atomicbench.machine_code.classifier import fences
from atomicbench.machine_code.classifier.cas_loop import CasLoop, Update
from atomicbench.machine_code.classifier.region import CodeRegion
from atomicbench.machine_code.classifier.updates import update_of
from atomicbench.machine_code.graph import Loop
from atomicbench.machine_code.instruction import SWAPS

_CAN_LOCK = (*SWAPS, "exchange", "or", "and")
NO_RELEASE = "it waits as a lock does, but its release was not found"
UNCLEAR_RETRY = "it is retried on one slot, but is neither a CAS loop nor a lock of a known form"


@dataclass
class Construct:
    """Instructions that together are one operation of the source."""

    main: int
    mechanism: str | None
    releases: list[int] = field(default_factory=list)  # of a lock
    poll: int | None = None  # the read that waits for a ticket
    attempts: list[int] = field(default_factory=list)  # copies of `main`, before its loop
    loop: Loop = frozenset()  # that it is retried in
    update: Update | None = None  # what a CAS loop does, if that is understood in full
    note: str | None = None
    fences: set[int] = field(default_factory=set)

    @property
    def others(self) -> list[int]:
        return [*([] if self.poll is None else [self.poll]), *self.releases, *self.attempts]


def constructs_in(region: CodeRegion) -> list[Construct]:
    """Every atomic instruction that can run is in one of them."""
    graph = region.graph
    atomics = sorted(at for at in region.nodes if graph[at].atomic)
    retried = [found for at in atomics if (found := _retried(region, at))]
    single = sorted({*atomics} - {construct.main for construct in retried})
    for construct in retried:
        construct.attempts = [at for at in single if _is_first_attempt(region, at, construct)]
    constructs = retried + [Construct(at, "native") for at in single]
    constructs = [_as_ticket_lock(region, construct) or construct for construct in constructs]
    constructs += [Construct(at, "lock") for at in region.nodes if graph[at].locks]
    # A part of a lock or of a loop is not listed again on its own.
    parts = {at for construct in constructs for at in construct.others}
    constructs = [construct for construct in constructs if construct.main not in parts]
    _forget_partial_updates(region, constructs)
    _share_out_fences(region, constructs)
    return sorted(constructs, key=lambda construct: construct.main)


def _retried(region: CodeRegion, at: int) -> Construct | None:
    """The construct of an atomic that is repeated on one slot until its result is the right one."""
    values, instruction = region.values, region.graph[at]
    assert instruction.atomic
    is_swap, around = instruction.atomic.kind in SWAPS, region.loops_around(at)
    if not (around and instruction.writes):
        return None
    if "CAST" in instruction.modifiers:
        # Only ptxas uses this form, for an operation that the memory lacks.
        update = update_of(CasLoop(region, at, around[0]))
        return Construct(at, "cas-loop", loop=around[0], update=update)

    loops = [loop for loop in around if at in values.deciders(loop)]
    if region.is_one_operation:
        loops = on_one_slot = loops or (around if is_swap else [])
    else:
        on_one_slot = [loop for loop in loops if values.is_fixed(at, instruction.address, loop)]
    if not loops or loops[0] not in on_one_slot or region.adds_nothing(at):
        return None
    # A hash table tries one slot until it is taken, and then moves on to the next.
    loop, probes = loops[0], len(on_one_slot) < len(loops)
    expects_the_same = instruction.expected and values.is_fixed(at, instruction.expected, loop)
    if is_swap and not (expects_the_same and values.is_fixed(at, instruction.stored, loop)):
        return _following_the_slot(region, at, loop, probes)
    return _repeating_itself(region, at, loop, probes)


def _following_the_slot(region: CodeRegion, at: int, loop: Loop, probes: bool) -> Construct | None:
    """A swap whose operands change from turn to turn. Most are CAS loops."""
    values, stored = region.values, region.graph[at].stored
    cas_loop = CasLoop(region, at, loop)
    if update := update_of(cas_loop):
        return Construct(at, "cas-loop", loop=loop, update=update)
    releases = _writes_after(region, at, at)
    is_blind = not cas_loop.depends_on_slot(at, stored)
    if is_blind and values.is_constant(at, stored) and (releases or region.is_one_operation):
        return _lock(at, releases, loop)
    # It sets a bit or a count in the word that it found, writes elsewhere, and then undoes that.
    # In a whole kernel, a later swap is more likely to be the next operation on that slot.
    is_undone = region.is_one_operation or not any(_is_swap(region, other) for other in releases)
    if releases and is_undone and not probes and _guards_a_write(region, at, loop, releases):
        return _lock(at, releases, loop)
    return None if is_blind and probes else Construct(at, "cas-loop", loop=loop)


def _repeating_itself(region: CodeRegion, at: int, loop: Loop, probes: bool) -> Construct | None:
    """An atomic that is tried again whatever the slot held. Most are locks."""
    values, instruction = region.values, region.graph[at]
    assert instruction.atomic
    releases = _writes_after(region, at, at)
    if instruction.atomic.kind not in _CAN_LOCK:
        # A queue's counter is taken in a loop too. But only a lock's is put back in that loop.
        takes_back = region.is_one_operation or not loop.isdisjoint(releases)
        return _lock(at, releases, loop) if releases and takes_back else None
    if not values.is_fixed(at, instruction.stored, loop):
        return Construct(at, None, loop=loop, note=UNCLEAR_RETRY)
    if releases:
        is_claim = probes and not any(_restores(region, release) for release in releases)
        return None if is_claim else _lock(at, releases, loop)
    if probes:
        return None
    if values.is_constant(at, instruction.stored):
        return _lock(at, [], loop)
    if region.is_one_operation and _is_swap(region, at) and not _guards_a_write(region, at, loop):
        return Construct(at, "cas-loop", loop=loop)  # a strong CAS, made of a weak one
    return Construct(at, None, loop=loop, note=UNCLEAR_RETRY)


def _lock(at: int, releases: list[int], loop: Loop) -> Construct:
    return Construct(at, "lock", releases, loop=loop, note=None if releases else NO_RELEASE)


def _is_swap(region: CodeRegion, at: int) -> bool:
    atomic = region.graph[at].atomic
    return atomic is not None and atomic.kind in SWAPS


def _guards_a_write(region: CodeRegion, at: int, loop: Loop, releases: Sequence[int] = ()) -> bool:
    """Whether other memory is written after the loop, and before any release."""
    values = region.values
    between = region.after(at, stops_at=releases.__contains__) - loop
    if region.graph[at].stem != "ATOMS":  # a block passes results around in shared memory
        between = {other for other in between if region.graph[other].stem != "STS"}
    writes = filter(region.changes_memory, between)
    others = [write for write in writes if values.address(write) != values.address(at)]
    if not releases:
        return bool(others)
    return any(not region.after(other, at.__eq__).isdisjoint(releases) for other in others)


def _restores(region: CodeRegion, release: int) -> bool:
    """Whether a write puts a constant back, as a lock's release does and a table's key does not."""
    return region.values.is_constant(release, region.graph[release].stored)


def _is_repeat(region: CodeRegion, one: int, other: int) -> bool:
    """Whether two atomics on one slot are copies of the same attempt."""
    graph = region.graph
    if graph[one].opcode != graph[other].opcode or graph[one].atomic != graph[other].atomic:
        return False
    return len({region.values.number(at, graph[at].stored) for at in (one, other)}) == 1


def _writes_after(region: CodeRegion, start: int, access: int) -> list[int]:
    """The first writes after `start` to the address of `access`, other than repeats of that."""
    graph, values = region.graph, region.values

    def is_write(at: int) -> bool:
        if not graph[at].writes_memory or values.address(at) != values.address(access):
            return False
        return region.changes_memory(at) and not _is_repeat(region, at, access)

    reached = region.after(start, stops_at=lambda at: is_write(at) and not graph[at].guard)
    return sorted(filter(is_write, reached))


def _is_first_attempt(region: CodeRegion, at: int, construct: Construct) -> bool:
    """Whether an atomic is a loop's first turn, which the compiler or the source put before it."""
    graph, values, main = region.graph, region.values, construct.main
    if graph[at].atomic != graph[main].atomic or values.address(at) != values.address(main):
        return False
    if construct.mechanism == "lock" and not _is_repeat(region, at, main):
        return False
    return main in region.after(at, lambda other: graph[other].atomic == graph[at].atomic)


def _as_ticket_lock(region: CodeRegion, construct: Construct) -> Construct | None:
    """A lock, if the thread waits for another word to have its result, and then writes it."""
    if construct.mechanism == "lock":
        return None
    graph, values, at = region.graph, region.values, construct.main
    # A loop on a store-conditional has its result from the load before that.
    tickets = {at, *(other for other in construct.loop if graph[other].loads)}
    for poll, loop in region.polls:
        if at in loop or values.address(poll) == values.address(at):  # that is a barrier
            continue
        tests = values.deciders(loop)
        if any(tickets & values.inputs(test, graph[test].flows_from) for test in tests):
            releases = _writes_after(region, poll, poll)
            if releases or region.is_one_operation:
                lock = _lock(at, releases, construct.loop)
                return replace(lock, poll=poll, attempts=construct.attempts)
    return None


def _forget_partial_updates(region: CodeRegion, constructs: list[Construct]) -> None:
    """A compiler may split one loop in two, such as one for a NaN and one for a number.

    Neither part then tells what the source does.
    """
    graph = region.graph
    by_origin: defaultdict[Hashable, list[Construct]] = defaultdict(list)
    for construct in constructs:
        if construct.mechanism == "cas-loop":
            at = construct.main
            by_origin[region.values.address(at), graph.nodes[at].places].append(construct)
    parts = [
        part
        for loops in by_origin.values()
        for first, second in combinations(sorted(loops, key=lambda loop: loop.main), 2)
        if first.update != second.update and not _leads_on_to(region, first.main, second.main)
        for part in (first, second)
    ]
    for part in parts:
        part.update = None


def _leads_on_to(region: CodeRegion, first: int, second: int) -> bool:
    """Whether the second node can follow the first with no jump back."""
    reached = {first}
    for at in range(first, second):
        if at in reached:
            reached.update(region.graph.nodes[at].successors)
    return second in reached


def _share_out_fences(region: CodeRegion, constructs: list[Construct]) -> None:
    """A lock takes the fences at the two ends of what it guards. The others get what is left."""
    graph = region.graph
    if not any(graph[at].stem in ("MEMBAR", "CCTL") for at in region.nodes):
        return
    taken: set[int] = set()
    for construct in sorted(constructs, key=lambda construct: construct.mechanism != "lock"):
        is_lock = construct.mechanism == "lock"
        for at in (construct.main, *construct.others):
            construct.fences |= fences.before(region.values, at) | fences.after(graph, at, is_lock)
        if is_lock:
            taken |= construct.fences
        else:
            construct.fences -= taken
