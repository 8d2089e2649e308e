"""Single operations: one thread, and a slot for each pair of edge values or of random ones."""

from collections.abc import Callable
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from atomicbench.checks.judge import CLEARS_SIGN, only_clears_sign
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
from atomicbench.workload.elements import WORD_BYTES, Element
from atomicbench.workload.work import Shape

RANDOM_PAIRS = 256
NEIGHBOUR_CALLS = 256


class Singles(NamedTuple):
    """The single operations of a function that passed them."""

    calls: Calls
    notes: list[str]


class WrongCall(Wrong):
    """One call of the last tape was wrong."""

    def __init__(self, message: str, turn: int) -> None:
        super().__init__(message)
        self.turn = turn  # its row on the tape


def edges_of(element: Element) -> Values:
    """The values that code tends to get wrong, in the type of one lane."""
    return np.array(element.edges, element.bits.name).view(dtype_of(element))


@lru_cache(maxsize=4)
def _operands(element: Element, takes_expected: bool, seed: int) -> tuple[Values, Values, Values]:
    """Slots, expected values and operands. Together they fit a block's shared memory."""
    edges, rng = bits(edges_of(element)), np.random.default_rng(seed)
    edge_pairs = np.array(list(product(edges, edges))).T
    random_pairs = rng.integers(
        element.mask, size=(2, RANDOM_PAIRS), dtype=edges.dtype, endpoint=True
    )
    single_bits = np.array([1 << bit for bit in range(element.width)], edges.dtype)
    some = random_pairs[0, : element.width]
    pairs_one_bit_apart = np.array([some, some ^ single_bits])
    old, value = np.hstack([edge_pairs, random_pairs, pairs_one_bit_apart])
    expected = old
    if takes_expected:  # each pair swaps once, and is then the slot and a wrong expectation
        desired = bits(np.full(len(old), 42, element.name))
        old, expected, value = np.hstack([[old, old, value], [old, value, desired]])
    found = np.array([old, expected, value]).view(dtype_of(element))
    if element.is_float:  # a signalling NaN may become quiet just by being passed
        with np.errstate(invalid="ignore"):
            bits(found)[np.isnan(found)] |= element.lowest >> 1
    return found[0], found[1], found[2]


def check_singles(player: Player, seed: int) -> Singles:
    """Make one call on each of many slots, from one thread. Raises `Wrong`."""
    shape = player.shape
    notes = _check_neighbours(player, seed) if shape.element.size < WORD_BYTES else []
    old, expected, value = _operands(shape.element.lane, "expected" in shape.op.takes, seed)
    slots, initial = np.arange(len(old)), old
    if shape.element.is_half and shape.element.lanes == 1:
        # A call may clear the sign of a -0.0 beside it, so each has a word to itself.
        slots, initial = 2 * slots + slots % 2, np.repeat(old, 2)
    calls = _play(player, initial, slots, expected, value)
    calls = calls._replace(initial=old, final=calls.final[slots])
    right = _may_leave(shape, calls)
    if player.returns_old:
        right &= _alike(calls.returned, old, _has_subnormal(shape, calls))
    if not right.all():
        raise _counter_example(player, calls, np.flatnonzero(~right))
    return Singles(calls, notes)


def _play(
    player: Player, initial: Values, slots: NDArray[np.intp], expected: Values, value: Values
) -> Calls:
    """One thread makes these calls in order. They come back as flat arrays."""
    played = player.play(initial, slots, value[None, None], expected[None, None])
    return played._replace(
        expected=played.expected.ravel(),
        value=played.value.ravel(),
        returned=played.returned.ravel(),
    )


def one_at_a_time(player: Player, seed: int, announce: Callable[[str], None]) -> None:
    """Announce each single operation and launch it alone, to find which hangs or crashes."""
    shape = player.shape
    operands = _operands(shape.element.lane, "expected" in shape.op.takes, seed)
    for old, expected, value in zip(*operands, strict=True):
        announce(f"{call(shape, expected, value)} on a slot with {shown(old)}")
        lanes = shape.element.lanes
        initial = np.full(lanes, old)
        _play(player, initial, np.arange(lanes), np.full(lanes, expected), np.full(lanes, value))


def _check_neighbours(player: Player, seed: int) -> list[str]:
    """A slot that is smaller than a word is often updated through that word.

    The calls are a slot more than 8 bytes apart. So they come at every offset in a word of either
    size, and each word has one at most. No other slot may change. Returns any notes.
    """
    shape, rng = player.shape, np.random.default_rng(seed)
    edges, stride = edges_of(shape.element), 8 // shape.element.size + 1
    edges = edges[edges == edges]  # without NaN
    initial = rng.choice(edges, NEIGHBOUR_CALLS * stride)
    called = np.arange(stride // 2, len(initial), stride)
    value, expected = rng.choice(edges, NEIGHBOUR_CALLS), initial[called]
    final = _play(player, initial, called, expected, value).final
    damaged = ~same_bits(final, initial)
    damaged[called] = False
    for victim in np.flatnonzero(damaged).tolist():
        if only_clears_sign(shape.element, int(bits(initial)[victim]), int(bits(final)[victim])):
            continue
        nearest = victim // stride
        slot = int(called[nearest])
        raise WrongCall(
            f"it damages its neighbour: {call(shape, expected[nearest], value[nearest])} on slot "
            f"{slot} with {shown(initial[slot])}, at byte {slot * shape.element.size % WORD_BYTES} "
            f"of its word, changed slot {victim} from {shown(initial[victim])} to "
            f"{shown(final[victim])}",
            turn=nearest,
        )
    return [CLEARS_SIGN] if damaged.any() else []


def _has_subnormal(shape: Shape, calls: Calls) -> NDArray[np.bool_]:
    """For each call, whether its slot, an operand or its right result is subnormal."""
    found = np.zeros(len(calls.initial), bool)
    if shape.element.is_float:
        result = leaves(shape, calls.initial, calls.expected, calls.value)
        for values in (calls.initial, calls.expected, calls.value, result):
            found |= is_subnormal(values)
    return found


def _flushed(values: Values) -> Values:
    return np.where(is_subnormal(values), np.copysign(values.dtype.type(0), values), values)


def _alike(found: Values, wanted: Values, may_flush: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether the bits are the same. Any two NaNs are alike, and so is a flushed subnormal."""
    alike = same_bits(found, wanted)
    if found.dtype.kind not in "iu":
        alike |= np.isnan(found) & np.isnan(wanted)
        alike |= may_flush & (_flushed(found) == _flushed(wanted))
    return alike


def _may_leave(shape: Shape, calls: Calls) -> NDArray[np.bool_]:
    """For each call, whether a right implementation could have left its slot so.

    They differ: a comparison may go either way for a NaN or the two zeros, and subnormals may be
    flushed to zero.
    """
    exact, may_flush = (calls.initial, calls.expected, calls.value), _has_subnormal(shape, calls)
    outcomes = [leaves(shape, *exact)]
    if shape.element.is_float:
        for old, expected, value in (exact, map(_flushed, exact)):
            outcomes.append(leaves(shape, old, expected, value))
            outcomes.append(leaves(shape, old, expected, value, lambda a, b: ~(b < a), np.equal))
    right = np.zeros(len(calls.final), bool)
    for wanted in outcomes:
        right |= _alike(calls.final, wanted, may_flush)
    return right


def _counter_example(player: Player, calls: Calls, wrong: NDArray[np.intp]) -> WrongCall:
    """Describe the wrong call that is shortest to write, among ordinary numbers if there is one."""
    shape = player.shape

    def oddness(at: int) -> tuple[int, int]:
        operands = calls.initial[at], calls.expected[at], calls.value[at]
        return sum(not 0 < abs(float(v)) < np.inf for v in operands), len(repr(operands))

    at = min(wrong, key=oddness)
    old, expected, value = calls.initial[at], calls.expected[at], calls.value[at]
    right = leaves(shape, calls.initial, calls.expected, calls.value)[at]
    did, should = f"left {shown(calls.final[at])}", f"leave {shown(right)}"
    if player.returns_old:
        did += f" and returned {shown(calls.returned[at])}"
        should += f" and return {shown(old)}"
    where = "in one half, " if shape.element.lanes > 1 else ""
    return WrongCall(
        f"{where}{call(shape, expected, value)} on a slot with {shown(old)} {did}; it should "
        f"{should} ({len(wrong):,} of {len(calls.value):,} single operations are wrong)",
        turn=int(at) // shape.element.lanes,
    )
