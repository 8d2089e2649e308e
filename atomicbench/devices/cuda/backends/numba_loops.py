"""The CAS loops that a user of either Numba must write: multiply, and 8- and 16-bit integers.

A narrow slot is changed through the 32-bit word that holds it, so its array must start on a word.
And, or and xor use the word's own instruction. Numba widens every integer result to 64 bits, and
the casts undo that.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import uint32

# What each operation leaves in the slot.
_RULES = {
    "add": lambda old, expected, value: old + value,
    "sub": lambda old, expected, value: old - value,
    "mul": lambda old, expected, value: old * value,
    "min": lambda old, expected, value: value if value < old else old,
    "max": lambda old, expected, value: value if value > old else old,
    "exchange": lambda old, expected, value: value,
    "cas": lambda old, expected, value: value if old == expected else old,
    "inc": lambda old, expected, value: old + 1,
    "dec": lambda old, expected, value: old - 1,
    "inc-wrap": lambda old, expected, limit: old + 1 if old < limit else 0,
    "dec-wrap": lambda old, expected, limit: old - 1 if old != 0 and old <= limit else limit,
}


@dataclass(frozen=True)
class Toolkit:
    """What the loops are made from."""

    inline: Callable[[Any], Any]  # makes a device function
    view: Callable[[str], Any]  # from a type's name, a device function that views an array as it
    bitcast: Callable[[str, str], Any]  # from two types' names, one that does so for a number
    atomic: Callable[[str], Any]  # from an operation's name, its device function for whole words
    load: Any  # a device function of (array, index)
    may_exit: bool = True  # whether a min, max or CAS that changes nothing may only read


def make_loop(kit: Toolkit, name: str, type_name: str) -> Any:
    """The device function for this operation and type, or None if it needs no loop of ours."""
    if type_name not in ("int8", "uint8", "int16", "uint16"):
        return _multiply(kit, np.dtype(type_name)) if name == "mul" else None
    if name in ("and", "or", "xor"):
        return _on_word(kit, name, np.dtype(type_name))
    if name not in _RULES:
        return None
    update = _update_in_word(kit, name, np.dtype(type_name))
    if name == "cas":
        return update
    if name in ("inc", "dec"):
        return kit.inline(lambda array, index: update(array, index, 0, 0))
    return kit.inline(lambda array, index, value: update(array, index, value, value))


def _multiply(kit: Toolkit, dtype: np.dtype[Any]) -> Any:
    """It swaps bits, since a NaN equals nothing and the two zeros equal each other."""
    unsigned = np.dtype(f"u{dtype.itemsize}")
    element, bits, as_words = dtype.type, unsigned.type, kit.view(unsigned.name)
    to_bits, from_bits = (
        kit.bitcast(dtype.name, unsigned.name),
        kit.bitcast(unsigned.name, dtype.name),
    )
    cas, load = kit.atomic("cas"), kit.load

    def multiply(array: Any, index: Any, value: Any) -> Any:
        words = as_words(array)
        found = bits(load(words, index))
        while True:
            seen = found
            product = element(from_bits(seen) * value)
            found = bits(cas(words, index, seen, to_bits(product)))
            if found == seen:
                break
        return from_bits(found)

    return kit.inline(multiply)


def _locator(kit: Toolkit, dtype: np.dtype[Any]) -> Any:
    """A device function from a slot's index to its word's index, and its shift in that word."""
    size = dtype.itemsize

    def locate(index: Any) -> Any:
        byte = uint32(uint32(index) * size)
        return uint32(byte >> 2), uint32((byte & 3) * 8)

    return kit.inline(locate)


def _update_in_word(kit: Toolkit, name: str, dtype: np.dtype[Any]) -> Any:
    element, mask = dtype.type, 256**dtype.itemsize - 1
    as_words, locate, rule = kit.view("uint32"), _locator(kit, dtype), kit.inline(_RULES[name])
    cas, load, may_exit = (
        kit.atomic("cas"),
        kit.load,
        kit.may_exit and name in ("min", "max", "cas"),
    )

    def update(array: Any, index: Any, expected: Any, value: Any) -> Any:
        words = as_words(array)
        at, shift = locate(index)
        others = uint32(~uint32(mask << shift))
        seen = uint32(load(words, at))
        while True:
            old = element(seen >> shift)
            new = element(rule(old, expected, value))
            if may_exit and new == old:
                break
            placed = uint32(uint32(new & mask) << shift)
            found = uint32(cas(words, at, seen, uint32(uint32(seen & others) | placed)))
            if found == seen:  # otherwise some part of the word has changed, perhaps a neighbour
                break
            seen = found
        return old

    return kit.inline(update)


def _on_word(kit: Toolkit, name: str, dtype: np.dtype[Any]) -> Any:
    element, mask = dtype.type, 256**dtype.itemsize - 1
    as_words, locate, atomic = kit.view("uint32"), _locator(kit, dtype), kit.atomic(name)
    neutral = 0xFFFFFFFF if name == "and" else 0  # an operand that leaves the neighbours alone

    def update(array: Any, index: Any, value: Any) -> Any:
        at, shift = locate(index)
        operand = uint32(uint32(uint32((value ^ neutral) & mask) << shift) ^ neutral)
        return element(uint32(atomic(as_words(array), at, operand)) >> shift)

    return kit.inline(update)
