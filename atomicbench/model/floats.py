"""PTX's floating-point arithmetic, on bit patterns."""

import math
import operator
import struct
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

_SINGLE, _DOUBLE = struct.Struct("<f"), struct.Struct("<d")


@dataclass(frozen=True)
class Format:
    width: int
    fraction_bits: int

    @cached_property
    def sign(self) -> int:
        return 1 << self.width - 1

    @cached_property
    def infinity(self) -> int:
        return self.sign - (1 << self.fraction_bits)

    @cached_property
    def nan(self) -> int:
        """The one that a GPU's arithmetic gives."""
        return self.sign - 1

    def number(self, bits: int) -> float:
        if self.width == 64:
            return float(_DOUBLE.unpack(bits.to_bytes(8, "little"))[0])
        if self.fraction_bits == 10:
            return float(struct.unpack("<e", bits.to_bytes(2, "little"))[0])
        return float(_SINGLE.unpack((bits << 32 - self.width).to_bytes(4, "little"))[0])

    def flushed(self, bits: int) -> int:
        """A subnormal becomes a zero of its sign."""
        return bits if bits & self.infinity else bits & self.sign

    def bits(self, number: float | Fraction, rounding: str = "rn") -> int:
        """The pattern that `number` rounds to, by one of PTX's modes rn, rz, rm and rp."""
        if isinstance(number, float):
            if self.width == 64:
                return int.from_bytes(_DOUBLE.pack(number), "little")
            if math.isnan(number):
                return self.nan
            if self.width == 32 and rounding == "rn" and abs(number) < 1e38:
                return int.from_bytes(_SINGLE.pack(number), "little")
            if number == 0 or math.isinf(number):
                sign = self.sign if math.copysign(1, number) < 0 else 0
                return sign | (self.infinity if number else 0)
        numerator, denominator = number.as_integer_ratio()
        sign = self.sign if numerator < 0 else 0
        is_outward = rounding == ("rm" if sign else "rp")
        return sign | self._magnitude(abs(numerator), denominator, rounding == "rn", is_outward)

    def _magnitude(self, top: int, bottom: int, to_nearest: bool, is_outward: bool) -> int:
        if top == 0:
            return 0
        exponent = top.bit_length() - bottom.bit_length()
        if top << max(0, -exponent) < bottom << max(0, exponent):
            exponent -= 1
        lowest = 1 - (self.infinity >> self.fraction_bits + 1)
        exponent = max(exponent, lowest)
        shift = self.fraction_bits - exponent
        bottom <<= max(0, -shift)
        whole, rest = divmod(top << max(0, shift), bottom)
        if to_nearest:
            rounds_up = 2 * rest > bottom or (2 * rest == bottom and whole % 2 == 1)
        else:
            rounds_up = is_outward and rest > 0
        bits = (exponent - lowest << self.fraction_bits) + whole + int(rounds_up)
        return min(bits, self.infinity if to_nearest or is_outward else self.infinity - 1)


FORMATS = {
    "f16": Format(16, 10),
    "bf16": Format(16, 7),
    "f32": Format(32, 23),
    "f64": Format(64, 52),
}

ROUNDINGS = ("rn", "rz", "rm", "rp")


def format_of(type_name: str) -> Format | None:
    """That of one half, for a pair. None for an integer."""
    return FORMATS.get(type_name.removesuffix("x2"))


def divide(a: Any, b: Any) -> Any:
    if b != 0:
        return a / b
    return math.nan if a == 0 or a != a else math.copysign(math.inf, a) * math.copysign(1, b)


ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": divide,
    "rcp": lambda a: divide(1, a),
    "fma": lambda a, b, c: a * b + c,
    "mad": lambda a, b, c: a * b + c,
}


def arithmetic(name: str, form: Format, rounding: str) -> Callable[..., int]:
    """A function from the operands' bits to the result's, rounded once."""
    compute = ARITHMETIC[name]
    is_fused = name in ("fma", "mad")

    def by_doubles(*operands: int) -> int:
        """A double has over twice the digits of the others, so rounding it again is harmless."""
        return form.bits(compute(*map(form.number, operands)))

    def exactly(*operands: int) -> int:
        numbers = [form.number(operand) for operand in operands]
        if is_fused and rounding == "rn" and all(map(_is_small_and_whole, numbers)):
            return form.bits(compute(*numbers))  # a double holds this exactly, and is far quicker
        if is_fused and all(map(math.isfinite, numbers[:2])) and math.isinf(numbers[2]):
            return operands[2]  # even if the product alone would overflow a double
        if not all(map(math.isfinite, numbers)) or (name in ("div", "rcp") and numbers[-1] == 0):
            return by_doubles(*operands)
        if exact := compute(*map(Fraction, numbers)):
            return form.bits(exact, rounding)
        if rounding == "rm" and name != "mul" and name != "div":  # then x - x is -0.0
            return by_doubles(*_with_result_negated(operands, form, is_fused)) ^ form.sign
        return by_doubles(*operands)

    return exactly if is_fused or rounding != "rn" else by_doubles


def _is_small_and_whole(number: float) -> bool:
    return number.is_integer() and abs(number) < 2**26


def _with_result_negated(operands: tuple[int, ...], form: Format, is_fused: bool) -> list[int]:
    negated = [operand ^ form.sign for operand in operands]
    if is_fused:
        negated[1] = operands[1]
    return negated


def square_root(form: Format, rounding: str) -> Callable[[int], int]:
    def of(bits: int) -> int:
        number = form.number(bits)
        root = math.sqrt(number) if number >= 0 else math.nan
        nearest = form.bits(root)
        if rounding == "rn" or not 0 < root < math.inf:
            return nearest
        excess = Fraction(form.number(nearest)) ** 2 - Fraction(number)
        if rounding == "rp":
            return nearest + 1 if excess < 0 else nearest
        return nearest - 1 if excess > 0 else nearest

    return of


def extreme(form: Format, is_max: bool, keeps_nan: bool) -> Callable[..., int]:
    """PTX's min or max: a NaN loses unless the instruction keeps it, and -0.0 is below 0.0."""
    pick = max if is_max else min

    def of(*operands: int) -> int:
        numbers = [bits for bits in operands if bits & ~form.sign <= form.infinity]
        if not numbers or (keeps_nan and len(numbers) < len(operands)):
            return form.nan
        return pick(numbers, key=lambda bits: ~(bits ^ form.sign) if bits & form.sign else bits)

    return of


def comparison(name: str, form: Format, flushes: bool) -> Callable[[int, int], int]:
    """With a NaN, the comparisons whose names end in `u` are true and the others are false."""
    if name in ("num", "nan"):
        with_nan, compare = name == "nan", lambda a, b: name == "num"
    else:
        with_nan, compare = name.endswith("u"), getattr(operator, name[:2])

    def of(*operands: int) -> int:
        a, b = (form.number(form.flushed(bits) if flushes else bits) for bits in operands)
        return int(with_nan if math.isnan(a) or math.isnan(b) else compare(a, b))

    return of


def flushing(function: Callable[..., int], form: Format) -> Callable[..., int]:
    return lambda *operands: form.flushed(function(*map(form.flushed, operands)))


def saturating(function: Callable[..., int], form: Format) -> Callable[..., int]:
    """The result is kept from 0.0 to 1.0, and a NaN becomes 0.0."""

    def of(*operands: int) -> int:
        bits = function(*operands)
        return 0 if bits > form.infinity else min(bits, form.bits(1.0))

    return of


def never_negative(function: Callable[..., int], form: Format) -> Callable[..., int]:
    """PTX's `.relu`: a negative result becomes 0.0, and a NaN stays one."""

    def of(*operands: int) -> int:
        bits = function(*operands)
        if bits & ~form.sign > form.infinity:
            return form.nan
        return 0 if bits & form.sign else bits

    return of


def never_infinite(function: Callable[..., int], form: Format) -> Callable[..., int]:
    """PTX's `.satfinite`: an infinity becomes the largest number of its sign."""

    def of(*operands: int) -> int:
        bits = function(*operands)
        return bits - 1 if bits & ~form.sign == form.infinity else bits

    return of


def in_pairs(function: Callable[..., int], width: int = 16) -> Callable[..., int]:
    """For two numbers of this width, packed side by side."""
    mask = (1 << width) - 1

    def of(*operands: int) -> int:
        low = function(*(operand & mask for operand in operands))
        return low & mask | (function(*(operand >> width for operand in operands)) & mask) << width

    return of


WHOLE: dict[str, Callable[[float], int]] = {
    "rni": round,
    "rzi": math.trunc,
    "rmi": math.floor,
    "rpi": math.ceil,
}


def to_integer(form: Format, rounding: str, width: int, is_signed: bool) -> Callable[[int], int]:
    """A number outside the integer's range becomes the nearest end of it."""
    lowest = -(1 << width - 1) if is_signed else 0
    highest = lowest + (1 << width) - 1

    def of(bits: int) -> int:
        number = form.number(bits)
        if math.isnan(number):
            return -(1 << width - 1) if 64 in (form.width, width) else 0
        if math.isinf(number):
            return highest if number > 0 else lowest
        return max(lowest, min(highest, WHOLE[rounding](number)))

    return of


def from_integer(form: Format, rounding: str) -> Callable[[int], int]:
    return lambda number: form.bits(Fraction(number), rounding)


def to_float(target: Format, form: Format, rounding: str) -> Callable[[int], int]:
    def of(bits: int) -> int:
        number = form.number(bits)
        if rounding not in WHOLE:
            return target.bits(number, rounding)
        if math.isfinite(number):
            number = math.copysign(WHOLE[rounding](number), number)
        return target.bits(number)

    return of
