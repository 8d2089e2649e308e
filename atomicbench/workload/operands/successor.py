"""The operands of CAS, which the timed loop makes from what it finds in the slot."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from atomicbench.workload.elements import Element
from atomicbench.workload.operands.kind import UNLIMITED, OperandKind, Sample

if TYPE_CHECKING:
    from atomicbench.workload.operands.kind import Array


@dataclass(frozen=True)
class Successor(OperandKind):
    """The timed loop loads `expected` from the slot, and offers the next bit pattern."""

    offers_successor = True
    only_stores_operands = True

    def exact_operations(self, element: Element) -> int:
        """A narrow slot wraps round. A float must not reach infinity."""
        return UNLIMITED if element.is_narrow else element.patterns

    def serial_result(self, sample: Sample) -> Array:
        left: Array = sample.visits().astype(sample.element.bits.name) + sample.initial
        return left

    def allows(self, sample: Sample, slots: Array, serial: Array, rivals: int | None) -> Array:
        """An attempt fails only if another succeeds, and a success fails a rival once at most."""
        import numpy as np

        attempts = sample.visits()
        fewest = np.minimum(attempts, 1) if rivals is None else (attempts + rivals - 1) // rivals
        # This wraps as the slot does. So with many attempts, a narrow slot may hold anything.
        further_swaps = slots - sample.initial - fewest.astype(slots.dtype)
        allowed: Array = further_swaps.astype(np.uint64) <= (attempts - fewest).astype(np.uint64)
        return allowed

    def expectation(self, sample: Sample, at: tuple[int, ...], rivals: int | None) -> str:
        return f"what {sample.visits()[at]} CAS attempts can leave"
