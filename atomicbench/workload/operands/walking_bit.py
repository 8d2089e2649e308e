"""The operands of `and` and `or`, which change one bit of a slot at a time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from atomicbench.units import ceil_div
from atomicbench.workload.elements import Element
from atomicbench.workload.operands.kind import ContestRound, OperandKind, Sample

if TYPE_CHECKING:
    from atomicbench.workload.operands.kind import Array

CONTESTS = 32  # in a round


@dataclass(frozen=True)
class WalkingBit(OperandKind):
    """Each lap of the array sets or clears the next bit. The counter's top bits say which.

    No operand can undo that, so on the lap of bit 0 the loop first stores the starting value.
    """

    clears: bool

    walks_bits = True

    def start(self, element: Element) -> int:
        return element.mask if self.clears else 0

    def first_counter(self, element: Element) -> int:
        """It names bit 1, since bit 0 comes with the store."""
        return 1 << (element.place_shift + element.counter_shift)

    def counter_step(self, element: Element, array_size: int) -> int:
        return ceil_div(self.first_counter(element), array_size)

    def restarts(self, element: Element) -> bool:
        return True

    def caveat(self, element: Element, moving: bool) -> str | None:
        if not moving:
            return None
        if element.is_narrow:
            return (
                "So that `and` and `or` keep changing a narrow slot, one call in 8, or in 16 for "
                "16-bit types, follows a plain store. That is timed too."
            )
        return (
            "So that `and` and `or` keep changing their slots, one call in 32, or in 64 for 64-bit "
            "types, follows a plain store. That is timed too."
        )

    def serial_result(self, sample: Sample) -> Array:
        """With one changed bit standing for any."""
        left: Array = (sample.visits() > 0).astype(sample.element.bits.name) ^ sample.initial
        return left

    def allows(self, sample: Sample, slots: Array, serial: Array, rivals: int | None) -> Array:
        """A call follows each of the loop's own stores, so a visited slot ends changed."""
        allowed: Array = (slots == sample.initial) == (serial == sample.initial)
        return allowed

    def expectation(self, sample: Sample, at: tuple[int, ...], rivals: int | None) -> str:
        return "a changed bit" if sample.visits()[at] else "its first value"

    def contests(self, round: ContestRound) -> tuple[Array, Array]:
        """A slot can change only once for each bit, so a contest has several slots."""
        import numpy as np

        element, threads, rng = round.element, round.threads, round.rng
        word, width = np.dtype(element.bits.name), element.width
        turns_per_slot = min(round.turns, max(2, width // threads))
        calls_per_slot = turns_per_slot * threads
        slots = CONTESTS * round.turns // turns_per_slot
        shuffled = rng.random((slots, max(width, calls_per_slot))).argsort()
        places = (shuffled[:, :calls_per_slot] % width).astype(word)
        # In every other slot some bits are already done, and every operand has those as well.
        some, others = rng.integers(element.mask, size=(2, slots), dtype=word, endpoint=True)
        done = some & others
        done[::2] = 0
        single_bits = word.type(1) << places.reshape(slots, threads, turns_per_slot)
        operands = single_bits | done[:, None, None]
        flip = word.type(self.start(element))
        return (done ^ flip).view(element.name), (operands ^ flip).view(element.name)
