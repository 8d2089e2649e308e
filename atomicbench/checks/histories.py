"""Histories: threads compete for a slot with many calls each, and every returned value is recorded.

history_judge.py says whether a history is right. This file makes sure that enough of them had
collisions, since a contest without any shows nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np

from atomicbench.checks.history_judge import judge_final_slots, judge_returned_values
from atomicbench.checks.regions import contests
from atomicbench.checks.semantics import Values, leaves, same_bits
from atomicbench.checks.tape import Calls, Player
from atomicbench.checks.tearing import play_against_ours
from atomicbench.devices.interface import ContestSize, Device

MAX_S = 3  # to wait for collisions, on a busy machine
RETRYING_ROUNDS = 2
NO_RETRIES = "these cores made no call retry twice, so a loop that gives up would pass; run again"
MIN_COLLISIONS = 2  # for a contest to count


@dataclass(frozen=True)
class Coverage:
    """What right histories still leave open."""

    why_unchecked: str | None = None  # if too few contests had collisions
    lacks_retries: bool = False  # whether a loop that gives up would have passed


def check_histories(
    device: Device, player: Player, seed: int, announce: Callable[[], None], may_give_up: bool
) -> Coverage:
    """Run rounds of contests until enough have had collisions. Raises `Wrong`.

    `may_give_up` says that the function could be a loop with a limit on its tries. Some rounds
    must then come at a time when the device makes calls retry more than once.
    """
    contest = device.contest_size()
    if contest is None:
        return Coverage(why_unchecked="it takes two cores, and there is one")
    # A loop that only compares, or makes an integer product, retries so quickly that it seldom
    # loses again. An operation with no instruction of its own is such a loop in every backend.
    op = player.shape.op
    retries_are_rare = op.operands.may_exit_early or not op.natively
    retrying_rounds_due = RETRYING_ROUNDS if may_give_up and retries_are_rare else 0
    deadline = device.clock() + MAX_S
    collided = 0.0
    for round_number in count():
        announce()
        started = device.clock()
        waits_for_retries = collided >= contest.wanted
        if retries_are_rare and (round_number == 2 or waits_for_retries):
            device.move()  # how often calls retry depends on which cores the threads have
        collided += _play_one_round(player, contest, (seed, round_number))
        if retrying_rounds_due and device.forces_retries():
            retrying_rounds_due -= 1
        if waits_for_retries:
            device.waited_for_retries_s += device.clock() - started

        if collided >= contest.wanted:
            if not retrying_rounds_due or device.waited_for_retries_s > MAX_S:
                break
        elif device.clock() > deadline:
            return Coverage("its threads seldom collided; run again on an idle machine")
    return Coverage(lacks_retries=retrying_rounds_due > 0)


def _play_one_round(player: Player, contest: ContestSize, seed: tuple[int, int]) -> float:
    """Returns how many of the round's contests had collisions."""
    shape = player.shape
    initial, value = contests(shape.element, shape.op, contest.threads, contest.turns, seed)
    if shape.op.is_one_way:
        return play_against_ours(player, initial, value)

    slots_per_contest: int = contest.turns // value.shape[2]
    calls = _play_in_rotation(player, initial, value, slots_per_contest)
    old = calls.returned if player.returns_old else calls.expected
    new = leaves(shape, old, calls.expected, value)
    if player.returns_old:
        judge_returned_values(shape, calls, new)
    else:
        judge_final_slots(shape, calls)
    # A thread that finds something other than it left has been interleaved with another.
    collisions = np.sum(~same_bits(old[..., 1:], new[..., :-1]), axis=(1, 2))
    return int(np.sum(collisions >= MIN_COLLISIONS)) / slots_per_contest


def _play_in_rotation(
    player: Player, initial: Values, value: Values, slots_per_contest: int
) -> Calls:
    """Play contests in which each thread goes round several slots, making one call on each.

    `value`, and the calls that are returned, are by slot, thread and turn.
    """
    _, threads, turns = value.shape

    def by_contest(per_slot: Values) -> Values:
        by_turn = per_slot.reshape(-1, slots_per_contest, threads, turns).transpose(0, 2, 3, 1)
        return by_turn.reshape(-1, threads, turns * slots_per_contest)

    def by_slot(per_contest: Values) -> Values:
        by_turn = per_contest.reshape(-1, threads, turns, slots_per_contest)
        return by_turn.transpose(0, 3, 1, 2).reshape(value.shape)

    slot = np.broadcast_to(np.arange(len(initial))[:, None, None], value.shape)
    # A CAS must expect what its slot holds. With no returned value, that read shows collisions.
    reads_first = "expected" in player.shape.op.takes or not player.returns_old
    expected = None if reads_first else by_contest(value)
    played = player.play(initial, by_contest(slot), by_contest(value), expected)
    return Calls(
        initial=initial,
        final=played.final,
        expected=by_slot(played.expected),
        value=value,
        returned=by_slot(played.returned),
    )
