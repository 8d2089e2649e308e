"""The operations, a row each. No other code asks which operation it has."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from atomicbench.workload.elements import Element

ORDERS = ("relaxed", "acquire", "release", "acq_rel", "seq_cst")
SCOPES = ("block", "device", "system")
LIMIT = 999  # of a timed counter that wraps


@dataclass(frozen=True)
class Repeated:
    """Timed slots start at 0, and every operand is the same."""

    total: Callable[[Any], Any] = field(repr=False)  # what an array of counts of them leaves
    operand: int = 1


@dataclass(frozen=True)
class WalkingBit:
    """Each lap of the array sets or clears the next bit.

    No operand can undo that, so on one lap in 32 or 64 the loop first stores the starting value.
    """

    clears: bool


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

    It may use `old`, the names in `takes`, `zero`, `one`, `+ - & | ^ ~`, `select(test, yes, no)`,
    `less(a, b)`, and `same(a, b)`, which compares bits.
    """

    name: str
    leaves: str
    operands: Repeated | Ramp | Successor | WalkingBit
    natively: tuple[str, ...] = ()  # the kinds of atomic instruction that do it with no loop
    takes: tuple[str, ...] = ("value",)  # after the slot
    aliases: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ("int", "uint", "float")  # of element
    returns: bool = True  # the old value

    @property
    def function(self) -> str:
        return f"atomic_{self.name.replace('-', '_')}"

    @property
    def overwrites(self) -> bool:
        return "old" not in self.leaves

    @property
    def only_reads(self) -> bool:
        return self.leaves == "old"

    @property
    def is_one_way(self) -> bool:
        """A load or a store, and no read-modify-write."""
        return self.only_reads or not self.returns

    def accepts(self, element: Element) -> bool:
        return element.kind in self.kinds

    def undoes(self, element: Element) -> bool:
        """Whether a timed call is followed by one with the opposite operand, on the same slot.

        A sum of ones soon sticks in a half. This way a slot only counts the threads that are
        between their two calls, and half of the threads start with each sign.
        """
        return element.is_half and isinstance(self.operands, Repeated)

    @property
    def orders(self) -> list[str]:
        """It takes a read to acquire, and a write to release."""
        lacking = ("release", "acq_rel") * self.only_reads + ("acquire", "acq_rel") * (
            not self.returns
        )
        return [order for order in ORDERS if order not in lacking]

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets its own row, since a lambda cannot be pickled."""
        return _row, (self.name,)


def _row(name: str) -> Operation:
    return OPERATIONS[name]


_INTEGERS, _EVERY_KIND = ("int", "uint"), ("int", "uint", "float", "half")
# fmt: off
OPERATIONS = {operation.name: operation for operation in (
    Operation("add", "old + value", Repeated(lambda count: count), ("add",), kinds=_EVERY_KIND),
    Operation("sub", "old - value", Repeated(lambda count: -count), ("add",), kinds=_EVERY_KIND),
    # Floats are ordered by integer min and max together.
    Operation("min", "select(less(value, old), value, old)", Ramp(-1), ("min", "max"),
              kinds=_EVERY_KIND),
    Operation("max", "select(less(old, value), value, old)", Ramp(1), ("min", "max"),
              kinds=_EVERY_KIND),
    Operation("exchange", "value", Ramp(1), ("exchange",), aliases=("exch", "xchg")),
    Operation("cas", "select(same(old, expected), value, old)", Successor(), ("cas",),
              takes=("expected", "value"), aliases=("compare_and_swap", "cmpxchg")),
    Operation("load", "old", Repeated(lambda count: 0 * count), ("load",), takes=()),
    Operation("store", "value", Ramp(1), ("store",), returns=False),
    Operation("inc", "old + one", Repeated(lambda count: count), ("add", "inc"), takes=()),
    Operation("dec", "old - one", Repeated(lambda count: -count), ("add", "dec"), takes=()),
    Operation("inc-wrap", "select(less(old, value), old + one, zero)",
              Repeated(lambda count: count % (LIMIT + 1), LIMIT), ("inc",),
              aliases=("inc_wrap",), kinds=("uint",)),
    Operation("dec-wrap", "select(same(old, zero) | less(value, old), value, old - one)",
              Repeated(lambda count: -count % (LIMIT + 1), LIMIT), ("dec",),
              aliases=("dec_wrap",), kinds=("uint",)),
    Operation("and", "old & value", WalkingBit(clears=True), ("and",), kinds=_INTEGERS),
    Operation("or", "old | value", WalkingBit(clears=False), ("or",), kinds=_INTEGERS),
    Operation("xor", "old ^ value", Repeated(lambda count: count % 2), ("xor",), kinds=_INTEGERS),
)}
# fmt: on
DEFAULT_OPS = ("add", "sub", "min", "max", "exchange", "cas")
