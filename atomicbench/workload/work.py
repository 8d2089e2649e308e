"""The description of the work that a device runs and the checks judge."""

from dataclasses import dataclass, replace
from typing import NamedTuple, assert_never

from atomicbench.workload.elements import Element
from atomicbench.workload.operations import Ones, Operation, Ramp, Successor
from atomicbench.workload.patterns import Pattern, in_turn

MAX_SLOTS = 1 << 31  # so that the sum of two positions fits 32 bits


@dataclass(frozen=True)
class Shape:
    """All that a kernel is compiled for. Sizes, strides and operands are run-time values."""

    element: Element
    op: Operation
    indexed: bool = False
    shared: bool = False
    used: bool = False


class Launch(NamedTuple):
    """Operations `first` to `first + size` of a pass, after `before` others in their sample."""

    first: int
    size: int
    before: int = 0


class CopySplit(NamedTuple):
    """How a launch is dealt out: copy c of the array gets operations `c × span` onwards."""

    copies: int
    span: int


@dataclass(frozen=True)
class Work:
    element: Element
    op: Operation
    pattern: Pattern
    block_size: int
    threads: int = 1
    shared: bool = False
    full_grid: bool = False
    # As bit patterns: slots start at `initial`, and a sample's operation i has `operand + i × step`
    initial: int = 0
    operand: int = 0
    step: int = 0

    def with_operands(self, moving: bool) -> "Work":
        element = self.element
        match self.op.operands:
            case Ones():
                return replace(self, initial=0, operand=element.one, step=0)
            case Ramp(direction):
                start = element.highest if direction < 0 else element.lowest
                return replace(
                    self, initial=start, operand=start + direction, step=direction * moving
                )
            case Successor():
                return replace(self, initial=element.lowest, operand=element.lowest, step=0)
            case unknown:
                assert_never(unknown)

    def on_slots(self, array_size: int) -> "Work":
        """The same kernel on a small array, for the checks."""
        return replace(self, pattern=in_turn(array_size, self.pattern.indices is not None))

    def first_operand(self, launch: Launch) -> int:
        return (self.operand + launch.before * self.step) & self.element.mask

    def exact_ops(self, n: int, copies: int = 1) -> int:
        """The most operations after a reset for which no sum rounds and no operand wraps."""
        if not isinstance(self.op.operands, Ones):
            return (self.element.highest - self.element.lowest) & self.element.mask
        # Every pass starts the pattern anew, so its last, partial period counts as a whole one.
        period, visits = self.pattern.period, self.pattern.most_visits
        visits_per_pass = min(n, -(-n // period) * visits)
        limit = self.element.exact_count
        return max(limit, (limit - 2 * visits) * n // visits_per_pass, limit * copies // 2)
