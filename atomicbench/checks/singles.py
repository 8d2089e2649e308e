"""Single operations: one thread, and a slot for each pair of edge values or of random ones."""

from collections.abc import Callable
from functools import lru_cache, reduce
from itertools import product
from operator import or_

import numpy as np
from numpy.typing import NDArray

from atomicbench.checks.semantics import (
    Values,
    bits,
    call,
    dtype_of,
    is_subnormal,
    leaves,
    same_bits,
    shown,
)
from atomicbench.checks.tape import Calls, Player
from atomicbench.errors import Wrong
from atomicbench.workload.elements import Element
from atomicbench.workload.work import Shape

RANDOM_PAIRS = 256


def edges_of(element: Element) -> Values:
    return np.array(element.edges, element.bits.name).view(dtype_of(element))


@lru_cache(maxsize=4)
def _operands(element: Element, takes_expected: bool, seed: int) -> tuple[Values, Values, Values]:
    """Slots, expected values and operands. Together they fit a block's shared memory."""
    edges, rng = bits(edges_of(element)), np.random.default_rng(seed)
    anything = rng.integers(element.mask, size=(2, RANDOM_PAIRS), dtype=edges.dtype, endpoint=True)
    flips = np.array([1 << bit for bit in range(8 * element.size)], edges.dtype)
    old, value = np.concatenate(
        [np.array([*product(edges, edges)]).T, anything, [anything[0, : len(flips)]] * 2], axis=1
    )
    value[-len(flips) :] ^= flips  # near neighbours, in every bit
    if takes_expected:  # each pair swaps once, and is then the slot and a wrong expectation
        desired = bits(np.full(len(old), 42, element.name))
        old, expected, value = np.hstack([[old, old, value], [old, value, desired]])
    else:
        expected = old
    found = np.array([old, expected, value]).view(dtype_of(element))
    if element.is_float:  # a signalling NaN may become quiet just by being passed
        with np.errstate(invalid="ignore"):
            bits(found)[np.isnan(found)] |= element.lowest >> 1
    return found[0], found[1], found[2]


def check_singles(player: Player, seed: int) -> Calls:
    shape = player.shape
    if shape.element.size < 4:
        _check_neighbours(player)
    old, expected, value = _operands(shape.element.lane, "expected" in shape.op.takes, seed)
    played = player.play(old, np.arange(len(old)), value[None, None], expected[None, None])
    calls = Calls(*(np.ravel(part) for part in played))
    right = _may_leave(shape, calls)
    if player.returns_old:
        right &= _alike(calls.returned, old, _has_subnormal(shape, calls))
    if not right.all():
        raise Wrong(_counter_example(player, calls, np.flatnonzero(~right)))
    return calls


def one_at_a_time(player: Player, seed: int, announce: Callable[[str], None]) -> None:
    """So that a hang or a crash can be blamed on one call."""
    shape = player.shape
    operands = _operands(shape.element.lane, "expected" in shape.op.takes, seed)
    for old, expected, value in zip(*operands, strict=True):
        announce(f"{call(shape, expected, value)} on a slot with {shown(old)}")
        slots, *given = (np.full(shape.element.lanes, one) for one in (old, value, expected))
        player.play(slots, np.arange(len(slots)), *(one[None, None] for one in given))


def _check_neighbours(player: Player) -> None:
    """Hardware updates a half through its whole word. Every third slot gets a call."""
    shape, edges = player.shape, edges_of(player.shape.element)
    initial = np.resize(edges[~np.isnan(edges)], 24 * len(edges))
    called = np.arange(1, len(initial), 3)
    value = np.resize(np.array([3, -3, 0.5], edges.dtype), (1, 1, len(called)))
    damaged = ~same_bits(player.play(initial, called, value, value).final, initial)
    damaged[called] = False
    if damaged.any():
        at = int(damaged.argmax())
        given = value[0, 0, at // 3]
        raise Wrong(
            f"it damages its neighbour: {call(shape, given, given)} on a slot with "
            f"{shown(initial[called[at // 3]])} changed the slot beside it, which had "
            f"{shown(initial[at])}"
        )


def _has_subnormal(shape: Shape, calls: Calls) -> NDArray[np.bool_]:
    if not shape.element.is_float:
        return np.zeros(len(calls.initial), bool)
    operands = calls.initial, calls.expected, calls.value
    return reduce(or_, map(is_subnormal, (*operands, leaves(shape, *operands))))


def _flushed(values: Values) -> Values:
    return np.where(is_subnormal(values), np.copysign(values.dtype.type(0), values), values)


def _alike(found: Values, wanted: Values, may_flush: NDArray[np.bool_]) -> NDArray[np.bool_]:
    alike = same_bits(found, wanted)
    if found.dtype.kind not in "iu":
        alike |= np.isnan(found) & np.isnan(wanted)
        alike |= may_flush & (_flushed(found) == _flushed(wanted))
    return alike


def _may_leave(shape: Shape, calls: Calls) -> NDArray[np.bool_]:
    """Bit for bit, except where right implementations differ.

    A comparison may go either way for a NaN or the two zeros, and subnormals may be flushed.
    """
    exact, may_flush = (calls.initial, calls.expected, calls.value), _has_subnormal(shape, calls)
    outcomes = [leaves(shape, *exact)]
    if shape.element.is_float:
        for old, expected, value in (exact, map(_flushed, exact)):
            outcomes.append(leaves(shape, old, expected, value))
            outcomes.append(leaves(shape, old, expected, value, lambda a, b: ~(b < a), np.equal))
    return reduce(or_, (_alike(calls.final, wanted, may_flush) for wanted in outcomes))


def _counter_example(player: Player, calls: Calls, wrong: NDArray[np.intp]) -> str:
    """The one that is shortest to write, among ordinary numbers if there is one."""
    shape = player.shape

    def oddness(at: int) -> tuple[int, int]:
        operands = calls.initial[at], calls.expected[at], calls.value[at]
        return sum(not 0 < abs(float(v)) < np.inf for v in operands), len(repr(operands))

    plainest = min(wrong, key=oddness)
    old, left, expected, value, returned = (part[plainest, None] for part in calls)
    did, should = f"left {shown(left[0])}", f"leave {shown(leaves(shape, old, expected, value)[0])}"
    if player.returns_old:
        did += f" and returned {shown(returned[0])}"
        should += f" and return {shown(old[0])}"
    return (
        f"{'in one half, ' * (shape.element.lanes > 1)}"
        f"{call(shape, expected[0], value[0])} on a slot with {shown(old[0])} {did}; it should "
        f"{should} ({len(wrong):,} of {len(calls.value):,} single operations are wrong)"
    )
