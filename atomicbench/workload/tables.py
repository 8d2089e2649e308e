"""The element types and the operations, as data."""

from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True, eq=False)
class Element:
    """An element type. Values are held as bit patterns, so that floats need no conversion."""

    name: str  # NumPy's and Numba's
    size: int
    c_names: tuple[str, ...]  # a C++ backend may overload on any of these
    aliases: tuple[str, ...]
    lowest: int  # moving operands count through these patterns: no NaN, no subnormal
    highest: int
    one: int
    exact_count: int  # how often 1 can be added to 0 with no rounding or wrapping

    @property
    def mask(self) -> int:
        return (1 << 8 * self.size) - 1

    @property
    def is_float(self) -> bool:
        return self.name.startswith("float")

    @cached_property
    def bits(self) -> "Element":
        """The unsigned type of the same size."""
        return ELEMENTS[f"uint{8 * self.size}"]


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    aliases: tuple[str, ...]
    direction: int  # how the operand's pattern moves from one operation to the next
    counts: bool = False  # whether it adds or subtracts 1

    @property
    def function(self) -> str:
        return f"atomic_{self.name}"


# fmt: off
ELEMENTS = {element.name: element for element in (
    Element("int32", 4, ("int",), ("int32_t", "i32"), 2**31, 2**31 - 1, 1, 2**31 - 1),
    Element("uint32", 4, ("unsigned int",), ("unsigned", "uint", "uint32_t", "u32"),
            0, 2**32 - 1, 1, 2**32 - 1),
    Element("int64", 8, ("long long", "long"), ("int64_t", "i64"), 2**63, 2**63 - 1, 1, 2**62),
    Element("uint64", 8, ("unsigned long long", "unsigned long"), ("uint64_t", "size_t", "u64"),
            0, 2**64 - 1, 1, 2**62),
    Element("float32", 4, ("float",), ("f32",), 0x0080_0000, 0x7F7F_FFFF, 0x3F80_0000, 2**24),
    Element("float64", 8, ("double",), ("f64",), 1 << 52, (0x7FF << 52) - 1, 0x3FF << 52, 2**53),
)}

OPERATIONS = {operation.name: operation for operation in (
    Operation("add", (), 0, counts=True),
    Operation("sub", (), 0, counts=True),
    Operation("min", (), -1),
    Operation("max", (), 1),
    Operation("exchange", ("exch", "xchg"), 1),
    Operation("cas", ("compare_and_swap", "cmpxchg"), 0),
)}
# fmt: on
