"""The float instructions for which PTX promises an accuracy, and no exact result.

Each gives the true value, rounded to the nearest. That is within the promise, but a GPU's last bits
may differ, so a kernel runs these only if it was translated with `approximate`.
"""

import math
from collections.abc import Callable

from atomicbench.model.floats import Format, divide

_HIGH_WORD = 0xFFFF_FFFF << 32
_LARGEST_FAST_DIVISOR = 2.0**126


def _power_of_two(a: float) -> float:
    return math.inf if a >= 1024 else math.exp2(a)


def _logarithm(a: float) -> float:
    if a == 0:
        return -math.inf
    return math.log2(a) if a > 0 else math.nan


def _root(a: float) -> float:
    return math.sqrt(a) if a >= 0 else math.nan


def _fast_quotient(a: float, b: float) -> float:
    """It multiplies by the reciprocal, which for a very large divisor is flushed to zero."""
    return a * math.copysign(0, b) if abs(b) > _LARGEST_FAST_DIVISOR else divide(a, b)


FUNCTIONS: dict[str, Callable[..., float]] = {
    "ex2": _power_of_two,
    "lg2": _logarithm,
    "sin": lambda a: math.sin(a) if math.isfinite(a) else math.nan,
    "cos": lambda a: math.cos(a) if math.isfinite(a) else math.nan,
    "tanh": math.tanh,
    "sqrt": _root,
    "rsqrt": lambda a: divide(1, _root(a)),
    "rcp": lambda a: divide(1, a),
    "div": _fast_quotient,
}


def on_bits(name: str, form: Format) -> Callable[..., int]:
    compute = FUNCTIONS[name]
    return lambda *operands: form.bits(compute(*map(form.number, operands)))


def on_high_words(function: Callable[[int], int]) -> Callable[[int], int]:
    """With `.ftz`, a float64's approximation reads and writes only the high word of each number."""
    return lambda a: function(a & _HIGH_WORD) & _HIGH_WORD
