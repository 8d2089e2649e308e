"""Which slot each operation goes to. Operation k takes position `k mod period` in its pattern."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from atomicbench.units import ceil_div

Ints = NDArray[np.int64]

# Longer than a GPU has resident threads, so that they do not share positions.
MIN_BUFFER_ENTRIES = 1 << 20
MEAN_RUN = 32


@dataclass(frozen=True)
class Cyclic:
    """Operation k goes to slot `k mod array_size`."""

    array_size: int
    indices = None

    @property
    def period(self) -> int:
        return self.array_size

    @property
    def most_visits(self) -> int:
        """Visits to the hottest slot in one period."""
        return 1

    def slot(self, k: Ints) -> Ints:
        return k % self.array_size

    def visits_before(self, k: Ints) -> Ints:
        """For each k (rows), how many earlier operations went to each slot (columns)."""
        laps, position = np.divmod(k[:, None], self.array_size)
        visits: Ints = laps + (np.arange(self.array_size) < position)
        return visits

    def visit(self, number: Ints) -> Ints:
        """The k of each slot's visit `number`, counted from 0."""
        return number * self.array_size + np.arange(self.array_size)


@dataclass(frozen=True, eq=False)
class Indexed:
    """A precomputed index buffer, replayed. It answers what `Cyclic` does, from a sorted copy."""

    array_size: int
    indices: NDArray[np.uint32]

    @property
    def period(self) -> int:
        return len(self.indices)

    @cached_property
    def _hits(self) -> Ints:
        return np.bincount(self.indices, minlength=self.array_size)

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum(self._hits) - self._hits

    @cached_property
    def _keys(self) -> Ints:
        """`slot × period + position` for every entry, ascending."""
        return np.sort(self.indices.astype(np.int64) * self.period + np.arange(self.period))

    @cached_property
    def most_visits(self) -> int:
        return int(self._hits.max())

    def slot(self, k: Ints) -> Ints:
        return self.indices[k % self.period].astype(np.int64)

    def visits_before(self, k: Ints) -> Ints:
        laps, position = np.divmod(k[:, None], self.period)
        rank = np.searchsorted(self._keys, np.arange(self.array_size) * self.period + position)
        visits: Ints = laps * self._hits + rank - self._starts
        return visits

    def visit(self, number: Ints) -> Ints:
        laps, rank = np.divmod(number, np.maximum(self._hits, 1))
        k: Ints = self._keys.take(self._starts + rank, mode="clip") % self.period
        k += laps * self.period
        return k


Pattern = Cyclic | Indexed


def buffer_entries(array_size: int) -> int:
    """The length of the `random`, `runs` and `zipf` buffers."""
    return ceil_div(MIN_BUFFER_ENTRIES, array_size) * array_size


def generate(name: str, array_size: int, seed: int) -> Indexed:
    """The index buffer of the pattern `random`, `runs` or `zipf`."""
    rng = np.random.default_rng(seed)
    entries = buffer_entries(array_size)
    if name == "random":  # every slot equally often, so that the whole array is the working set
        indices = rng.permutation(np.arange(entries, dtype=np.uint32) % np.uint32(array_size))
    elif name == "runs":
        lengths = rng.integers(1, 2 * MEAN_RUN, size=entries // MEAN_RUN)
        slots = np.arange(len(lengths)) * max(1, array_size // len(lengths)) % array_size
        indices = np.resize(np.repeat(slots.astype(np.uint32), lengths), entries)
    else:  # zipf: the slot of rank r is drawn in proportion to 1/r, and the ranks are scattered
        weights = 1 / np.arange(1, array_size + 1)
        hits = rng.multinomial(entries, weights / weights.sum())
        indices = rng.permutation(np.repeat(rng.permutation(array_size).astype(np.uint32), hits))
    return Indexed(array_size, indices)


def strided(array_size: int, request_slots: int, stride: int) -> Indexed:
    """Requests of consecutive slots that start `stride` requests apart, wrapping in the array."""
    requests = array_size // request_slots
    starts = np.arange(requests // math.gcd(requests, stride)) * (stride % requests) % requests
    indices = starts[:, None] * request_slots + np.arange(request_slots)
    return Indexed(array_size, indices.astype(np.uint32).ravel())
