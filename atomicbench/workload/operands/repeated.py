"""The operand of add, xor and their kin, which is the same in every timed call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from atomicbench.workload.elements import Element
from atomicbench.workload.operands.kind import OperandKind, Sample

if TYPE_CHECKING:
    from atomicbench.workload.operands.kind import Array


@dataclass(frozen=True)
class Repeated(OperandKind):
    """Timed slots start at 0, and every operand is 1. A narrow integer simply wraps round.

    A sum of ones soon sticks in a half, so there each call is undone by the next. A slot then only
    counts the threads that are between their two calls, and half of them start with each sign.
    """

    total: Callable[[Any], Any] = field(repr=False)  # from calls on each slot to what they leave

    def start(self, element: Element) -> int:
        if self.undoes(element):  # -0.0, which a call and its opposite turn into 0.0
            return element.sign_bit
        return 0

    def first_counter(self, element: Element) -> int:
        return element.one << element.counter_shift

    def undoes(self, element: Element) -> bool:
        return element.is_half

    def exact_visits(self, element: Element) -> int | None:
        return None if element.is_half or element.is_narrow else element.exact_count

    def caveat(self, element: Element, moving: bool) -> str | None:
        if not self.undoes(element):
            return None
        return (
            "So that a sum of halves does not stick, a thread adds 1 and −1 to a slot before it "
            "moves on. Both are counted. In a large array the second finds its slot in the cache."
        )

    def serial_result(self, sample: Sample) -> Array:
        import numpy as np

        element, visits = sample.element, sample.visits()
        if self.undoes(element):
            return np.where(visits > 0, 0, sample.initial).astype(element.bits.name)
        left: Array = self.total(visits).astype(element.name)
        return left.view(element.bits.name)
