"""The element types, a row each."""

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
    edges: tuple[tuple[float, float], ...]  # pairs that a wrong sign or width gets wrong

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


# fmt: off
ELEMENTS = {element.name: element for element in (
    Element("int32", 4, ("int",), ("int32_t", "i32"), 2**31, 2**31 - 1, 1, 2**31 - 1, ((5, -3),)),
    Element("uint32", 4, ("unsigned int",), ("unsigned", "uint", "uint32_t", "u32"),
            0, 2**32 - 1, 1, 2**32 - 1, ((1, 2**31 + 1),)),
    Element("int64", 8, ("long long", "long"), ("int64_t", "i64"),
            2**63, 2**63 - 1, 1, 2**62, ((5, -3), (2, 2**53 + 1))),
    Element("uint64", 8, ("unsigned long long", "unsigned long"), ("uint64_t", "size_t", "u64"),
            0, 2**64 - 1, 1, 2**62, ((1, 2**63 + 1),)),
    Element("float32", 4, ("float",), ("f32",),
            0x0080_0000, 0x7F7F_FFFF, 0x3F80_0000, 2**24, ((2.25, -1.5), (-0.5, -1.5))),
    Element("float64", 8, ("double",), ("f64",),
            1 << 52, (0x7FF << 52) - 1, 0x3FF << 52, 2**53, ((2.25, -1.5), (-0.5, -1.5 - 2**-40))),
)}
# fmt: on
DEFAULT_TYPES = ("int32", "uint32", "int64", "uint64", "float32", "float64")
