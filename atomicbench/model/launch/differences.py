"""How far apart two schedules left one array."""

from enum import IntEnum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BFLOAT16_EPSILON = 2.0**-7


class Difference(IntEnum):
    NONE = auto()
    ROUNDING = auto()  # as of a float sum in another order
    ORDER = auto()  # the same elements in other places, as of a list that threads append to
    VALUES = auto()


def difference(one: NDArray[Any], other: NDArray[Any]) -> Difference:
    if one is other or not differing(one, other, beyond_rounding=False).size:
        return Difference.NONE
    if not differing(one, other, beyond_rounding=True).size:
        return Difference.ROUNDING
    if np.array_equal(np.sort(_bits(one)), np.sort(_bits(other))):
        return Difference.ORDER
    return Difference.VALUES


def differing(one: NDArray[Any], other: NDArray[Any], beyond_rounding: bool) -> NDArray[np.intp]:
    """The indices of the elements that differ, in C order."""
    indices = np.flatnonzero(_bits(one) != _bits(other))
    if not (beyond_rounding and (epsilon := _epsilon(one.dtype))):
        return indices
    with np.errstate(all="ignore"):
        ours, theirs = (values.ravel()[indices].astype(np.complex128) for values in (one, other))
        sizes = np.abs(one[np.isfinite(one)])
        # Terms may cancel, so a sum's error goes with the largest element and not with its own.
        tolerance = epsilon**0.6 * float(sizes.max(initial=0))
        return indices[~np.isclose(ours, theirs, rtol=0, atol=tolerance, equal_nan=True)]


def _bits(values: NDArray[Any]) -> NDArray[Any]:
    size = values.itemsize
    return values.ravel().view(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")


def _epsilon(dtype: np.dtype[Any]) -> float:
    if dtype.kind in "fc":
        return float(np.finfo(dtype).eps)
    return _BFLOAT16_EPSILON if dtype.name == "bfloat16" else 0.0
