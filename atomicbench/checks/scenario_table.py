"""The scenarios for an operation and a type. All of them follow from the table of operations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from atomicbench.checks.scenario import Call, Caller, Scenario, Scheduling, pattern_of, value_text
from atomicbench.checks.scenario_values import (
    START,
    after,
    chain,
    idle_call,
    rival_calls,
    special_starts,
    tearing_calls,
    there_and_back,
    unlike_operands,
)
from atomicbench.workload.elements import Element
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.work import Shape

WARP = 32
SLOTS = 129  # odd, so that an access that is too wide for the last slot leaves the array
LAST = SLOTS - 1  # for every type, this is in another cache line than slot 0
DEFEATS = 100
NO_RELEASE = "a call that leaves the slot as it was does not release"
NO_ACQUIRE = "a CAS that fails does not acquire"

_LOAD, _STORE, _EXCHANGE = (OPERATIONS[name] for name in ("load", "store", "exchange"))


def is_one_block(shape: Shape) -> bool:
    """Whether the case promises atomicity within a block only."""
    return shape.shared or shape.scope == "block"


def scenarios_alone(shape: Shape, on_real_threads: bool = False) -> Iterator[Scenario]:
    """For one operation against itself. The smallest come first."""
    yield from _places(shape)
    yield from _on_one_slot(shape, threads=2, turns=1)
    yield from _message_passing(shape)
    yield from _special_starts(shape)
    yield from _neighbours(shape)
    yield from _value_that_comes_back(shape)
    yield from _on_one_slot(shape, threads=3, turns=1)
    yield from _on_one_slot(shape, threads=2, turns=2)
    yield from _long_waits(shape, on_real_threads)
    yield from _warps(shape)


def across_a_grid(shape: Shape, blocks: int, block_size: int) -> Iterator[Scenario]:
    """Threads that are far apart, for code that indexes a table by its thread or its block.

    The last thread finds a table that is too small. Two threads whose numbers differ by a large
    power of two find one that they share by a mask.
    """
    values = chain(shape.op, shape.element, 2)
    first, second = ((Call(shape.op, 0, operand, values.start),) for operand in values.operands)
    last_block, last_thread = blocks - 1, block_size - 1
    far_block, far_thread = (1 << last.bit_length() >> 1 for last in (last_block, last_thread))
    callers = {
        f"the last thread of {blocks:,} blocks of {block_size:,}": [
            Caller(last_block, last_thread, first)
        ]
    }
    if far_thread:
        title = f"threads 0 and {far_thread} of one block"
        callers[title] = [Caller(0, 0, first), Caller(0, far_thread, second)]
    if not is_one_block(shape):
        title = f"2 threads in blocks 0 and {far_block:,}"
        callers[title] = [Caller(0, 0, first), Caller(far_block, 0, second)]
    for title, threads in callers.items():
        yield Scenario(title, shape.element, _array(shape.element, {0: values.start}), (*threads,))


def scenarios_of_pair(one: Shape, other: Shape) -> Iterator[Scenario]:
    """For two cases that differ only in their operation."""
    element = one.element
    start, first, second = rival_calls(one.op, other.op, element)
    title = f"{one.op.name} and {other.op.name} on one slot"
    yield _scenario(title, one, {0: start}, [[first], [second]])
    if one.op.is_one_way or other.op.is_one_way:
        unlike_start, *both = tearing_calls(one.op, other.op, element)
        title = f"{title}, whose values differ in many bytes"
        yield _scenario(title, one, {0: unlike_start}, [[call] for call in both])
    if element.size < 8:
        title = f"{one.op.name} and {other.op.name} on neighbouring slots"
        yield _scenario(title, one, {0: start, 1: start}, [[first], [replace(second, slot=1)]])
    if one.order == "seq_cst" and (one.op.only_reads or other.op.only_reads):
        write, read = (second, first) if one.op.only_reads else (first, second)
        calls = [[write, replace(read, slot=LAST)], [replace(write, slot=LAST), read]]
        title = "two threads that each write one slot and then read the other"
        yield replace(_scenario(title, one, {0: start, LAST: start}, calls), orders_slots=True)


def untried(shapes: Sequence[Shape]) -> str | None:
    """A note for cases that differ only in their operation, if a scenario needs one they lack."""
    reads = {shape.op.only_reads for shape in shapes}
    if len(reads) != 1 or shapes[0].order != "seq_cst":
        return None
    missing = "store" if shapes[0].op.only_reads else "load"
    return f"store buffering was not tried; add {missing} to --ops for that"


def against_our_exchange(shape: Shape) -> Scenario:
    """It tells which of two operations is to blame when they fail together."""
    choose = tearing_calls if shape.op.is_one_way else rival_calls
    start, own, exchange = choose(shape.op, _EXCHANGE, shape.element)
    calls = [[own], [replace(exchange, our_order="relaxed")]]
    return _scenario(f"{shape.op.name} and a native exchange", shape, {0: start}, calls)


@cache
def _background(element: Element) -> tuple[int, ...]:
    """What the other slots hold: unlike their neighbours, and with both signs."""
    return tuple(pattern_of(element, (-1) ** slot * (21 + slot % 64)) for slot in range(SLOTS))


def _array(element: Element, starts: Mapping[int, int]) -> tuple[int, ...]:
    slots = list(_background(element))
    for slot, start in starts.items():
        slots[slot] = start
    return tuple(slots)


def _scenario(
    title: str,
    shape: Shape,
    starts: Mapping[int, int],
    calls: Sequence[Sequence[Call]],
    one_block: bool = False,
) -> Scenario:
    """`calls` has a list for each thread. Each gets its own block, or its own warp of one block."""
    if one_block or is_one_block(shape):
        threads = [Caller(0, WARP * at, tuple(own)) for at, own in enumerate(calls)]
    else:
        threads = [Caller(at, 0, tuple(own)) for at, own in enumerate(calls)]
    return Scenario(title, shape.element, _array(shape.element, starts), tuple(threads))


def _places(shape: Shape) -> Iterator[Scenario]:
    """One call alone: at each offset in 8 bytes, and on the last slot of the array."""
    element, values = shape.element, chain(shape.op, shape.element, 1)
    for slot in (*range(max(2, 8 // element.size)), LAST):
        call = Call(shape.op, slot, values.operands[0], values.start)
        title = "one call on the last slot of an array" if slot == LAST else "one call"
        yield _scenario(title, shape, {slot: values.start}, [[call]])
    if element.is_float and element.size == 2:
        call = Call(shape.op, 0, values.operands[0], values.start)
        starts = {0: values.start, 1: pattern_of(element, -0.0)}
        yield _scenario("one call beside a -0.0", shape, starts, [[call]])


def _on_one_slot(shape: Shape, threads: int, turns: int) -> Iterator[Scenario]:
    op, element = shape.op, shape.element
    values = chain(op, element, threads * turns)
    calls: list[list[Call]] = [[] for _ in range(threads)]
    for at, operand in enumerate(values.operands):
        turn, thread = divmod(at, threads)
        # Every first CAS expects the start. A second one expects what another thread wrote.
        expected = values.operands[thread - 1 if thread else threads - 1] if turn else values.start
        calls[thread].append(Call(op, 0, operand, expected))
    title = f"{threads} threads"
    if not op.only_reads:
        if not is_one_block(shape):
            yield _scenario(f"{title} in different blocks", shape, {0: values.start}, calls)
        yield _scenario(f"{title} in one block", shape, {0: values.start}, calls, one_block=True)
    if op.is_one_way and threads == 2:
        yield _against_our_opposite(shape, turns)


def _against_our_opposite(shape: Shape, turns: int) -> Scenario:
    """A load runs against our stores, and a store against our loads, so that tearing shows."""
    operands = unlike_operands(shape.element)[1][:turns]
    store_order, load_order = ("relaxed", None) if shape.op.only_reads else (None, "relaxed")
    stores = [Call(_STORE, 0, operand, our_order=store_order) for operand in operands]
    loads = [Call(_LOAD, 0, our_order=load_order)] * turns
    starts = {0: pattern_of(shape.element, START)}
    return _scenario("one thread that stores and one that loads", shape, starts, [stores, loads])


def _special_starts(shape: Shape) -> Iterator[Scenario]:
    op, element = shape.op, shape.element
    if op.only_reads:
        return
    pairs = unlike_operands(element) if op.takes else [(0, 0)]
    for start in special_starts(element):
        for operands in pairs:
            calls = [[Call(op, 0, operand, start)] for operand in operands]
            title = f"2 threads on a slot with {value_text(element, start)}"
            yield _scenario(title, shape, {0: start}, calls)


def _value_that_comes_back(shape: Shape) -> Iterator[Scenario]:
    """A swap then succeeds although the slot held another value in between."""
    values = chain(shape.op, shape.element, 1)
    if rival := there_and_back(shape.op, shape.element, values.start):
        own = Call(shape.op, 0, values.operands[0], values.start)
        title = "a value that changes and comes back"
        yield _scenario(title, shape, {0: values.start}, [[own], rival])


def _neighbours(shape: Shape) -> Iterator[Scenario]:
    """Two threads at once, on slots that may share a word."""
    op, values = shape.op, chain(shape.op, shape.element, 2)
    if op.only_reads:
        return
    for other in range(1, max(2, 8 // shape.element.size)):
        first = Call(op, 0, values.operands[0], values.start)
        second = Call(op, other, values.operands[1], values.start)
        starts = {0: values.start, other: values.start}
        yield _scenario("2 threads on neighbouring slots", shape, starts, [[first], [second]])


def _long_waits(shape: Shape, on_real_threads: bool) -> Iterator[Scenario]:
    """These find a loop that gives up.

    Real threads cannot be made to lose or to stall, and their histories already make calls retry on
    one slot. So they get only the scenario in which a neighbour is the cause.
    """
    op, element = shape.op, shape.element
    has_neighbours = element.size < 4
    if op.only_reads or (on_real_threads and not has_neighbours):
        return
    values = chain(op, element, DEFEATS + 1)
    changes = min(DEFEATS, len(set(values.held)) - 1)  # `or` has only so many bits to set
    unlucky = Call(op, 0, values.operands[changes], values.start)
    rivals = [Call(op, 0, values.operands[at], values.held[at]) for at in range(changes)]
    title = "one call that loses many times in a row"
    if not on_real_threads:
        scenario = _scenario(title, shape, {0: values.start}, [[unlucky], rivals])
        yield replace(scenario, scheduling=Scheduling.DEFEATS)
    if has_neighbours:
        calls = [[unlucky], [replace(call, slot=1) for call in rivals]]
        starts = dict.fromkeys((0, 1), values.start)
        scenario = _scenario(f"{title} to a neighbour", shape, starts, calls)
        yield replace(scenario, scheduling=Scheduling.DEFEATS)
    if not on_real_threads:
        title = "one thread that stops for a long time in mid-call"
        scenario = _scenario(title, shape, {0: values.start}, [[unlucky], rivals[:1]])
        yield replace(scenario, scheduling=Scheduling.STALLS)


def _warps(shape: Shape) -> Iterator[Scenario]:
    op, element = shape.op, shape.element
    values = chain(op, element, WARP)
    warps = {
        "two lanes of a warp": range(2),
        "the first 5 lanes of a warp": range(5),
        "every other lane of a warp": range(1, WARP, 2),
        "a full warp": range(WARP),
    }
    spreads = {"on one slot": 1, "on different slots": WARP, "on 3 slots": 3}
    for who, lanes in warps.items():
        for where, slots in spreads.items():
            threads = tuple(
                Caller(0, lane, (Call(op, lane % slots, values.operands[lane], values.start),))
                for lane in lanes
            )
            starts = {} if op.only_reads else dict.fromkeys(range(slots), values.start)
            title = f"{who} {where}"
            yield Scenario(title, element, _array(element, starts), threads, Scheduling.WARP)


def _message_passing(shape: Shape) -> Iterator[Scenario]:
    """One thread writes data and then a flag. Another that sees the flag must see the data.

    The flag is slot 0. The backend's function takes one side, and we take the other.
    """
    if shape.order in ("release", "acq_rel", "seq_cst") and not shape.op.only_reads:
        yield from _sending(shape)
    if shape.order in ("acquire", "acq_rel", "seq_cst") and shape.op.returns:
        yield from _receiving(shape)


def _passing(
    shape: Shape, start: int, send: Call, receive: Sequence[Call], note: str | None = None
) -> Scenario:
    write_data = Call(_STORE, LAST, pattern_of(shape.element, 1), our_order="relaxed")
    read_data = Call(_LOAD, LAST, our_order="relaxed")
    title = f"data in slot {LAST} that is passed on through slot 0"
    calls = [[write_data, send], [*receive, read_data]]
    return replace(
        _scenario(title, shape, {0: start, LAST: 0}, calls), orders_slots=True, note=note
    )


def _sending(shape: Shape) -> Iterator[Scenario]:
    """The backend's call must release: at its first try, at a later one, and when it is idle."""
    op, element, values = shape.op, shape.element, chain(shape.op, shape.element, 2)
    first, second = (Call(op, 0, operand, values.start) for operand in values.operands)
    load = Call(_LOAD, 0, our_order="acquire")
    yield _passing(shape, values.start, first, [load])
    if not op.returns:
        return
    exchange = Call(_EXCHANGE, 0, values.held[1], our_order="acquire")
    if after(element, values.start, second) != values.start:
        yield _passing(shape, values.start, second, [exchange, load])
    if "expected" not in op.takes and (idle := idle_call(op, element, values.start)):
        yield _passing(shape, values.start, idle, [exchange], NO_RELEASE)


def _receiving(shape: Shape) -> Iterator[Scenario]:
    """The backend's call must acquire: at its first try, after a lost swap, and when it is idle."""
    op, element, values = shape.op, shape.element, chain(shape.op, shape.element, 2)
    changing, unsent = Call(op, 0, values.operands[0], values.start), pattern_of(element, 77)
    send = Call(_STORE, 0, values.start, our_order="release")
    yield _passing(shape, unsent, send, [changing])
    if op.only_reads:
        return
    note = NO_ACQUIRE if "expected" in op.takes else None
    yield _passing(shape, values.start, replace(send, value=values.held[1]), [changing], note)
    if idle := idle_call(op, element, values.start):
        yield _passing(shape, unsent, send, [idle], note)
