"""How a backend treats NaN, the two zeros and subnormals, where right implementations differ.

It is read from the single operations, and reported. Nothing here is judged.
"""

import numpy as np
from numpy.typing import NDArray

from atomicbench.checks.semantics import is_subnormal, leaves, same_bits
from atomicbench.checks.tape import Calls
from atomicbench.workload.work import Shape

PAYLOAD = "a NaN's payload"


def behaviour(shape: Shape, calls: Calls) -> dict[str, str]:
    """A phrase for each topic that arises in this operation, such as `subnormals: are kept`."""
    if not (shape.element.is_float and shape.op.takes):
        return {}
    old, expected, value = calls.initial, calls.expected, calls.value
    as_written = same_bits(calls.final, leaves(shape, old, expected, value))
    if "less(" in shape.op.leaves:
        found = _of_min_or_max(calls)
    elif "same(" in shape.op.leaves:
        doubtful = ((old == expected) != same_bits(old, expected)) & ~np.isnan(value)
        found = {"the comparison": "is of bits" if as_written[doubtful].all() else "is of values"}
    else:
        nan_operand = np.isnan(value) & (old == 1)
        kept = same_bits(calls.final, value)[nan_operand].all()
        found = {PAYLOAD: "is kept" if kept else "is changed"}
    has_nan = np.isnan(old) | np.isnan(value) | np.isnan(expected)
    tiny = (is_subnormal(old) | is_subnormal(value)) & ~has_nan & same_bits(old, expected)
    found["subnormals"] = "are kept" if as_written[tiny].all() else "are flushed"
    return found


def _of_min_or_max(calls: Calls) -> dict[str, str]:
    old, value, left = calls.initial, calls.value, calls.final
    stayed = same_bits(left, old)
    nan_operand, nan_slot = np.isnan(value) & (old == 1), np.isnan(old) & (value == 1)
    zeros = (old == 0) & (value == 0) & ~same_bits(old, value)
    zeros &= ~is_subnormal(old) & ~is_subnormal(value)  # this process may take those for 0
    winner = _phrase(np.signbit(left[zeros]), "the negative wins", "the positive wins")
    return {
        "a NaN operand": _phrase(stayed[nan_operand], "is ignored", "is stored"),
        "a NaN in the slot": _phrase(np.isnan(left[nan_slot]), "stays", "is replaced"),
        "the two zeros": _phrase(stayed[zeros], "the first stays", "the last stays", winner),
    }


def _phrase(
    outcomes: NDArray[np.bool_], always: str, never: str, mixed: str = "depends on its sign"
) -> str:
    if outcomes.all():
        return always
    return mixed if outcomes.any() else never
