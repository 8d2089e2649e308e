"""What the slots must hold after a sample, in time and memory that do not grow with N."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from atomicbench.checks.semantics import dtype_of
from atomicbench.errors import Wrong
from atomicbench.workload.byte_counts import visits_of
from atomicbench.workload.elements import Element
from atomicbench.workload.work import CopySplit, Launch, Work

Bits = NDArray[Any]  # bit patterns: a row for each copy of the array, a column for each slot
# The launches of a sample, each with how its operations are split among the copies of the array.
SplitLaunches = tuple[tuple[Launch, CopySplit], ...]

SMALL_ARRAY = 1024  # slots


class LoopRun(NamedTuple):
    """What a timed loop did, as `check_slots` takes it."""

    launches: SplitLaunches
    slots: Bits
    rivals: int | None


def check_slots(work: Work, launches: SplitLaunches, slots: Bits, rivals: int | None) -> None:
    """Raise `Wrong` unless atomic operations could have left `slots`.

    `rivals` is the number of threads that ran at once, or None if that is unbounded.
    """
    period, kind = work.pattern.period, work.op.operands
    within_period = tuple(
        (launch._replace(first=launch.first % period), split) for launch, split in launches
    )
    sample = _Sample(work, within_period)
    if max(slots.size, period) <= SMALL_ARRAY:
        serial = _serial_of_small(sample)
        is_serial = slots.tobytes() == serial.tobytes()  # quicker than NumPy, at this size
    else:
        serial = _serial_of_large(sample)
        is_serial = np.array_equal(slots, serial)
    if is_serial:
        return
    allowed = kind.allows(sample, slots, serial, rivals)
    if not allowed.all():
        copy, slot = map(int, np.unravel_index(allowed.argmin(), allowed.shape))
        where = f"slot {slot} of block {copy}" if work.shared else f"slot {slot}"
        wanted = kind.expectation(sample, (copy, slot), rivals)
        wanted = wanted or _shown(work.element, serial[copy, slot])
        raise Wrong(f"{where} holds {_shown(work.element, slots[copy, slot])}, not {wanted}")


def _shown(element: Element, slot: Bits) -> str:
    lanes = np.atleast_1d(slot).view(dtype_of(element))
    return " and ".join(str(lane.item()) for lane in lanes)


@dataclass(frozen=True)
class _Sample:
    """Answers an operand kind's questions about a sample. See `operands.kind.Sample`."""

    work: Work
    launches: SplitLaunches

    @property
    def element(self) -> Element:
        return self.work.element

    @property
    def initial(self) -> Bits:
        return np.array(self.work.initial, self.element.bits.name)

    @property
    def moving(self) -> bool:
        return self.work.moving

    @property
    def _shape(self) -> tuple[int, int]:
        return max(split.copies for _, split in self.launches), self.work.pattern.array_size

    def visits(self) -> NDArray[np.int64]:
        """How many operations went to each slot. These are not the protocol's visits."""
        total = np.zeros(self._shape, np.int64)
        # A short pass is repeated, and each count takes as long as the array is large.
        repeats = Counter((launch._replace(before=0), split) for launch, split in self.launches)
        for (launch, split), times in repeats.items():
            total[: split.copies] += times * visits_of(self.work.pattern, launch, split)[0]
        return total

    def counter_travel(self) -> int:
        operations = max(launch.before + launch.size for launch, _ in self.launches)
        return abs(self.work.step) * operations

    def last_operands(self) -> Bits:
        work, element = self.work, self.element
        result = np.full(self._shape, self.initial)
        for launch, split in self.launches:
            visits, so_far = visits_of(work.pattern, launch, split)
            last = work.pattern.visit(so_far - 1) - launch.first
            first_counter = np.array(work.first_operand(launch), element.counter.name)
            counters = (last * work.step).astype(element.counter.name) + first_counter
            operands = ((counters >> element.counter_shift) * element.spread).astype(result.dtype)
            np.copyto(result[: split.copies], operands, where=visits > 0)
        return result

    def is_own_operand(self, slots: Bits) -> NDArray[np.bool_]:
        own = np.zeros(slots.shape, bool)
        copy, slot = np.arange(len(slots))[:, None], np.arange(slots.shape[1])
        for launch, split in self.launches:
            offset = slots - np.array(self.work.first_operand(launch), slots.dtype)
            inside = offset < launch.size
            operation = np.where(inside, offset, 0).astype(np.int64)
            target = self.work.pattern.slot(launch.first + operation)
            own |= inside & (target == slot) & (operation // split.span == copy)
        return own


def _serial_result(sample: _Sample) -> Bits:
    return sample.work.op.operands.serial_result(sample)


# Every backend of a round must leave the same slots, so the result is cached. A small array keeps
# more results, since later samples often start at the same slot as an earlier one.
_serial_of_small = lru_cache(4096)(_serial_result)
_serial_of_large = lru_cache(2)(_serial_result)
