"""The element types, a row each. Values are held as bit patterns, so floats need no conversion."""

import platform
import sys
from dataclasses import dataclass, field
from functools import cached_property

WORD_BYTES = 4  # the least that a GPU updates atomically


@dataclass(frozen=True, eq=False)
class Element:
    """An element type. For a pair of halves, the patterns and the count are those of one lane."""

    name: str  # NumPy's and Numba's
    size: int  # in bytes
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
        return "half" if "float16" in self.name else self.name.rstrip("0123456789")

    @property
    def is_float(self) -> bool:
        """Halves are floats too."""
        return "float" in self.name

    @property
    def is_half(self) -> bool:
        return self.kind == "half"

    @property
    def is_narrow(self) -> bool:
        """Whether it is an 8- or 16-bit integer."""
        return self.size < WORD_BYTES and not self.is_float

    @cached_property
    def lane(self) -> "Element":
        """One half of a pair. Any other element is its own lane."""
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

    @property
    def patterns(self) -> int:
        """The steps from `lowest` to `highest`."""
        return (self.highest - self.lowest) & self.mask

    def as_signed(self, pattern: int) -> int:
        """The signed integer that has these bits."""
        return pattern - (1 << self.width) if pattern >> (self.width - 1) else pattern

    @property
    def place_shift(self) -> int:
        """A pattern shifted right by this is the place of one of its bits: 0 to `width - 1`."""
        return self.width - (self.width - 1).bit_length()

    @cached_property
    def bits(self) -> "Element":
        """The unsigned type of the same size."""
        return ELEMENTS[f"uint{self.width}"]

    @property
    def counter(self) -> "Element":
        """The type of a timed loop's counter, whose top bits are the operand."""
        return self.bits if self.size > WORD_BYTES else ELEMENTS["uint32"]

    @property
    def counter_shift(self) -> int:
        """The counter's bits below the operand. With them, an operand can move by less than 1."""
        return self.counter.width - self.lane.width


def boundaries(width: int) -> list[int]:
    """Each k for which 2^k is the limit of a narrower type, of this one, or of a float's digits."""
    if width < 8 * WORD_BYTES:
        return [k for k in (7, 8, 15) if k < width]
    return [k for k in (16, 24, 31, 32, 53, 63) if k < width]


def _integer_edges(width: int) -> tuple[int, ...]:
    """Both signs of 1 and of each boundary, and their neighbours."""
    powers = (sign << k for k in (0, *boundaries(width)) for sign in (1, -1))
    return tuple(dict.fromkeys((at + step) % 2**width for at in powers for step in (0, -1, 1)))


def _integer(name: str, c_names: tuple[str, ...], aliases: tuple[str, ...]) -> Element:
    width, signed = int(name.removeprefix("u").removeprefix("int")), name.startswith("int")
    highest = 2 ** (width - 1) - 1 if signed else 2**width - 1
    return Element(
        name,
        size=width // 8,
        c_names=c_names,
        aliases=aliases,
        lowest=(highest + 1) % 2**width,
        highest=highest,
        one=1,
        exact_count=min(highest, 2**62),
        edges=_integer_edges(width),
    )


def _float(
    name: str,
    c_name: str,
    aliases: tuple[str, ...],
    width: int,
    fraction_bits: int,
    header: str = "",
) -> Element:
    """`width` is that of a lane."""
    unit, sign = 1 << fraction_bits, 1 << (width - 1)  # adding `unit` to a pattern doubles it
    infinity = sign - unit
    one = (infinity // unit // 2) * unit
    nan = infinity + unit // 2
    # The number at which a sum of ones sticks: in this half, or else in a float32.
    stuck = one + min(fraction_bits + 1, 24) * unit
    near_one = one, one - 1, one + 1, one + unit // 2
    tiny = 1, unit - 1, unit, unit + 1  # two subnormals and the two least normal numbers
    sizes = 0, *near_one, stuck, *tiny, infinity - 1, infinity, nan, nan + 5
    return Element(
        name,
        size=width // 8 * (2 if name.endswith("x2") else 1),
        c_names=(c_name,),
        aliases=aliases,
        lowest=unit,
        highest=infinity - 1,
        one=one,
        exact_count=2 * unit,
        edges=tuple(signed + size for size in sizes for signed in (0, sign)),
        header=header,
    )


# Plain `char` is a type of its own in C++. It is unsigned on Arm, except on macOS.
_INT8_NAMES: tuple[str, ...] = ("signed char", "char")
_UINT8_NAMES: tuple[str, ...] = ("unsigned char",)
if platform.machine() == "aarch64" and sys.platform != "darwin":
    _INT8_NAMES, _UINT8_NAMES = ("signed char",), ("unsigned char", "char")

_ROWS = (
    _integer("int32", ("int",), ("int32_t", "i32")),
    _integer("uint32", ("unsigned int",), ("unsigned", "uint", "uint32_t", "u32")),
    _integer("int64", ("long long", "long"), ("i64",)),
    _integer("uint64", ("unsigned long long", "unsigned long"), ("u64",)),
    _float("float32", "float", ("f32",), 32, 23),
    _float("float64", "double", ("f64",), 64, 52),
    _integer("int8", _INT8_NAMES, ("int8_t", "i8")),
    _integer("uint8", _UINT8_NAMES, ("uchar", "uint8_t", "u8")),
    _integer("int16", ("short",), ("short int", "signed short", "int16_t", "i16")),
    _integer("uint16", ("unsigned short",), ("unsigned short int", "ushort", "uint16_t", "u16")),
    _float("float16", "__half", ("half", "f16", "fp16"), 16, 10, "cuda_fp16.h"),
    _float("bfloat16", "__nv_bfloat16", ("bf16",), 16, 7, "cuda_bf16.h"),
    _float("float16x2", "__half2", ("half2", "f16x2"), 16, 10, "cuda_fp16.h"),
    _float("bfloat16x2", "__nv_bfloat162", ("bf16x2",), 16, 7, "cuda_bf16.h"),
)
ELEMENTS = {element.name: element for element in _ROWS}
DEFAULT_TYPES = ("int32", "uint32", "int64", "uint64", "float32", "float64")
