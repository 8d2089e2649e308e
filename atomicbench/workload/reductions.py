"""The operations whose calls can be combined before they reach a slot, a row each."""

from collections.abc import Callable
from typing import NamedTuple

from atomicbench.workload.elements import Element


class Reduction(NamedTuple):
    merge: str  # the operation that combines two partial results
    combined: str  # that, of `a` and `b`, in C++ and in Python
    ufunc: str  # what NumPy and CuPy call the operation itself
    identity: Callable[[Element], float] = lambda element: 0
    term: str = "value"  # what a value is merged as

    @property
    def sums(self) -> bool:
        return self.merge == "add"

    @property
    def orders(self) -> bool:
        return "(" in self.combined


def _lowest(element: Element) -> float:
    return {"float": -float("inf"), "int": -(element.mask + 1) // 2, "uint": 0}[element.kind]


def _highest(element: Element) -> float:
    return float("inf") if element.is_float else element.highest


REDUCTIONS = {
    "add": Reduction("add", "a + b", "add"),
    "sub": Reduction("add", "a + b", "subtract", term="-value"),
    "min": Reduction("min", "min(a, b)", "minimum", _highest),
    "max": Reduction("max", "max(a, b)", "maximum", _lowest),
    "and": Reduction("and", "a & b", "bitwise_and", lambda e: -1 if e.kind == "int" else e.mask),
    "or": Reduction("or", "a | b", "bitwise_or"),
    "xor": Reduction("xor", "a ^ b", "bitwise_xor"),
}
