"""Numbers as people read them, and division that rounds up."""

import math


def figure(value: float, digits: int = 3) -> str:
    """`digits` significant digits, with trailing zeros kept and no exponent."""
    if value == 0:
        return "0"
    rounded = float(f"{value:.{digits}g}")
    if not math.isfinite(rounded):
        return "∞"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(rounded))))
    return f"{rounded:,.{decimals}f}"


def count(value: int) -> str:
    """An exact count that the command line accepts: 256, 1e9, 2.5e6, 1048576."""
    digits = str(value).rstrip("0")
    if value < 100_000 or len(digits) > 3:
        return str(value)
    return f"{digits[0]}.{digits[1:]}".rstrip(".") + f"e{len(str(value)) - 1}"


def rough_count(value: int) -> str:
    """Three digits, rounded down, so that a count short of N never reads as N."""
    unit = 10 ** max(0, len(str(value)) - 3) if value >= 100_000 else 1
    return count(value // unit * unit)


def size(nbytes: int) -> str:
    for unit, name in ((1 << 40, "TiB"), (1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")):
        if nbytes >= unit:
            return f"{nbytes / unit:.4g} {name}"
    return f"{nbytes} B"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def ceil_div(dividend: int, divisor: int) -> int:
    """Whole-number division that rounds up."""
    return (dividend + divisor - 1) // divisor
