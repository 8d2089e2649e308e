"""The operands of exchange, store, min and max, which move on with the timed calls."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from atomicbench.units import ceil_div
from atomicbench.workload.elements import Element
from atomicbench.workload.operands.kind import UNLIMITED, ContestRound, OperandKind, Sample

if TYPE_CHECKING:
    from atomicbench.workload.operands.kind import Array

LEAP = 16  # places that some competing threads run ahead by; a power of two


@dataclass(frozen=True)
class Ramp(OperandKind):
    """Each timed operand is one bit pattern on from the last, upwards (1) or downwards (-1).

    A narrow integer has too few patterns for that. Its operand moves on once in each lap of the
    array, and wraps round.
    """

    direction: int = 1

    only_stores_operands = True

    def start(self, element: Element) -> int:
        return element.lowest if self.direction > 0 else element.highest

    def first_counter(self, element: Element) -> int:
        return (self.start(element) + self.direction) << element.counter_shift

    def counter_step(self, element: Element, array_size: int) -> int:
        if element.is_narrow:
            return self.direction * ceil_div(1 << element.counter_shift, array_size)
        return self.direction

    def exact_operations(self, element: Element) -> int:
        if element.is_narrow:
            return UNLIMITED
        if element.is_half:  # many operations share a pattern
            return (element.patterns - 1) << element.counter_shift
        return element.patterns

    def serial_result(self, sample: Sample) -> Array:
        return sample.last_operands()


class OverwritingRamp(Ramp):
    """For exchange and store. Among competing threads, any call on a slot may be its last."""

    def allows(self, sample: Sample, slots: Array, serial: Array, rivals: int | None) -> Array:
        import numpy as np

        if not sample.moving or rivals == 1:
            return super().allows(sample, slots, serial, rivals)
        if not sample.element.is_narrow:
            may_be_last = sample.is_own_operand(slots)
        elif _has_wrapped(sample):  # any pattern may have been an operand
            may_be_last = np.ones(slots.shape, bool)
        else:
            steps, last_step = slots - sample.initial, serial - sample.initial
            may_be_last = (steps >= 1) & (steps <= last_step)
        return np.where(sample.visits() > 0, may_be_last, slots == sample.initial)

    def expectation(self, sample: Sample, at: tuple[int, ...], rivals: int | None) -> str | None:
        return None if not sample.moving or rivals == 1 else "one of its own operands"


class WinningRamp(Ramp):
    """For min and max. Each operand beats all before it, so every call of one thread writes.

    When a narrow operand has wrapped round to the starting value, the loop stores that value in
    the slot, and makes its call with the next one.
    """

    may_exit_early = True

    def restarts(self, element: Element) -> bool:
        return element.is_narrow

    def caveat(self, element: Element, moving: bool) -> str | None:
        if not (moving and self.restarts(element)):
            return None
        return (
            "So that `min` and `max` keep changing a narrow slot, one call in 256, or in 65,536 "
            "for 16-bit types, follows a plain store. That is timed too."
        )

    def serial_result(self, sample: Sample) -> Array:
        """After a wrap it can be lower than one thread leaves, if a slot missed a store."""
        last = sample.last_operands()
        if self.restarts(sample.element):
            last[(last == sample.initial) & (sample.visits() > 0)] ^= 1
        return last

    def allows(self, sample: Sample, slots: Array, serial: Array, rivals: int | None) -> Array:
        if not _has_wrapped(sample):
            return super().allows(sample, slots, serial, rivals)
        # A call follows each of the loop's own stores, so a visited slot ends changed.
        allowed: Array = (slots == sample.initial) == (serial == sample.initial)
        if rivals == 1:  # its last call came after its last store
            # Flipping the bits of the start orders both signs and both directions alike.
            allowed &= (slots ^ sample.initial) >= (serial ^ sample.initial)
        return allowed

    def expectation(self, sample: Sample, at: tuple[int, ...], rivals: int | None) -> str | None:
        if not (_has_wrapped(sample) and sample.visits()[at]):
            return None
        return "its last operand or a better one" if rivals == 1 else "one of its own operands"

    def contests(self, round: ContestRound) -> tuple[Array, Array]:
        import numpy as np

        drawn = np.sort(round.draw_regions())[:, :: self.direction]
        ranks = round.ranks()
        operands = drawn[:, 1 + ranks]
        # In every other contest, half of the threads leap ahead. Their calls are then still worth
        # retrying after several defeats.
        ranks[1::2] = np.minimum(ranks[1::2] | (LEAP - 1), ranks.size - 1)
        leaping = slice(round.number % 2, None, 2)
        operands[leaping] = drawn[leaping, 1 + ranks]
        return drawn[:, 0].copy(), operands


def _has_wrapped(sample: Sample) -> bool:
    """Whether a narrow operand may have come round to the starting value."""
    element = sample.element
    steps = sample.counter_travel() >> element.counter_shift
    return element.is_narrow and steps >= element.patterns - 1
