"""What the single operations showed where right implementations differ. Nothing here is judged."""

import numpy as np
from numpy.typing import NDArray

from atomicbench.checks.semantics import is_subnormal, leaves, same_bits
from atomicbench.checks.tape import Calls
from atomicbench.workload.work import Shape


def behaviour(shape: Shape, calls: Calls) -> dict[str, str]:
    """By topic, for the topics that arise in this operation."""
    if not (shape.element.is_float and shape.op.takes):
        return {}
    old, left, expected, value, _ = calls
    plain = leaves(shape, old, expected, value)
    stayed, as_written = same_bits(left, old), same_bits(left, plain)
    has_nan = np.isnan(old) | np.isnan(value) | np.isnan(expected)
    found = {}
    if "less(" in shape.op.leaves:
        operand, slot = np.isnan(value) & (old == 1), np.isnan(old) & (value == 1)
        zeros = (old == 0) & (value == 0) & ~same_bits(old, value) & ~is_subnormal(old)
        zeros &= ~is_subnormal(value)
        found["a NaN operand"] = _word(stayed[operand], "is ignored", "is stored")
        found["a NaN in the slot"] = _word(np.isnan(left[slot]), "stays", "is replaced")
        winner = _word(np.signbit(left[zeros]), "the negative wins", "the positive wins")
        found["the two zeros"] = _word(stayed[zeros], "the first stays", "the last stays", winner)
    elif "same(" in shape.op.leaves:
        doubtful = ((old == expected) != same_bits(old, expected)) & ~np.isnan(value)
        found["the comparison"] = "is of bits" if as_written[doubtful].all() else "is of values"
    else:
        passed_on = np.isnan(value) & (old == 1)
        kept = same_bits(left, value)[passed_on].all()
        found["a NaN's payload"] = "is kept" if kept else "is changed"
    tiny = (is_subnormal(old) | is_subnormal(value)) & ~has_nan & same_bits(old, expected)
    found["subnormals"] = "are kept" if as_written[tiny].all() else "are flushed"
    return found


def _word(
    outcomes: NDArray[np.bool_], always: str, never: str, mixed: str = "depends on its sign"
) -> str:
    return always if outcomes.all() else mixed if outcomes.any() else never
