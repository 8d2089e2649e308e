"""What an operation should do, worked out in NumPy, and how to write its calls for a person."""

from collections.abc import Callable
from functools import cache
from types import CodeType
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from atomicbench.workload.elements import ELEMENTS, Element
from atomicbench.workload.work import Shape

Values = NDArray[Any]  # of the element's own type
Test = Callable[[Values, Values], NDArray[np.bool_]]


def dtype_of(element: Element) -> np.dtype[Any]:
    """NumPy's type for the element, or for one lane of a pair."""
    if element.lane.name == "bfloat16":
        import ml_dtypes

        return cast(np.dtype[Any], np.dtype(ml_dtypes.bfloat16))
    return np.dtype(element.lane.name)


def bits(values: Values) -> NDArray[Any]:
    """The same memory, viewed as unsigned integers."""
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
    """What each call should leave in a slot that holds `old`.

    `less` and `same` stand in for the comparisons, to try how else a right backend may make them.
    """
    names: dict[str, Any] = {"select": np.where, "less": less, "same": same}
    names |= {"old": old, "expected": expected, "value": value}
    names |= {"zero": np.zeros(1, old.dtype), "one": np.ones(1, old.dtype)}
    with np.errstate(all="ignore"):
        new: Values = eval(_compiled(shape.op.leaves), names)
    return new


@cache
def _compiled(expression: str) -> CodeType:
    return compile(expression, "<operation>", "eval")


def is_subnormal(values: Values) -> NDArray[np.bool_]:
    """From the bits, since a library built with -ffast-math can make this process flush them."""
    element = ELEMENTS[values.dtype.name]
    magnitude = bits(values) << 1 >> 1  # without the sign
    found: NDArray[np.bool_] = (magnitude > 0) & (magnitude < element.lowest)
    return found


def shown(value: Any) -> str:
    """A NumPy number as text, with enough digits to give the same bits back."""
    if value != value:
        return f"NaN ({int(bits(np.array(value))):#x})"
    is_half = value.itemsize == 2 and value.dtype.kind not in "iu"
    return str(float(value) if is_half else value)


def call(shape: Shape, expected: Any, value: Any) -> str:
    """A call as text, such as `atomic_add(slot, 3)`."""
    operands = {"expected": expected, "value": value}
    arguments = ["slot", *(shown(operands[name]) for name in shape.op.takes)]
    return f"{shape.op.function}({', '.join(arguments)})"
