"""The schedules of a simulation, and the order in which each lets threads take their turns."""

import random
from collections.abc import Sequence
from dataclasses import replace

from atomicbench.model.events import Access, ActiveMask, Event, Fence, Meeting
from atomicbench.model.launch.description import KernelLaunch
from atomicbench.model.launch.outcome import Schedule
from atomicbench.model.launch.scheduler import Order, is_used_atomic_read

_FIXED_ORDERS = ("forward", "reverse", "stalling", "alternating")
_FRUITLESS_TURNS = 6
_BURSTS = (1, 1, 3, 50)
_RESIDENT_THREADS = 512  # in the orders that interleave, unless that is less than two blocks


def schedule_numbered(number: int) -> Schedule:
    """Each order is run twice, plain and then hostile."""
    order = _FIXED_ORDERS[number // 2] if number // 2 < len(_FIXED_ORDERS) else "random"
    return Schedule(number, order, is_hostile=number % 2 == 1)


def order_of(
    schedule: Schedule, launch: KernelLaunch, events: Sequence[Event], chance: random.Random
) -> Order:
    blocks, threads = range(launch.blocks), range(launch.block_threads)
    if schedule.order == "forward":
        return Order(blocks, threads, resident=1)
    if schedule.order == "reverse":
        return Order(blocks[::-1], threads[::-1], resident=1)
    if schedule.order == "stalling":
        # A `fence.sc` is ordered after all earlier ones, so one fence can hide that another is
        # missing. Here the thread that fenced first is the last to read. On the hostile schedule,
        # a fence also comes as late as it can.
        stalls = {event for event in events if is_used_atomic_read(event)}
        stalls |= {event for event in events if isinstance(event, Fence) and schedule.is_hostile}
        return Order(blocks, threads, resident=launch.blocks, stalls=stalls)
    # Where no plain accesses race, it makes no difference when they are made.
    pauses = {e for e in events if isinstance(e, Fence) or (isinstance(e, Access) and e.scope)}
    resident = max(2, _RESIDENT_THREADS // launch.block_threads)
    order = Order(blocks, threads, resident, pauses, fruitless_turns=_FRUITLESS_TURNS)
    if schedule.order == "alternating":
        # Whoever wins one atomic is the last to make the next.
        return replace(order, bursts=(1,), alternates=True)
    return replace(order, blocks=chance.sample(blocks, len(blocks)), bursts=_BURSTS, chance=chance)


def meets_only_at_barriers(events: Sequence[Event]) -> bool:
    """Whether all schedules of a kernel do the same, if one of them has no data race.

    That holds if no thread can learn who came first: nothing but barriers orders the threads, and
    all their atomics are one operation whose order makes no difference, with its result unused.
    """
    for event in events:
        if isinstance(event, Fence | ActiveMask) or (
            isinstance(event, Meeting) and event.is_counted
        ):
            return False
    atomics = [event for event in events if isinstance(event, Access) and event.scope]
    operations = {access.commutes_as if access.is_unused else None for access in atomics}
    return len(operations) <= 1 and None not in operations
