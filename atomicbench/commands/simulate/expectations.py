"""Whether the arrays that a schedule left are those that the user expects."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from atomicbench.commands.simulate import values
from atomicbench.commands.simulate.placement import Placement
from atomicbench.commands.simulate.values import Array, is_float
from atomicbench.errors import UsageError
from atomicbench.model.launch.description import Mismatch, ResultTest

Expect = Mapping[Any, Any] | Callable[..., Any]

# For each kind of float: its tolerance, and the size up to which it holds every whole number.
# The tolerance allows for a long sum in any order, and for approximate instructions.
_FLOATS = {
    "bfloat16": (5e-2, 2**8),
    "float16": (1e-2, 2**11),
    "float32": (1e-4, 2**24),
    "complex64": (1e-4, 0),
    "float64": (1e-10, 2**53),
    "complex128": (1e-10, 0),
}


def from_flags(texts: Sequence[str]) -> dict[str, str]:
    """Each `3=1,2` of --expect, as a key and the text of its values."""
    expected: dict[str, str] = {}
    for text in texts:
        key, _, wanted = (part.strip() for part in text.partition("="))
        if not (key and wanted):
            raise UsageError(f"--expect: {text!r} is not understood; write 3=1,2 or 3=file.npy")
        if key in expected:
            raise UsageError(f"--expect: argument {key} is given twice; drop one")
        expected[key] = wanted
    return expected


def result_test(
    expect: Expect, given: Sequence[Any], names: Sequence[str], placement: Placement
) -> ResultTest:
    """`given` are the arguments, and `names` those of their parameters."""
    if callable(expect):
        return _by_function(expect, given, placement)
    if not isinstance(expect, Mapping):
        raise UsageError("expect is no dict or function; write expect={3: [1, 2]}")
    wanted = {}
    for key, value in expect.items():
        try:
            at = _array_number(key, given, names, placement)
            wanted[at] = _expected(value, placement.arrays[at].values)
        except UsageError as error:
            raise UsageError(f"--expect {key}: {error}") from None
    starts_whole = all(map(_is_whole, [*given, *values.arrays_in(given)]))

    def test(allocations: Sequence[Array]) -> Mismatch | None:
        views = placement.views_of(allocations)
        for at, expected in wanted.items():
            differs = _differences(views[at], expected, starts_whole)
            if differs.any():
                index = np.unravel_index(differs.argmax(), differs.shape)
                _, _, allocation, offset = placement.arrays[at]
                offset += int(np.dot(index, views[at].strides))
                element = offset // allocations[allocation].itemsize
                count = int(differs.sum())
                return Mismatch(allocation, element, views[at][index], expected[index], count)
        return None

    return test


def _array_number(
    key: Any, given: Sequence[Any], names: Sequence[str], placement: Placement
) -> int:
    """Its place in `placement.arrays`. The key is an argument's position or name."""
    choices = []
    for number, placed in enumerate(placement.arrays):
        at = placed.argument
        if given[at] is placed.values:
            if str(key) in (str(at), names[at]):
                return number
            choices.append(f"{at} ({names[at]})" if names[at] else str(at))
    raise UsageError(f"that argument is no array; the arrays are {', '.join(choices) or 'none'}")


def _expected(value: Any, array: Array) -> Array:
    """In the array's shape. One value stands for all."""
    if isinstance(value, str) and value.lower().endswith(".npy"):
        value = values.load(value)
    elif isinstance(value, str) and not array.dtype.names:
        value = values.numbers(value, array.dtype)
    try:
        expected = np.array(value, array.dtype if array.dtype.names else None)
        is_numeric = expected.dtype.kind in "biufcV"
    except (TypeError, ValueError):
        is_numeric = False
    if not is_numeric:
        raise UsageError("those are not values that the array can hold; give its elements")
    if expected.size == 1:
        return np.broadcast_to(expected.reshape(()), array.shape)
    if expected.size != array.size:
        raise UsageError(
            f"there are {expected.size:,} values for {array.size:,} elements; give one for each, "
            "or one for all"
        )
    return expected.reshape(array.shape)


def _is_whole(value: Any) -> bool:
    if not isinstance(value, float | np.generic | np.ndarray):
        return True
    array = np.asarray(value)
    return not is_float(array.dtype) or bool(np.all(array.real == np.floor(array.real)))


def _differences(found: Array, expected: Array, starts_whole: bool) -> Array:
    """Which elements differ. A sum that cancels has the error of its terms, hence `typical`."""
    if found.dtype.names:
        by_field = [_differences(found[n], expected[n], starts_whole) for n in found.dtype.names]
        by_element = [one.reshape(*found.shape, -1).any(axis=-1) for one in by_field]
        return np.asarray(np.any(by_element, axis=0))
    if found.dtype.name not in _FLOATS:
        return np.asarray(found != expected)
    tolerance, exact_up_to = _FLOATS[found.dtype.name]
    with np.errstate(all="ignore"):
        found, expected = found.astype(complex), expected.astype(complex)
        sizes = np.abs(expected[np.isfinite(expected)])
        typical = float(np.median(sizes)) if sizes.size else 0
        differs = ~np.isclose(found, expected, tolerance, tolerance * typical, equal_nan=True)
        if starts_whole:  # then a count is exact, and a tolerance would hide a lost update
            are_whole = (found == np.round(found)) & (expected == np.round(expected))
            differs |= are_whole & (np.abs(expected) < exact_up_to) & (found != expected)
    return np.asarray(differs)


def _by_function(
    function: Callable[..., Any], given: Sequence[Any], placement: Placement
) -> ResultTest:
    """It takes the arrays, or all the arguments. It fails by returning False, or by an assert."""
    takes_arrays = _takes(function, len(placement.arrays))
    if not takes_arrays and not _takes(function, len(given)):
        raise UsageError(
            f"expect is called with each array, so it must take {len(placement.arrays)} arguments"
        )

    def test(allocations: Sequence[Array]) -> Mismatch | None:
        views = placement.views_of([allocation.copy() for allocation in allocations])
        arguments = list(views if takes_arrays else given)
        for placed, view in zip(placement.arrays, views, strict=True):
            if not takes_arrays and given[placed.argument] is placed.values:
                arguments[placed.argument] = view
        try:
            answer = function(*arguments)
        except AssertionError:
            return Mismatch()
        return None if answer is None or np.all(answer) else Mismatch()

    return test


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True
