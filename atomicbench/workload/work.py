"""The description of the work that a device runs and the checks judge."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from atomicbench.units import ceil_div
from atomicbench.workload.elements import Element
from atomicbench.workload.operations import Operation
from atomicbench.workload.patterns import Pattern

MAX_SLOTS = 1 << 31  # so that the sum of two positions fits 32 bits


@dataclass(frozen=True)
class Shape:
    """All that a kernel is compiled for. Sizes, strides and operands are run-time values."""

    element: Element
    op: Operation
    indexed: bool = False
    shared: bool = False
    used: bool = False
    c_type: str | None = None  # the C name that was asked for, where the element has several
    order: str | None = None  # None is as the backend is written
    scope: str | None = None

    @property
    def consumes(self) -> bool:
        """Whether the loop uses each returned value. A compiler could delete an unused load."""
        return self.used or self.op.only_reads

    @property
    def undoes(self) -> bool:
        return self.op.operands.undoes(self.element)

    @property
    def timed_start(self) -> int:
        """The bits of a lane before a timed sample."""
        return self.op.operands.start(self.element)

    @property
    def restarts_ramp(self) -> bool:
        """Whether the timed loop stores `timed_start` whenever the operand has wrapped to it."""
        return self.op.operands.restarts(self.element) and not self.op.operands.walks_bits

    @property
    def flaw(self) -> str | None:
        """Why no kernel can have this shape, such as a float xor. None if one can."""
        if not self.op.accepts(self.element):
            return f"{self.op.name} does not take {self.element.name}"
        if self.order and self.order not in self.op.orders:
            return f"a {self.op.name} cannot be {self.order}"
        if self.used and not self.op.returns:
            return f"a {self.op.name} has no result to use"
        return None


class Launch(NamedTuple):
    """Operations `first` to `first + size` of a pass, after `before` others in their sample."""

    first: int
    size: int
    before: int = 0
    padding: int = 0  # idle instructions in each turn of the loop


class CopySplit(NamedTuple):
    """How a launch is dealt out: copy c of the array gets operations `c × span` onwards."""

    copies: int
    span: int


@dataclass(frozen=True)
class Work:
    """What a launch of a timed kernel is told at run time, apart from its size."""

    element: Element
    op: Operation
    pattern: Pattern
    block_size: int
    threads: int = 1
    shared: bool = False
    full_grid: bool = False
    moving: bool = True  # whether the operand changes from call to call, where its kind lets it
    most_blocks: int | None = None  # on a GPU, where a kernel of the case leaves room for fewer

    @property
    def undoes(self) -> bool:
        return self.op.operands.undoes(self.element)

    # As bit patterns: slots start at `initial`, and a sample's operation i has the counter
    # `operand + i × step`. Its top bits are the operand: see `Element.counter_shift`.
    @cached_property
    def initial(self) -> int:
        return self.op.operands.start(self.element) * self.element.spread

    @cached_property
    def operand(self) -> int:
        return self.op.operands.first_counter(self.element)

    @cached_property
    def step(self) -> int:
        if not self.moving:
            return 0
        return self.op.operands.counter_step(self.element, self.pattern.array_size)

    def first_operand(self, launch: Launch) -> int:
        """The counter at the start of a launch. It keeps moving through a sample."""
        return (self.operand + launch.before * self.step) & self.element.counter.mask

    def exact_ops(self, n: int, copies: int = 1) -> int:
        """The most operations in a sample whose slots can still be checked.

        `n` is the operations in a pass, and `copies` the copies of the array that share them.
        """
        limit = self.op.operands.exact_visits(self.element)
        if limit is None:
            return self.op.operands.exact_operations(self.element)
        # Every pass starts the pattern anew, so its last, partial period counts as a whole one.
        period, visits = self.pattern.period, self.pattern.most_visits
        visits_per_pass = min(n, ceil_div(n, period) * visits)
        until_hottest_is_full = (limit - 2 * visits) * n // visits_per_pass
        spread_over_copies = limit * copies // 2  # halved, since their shares are uneven
        return max(limit, until_hottest_is_full, spread_over_copies)
