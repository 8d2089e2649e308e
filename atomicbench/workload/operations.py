"""The operations, a row each. No other code asks which operation it has."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from atomicbench.workload.elements import Element


@dataclass(frozen=True)
class Ones:
    """Timed slots start at 0, and every operand is 1."""

    total: Callable[[Any], Any] = field(repr=False)  # what an array of counts of them leaves


@dataclass(frozen=True)
class Ramp:
    """Each timed operand is one bit pattern on from the last, so that one thread's all win."""

    direction: int


@dataclass(frozen=True)
class Successor:
    """The timed loop loads `expected` from the slot, and offers the next bit pattern."""


@dataclass(frozen=True, eq=False)
class Operation:
    """`leaves` is the slot's new value, in an expression that is both Python and C++.

    It may use `old`, the names in `takes`, `+ - & | ^ ~`, `select(test, yes, no)`, `less(a, b)`,
    and `same(a, b)`, which compares bits.
    """

    name: str
    leaves: str
    operands: Ones | Ramp | Successor
    natively: tuple[str, ...] = ()  # the kinds of atomic instruction that do it with no loop
    takes: tuple[str, ...] = ("value",)  # after the slot
    aliases: tuple[str, ...] = ()
    floats: bool = True  # whether it takes them, as well as integers

    @property
    def function(self) -> str:
        return f"atomic_{self.name.replace('-', '_')}"

    @property
    def overwrites(self) -> bool:
        return "old" not in self.leaves

    def accepts(self, element: Element) -> bool:
        return self.floats or not element.is_float

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets its own row, since a lambda cannot be pickled."""
        return _row, (self.name,)


def _row(name: str) -> Operation:
    return OPERATIONS[name]


# fmt: off
OPERATIONS = {operation.name: operation for operation in (
    Operation("add", "old + value", Ones(lambda count: count), ("add",)),
    Operation("sub", "old - value", Ones(lambda count: -count), ("add",)),
    # Floats are ordered by integer min and max together.
    Operation("min", "select(less(value, old), value, old)", Ramp(-1), ("min", "max")),
    Operation("max", "select(less(old, value), value, old)", Ramp(1), ("min", "max")),
    Operation("exchange", "value", Ramp(1), ("exchange",), aliases=("exch", "xchg")),
    Operation("cas", "select(same(old, expected), value, old)", Successor(), ("cas",),
              takes=("expected", "value"), aliases=("compare_and_swap", "cmpxchg")),
)}
# fmt: on
DEFAULT_OPS = ("add", "sub", "min", "max", "exchange", "cas")
