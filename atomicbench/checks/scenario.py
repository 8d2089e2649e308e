"""A scenario: a few threads, the calls that each makes, and the slots that they start from.

It is only data. The model runs it on every schedule, and a real device runs it many times. Every
value in it is a bit pattern.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from atomicbench.checks.semantics import bits, dtype_of, shown
from atomicbench.errors import Failure, Wrong
from atomicbench.workload.elements import Element
from atomicbench.workload.operations import Operation


@dataclass(frozen=True)
class Call:
    op: Operation
    slot: int
    value: int = 0
    expected: int = 0
    # None for a call of the backend's function. Otherwise atomicbench makes this access itself,
    # as one native atomic with this memory order.
    our_order: str | None = None


@dataclass(frozen=True)
class Caller:
    """One thread."""

    block: int
    number: int  # within its block, so that 0 to 31 are the lanes of the first warp
    calls: tuple[Call, ...]


class Scheduling(Enum):
    """The schedules that a scenario is meant for."""

    EVERY = "every"  # it is small enough to try them all
    DEFEATS = "defeats"  # the second thread makes a whole call before each attempt of the first
    STALLS = "stalls"  # the first thread stops midway for a long time
    WARP = "warp"  # lanes in lockstep, and lanes that drift apart


@dataclass(frozen=True)
class Scenario:
    title: str  # it completes "with ..."
    element: Element
    initial: tuple[int, ...]  # the whole array
    threads: tuple[Caller, ...]
    scheduling: Scheduling = Scheduling.EVERY
    # Whether one order of the calls must explain all the slots together. If not, as with relaxed
    # atomics, each slot may have an order of its own.
    orders_slots: bool = False
    # Where sound libraries differ, a broken rule is not wrong. It gets this note.
    note: str | None = None

    @property
    def calls(self) -> list[Call]:
        return [call for thread in self.threads for call in thread.calls]

    @property
    def backends_ops(self) -> list[Operation]:
        """The operations for which it calls the backend."""
        return list(dict.fromkeys(call.op for call in self.calls if not call.our_order))

    @property
    def has_our_calls(self) -> bool:
        return any(call.our_order for call in self.calls)

    @property
    def has_one_thread_a_block(self) -> bool:
        return len({thread.block for thread in self.threads}) == len(self.threads)


@dataclass(frozen=True)
class Showing:
    """What running a scenario showed, on real threads or on the model."""

    scenario: Scenario
    failure: Failure | None = None
    notes: Sequence[str] = ()
    is_settled: bool = True  # False if its threads seldom overlapped

    @property
    def is_wrong(self) -> bool:
        return isinstance(self.failure, Wrong)


@dataclass(frozen=True)
class Outcome:
    # By thread and then by call. None where a call returns nothing, or nothing reliable.
    returned: tuple[tuple[int | None, ...], ...]
    final: tuple[int, ...]  # the whole array


def pattern_of(element: Element, number: float) -> int:
    """The bits of a number as this element, in each half of a pair. An integer wraps."""
    if not element.is_float:
        return int(number) & element.mask
    return int(bits(np.array(number).astype(dtype_of(element)))) * element.spread


def lanes_of(element: Element, pattern: int) -> list[int]:
    """The halves of a pair, or else the pattern alone."""
    lane = element.lane
    return [pattern >> 8 * lane.size * at & lane.mask for at in range(element.lanes)]


def value_text(element: Element, pattern: int) -> str:
    lanes = np.array(lanes_of(element, pattern), f"u{element.lane.size}").view(dtype_of(element))
    texts = [shown(lane) for lane in lanes]
    return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"


def call_text(element: Element, call: Call) -> str:
    """Such as `atomic_add(slot 0, 1)`, or `our release store(slot 0, 1)`."""
    operands = {"expected": call.expected, "value": call.value}
    given = [value_text(element, operands[name]) for name in call.op.takes]
    name = f"our {call.our_order} {call.op.name}" if call.our_order else call.op.function
    return f"{name}({', '.join([f'slot {call.slot}', *given])})"
