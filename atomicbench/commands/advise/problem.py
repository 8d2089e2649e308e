"""One case's keys and values, what NumPy makes of them, and what the keys are like."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atomicbench.commands.advise.source import Signature
from atomicbench.results.records import KeyFacts
from atomicbench.workload.index_file import PADDING

WARP = 32
CHUNK = WARP << 15  # values at a time, so that NumPy's temporaries stay small
LARGEST_TERM = 8


@dataclass(frozen=True, eq=False)
class Problem:
    """The arrays of one scatter. With a width of 1 they all have one dimension."""

    signature: Signature
    keys: NDArray[np.integer[Any]]  # with their padding
    values: NDArray[Any]  # a row for each key
    expected: NDArray[Any]  # a row for each slot

    @property
    def slots(self) -> int:
        return len(self.expected)

    @property
    def identity(self) -> Any:
        """What a slot holds if no key names it."""
        return self.expected.dtype.type(self.signature.reduction.identity(self.signature.element))

    @cached_property
    def padding(self) -> int:
        """How many of the keys are padding."""
        return int(np.count_nonzero(self.keys == PADDING))

    @cached_property
    def checksum(self) -> int:
        """The sum of the whole 32-bit words of the keys and of the values."""
        total = 0
        for array in (self.keys, self.values):
            words = np.frombuffer(array, np.uint32, array.nbytes // 4)
            total += int(words.sum(dtype=np.uint32))
        return total % 2**32


def first_keys(period: NDArray[Any], n: int, dtype: str) -> NDArray[Any]:
    """Repeat or cut `period` so that it has `n` keys, and whatever padding lies among them."""
    is_key = period != PADDING
    whole_periods, rest = divmod(n, int(np.count_nonzero(is_key)))
    length = whole_periods * len(period)
    if rest:
        length += int(np.flatnonzero(is_key)[rest - 1]) + 1
    return np.resize(period[:length].astype(dtype, copy=False), length)


def problem_of(signature: Signature, keys: NDArray[Any], slots: int, seed: int) -> Problem:
    """Draw values for the keys, and have NumPy scatter them."""
    element, reduction, width = signature.element, signature.reduction, signature.width
    values = np.empty((len(keys), width), element.name)
    expected = np.full(slots * width, reduction.identity(element), element.name)
    rng, ufunc = np.random.default_rng(seed), getattr(np, reduction.ufunc)
    for part in _chunks(len(keys), max(1, CHUNK // width)):
        values[part] = _values(signature, values[part].shape, rng)
        kept = keys[part] != PADDING
        flat_keys = keys[part][kept, None].astype(np.intp) * width + np.arange(width)
        ufunc.at(expected, flat_keys.ravel(), values[part][kept].ravel())
    if width == 1:
        return Problem(signature, keys, values.ravel(), expected)
    return Problem(signature, keys, values, expected.reshape(slots, width))


def key_facts(keys: NDArray[Any], slots: int) -> KeyFacts:
    """What the keys are like, with their padding left out."""
    if keys.min() == PADDING:
        keys = keys[keys != PADDING]
    n, hits, repeats = len(keys), np.zeros(slots, np.int64), 0
    for part in _chunks(n, CHUNK):
        chunk = keys[part]
        np.add.at(hits, chunk.astype(np.intp), 1)
        in_whole_warps = len(chunk) // WARP * WARP
        for warps in (chunk[:in_whole_warps].reshape(-1, WARP), chunk[in_whole_warps:]):
            repeats += int(np.count_nonzero(np.diff(np.sort(warps)) == 0))
    runs = 1 + int(np.count_nonzero(keys[1:] != keys[:-1]))
    return KeyFacts(
        distinct=int(np.count_nonzero(hits)),
        hottest_share=int(hits.max()) / n,
        mean_run=n / runs,
        warp_collisions=repeats / n,
    )


def _chunks(n: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, n, size))


def _values(signature: Signature, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
    """Random values, such that a lost or doubled one is likely to show and no sum rounds."""
    element, reduction = signature.element, signature.reduction
    word = np.dtype(element.bits.name)
    if reduction.sums:  # no term is zero, and their signs are random, so the sums stay small
        terms = rng.integers(-LARGEST_TERM, LARGEST_TERM, shape, np.int8)
        terms[terms == 0] = LARGEST_TERM
        return terms
    if element.is_float:
        return rng.uniform(-1e6, 1e6, shape)
    if reduction.orders:
        return rng.integers(element.mask, size=shape, dtype=word, endpoint=True)
    one_bit = word.type(1) << rng.integers(8 * element.size, size=shape, dtype=word)
    return ~one_bit if signature.op == "and" else one_bit
