"""The element types, a row each."""

from dataclasses import dataclass, field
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
    edges: tuple[int, ...] = field(repr=False)  # patterns that code tends to get wrong
    header: str = ""  # that defines its C name

    @property
    def kind(self) -> str:
        """`int`, `uint` or `float`; or `half`, for a 16-bit float or a pair of them."""
        family = self.name.rstrip("0123456789x")
        return "half" if "float16" in self.name else family

    @property
    def is_half(self) -> bool:
        return self.kind == "half"

    @cached_property
    def lane(self) -> "Element":
        """One half of a pair. A pair's patterns and its count are those of its lane."""
        return ELEMENTS.get(self.name.removesuffix("x2"), self)

    @property
    def lanes(self) -> int:
        return self.size // self.lane.size

    @property
    def spread(self) -> int:
        """A lane's pattern times this is that pattern in every lane."""
        return self.mask // self.lane.mask

    @property
    def width(self) -> int:
        """In bits."""
        return 8 * self.size

    @property
    def mask(self) -> int:
        return (1 << self.width) - 1

    @property
    def sign_bit(self) -> int:
        """Of one lane."""
        return 1 << (self.lane.width - 1)

    def as_signed(self, pattern: int) -> int:
        """The signed integer that has these bits."""
        return pattern - (1 << self.width) if pattern >> (self.width - 1) else pattern

    @property
    def place_shift(self) -> int:
        """A word shifted right by this names one of its own bits."""
        return 8 * self.size - (8 * self.size - 1).bit_length()

    @property
    def is_float(self) -> bool:
        return "float" in self.name

    @cached_property
    def bits(self) -> "Element":
        """The unsigned type of the same size."""
        return ELEMENTS.get(f"uint{8 * self.size}", _UINT16)

    @property
    def counter(self) -> "Element":
        """The type that a timed loop keeps its operand in."""
        return ELEMENTS["uint32"] if self.is_half else self.bits

    @property
    def counter_shift(self) -> int:
        """A half has too few patterns for each operation to get one, so it is a counter's top."""
        return 16 * self.is_half


def _integer_edges(width: int) -> tuple[int, ...]:
    """Around each boundary of a width, or of a float's precision."""
    powers = (sign << k for k in (0, 16, 24, 31, 32, 53, 63) if k < width for sign in (1, -1))
    return tuple(dict.fromkeys((at + step) % 2**width for at in powers for step in (0, -1, 1)))


def _float_edges(width: int, fraction: int) -> tuple[int, ...]:
    """Both signs of 0, 1 and its neighbours, 1.5, the extremes, infinity and two NaNs.

    And of the number at which a sum of ones sticks, in a half or else in a float32.
    """
    unit, sign = 1 << fraction, 1 << width - 1
    infinity = sign - unit
    one, nan = infinity >> 1 & -unit, infinity + unit // 2
    stuck = one + (24 if width > 16 else fraction + 1) * unit
    sizes = 0, one, one - 1, one + 1, one + unit // 2, stuck, 1, unit - 1, unit, unit + 1
    return tuple(
        s + size for size in (*sizes, infinity - 1, infinity, nan, nan + 5) for s in (0, sign)
    )


_FLOAT16 = 0x0400, 0x7BFF, 0x3C00, 2048, _float_edges(16, 10), "cuda_fp16.h"
_BFLOAT16 = 0x0080, 0x7F7F, 0x3F80, 256, _float_edges(16, 7), "cuda_bf16.h"
_UINT16 = Element("uint16", 2, ("unsigned short",), (), 0, 2**16 - 1, 1, 2**16 - 1, ())
# fmt: off
ELEMENTS = {element.name: element for element in (
    Element("int32", 4, ("int",), ("int32_t", "i32"),
            2**31, 2**31 - 1, 1, 2**31 - 1, _integer_edges(32)),
    Element("uint32", 4, ("unsigned int",), ("unsigned", "uint", "uint32_t", "u32"),
            0, 2**32 - 1, 1, 2**32 - 1, _integer_edges(32)),
    Element("int64", 8, ("long long", "long"), ("i64",),
            2**63, 2**63 - 1, 1, 2**62, _integer_edges(64)),
    Element("uint64", 8, ("unsigned long long", "unsigned long"), ("u64",),
            0, 2**64 - 1, 1, 2**62, _integer_edges(64)),
    Element("float32", 4, ("float",), ("f32",),
            0x0080_0000, 0x7F7F_FFFF, 0x3F80_0000, 2**24, _float_edges(32, 23)),
    Element("float64", 8, ("double",), ("f64",),
            1 << 52, (0x7FF << 52) - 1, 0x3FF << 52, 2**53, _float_edges(64, 52)),
    Element("float16", 2, ("__half",), ("half", "f16", "fp16"), *_FLOAT16),
    Element("bfloat16", 2, ("__nv_bfloat16",), ("bf16",), *_BFLOAT16),
    Element("float16x2", 4, ("__half2",), ("half2", "f16x2"), *_FLOAT16),
    Element("bfloat16x2", 4, ("__nv_bfloat162",), ("bf16x2",), *_BFLOAT16),
)}
# fmt: on
DEFAULT_TYPES = ("int32", "uint32", "int64", "uint64", "float32", "float64")
