"""What a kernel's atomic instructions add up to: CAS loops, locks, or single operations."""

from dataclasses import dataclass, field

from atomicbench.machine_code.kernels import fences
from atomicbench.machine_code.kernels.graph import Loop
from atomicbench.machine_code.kernels.statements import registers_in
from atomicbench.machine_code.kernels.updates import CasLoop, Update, expected_of, stored_by
from atomicbench.machine_code.kernels.values import Values

_CAN_LOCK = ("cas", "exchange", "or", "and")
NO_RELEASE = "it waits as a lock does, but its release was not found"
UNCLEAR_RETRY = "it is retried on one slot, but is neither a CAS loop nor a lock of a known form"


@dataclass
class Construct:
    """Atomic instructions that together are one operation of the source."""

    main: int
    mechanism: str | None
    others: list[int] = field(default_factory=list)  # a lock's release, or an attempt before a loop
    update: Update | None = None  # what a CAS loop does
    waits: bool = False  # whether the thread waits for another one here
    note: str | None = None
    fences: set[int] = field(default_factory=set)


def constructs_in(values: Values) -> list[Construct]:
    """Every atomic instruction that can run is in one of them."""
    graph = values.graph
    atomics = [at for at in graph.live if graph[at].atomic]
    retried = [found for at in atomics if (found := _retried(values, at))]
    single = sorted({*atomics} - {construct.main for construct in retried})
    for construct in retried:
        if construct.mechanism != "native":
            construct.others += [at for at in single if _is_first_attempt(values, at, construct)]
    polls = _polls(values) if single else []
    constructs = retried + [_single(values, at, polls) for at in single]
    # A part of a lock or of a loop is not listed again on its own.
    parts = {at for construct in constructs for at in construct.others}
    constructs = [c for c in constructs if c.main not in parts]
    _share_out_fences(values, constructs)
    return sorted(constructs, key=lambda construct: construct.main)


def _retried(values: Values, at: int) -> Construct | None:
    """The construct of an atomic that is repeated on one slot until its result is the right one."""
    graph = values.graph
    atomic = graph[at].atomic
    assert atomic
    if atomic.kind not in _CAN_LOCK and not _adds_nothing(values, at):
        return None
    if "CAST" in graph[at].modifiers and (around := graph.loops_around(at)):
        # Only ptxas uses this form, for an operation that the memory lacks.
        return Construct(at, "cas-loop", update=CasLoop(values, at, around[0]).update())
    loops = [loop for loop in graph.loops_around(at) if at in values.deciders(loop)]
    on_one_slot = [loop for loop in loops if values.is_fixed(at, graph[at].address, loop)]
    if not loops or loops[0] not in on_one_slot:
        return None
    loop, stored = loops[0], stored_by(graph[at])
    if _adds_nothing(values, at):
        return Construct(at, "native", waits=True)
    # A hash table tries one slot until it is taken, and then moves on to the next.
    probes = len(on_one_slot) < len(loops)
    stores_constant = values.is_constant(at, stored)
    if atomic.kind == "cas" and not values.is_fixed(at, expected_of(graph[at]), loop):
        cas_loop = CasLoop(values, at, loop)
        update = cas_loop.update()
        if update is None and not cas_loop.depends_on_slot(at, stored):
            if stores_constant and (releases := _writes_after(values, at, at)):
                return Construct(at, "lock", releases)
            if probes:
                return None
        return Construct(at, "cas-loop", update=update)
    if not values.is_fixed(at, stored, loop):
        if atomic.kind == "cas":
            return Construct(at, "cas-loop", update=CasLoop(values, at, loop).update())
        return Construct(at, None, note=UNCLEAR_RETRY)
    if releases := _writes_after(values, at, at):
        is_claim = probes and not any(_restores(values, release) for release in releases)
        return None if is_claim else Construct(at, "lock", releases)
    if probes:
        return None
    if stores_constant:
        return Construct(at, "lock", note=NO_RELEASE)
    return Construct(at, None, note=UNCLEAR_RETRY)


def _adds_nothing(values: Values, at: int) -> bool:
    """Whether an atomic only reads, as `atomicAdd(flag, 0)` and `atomicCAS(flag, 1, 1)` do."""
    statement = values.graph[at]
    assert statement.atomic
    if not statement.writes:
        return False
    stored = stored_by(statement)
    if statement.atomic.kind == "cas":
        return values.origins(at, stored) == values.origins(at, expected_of(statement))
    return statement.atomic.kind in ("add", "or") and values.origins(at, stored) == {"RZ"}


def _restores(values: Values, release: int) -> bool:
    """Whether a write puts a constant back, as a lock's release does and a table's key does not."""
    return values.is_constant(release, stored_by(values.graph[release]))


def _is_repeat(values: Values, one: int, other: int) -> bool:
    """Whether two atomics on one slot are copies of the same attempt."""
    graph = values.graph
    if graph[one].opcode != graph[other].opcode:
        return False
    return len({values.number(at, stored_by(graph[at])) for at in (one, other)}) == 1


def _writes_after(values: Values, start: int, access: int) -> list[int]:
    """The first writes after `start` to the address of `access`, other than repeats of that."""
    graph, address = values.graph, values.address(access)

    def is_write(at: int) -> bool:
        statement = graph[at]
        if not (statement.stores or statement.atomic) or values.address(at) != address:
            return False
        if statement.atomic and _adds_nothing(values, at):
            return False
        return not _is_repeat(values, at, access)

    reached = graph.after(start, stops_at=lambda at: is_write(at) and not graph[at].guard)
    return sorted(filter(is_write, reached))


def _is_first_attempt(values: Values, at: int, construct: Construct) -> bool:
    """Whether an atomic is a loop's first turn, which the compiler or the source put before it."""
    graph, main = values.graph, construct.main
    if graph[at].opcode != graph[main].opcode or values.address(at) != values.address(main):
        return False
    if construct.mechanism == "lock" and not _is_repeat(values, at, main):
        return False
    return main in graph.after(at, stops_at=lambda other: graph[other].opcode == graph[at].opcode)


def _polls(values: Values) -> list[tuple[int, Loop]]:
    """Each read that a loop with no store repeats on one address until it changes, and its loop."""
    graph, found = values.graph, []
    for loop in graph.loops:
        if any(graph[at].stores for at in loop):
            continue
        reads = [at for at in loop if graph[at].is_strong or graph[at].stem == "LDS"]
        for at in sorted(values.deciders(loop).intersection(reads)) if reads else ():
            only_reads = graph[at].loads or _adds_nothing(values, at)
            if only_reads and values.is_fixed(at, graph[at].address, loop):
                found.append((at, loop))
    return found


def _single(values: Values, at: int, polls: list[tuple[int, Loop]]) -> Construct:
    """An atomic that is not retried. A wait that follows makes it a ticket lock or a barrier."""
    graph = values.graph
    for poll, loop in polls:
        if at in loop:
            continue
        if values.address(poll) == values.address(at):
            if poll in graph.after(at, stops_at=lambda other: graph[other].stores):
                return Construct(at, "native", waits=True)
        elif _waits_for_result(values, loop, at) and (
            releases := _writes_after(values, poll, poll)
        ):
            return Construct(at, "lock", [poll, *releases])
    return Construct(at, "native")


def _waits_for_result(values: Values, loop: Loop, atomic: int) -> bool:
    """Whether the test that ends a loop uses the result of an atomic before it, as a ticket."""
    tests = [at for at in values.deciders(loop) if "SETP" in values.graph[at].stem]
    registers = [(at, registers_in(" ".join(values.graph[at].sources))) for at in tests]
    return any(atomic in values.inputs(at, read) for at, read in registers)


def _share_out_fences(values: Values, constructs: list[Construct]) -> None:
    """A lock takes the fences at the two ends of what it guards. The others get what is left."""
    graph = values.graph
    if not any(graph[at].stem in ("MEMBAR", "CCTL") for at in graph.live):
        return
    taken: set[int] = set()
    for construct in sorted(constructs, key=lambda construct: construct.mechanism != "lock"):
        is_lock = construct.mechanism == "lock"
        for at in (construct.main, *construct.others):
            construct.fences |= fences.before(values, at) | fences.after(graph, at, is_lock)
        if is_lock:
            taken |= construct.fences
        else:
            construct.fences -= taken
