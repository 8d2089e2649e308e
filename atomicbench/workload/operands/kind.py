"""What a kind of operand decides: the values in timed loops and contests, and their checks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from atomicbench.workload.elements import Element

if TYPE_CHECKING:
    from numpy.random import Generator
    from numpy.typing import NDArray

    Array = NDArray[Any]

UNLIMITED = 1 << 62  # operations


class Sample(Protocol):
    """The calls of one timed sample. Arrays have a row for each copy and a column for each slot."""

    @property
    def element(self) -> Element: ...

    @property
    def initial(self) -> Array:
        """The bits that every slot started with, as one number."""

    @property
    def moving(self) -> bool:
        """Whether the operand changed from call to call."""

    def visits(self) -> Array:
        """How many turns of the loop went to each slot."""

    def counter_travel(self) -> int:
        """How far the loop's counter moved in all, as if it never wrapped."""

    def last_operands(self) -> Array:
        """The bits of the last operand that went to each slot, or `initial` if none did."""

    def is_own_operand(self, slots: Array) -> Array:
        """Whether each slot holds the operand of a call that went to it."""


@dataclass(frozen=True)
class ContestRound:
    """One round of contests, for which a kind chooses the slots' first values and the operands."""

    element: Element
    threads: int
    turns: int  # calls by each thread in one contest
    number: int  # of the round, from 0
    rng: Generator
    # Draws a row for each contest: `1 + threads × turns` values from one region of the type.
    draw_regions: Callable[[], Array]

    def ranks(self) -> Array:
        """By thread and turn, the place of each call if the threads took turns in order."""
        import numpy as np

        return np.arange(self.threads * self.turns).reshape(self.turns, self.threads).T


class OperandKind:
    """The base of every kind. A kind overrides what differs for it.

    A timed loop keeps a counter. It starts at `first_counter` and grows by `counter_step` with each
    operation, and its top bits are the operand. All values here are bit patterns of one lane.
    """

    # What the loops' text does with the counter, if it does not pass it on as the operand.
    offers_successor = False
    walks_bits = False

    # A call leaves either the old value or its operand, so a later call can hide a lost one.
    only_stores_operands = False
    # A call whose operand is no better than the slot may return without writing.
    may_exit_early = False

    # The timed loop.

    def start(self, element: Element) -> int:
        """What a slot holds before a timed sample."""
        return element.lowest

    def first_counter(self, element: Element) -> int:
        return 0

    def counter_step(self, element: Element, array_size: int) -> int:
        return 0

    def undoes(self, element: Element) -> bool:
        """Whether a timed call is followed by one with the opposite operand, on the same slot."""
        return False

    def restarts(self, element: Element) -> bool:
        """Whether the timed loop now and then puts `start` back, with a plain store of its own."""
        return False

    def exact_visits(self, element: Element) -> int | None:
        """The most calls that one slot can take in a sample, if it is that which limits one."""
        return None

    def exact_operations(self, element: Element) -> int:
        """The most operations in a sample, where `exact_visits` sets no limit."""
        return UNLIMITED

    def caveat(self, element: Element, moving: bool) -> str | None:
        """What the reader of a rate must know about the timed loop."""
        return None

    # The check of a sample's slots.

    def serial_result(self, sample: Sample) -> Array:
        """The bits that one thread would leave in the slots."""
        raise NotImplementedError

    def allows(self, sample: Sample, slots: Array, serial: Array, rivals: int | None) -> Array:
        """Whether atomic calls could have left each slot as it is.

        `rivals` is the number of threads that ran at once, or None if that is unbounded.
        """
        equal: Array = slots == serial
        return equal

    def expectation(self, sample: Sample, at: tuple[int, ...], rivals: int | None) -> str | None:
        """Words for what `allows` accepts in the slot `at`. None if that is the serial result."""
        return None

    # The contests.

    def contests(self, round: ContestRound) -> tuple[Array, Array]:
        """The slots' first values, and each slot's operands by thread and turn.

        There is an even number of contests. A contest may have several slots, each with a part of
        the turns, and then takes them in rotation.
        """
        drawn = round.draw_regions()
        return drawn[:, 0].copy(), drawn[:, 1 + round.ranks()]
