"""The operands of the races. Each race keeps to one region, so that its slot keeps changing."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from atomicbench.checks.semantics import Values, bits, dtype_of, is_subnormal
from atomicbench.checks.singles import edges_of
from atomicbench.workload.elements import Element
from atomicbench.workload.operations import Operation, Ramp, WalkingBit

LEAP = 16  # a power of two
BIT_RACES = 32


def _regions(element: Element, count: int, rng: np.random.Generator) -> Iterator[Values]:
    """`count` values from each. None is NaN or subnormal, and none has both zeros."""
    dtype, word = np.dtype(element.name), np.dtype(element.bits.name)
    edges, half = edges_of(element), 4 * element.size
    if element.is_float:
        edges = edges[np.isfinite(edges) & ~is_subnormal(edges)]
        edges = edges[(edges == 0) | (np.abs(edges) > 1e-30)]  # or a difference could be subnormal
        centres = np.array([s * size for size in (1, 1e-20, 2**24, 1e38) for s in (1, -1)], dtype)
    else:
        powers = (sign << k for k in (16, 31, 32, 53, 63) if k < 2 * half for sign in (1, -1))
        centres = np.array([*{0, *(power & element.mask for power in powers)}], word).view(dtype)
    # Neighbours, which a lost bit of precision confuses, and values that differ in both halves.
    for reach in (count, 1 << half + 6):
        for centre in bits(centres):
            yield (rng.integers(-reach, reach, count).astype(word) + centre).view(dtype)
    for _ in range(3):
        anything = rng.integers(element.mask, size=count, dtype=word, endpoint=True).view(dtype)
        if element.is_float:
            anything = np.ldexp(rng.uniform(-1, 1, count), rng.integers(-60, 60, count))
        yield anything.astype(dtype)
    for reach in (2, count, count << 8):  # whole numbers across zero
        yield rng.integers(-reach, reach, count, endpoint=True).astype(dtype)
    for constant in (1, -1, 2, 1001):
        yield np.full(count, constant).astype(dtype)
    for lacking in (0, 1):
        yield rng.choice(edges[(edges != 0) | (np.signbit(edges) != lacking)], count)


def _half_regions(element: Element, count: int, rng: np.random.Generator) -> Iterator[Values]:
    """A half has so few patterns that most ranges would reach infinity or the subnormals."""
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


def _bit_races(
    element: Element, walk: WalkingBit, threads: int, turns: int, rng: np.random.Generator
) -> tuple[Values, Values]:
    """A slot can change only once for each bit, so a race has several slots."""
    word, width = np.dtype(element.bits.name), 8 * element.size
    each = min(turns, max(2, width // threads))
    slots = BIT_RACES * turns // each
    places = rng.random((slots, max(width, each * threads))).argsort()[:, : each * threads] % width
    # In every other slot some bits are already done, and every operand has those as well.
    done = np.bitwise_and(*rng.integers(element.mask, size=(2, slots), dtype=word, endpoint=True))
    done[::2] = 0
    operands = (
        word.type(1) << places.astype(word).reshape(slots, threads, each) | done[:, None, None]
    )
    flip = word.type(element.mask * walk.clears)
    return (done ^ flip).view(element.name), (operands ^ flip).view(element.name)


@lru_cache(maxsize=32)  # the backends of a case ask the same
def races(
    element: Element, op: Operation, threads: int, turns: int, seed: tuple[int, int]
) -> tuple[Values, Values]:
    """Slots, and each one's operands by thread and turn. There is an even number of races.

    A race that has several slots, each with a part of the turns, takes them in rotation.
    """
    if isinstance(op.operands, WalkingBit):
        return _bit_races(element, op.operands, threads, turns, np.random.default_rng(seed))
    regions = _half_regions if element.is_half else _regions
    rows = [*regions(element.lane, 1 + threads * turns, np.random.default_rng(seed))]
    drawn = np.array(rows + rows[: len(rows) % 2])
    ranks = np.arange(threads * turns).reshape(turns, threads).T
    operands = drawn[:, 1 + ranks]
    if isinstance(op.operands, Ramp) and not op.overwrites:
        drawn = np.sort(drawn)[:, :: op.operands.direction]
        operands = drawn[:, 1 + ranks]
        # In every other race, half of the threads leap ahead. Their calls are then still worth
        # retrying after several defeats.
        ranks[1::2] = np.minimum(ranks[1::2] | LEAP - 1, ranks.size - 1)
        operands[seed[1] % 2 :: 2] = drawn[seed[1] % 2 :: 2, 1 + ranks]
    return drawn[:, 0].copy(), operands
