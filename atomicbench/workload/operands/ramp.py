"""The operands of exchange, store, min and max, which move on with each timed call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from atomicbench.workload.elements import Element
from atomicbench.workload.operands.kind import OperandKind, RaceRound, Sample

if TYPE_CHECKING:
    from atomicbench.workload.operands.kind import Array

LEAP = 16  # places that some racing threads run ahead by; a power of two


@dataclass(frozen=True)
class Ramp(OperandKind):
    """Each timed operand is one bit pattern on from the last, upwards (1) or downwards (-1)."""

    direction: int = 1

    only_stores_operands = True

    def start(self, element: Element) -> int:
        return element.lowest if self.direction > 0 else element.highest

    def first_counter(self, element: Element) -> int:
        return (self.start(element) + self.direction) << element.counter_shift

    def counter_step(self, element: Element, array_size: int) -> int:
        return self.direction

    def exact_operations(self, element: Element) -> int:
        patterns = super().exact_operations(element)
        if element.is_half:  # many operations share a pattern
            return (patterns - 1) << element.counter_shift
        return patterns

    def serial_result(self, sample: Sample) -> Array:
        return sample.last_operands()


class OverwritingRamp(Ramp):
    """For exchange and store. Among racing threads, any call on a slot may be its last."""

    def allows(self, sample: Sample, slots: Array, serial: Array, rivals: int | None) -> Array:
        import numpy as np

        if not sample.moving or rivals == 1:
            return super().allows(sample, slots, serial, rivals)
        unvisited = serial == sample.initial
        return np.where(unvisited, slots == sample.initial, sample.is_own_operand(slots))

    def expectation(self, sample: Sample, at: tuple[int, ...], rivals: int | None) -> str | None:
        return None if not sample.moving or rivals == 1 else "one of its own operands"


class WinningRamp(Ramp):
    """For min and max. Each operand beats all before it, so every call of one thread writes."""

    may_exit_early = True

    def races(self, round: RaceRound) -> tuple[Array, Array]:
        import numpy as np

        drawn = np.sort(round.draw_regions())[:, :: self.direction]
        ranks = round.ranks()
        operands = drawn[:, 1 + ranks]
        # In every other race, half of the threads leap ahead. Their calls are then still worth
        # retrying after several defeats.
        ranks[1::2] = np.minimum(ranks[1::2] | (LEAP - 1), ranks.size - 1)
        leaping = slice(round.number % 2, None, 2)
        operands[leaping] = drawn[leaping, 1 + ranks]
        return drawn[:, 0].copy(), operands
