"""The property that every emitted `scatter` must have: it leaves what NumPy would."""

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from atomicbench.commands.advise.source import Signature
from atomicbench.workload.elements import ELEMENTS

UFUNCS = {
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
GUARD = 64  # values on each side of `out`, which must not change


def signature_of(words):
    """From such as `float32 add 16 int64`: value type, operation, width and key type."""
    element, op, width, keys = words.split()
    return Signature(ELEMENTS[element], op, int(width), keys, (keys,))


def drawn_values(rng, dtype, shape):
    """Floats are whole numbers, so that their sums are exact in any order. Integers may wrap."""
    if dtype.kind == "f":
        return rng.integers(-999, 999, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def drawn_keys(rng, dtype, n, slots, order, padded):
    """Padding makes a fifth of the keys, if their type can hold it."""
    limits = np.iinfo(dtype)
    keys = rng.integers(min(slots, limits.max + 1), size=n).astype(dtype)
    if order == "hot":
        keys[rng.random(n) < 0.95] = min(slots - 1, limits.max)
    if padded and limits.min:
        keys[rng.random(n) < 0.2] = -1
    return np.sort(keys) if order == "sorted" else keys


def bad_keys(dtype, slots):
    """Keys out of range. Some would pass for a slot or for padding if they were cut to 32 bits."""
    limits = np.iinfo(dtype)
    keys = {slots, -2, 2**31, 2**32 - 1, 2**32, -(2**32) - 1, limits.max, limits.min} - {0}
    return sorted(key for key in keys if limits.min <= key <= limits.max)


def numpys_answer(signature, before, keys, values, accumulate):
    expected, ufunc = before.copy(), UFUNCS[signature.op]
    if not accumulate and signature.reduction.orders:
        limits = np.iinfo(before.dtype) if before.dtype.kind != "f" else None
        lowest, highest = (limits.min, limits.max) if limits else (-np.inf, np.inf)
        expected[...] = highest if signature.op == "min" else lowest
    elif not accumulate:
        expected[...] = ~before.dtype.type(0) if signature.op == "and" else 0
    kept = (keys >= 0) & (keys < np.int64(len(before)))
    with np.errstate(invalid="ignore"):
        ufunc.at(expected, keys[kept].astype(np.intp), values[kept])
    return expected


def require_agreement(scatter, signature, examples=40, most=3000, hot_keys=700):
    """`scatter(memory, out, keys, values, accumulate)` changes `out`, which lies within `memory`.

    There are up to `most` keys and slots, and one example has `hot_keys` that are nearly all equal.
    """
    dtype, row = (
        np.dtype(signature.element.name),
        () if signature.width == 1 else (signature.width,),
    )

    @settings(max_examples=examples, derandomize=True, deadline=None, database=None)
    @given(
        n=st.integers(0, most),
        slots=st.integers(1, 9) | st.integers(1, most),
        order=st.sampled_from(["even", "hot", "sorted"]),
        padded=st.booleans(),
        accumulate=st.booleans(),
        seed=st.integers(0, 2**32),
    )
    @example(n=0, slots=3, order="even", padded=False, accumulate=False, seed=0)
    @example(n=hot_keys, slots=2, order="hot", padded=True, accumulate=True, seed=1)
    @example(n=45, slots=256, order="even", padded=True, accumulate=False, seed=2)  # two bytes
    def agrees(n, slots, order, padded, accumulate, seed):
        rng = np.random.default_rng(seed)
        keys = drawn_keys(rng, signature.key_dtype, n, slots, order, padded)
        values = drawn_values(rng, dtype, (n, *row))
        memory = drawn_values(rng, dtype, slots * signature.width + 2 * GUARD)
        out, expected = memory[GUARD:-GUARD].reshape(slots, *row), memory.copy()
        expected[GUARD:-GUARD] = numpys_answer(signature, out, keys, values, accumulate).ravel()
        scatter(memory, out, keys, values, accumulate)
        np.testing.assert_array_equal(memory, expected)

    agrees()
    if dtype.kind == "f" and signature.op in ("min", "max"):
        require_nans_to_win(scatter, signature)


def require_nans_to_win(scatter, signature):
    """A NaN of either sign wins, whether `out` held it or it comes first, second or last."""
    dtype, row = signature.element.name, () if signature.width == 1 else (signature.width,)
    slots = []  # each is what it holds at first, and then its three values
    for nan in (np.nan, -np.nan):
        slots += [np.roll([nan, 5, -np.inf, np.inf], shift) for shift in range(4)]
    slots = np.array([*slots, [1, 5, -9, 3]], dtype)
    keys = np.arange(len(slots), dtype=signature.key_dtype).repeat(3)
    values = slots[:, 1:].repeat(signature.width).reshape(-1, *row)
    for accumulate in (False, True):
        memory = np.pad(slots[:, 0].repeat(signature.width), GUARD)
        out = memory[GUARD:-GUARD].reshape(-1, *row)
        expected = numpys_answer(signature, out, keys, values, accumulate)
        scatter(memory, out, keys, values, accumulate)
        np.testing.assert_array_equal(out, expected)
