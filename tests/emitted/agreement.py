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


def drawn_keys(rng, dtype, n, slots, order, strays):
    """`strays` are keys that name no slot. Those that the type can hold make a fifth of all."""
    limits = np.iinfo(dtype)
    keys = rng.integers(min(slots, limits.max + 1), size=n).astype(dtype)
    if order == "hot":
        keys[rng.random(n) < 0.95] = min(slots - 1, limits.max)
    if strays := [key for key in strays if limits.min <= key <= limits.max]:
        chosen = rng.random(n) < 0.2
        keys[chosen] = rng.choice(np.array(strays, dtype), chosen.sum())
    return np.sort(keys) if order == "sorted" else keys


def numpys_answer(signature, before, keys, values, accumulate):
    expected, ufunc = before.copy(), UFUNCS[signature.op]
    if not accumulate and signature.reduction.orders:
        limits = np.iinfo(before.dtype) if before.dtype.kind != "f" else None
        lowest, highest = (limits.min, limits.max) if limits else (-np.inf, np.inf)
        expected[...] = highest if signature.op == "min" else lowest
    elif not accumulate:
        expected[...] = ~before.dtype.type(0) if signature.op == "and" else 0
    kept = (keys >= 0) & (keys < np.int64(len(before)))
    ufunc.at(expected, keys[kept].astype(np.intp), values[kept])
    return expected


def require_agreement(
    scatter, signature, skips_any_key=False, examples=40, most=3000, hot_keys=700
):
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
        strays = [-1, -2, slots, 2**32, 2**32 - 1, -(2**63)] if skips_any_key else [-1]
        keys = drawn_keys(rng, signature.key_dtype, n, slots, order, strays if padded else [])
        values = drawn_values(rng, dtype, (n, *row))
        memory = drawn_values(rng, dtype, slots * signature.width + 2 * GUARD)
        out, expected = memory[GUARD:-GUARD].reshape(slots, *row), memory.copy()
        expected[GUARD:-GUARD] = numpys_answer(signature, out, keys, values, accumulate).ravel()
        scatter(memory, out, keys, values, accumulate)
        np.testing.assert_array_equal(memory, expected)

    agrees()
