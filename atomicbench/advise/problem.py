"""One case's keys and values, what NumPy makes of them, and what the keys are like."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atomicbench.results.records import KeyFacts
from atomicbench.workload.elements import Element
from atomicbench.workload.patterns import Pattern
from atomicbench.workload.reductions import Reduction

WARP = 32
CHUNK = WARP << 15  # keys at a time, so that NumPy's temporaries stay small
LARGEST_TERM = 8


@dataclass(frozen=True, eq=False)
class Problem:
    element: Element
    reduction: Reduction
    keys: NDArray[np.uint32]
    values: NDArray[Any]
    expected: NDArray[Any]

    @property
    def slots(self) -> int:
        return len(self.expected)

    @cached_property
    def checksum(self) -> int:
        """Of the keys, and of each value's first word."""
        words = self.values.view(np.uint32)[:: self.element.size // 4]
        return sum(int(part.sum(dtype=np.uint32)) for part in (self.keys, words)) % 2**32


def _chunks(n: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK) for start in range(0, n, CHUNK))


def _values(element: Element, reduction: Reduction, n: int, rng: np.random.Generator) -> Any:
    """No term is zero. Their signs are random, so that no sum of floats comes near to rounding."""
    word = np.dtype(element.bits.name)
    if reduction.sums:
        terms = rng.integers(-LARGEST_TERM, LARGEST_TERM, n, np.int8)
        return terms + (terms >= 0)
    if element.is_float:
        return rng.uniform(-1e6, 1e6, n)
    if reduction.orders:
        return rng.integers(element.mask, size=n, dtype=word, endpoint=True)
    one_bit = word.type(1) << rng.integers(8 * element.size, size=n, dtype=word)
    return ~one_bit if reduction.identity(element) else one_bit


def problem_of(
    element: Element, reduction: Reduction, pattern: Pattern, n: int, seed: int
) -> Problem:
    period = (
        np.arange(pattern.period, dtype=np.uint32) if pattern.indices is None else pattern.indices
    )
    keys = np.ascontiguousarray(period[:n]) if n <= len(period) else np.resize(period, n)
    values, rng = np.empty(n, element.name), np.random.default_rng(seed)
    expected = np.full(pattern.array_size, reduction.identity(element), element.name)
    for part in _chunks(n):
        values[part] = _values(element, reduction, len(keys[part]), rng)
        getattr(np, reduction.ufunc).at(expected, keys[part].astype(np.intp), values[part])
    return Problem(element, reduction, keys, values, expected)


def key_facts(keys: NDArray[np.uint32], slots: int) -> KeyFacts:
    hits, repeats = np.zeros(slots, np.int64), 0
    for part in _chunks(len(keys)):
        np.add.at(hits, keys[part].astype(np.intp), 1)
        whole = len(keys[part]) // WARP * WARP
        for warps in (keys[part][:whole].reshape(-1, WARP), keys[part][None, whole:]):
            repeats += int(np.count_nonzero(np.diff(np.sort(warps)) == 0))
    runs = 1 + int(np.count_nonzero(keys[1:] != keys[:-1]))
    n = len(keys)
    return KeyFacts(int(np.count_nonzero(hits)), int(hits.max()) / n, n / runs, repeats / n)
