"""The operations, a row each. No other code asks which operation it has."""

from dataclasses import dataclass
from typing import Any

from atomicbench.workload.elements import Element
from atomicbench.workload.operands.factor import Factor
from atomicbench.workload.operands.kind import OperandKind
from atomicbench.workload.operands.limit import Limit
from atomicbench.workload.operands.ramp import OverwritingRamp, WinningRamp
from atomicbench.workload.operands.repeated import Repeated
from atomicbench.workload.operands.successor import Successor
from atomicbench.workload.operands.walking_bit import WalkingBit

ORDERS = ("relaxed", "acquire", "release", "acq_rel", "seq_cst")
SCOPES = ("block", "device", "system")


@dataclass(frozen=True, eq=False)
class Operation:
    """An atomic operation: what it does to a slot, and how it is timed.

    `leaves` is the slot's new value, in an expression that is both Python and C++. It may
    use `old`, the names in `takes`, `zero`, `one`, `+ - * & | ^ ~`,
    `select(test, yes, no)`, `less(a, b)`, and `same(a, b)`, which compares bits.
    """

    name: str
    leaves: str
    operands: OperandKind
    natively: tuple[str, ...] = ()  # the kinds of atomic instruction that do it with no loop
    takes: tuple[str, ...] = ("value",)  # its arguments after the slot
    aliases: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ("int", "uint", "float")  # of the elements that it takes
    returns: bool = True  # whether it returns the old value

    @property
    def function(self) -> str:
        """The name that a backend defines."""
        return f"atomic_{self.name.replace('-', '_')}"

    @property
    def overwrites(self) -> bool:
        """Whether the new value is independent of the old one, as in an exchange."""
        return "old" not in self.leaves

    @property
    def only_reads(self) -> bool:
        return self.leaves == "old"

    @property
    def is_one_way(self) -> bool:
        """Whether it is a load or a store, and so no read-modify-write."""
        return self.only_reads or not self.returns

    def accepts(self, element: Element) -> bool:
        return element.kind in self.kinds

    @property
    def orders(self) -> list[str]:
        """The memory orders that it can have. Only a read can acquire, and only a write release."""
        lacking: tuple[str, ...] = ()
        if self.only_reads:
            lacking = ("release", "acq_rel")
        elif not self.returns:
            lacking = ("acquire", "acq_rel")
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
    Operation("min", "select(less(value, old), value, old)", WinningRamp(-1), ("min", "max"),
              kinds=_EVERY_KIND),
    Operation("max", "select(less(old, value), value, old)", WinningRamp(1), ("min", "max"),
              kinds=_EVERY_KIND),
    Operation("exchange", "value", OverwritingRamp(), ("exchange",), aliases=("exch", "xchg")),
    Operation("cas", "select(same(old, expected), value, old)", Successor(), ("cas",),
              takes=("expected", "value"), aliases=("compare_and_swap", "cmpxchg")),
    Operation("load", "old", Repeated(lambda count: 0 * count), ("load",), takes=()),
    Operation("store", "value", OverwritingRamp(), ("store",), returns=False),
    Operation("inc", "old + one", Repeated(lambda count: count), ("add", "inc"), takes=()),
    Operation("dec", "old - one", Repeated(lambda count: -count), ("add", "dec"), takes=()),
    Operation("inc-wrap", "select(less(old, value), old + one, zero)", Limit(1), ("inc",),
              aliases=("inc_wrap",), kinds=("uint",)),
    Operation("dec-wrap", "select(same(old, zero) | less(value, old), value, old - one)",
              Limit(-1), ("dec",), aliases=("dec_wrap",), kinds=("uint",)),
    Operation("and", "old & value", WalkingBit(clears=True), ("and",), kinds=_INTEGERS),
    Operation("or", "old | value", WalkingBit(clears=False), ("or",), kinds=_INTEGERS),
    Operation("xor", "old ^ value", Repeated(lambda count: count % 2), ("xor",), kinds=_INTEGERS),
    Operation("mul", "old * value", Factor(), aliases=("multiply",)),
)}
# fmt: on
DEFAULT_OPS = ("add", "sub", "min", "max", "exchange", "cas")
