"""The operand of the counters that wrap, which is their highest value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from atomicbench.workload.elements import Element
from atomicbench.workload.operands.kind import OperandKind, Sample

if TYPE_CHECKING:
    from atomicbench.workload.operands.kind import Array


@dataclass(frozen=True)
class Limit(OperandKind):
    """Timed slots start at 0, and count up (1) or down (-1) between 0 and a fixed limit."""

    direction: int

    def start(self, element: Element) -> int:
        return 0

    def first_counter(self, element: Element) -> int:
        return _limit(element) << element.counter_shift

    def serial_result(self, sample: Sample) -> Array:
        left: Array = (self.direction * sample.visits()) % (_limit(sample.element) + 1)
        return left.astype(sample.element.bits.name)


def _limit(element: Element) -> int:
    return 999 if element.size > 1 else 99
