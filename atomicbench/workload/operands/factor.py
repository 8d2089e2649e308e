"""The operand of multiply, which must take a slot neither to 0 nor to infinity."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from atomicbench.workload.elements import Element
from atomicbench.workload.operands.kind import ContestRound, OperandKind, Sample

if TYPE_CHECKING:
    from atomicbench.workload.operands.kind import Array

ODD_FACTOR = 3  # its powers repeat only after 2^(width - 2), which no other number's exceed
MAX_DOUBLINGS = 60  # that all the calls of a contest can add up to; a float32 has room for 127


@dataclass(frozen=True)
class Factor(OperandKind):
    """Timed slots start at 1, and every call has the same factor, so their order cannot matter.

    For an integer it is odd, so the product wraps but is never 0. For a float it is the number
    next above 1, so each call raises the slot by one or two bit patterns.
    """

    def start(self, element: Element) -> int:
        return element.one

    def first_counter(self, element: Element) -> int:
        factor = element.one + 1 if element.is_float else ODD_FACTOR
        return factor << element.counter_shift

    def exact_visits(self, element: Element) -> int | None:
        if not element.is_float:
            return None
        doublings = (element.highest - element.one) // _patterns_per_doubling(element)
        return doublings * _calls_per_doubling(element)

    def serial_result(self, sample: Sample) -> Array:
        import numpy as np

        element, visits = sample.element, sample.visits()
        if not element.is_float:
            return np.power(np.uint64(ODD_FACTOR), visits.astype(np.uint64)).astype(
                element.bits.name
            )
        patterns = _patterns_per_doubling(element)
        doublings, calls = np.divmod(visits, _calls_per_doubling(element))
        double_steps = np.maximum(calls - patterns // 2, 0)
        left: Array = element.one + doublings * patterns + calls + double_steps
        return left.astype(element.bits.name)

    def contests(self, round: ContestRound) -> tuple[Array, Array]:
        if round.element.is_float:
            return _float_contests(round)
        initial, operands = super().contests(round)
        return initial | 1, operands | 1


def _patterns_per_doubling(element: Element) -> int:
    return element.lowest  # the least normal float has an exponent of 1 and no fraction


def _calls_per_doubling(element: Element) -> int:
    """A product rounds up by one pattern from 1 to 1.5, and by two from 1.5 to 2."""
    return _patterns_per_doubling(element) * 3 // 4


def _float_contests(round: ContestRound) -> tuple[Array, Array]:
    """Factors so near to ±1 that the slot stays finite and normal, in whatever order they come."""
    import numpy as np

    rng, shape = round.rng, (round.threads, round.turns)
    widest = MAX_DOUBLINGS / (round.threads * round.turns)
    epsilon = np.finfo(round.element.name).eps
    contests = []
    for _ in range(4):
        for doublings in (widest, widest / 1000, 64 * epsilon):
            sizes = 2.0 ** rng.uniform(-doublings, doublings, shape)
            contests += [sizes, sizes * rng.choice([-1, 1], shape)]
    # With one factor, order cannot matter, so even a call that returns nothing can be judged.
    for factor in (1 + epsilon, -1 - epsilon, 2**widest, 2**-widest):
        contests.append(np.full(shape, factor))
    initial = rng.choice([-1, 1], len(contests)) * 2.0 ** rng.uniform(-30, 30, len(contests))
    return initial.astype(round.element.name), np.array(contests, round.element.name)
