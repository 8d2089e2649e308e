"""An operation's row, worked out in NumPy, and how values and calls are written for a person."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from atomicbench.workload.elements import ELEMENTS, Element
from atomicbench.workload.work import Shape

Values = NDArray[Any]  # of the element's own type
Test = Callable[[Values, Values], NDArray[np.bool_]]


def dtype_of(element: Element) -> np.dtype[Any]:
    """That of one lane, for a pair."""
    if element.lane.name == "bfloat16":
        import ml_dtypes

        return cast(np.dtype[Any], np.dtype(ml_dtypes.bfloat16))
    return np.dtype(element.lane.name)


def bits(values: Values) -> NDArray[Any]:
    return values.view(f"u{values.itemsize}")


def same_bits(a: Values, b: Values) -> NDArray[np.bool_]:
    equal: NDArray[np.bool_] = bits(a) == bits(b)
    return equal


def leaves(
    shape: Shape,
    old: Values,
    expected: Values,
    value: Values,
    less: Test = np.less,
    same: Test = same_bits,
) -> Values:
    names = {"old": old, "expected": expected, "value": value}
    names |= {"zero": np.zeros(1, old.dtype), "one": np.ones(1, old.dtype)}
    with np.errstate(all="ignore"):
        new: Values = eval(
            shape.op.leaves, {"select": np.where, "less": less, "same": same} | names
        )
    return new


def is_subnormal(values: Values) -> NDArray[np.bool_]:
    """From the bits, since a library built with -ffast-math can make this process flush them."""
    size = bits(values) << 1 >> 1
    found: NDArray[np.bool_] = (size > 0) & (size < ELEMENTS[values.dtype.name].lowest)
    return found


def shown(value: Any) -> str:
    """With enough digits to give the same bits back."""
    if value != value:
        return f"NaN ({int(bits(np.array(value))):#x})"
    return str(float(value) if value.itemsize == 2 else value)


def call(shape: Shape, expected: Any, value: Any) -> str:
    operands = {"expected": expected, "value": value}
    return (
        f"{shape.op.function}({', '.join(['slot', *(shown(operands[n]) for n in shape.op.takes)])})"
    )
