"""The CAS loops that a user of Triton must write: multiply, and 8- and 16-bit integers.

A loop's test must be the same for a whole block, and `tl.atomic_cas` takes no mask. So a block
goes round until its last call has won, and a call that is done swaps a word for itself.
"""

from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl


@triton.jit
def _next_value(NAME: tl.constexpr, old, expected, value):
    if NAME == "add":
        new = old + value
    elif NAME == "sub":
        new = old - value
    elif NAME == "mul":
        new = old * value
    elif NAME == "min":
        new = tl.where(value < old, value, old)
    elif NAME == "max":
        new = tl.where(value > old, value, old)
    elif NAME == "cas":
        new = tl.where(old == expected, value, old)
    elif NAME == "inc":
        new = old + 1
    elif NAME == "dec":
        new = old - 1
    elif NAME == "inc-wrap":
        new = tl.where(old < value, old + 1, 0)
    elif NAME == "dec-wrap":
        new = tl.where((old != 0) & (old <= value), old - 1, value)
    else:
        tl.static_assert(NAME == "exchange")
        new = value
    return new.to(old.dtype)


def make_loop(atomic: Callable[[str], Any], name: str, type_name: str) -> Any:
    """The function for this operation and type, or None if it needs no loop of ours.

    `atomic` gives Triton's own function for an operation's name.
    """
    is_narrow = type_name in ("int8", "uint8", "int16", "uint16")
    if name in ("load", "store") or not (is_narrow or name == "mul"):
        return None
    element = getattr(tl, type_name)
    width = element.primitive_bitwidth
    if name == "cas" and width == 16:  # Triton has this one itself
        return None
    NAME, ELEMENT, BITS = map(tl.constexpr, (name, element, getattr(tl, f"uint{width}")))
    WORD, MASK = tl.constexpr(tl.uint64 if width == 64 else tl.uint32), tl.constexpr(2**width - 1)
    IS_NARROW, NEUTRAL = tl.constexpr(is_narrow), tl.constexpr(2**32 - 1 if name == "and" else 0)
    on_word = atomic(name if name in ("and", "or", "xor") else "cas")

    @triton.jit
    def locate(slot):
        """The word that holds a slot, and the slot's shift in it."""
        if IS_NARROW:
            offset = slot.to(tl.int64, bitcast=True) & 3
            word = slot.to(tl.pointer_type(tl.uint8), bitcast=True) - offset
            return word.to(tl.pointer_type(WORD), bitcast=True), (8 * offset).to(WORD)
        else:
            return slot.to(tl.pointer_type(WORD), bitcast=True), tl.zeros(slot.shape, WORD)

    @triton.jit
    def taken_from(whole, shift):
        return (whole >> shift).to(BITS).to(ELEMENT, bitcast=True)

    @triton.jit
    def bitwise(slot, value):
        word, shift = locate(slot)
        changes = (value.to(BITS, bitcast=True).to(WORD) ^ NEUTRAL) & MASK
        return taken_from(on_word(word, (changes << shift) ^ NEUTRAL), shift)

    @triton.jit
    def update(slot, expected, value):
        word, shift = locate(slot)
        others = ~(tl.full(slot.shape, MASK, WORD) << shift)
        seen = tl.load(word, volatile=True)
        pending = tl.full(slot.shape, 1, tl.int32)
        while tl.max(pending) != 0:
            new = _next_value(NAME, taken_from(seen, shift), expected, value)
            wanted = seen & others | new.to(BITS, bitcast=True).to(WORD) << shift
            found = on_word(word, seen, tl.where(pending != 0, wanted, seen))
            pending &= (found != seen).to(tl.int32)
            seen = tl.where(pending != 0, found, seen)
        return taken_from(seen, shift)

    def with_no_operand(slot):
        return update(slot, 0, 0)

    def with_one_operand(slot, value):
        return update(slot, value, value)

    if name in ("and", "or", "xor"):
        return bitwise
    if name == "cas":
        return update
    return triton.jit(with_no_operand if name in ("inc", "dec") else with_one_operand)
