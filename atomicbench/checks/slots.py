"""What the slots must hold after a sample, in time and memory that do not grow with N."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from atomicbench.checks.semantics import dtype_of
from atomicbench.errors import Wrong
from atomicbench.workload.byte_counts import visits_of
from atomicbench.workload.operations import Ramp, Repeated, Successor, WalkingBit
from atomicbench.workload.work import CopySplit, Launch, Work

Bits = NDArray[Any]  # bit patterns: a row for each copy of the array, a column for each slot
Dealt = tuple[tuple[Launch, CopySplit], ...]

SMALL_ARRAY = 4096  # slots


def _serial_result(work: Work, dealt: Dealt) -> Bits:
    """The array as one thread would leave it."""
    pattern, op, bits = work.pattern, work.op, work.element.bits.name
    element, word = work.element, work.element.counter.name
    shape = (max(split.copies for _, split in dealt), pattern.array_size)
    if isinstance(op.operands, Ramp):
        result: Bits = np.full(shape, work.initial, bits)
        for launch, split in dealt:
            visits, so_far = visits_of(pattern, launch, split)
            last = pattern.visit(so_far - 1) - launch.first
            counters = (last * work.step).astype(word) + np.array(work.first_operand(launch), word)
            operands = ((counters >> element.counter_shift) * element.spread).astype(bits)
            np.copyto(result[: split.copies], operands, where=visits > 0)
        return result
    total: Bits = np.zeros(shape, np.int64)
    for launch, split in dealt:
        total[: split.copies] += visits_of(pattern, launch, split)[0]
    match op.operands:
        case Repeated() if work.undoes:
            left: Bits = np.where(total > 0, 0, work.initial).astype(bits)
        case Repeated():
            left = op.operands.total(total).astype(work.element.name).view(bits)
        case Successor():
            left = total.astype(bits) + np.array(work.initial, bits)
        case WalkingBit():  # it stands for any value but the first
            left = (total > 0).astype(bits) ^ np.array(work.initial, bits)
        case unknown:
            assert_never(unknown)
    return left


# The backends of a round ask the same. On a small array, so do all slices that start at one slot.
_of_small, _of_large = lru_cache(256)(_serial_result), lru_cache(2)(_serial_result)


def check_slots(work: Work, dealt: Dealt, slots: Bits, rivals: int | None) -> None:
    """Raise `Wrong` unless atomic operations could have left `slots`.

    `rivals` is the number of threads that ran at once, or None if that is unbounded.
    """
    period = work.pattern.period
    dealt = tuple((Launch(at % period, size, before), split) for (at, size, before), split in dealt)
    small = max(slots.size, period) <= SMALL_ARRAY
    serial = (_of_small if small else _of_large)(work, dealt)
    if slots.tobytes() == serial.tobytes() if small else np.array_equal(slots, serial):
        return
    initial = np.array(work.initial, slots.dtype)

    def shown(bits: Bits) -> object:
        lanes = np.atleast_1d(bits).view(dtype_of(work.element))
        return " and ".join(str(lane.item()) for lane in lanes)

    wanted: Callable[[Bits], str]
    if isinstance(work.op.operands, Successor):
        # An attempt fails only when another succeeds, and a success fails each rival once at most.
        attempts, raised = serial - initial, slots - initial
        least = np.ceil(attempts / rivals) if rivals else np.minimum(attempts, 1)
        valid = (least <= raised) & (raised <= attempts)
        wanted = lambda bits: f"what {bits - initial} CAS attempts can leave"  # noqa: E731
    elif isinstance(work.op.operands, WalkingBit):  # a call follows each of the loop's own stores
        valid = (slots == initial) == (serial == initial)
        wanted = lambda bits: "its first value" if bits == initial else "a changed bit"  # noqa: E731
    elif work.op.overwrites and work.step and rivals != 1:
        valid = np.where(serial == initial, slots == initial, _own_operand(work, dealt, slots))
        wanted = lambda bits: "one of its own operands"  # noqa: E731
    else:
        valid = slots == serial
        wanted = lambda bits: str(shown(bits))  # noqa: E731
    if not valid.all():
        at = np.unravel_index(valid.argmin(), valid.shape)
        where = f"slot {at[1]}" + (f" of block {at[0]}" if work.shared else "")
        raise Wrong(f"{where} holds {shown(slots[at])}, not {wanted(serial[at])}")


def _own_operand(work: Work, dealt: Dealt, slots: Bits) -> NDArray[np.bool_]:
    """Whether each slot holds the operand of an operation that went to it."""
    own = np.zeros(slots.shape, bool)
    copy, slot = np.arange(len(slots))[:, None], np.arange(slots.shape[1])
    for launch, split in dealt:
        offset = slots - np.array(work.first_operand(launch), slots.dtype)
        inside = offset < launch.size
        i = np.where(inside, offset, 0).astype(np.int64)
        target = work.pattern.slot(launch.first + i)
        own |= inside & (target == slot) & (i // split.span == copy)
    return own
