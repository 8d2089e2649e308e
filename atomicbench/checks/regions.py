"""The operands of the contests. Each keeps to one region, so that its slot keeps changing."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from atomicbench.checks.semantics import Values, bits, dtype_of, is_subnormal
from atomicbench.checks.singles import edges_of
from atomicbench.workload.elements import Element, boundaries
from atomicbench.workload.operands.kind import ContestRound
from atomicbench.workload.operations import Operation


def _regions(element: Element, count: int, rng: np.random.Generator) -> Iterator[Values]:
    """`count` values from each region. None is NaN or subnormal, and none has both zeros."""
    dtype, word = np.dtype(element.name), np.dtype(element.bits.name)
    # Neighbours, which a lost bit of precision confuses, and values that differ in both halves.
    for reach in (count, 1 << (element.width // 2 + 6)):
        for centre in bits(_centres(element)):
            yield (rng.integers(-reach, reach, count).astype(word) + centre).view(dtype)
    for _ in range(3):  # the whole range
        if element.is_float:
            yield np.ldexp(rng.uniform(-1, 1, count), rng.integers(-60, 60, count)).astype(dtype)
        else:
            yield rng.integers(element.mask, size=count, dtype=word, endpoint=True).view(dtype)
    for reach in (2, count, 256 * count):  # whole numbers across zero
        yield rng.integers(-reach, reach, count, endpoint=True).astype(dtype)
    for constant in (1, -1, 2, 1001):
        yield np.full(count, constant).astype(dtype)
    edges = edges_of(element)
    if element.is_float:
        edges = edges[np.isfinite(edges) & ~is_subnormal(edges)]
        edges = edges[(edges == 0) | (np.abs(edges) > 1e-30)]  # or a difference could be subnormal
    for keeps_negative_zero in (True, False):  # the edges, with one of the two zeros
        yield rng.choice(edges[(edges != 0) | (np.signbit(edges) == keeps_negative_zero)], count)


def _centres(element: Element) -> Values:
    """The values that contests cluster around."""
    if element.is_float:
        sizes = 1, 1e-20, 2**24, 1e38
        return np.array([sign * size for size in sizes for sign in (1, -1)], element.name)
    powers = {(sign << k) & element.mask for k in boundaries(element.width) for sign in (1, -1)}
    return np.array([0, *sorted(powers)], element.bits.name).view(element.name)


def _half_regions(element: Element, count: int, rng: np.random.Generator) -> Iterator[Values]:
    """As `_regions`, for a half. It has so few patterns that those would reach infinity."""
    dtype = dtype_of(element)
    low, high = bits(np.array([0.125, 2**14], dtype)).tolist()
    for start in (low, element.one, high - count):
        for sign in (0, 0x8000):
            yield (start + sign + rng.integers(count, size=count)).astype(np.uint16).view(dtype)
    for _ in range(3):
        sizes, signs = rng.integers(low, high, count), rng.integers(2, size=count) << 15
        yield (sizes + signs).astype(np.uint16).view(dtype)
    for reach in (2, 16, count):
        yield rng.integers(-reach, reach, count, endpoint=True).astype(dtype)
    for constant in (1, -1, 2, 1000):
        yield np.full(count, constant).astype(dtype)


@lru_cache(maxsize=32)  # the backends of a case ask the same
def contests(
    element: Element, op: Operation, threads: int, turns: int, seed: tuple[int, int]
) -> tuple[Values, Values]:
    """The slots' first values, and each slot's operands by thread and turn.

    `seed` is the run's seed and the number of the round.
    """
    rng = np.random.default_rng(seed)

    def draw_regions() -> Values:
        regions = _half_regions if element.is_half else _regions
        rows = list(regions(element.lane, 1 + threads * turns, rng))
        if len(rows) % 2:  # a pair carries two contests, and a GPU runs two at once
            rows.append(rows[0])
        return np.array(rows)

    return op.operands.contests(ContestRound(element, threads, turns, seed[1], rng, draw_regions))
