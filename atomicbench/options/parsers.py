"""Parsers for option values. Each takes text, a TOML or Python value, or its own result."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

from atomicbench import units
from atomicbench.errors import UsageError, nearest

Parser = Callable[[Any], Any]

MAX_COUNT = 10**15
LEVELS = ("L1", "L2", "L3", "memory")
_NUMBER = r"([0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,4})?"
_COUNT_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_BYTE_UNITS = {f"{prefix}b": factor for prefix, factor in _COUNT_UNITS.items()}
_BYTE_UNITS |= {f"{prefix}ib": 1024 ** (power + 1) for power, prefix in enumerate("kmgt")}
_TIME_UNITS = {"": 1000, "s": 1000, "ms": 1, "min": 60_000, "h": 3_600_000}  # in milliseconds


def _quantity(value: Any, factors: Mapping[str, int]) -> Decimal | None:
    """A number such as `1.5e3`, `2^30` or `10M` times its unit's factor, or None if it is none."""
    if isinstance(value, bool) or not isinstance(value, str | Real):
        return None
    text = str(value).strip().lower()
    power = re.fullmatch(r"([0-9]{1,4}) *(?:\^|\*\*) *([0-9]{1,3})", text)
    if power and "" in factors:
        base, exponent = map(int, power.groups())
        return Decimal(base**exponent) * factors[""]
    match = re.fullmatch(rf"\+?(?P<number>{_NUMBER}) *(?P<unit>[a-z%]*)", text)
    if not match or match["unit"] not in factors:
        return None
    return Decimal(match["number"].replace("_", "")) * factors[match["unit"]]


def _whole(value: Any, number: Decimal | None, least: int, most: int, forms: str) -> int:
    """Refuse a `number` that is not whole and in range. `forms` tells the user how to write one."""
    if number is None or number != number.to_integral_value() or number < least:
        raise UsageError(f"{value!r} is no whole number of {least} or more; write it as {forms}")
    if number > most:
        raise UsageError(f"{value!r} is too large; the most is {units.count(most)}")
    return int(number)


def count(most: int = MAX_COUNT, least: int = 1) -> Parser:
    forms = "1000, 1e9, 2^30 or 10M" if most > 10**9 else f"a number up to {units.count(most)}"
    return lambda value: _whole(value, _quantity(value, _COUNT_UNITS), least, most, forms)


def nbytes(value: Any) -> int:
    number = _quantity(value, _BYTE_UNITS | {"": 1})
    return _whole(value, number, 1, MAX_COUNT, "4096, 64KiB or 2GB")


def _spelt_as_bytes(size: int) -> str:
    unit = next((u for u in ("GiB", "MiB", "KiB") if size % _BYTE_UNITS[u.lower()] == 0), "B")
    return f"{size // _BYTE_UNITS[unit.lower()]}{unit}"


def size_or_level(value: Any) -> str:
    """Bytes with their unit, or a cache level."""
    levels = {level.lower(): level for level in LEVELS}
    return levels.get(str(value).strip().lower()) or _spelt_as_bytes(nbytes(value))


def array_size(value: Any) -> int | str:
    """A count of slots, or as text, bytes or a cache level."""
    text = str(value).strip().lower()
    if text.endswith("b") or text in map(str.lower, LEVELS):
        return size_or_level(value)
    number = _quantity(value, _COUNT_UNITS)
    return _whole(value, number, 1, MAX_COUNT, f"1000, 64MiB, or one of {', '.join(LEVELS)}")


def count_or_all(most: int) -> Parser:
    return lambda value: "all" if str(value).strip().lower() == "all" else count(most)(value)


def seconds(value: Any) -> float:
    number = _quantity(value, _TIME_UNITS)
    if number is None or number > 10**10:
        raise UsageError(f"{value!r} is no length of time; write it as 3, 0.5s, 200ms or 2min")
    return float(number / 1000)


def positive_seconds(value: Any) -> float:
    if not seconds(value):
        raise UsageError(f"{value!r} leaves no time; write it as 30, 0.5s or 2min")
    return seconds(value)


def percent(value: Any) -> str:
    """A percentage, as text. It needs its % sign, because 0.5 could mean 50% or 0.5%."""
    number = _quantity(value, {"%": 1})
    if number is None or number > 10**6:
        raise UsageError(f"{value!r} is no percentage; write it with its sign, as 2% or 0.5%")
    return f"{float(number):g}%"


def fraction(percentage: str) -> float:
    return float(percentage.removesuffix("%")) / 100


def choice(names: Iterable[str], aliases: Mapping[str, str] | None = None) -> Parser:
    """An alias of something outside `names` is let through, for a caller that says why not."""
    valid = list(names)
    spellings = {name: name for name in valid} | dict(aliases or {})

    def parse(value: Any) -> str:
        word = " ".join(str(value).lower().split())
        if word not in spellings:
            offered = [spelling for spelling, name in spellings.items() if name in valid]
            guess = spellings.get(nearest(word, offered, likeness=0.7))
            fix = f"did you mean {guess}?" if guess else "choose from those"
            raise UsageError(f"{value!r} is not one of {', '.join(valid)}; {fix}")
        return spellings[word]

    return parse


def matching(pattern: str, forms: str) -> Parser:
    def parse(value: Any) -> str:
        if not re.fullmatch(pattern, word := str(value).strip().lower()):
            raise UsageError(f"{value!r} is not understood; write {forms}")
        return word

    return parse


def text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not str(value).strip() or "\0" in str(value):
        raise UsageError(f"{value!r} is empty or is not text; write a name, in quotes in TOML")
    return str(value)


def line(value: Any) -> str:
    return " ".join(text(value).strip("\r\n").splitlines())


def path(value: Any) -> str:
    return os.path.expanduser(text(value))


def boolean(value: Any) -> bool:
    return bool(choice(("true", "false"))(value) == "true")


def flags(value: Any) -> tuple[str, ...]:
    """A compiler's flags. Text is split as a shell would, and a list is taken word for word."""
    try:
        return tuple(shlex.split(value)) if isinstance(value, str) else repeated(text)(value)
    except ValueError as error:
        raise UsageError(f"cannot split {value!r} ({error}); close the quote") from None


def _items(value: Any) -> list[Any]:
    single = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
    return [value] if single else list(value)


def repeated(parse: Parser) -> Parser:
    """One value or a list, in which a comma is an ordinary character."""
    return lambda value: tuple(map(parse, _items(value)))


def axis(parse: Parser, doubling: bool = False, repeats: bool = False) -> Parser:
    """One value, a list or a comma list. With `doubling`, also ranges such as `32..1024`."""

    def parse_all(value: Any) -> tuple[Any, ...]:
        parsed = []
        for item in _items(value):
            if not isinstance(item, str):
                parsed.append(parse(item))
                continue
            if doubling:
                _refuse_thousands(item)
            for part in _comma_parts(item):
                if doubling and ".." in part:
                    parsed += _doubled(parse, part)
                else:
                    parsed.append(parse(part))
        if not parsed:
            raise UsageError("the list is empty; give one value or more")
        return tuple(parsed if repeats else dict.fromkeys(parsed))

    return parse_all


def _comma_parts(item: str) -> list[str]:
    if "," in item and os.path.isfile(item):  # the comma is in a file's name
        return [item]
    return [part.strip() for part in item.split(",")]


def _refuse_thousands(item: str) -> None:
    if re.fullmatch(r"[0-9]{1,3}(,[0-9]{3})+", item.strip()) and ",0" in item:
        meant = units.count(int(item.replace(",", "")))
        raise UsageError(f"a comma separates values, so {item!r} is a list; write {meant}")


def _doubled(parse: Parser, part: str) -> list[Any]:
    """The values of a range: `32..128` is 32, 64 and 128."""
    first, _, last = (word.strip() for word in part.partition(".."))
    ends = [parse(first), parse(last)]
    in_bytes = all(str(end).endswith("B") for end in ends)
    low, high = map(nbytes, ends) if in_bytes else ends
    if not (isinstance(low, int) and isinstance(high, int) and 0 < low <= high):
        raise UsageError(f"{part!r} is no rising range of like numbers; write it as 32..1024")
    steps = [low << power for power in range((high // low).bit_length())]
    return [_spelt_as_bytes(step) for step in steps] if in_bytes else steps
