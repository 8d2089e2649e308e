"""The operands of CAS, which the timed loop makes from what it finds in the slot."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from atomicbench.workload.operands.kind import OperandKind, Sample

if TYPE_CHECKING:
    from atomicbench.workload.operands.kind import Array


@dataclass(frozen=True)
class Successor(OperandKind):
    """The timed loop loads `expected` from the slot, and offers the next bit pattern."""

    offers_successor = True
    only_stores_operands = True

    def serial_result(self, sample: Sample) -> Array:
        left: Array = sample.visits().astype(sample.element.bits.name) + sample.initial
        return left

    def allows(self, sample: Sample, slots: Array, serial: Array, rivals: int | None) -> Array:
        """An attempt fails only if another succeeds, and a success fails a rival once at most."""
        import numpy as np

        attempts, swaps = serial - sample.initial, slots - sample.initial
        fewest = np.ceil(attempts / rivals) if rivals else np.minimum(attempts, 1)
        allowed: Array = (fewest <= swaps) & (swaps <= attempts)
        return allowed

    def expectation(self, sample: Sample, at: tuple[int, ...], rivals: int | None) -> str:
        return f"what {sample.visits()[at]} CAS attempts can leave"
