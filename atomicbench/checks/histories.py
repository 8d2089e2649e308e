"""Contended histories: threads race on a slot, and every returned value is recorded."""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import count

import numpy as np
from numpy.typing import NDArray

from atomicbench.checks.regions import races
from atomicbench.checks.semantics import Values, bits, call, leaves, same_bits, shown
from atomicbench.checks.tape import Calls, Player
from atomicbench.checks.tearing import race_against_ours
from atomicbench.devices.interface import Device
from atomicbench.errors import Wrong
from atomicbench.workload.work import Shape

MAX_S = 3  # to wait for collisions, on a busy machine
RETRYING_ROUNDS = 2
NO_RETRIES = "these cores made no call retry twice, so a loop that gives up would pass; run again"
MIN_COLLISIONS = 2  # for a race to count
_ROW_SALT = np.uint64(0x9E3779B97F4A7C15)
_waited_s: defaultdict[Device, float] = defaultdict(float)  # for retries, in all cases together


def check_histories(
    player: Player, seed: int, announce: Callable[[], None], may_give_up: bool
) -> str | None:
    """Raises `Wrong`, or returns why it could not tell. Only races with collisions count.

    With `may_give_up`, some must also come at a time when calls have to retry more than once.
    """
    device, shape = player.device, player.shape
    if (race := device.race()) is None:
        return "it takes two cores, and there is one"
    deep_retries_are_rare = shape.op.operands.may_exit_early
    deadline, contended = device.clock() + MAX_S, 0.0
    retrying = 0 if may_give_up and deep_retries_are_rare else RETRYING_ROUNDS
    for round in count():
        announce()
        start, waiting = device.clock(), contended >= race.wanted
        if deep_retries_are_rare and (round == 2 or waiting):  # they depend on the threads' places
            device.move()
        initial, value = races(shape.element, shape.op, race.threads, race.turns, (seed, round))
        if shape.op.is_one_way:
            contended += race_against_ours(player, initial, value)
        else:
            contended += _race_itself(player, initial, value, race.turns // value.shape[2])
        retrying += retrying < RETRYING_ROUNDS and device.forces_retries()
        _waited_s[device] += waiting * (device.clock() - start)
        if contended >= race.wanted:
            if retrying == RETRYING_ROUNDS or _waited_s[device] > MAX_S:
                break
        elif device.clock() > deadline:
            return "its threads seldom collided; run again on an idle machine"
    return None if retrying == RETRYING_ROUNDS else NO_RETRIES


def _race_itself(player: Player, initial: Values, value: Values, slots: int) -> float:
    """Returns how many of the races had collisions. Each has this many `slots`."""
    shape, (_, threads, turns) = player.shape, value.shape

    def rotating(by_slot: Values) -> Values:
        by_turn = by_slot.reshape(-1, slots, threads, turns).transpose(0, 2, 3, 1)
        return by_turn.reshape(-1, threads, turns * slots)

    def by_slot(played: Values) -> Values:
        return played.reshape(-1, threads, turns, slots).transpose(0, 3, 1, 2).reshape(value.shape)

    loads = "expected" in shape.op.takes or not player.returns_old
    slot = rotating(np.broadcast_to(np.arange(len(initial))[:, None, None], value.shape))
    played = player.play(initial, slot, rotating(value), None if loads else rotating(value))
    calls = Calls(played.initial, played.final, *map(by_slot, played[2:]))
    old = calls.returned if player.returns_old else calls.expected
    new = leaves(shape, old, calls.expected, value)
    (_judge if player.returns_old else _judge_slots)(shape, calls, new)
    # A thread that finds something other than it left has been interleaved with another.
    collisions = np.sum(~same_bits(old[..., 1:], new[..., :-1]), axis=(1, 2))
    return int(np.sum(collisions >= MIN_COLLISIONS)) / slots


def _rows(values: Values) -> NDArray[np.uint64]:
    return bits(values).reshape(len(values), -1)


def _judge(shape: Shape, calls: Calls, new: Values) -> None:
    """What calls took out of a slot is what was put in, and they saw nothing else."""
    taken = np.hstack([_rows(calls.returned), _rows(calls.final)])
    put = np.hstack([_rows(new), _rows(calls.initial)])
    broken = np.any(np.sort(taken) != np.sort(put), axis=1)
    # A call that changed nothing balances itself, whatever it returned.
    idle = taken == put
    idle[:, -1] = False
    if idle.any():
        keys = put + np.arange(len(put), dtype=np.uint64)[:, None] * _ROW_SALT
        held, seen = np.sort(keys[~idle]), keys[idle]
        unheld = held.take(np.searchsorted(held, seen), mode="clip") != seen
        broken[np.nonzero(idle)[0][unheld]] = True
    if broken.any():
        at = min(map(int, np.flatnonzero(broken)), key=lambda at: len(shown(calls.initial[at])))
        one = Calls(*(np.ravel(part[at]) for part in calls))
        raise Wrong(
            f"not atomic: {_race(calls, at)}, {_contradiction(shape, one, new[at].ravel())}"
        )


def _race(calls: Calls, at: int) -> str:
    began, ended = shown(calls.initial[at]), shown(calls.final[at])
    return f"as {calls.value.shape[1]} threads took a slot from {began} to {ended}"


def _contradiction(shape: Shape, calls: Calls, new: Values) -> str:
    changed = ~same_bits(calls.returned, new)
    olds, final = bits(calls.returned).tolist(), bits(calls.final).item()
    held = Counter([bits(calls.initial).item(), *bits(new)[changed].tolist()])
    takers: dict[int, list[int]] = {}

    def named(at: int) -> str:
        return call(shape, calls.expected[at], calls.value[at])

    for at in map(int, np.flatnonzero(changed)):
        earlier = takers.setdefault(olds[at], [])
        if len(earlier) >= held[olds[at]] > 0:
            return (
                f"{named(earlier[-1])} and {named(at)} both returned {shown(calls.returned[at])}; "
                f"only one can have replaced it, with {shown(new[earlier[-1]])} or "
                f"{shown(new[at])}, and the other should have returned a later value"
            )
        earlier.append(at)
    for at, old in enumerate(olds):
        if not held[old]:
            return (
                f"{named(at)} returned {shown(calls.returned[at])}, which by the other returned "
                "values the slot never held"
            )
    if last := takers.get(final):
        return (
            f"{named(last[-1])} returned {shown(calls.final[0])}, so it should have left "
            f"{shown(new[last[-1]])}"
        )
    unreplaced = next(value for value in held if held[value] > len(takers.get(value, ())))
    should = np.array(unreplaced, bits(new).dtype).view(new.dtype)[()]
    return f"the returned values say that it should have ended at {shown(should)}"


def _judge_slots(shape: Shape, calls: Calls, _: Values) -> None:
    """With no returned values: the end is one thread's, wherever order cannot matter."""
    operands = calls.value.reshape(len(calls.value), -1)
    serial = calls.initial
    for column in operands.T:
        serial = leaves(shape, serial, serial, column)
    exact = _commutes(shape, operands) | np.all(operands == operands[:, :1], axis=1)
    right = ~exact | same_bits(calls.final, serial)
    if shape.op.operands.only_stores_operands:
        right &= same_bits(np.hstack([operands, calls.initial[:, None]]), calls.final[:, None]).any(
            1
        )
    if not right.all():
        at = int(right.argmin())
        some = ", ".join(call(shape, value, value) for value in operands[at, :2])
        should = shown(serial[at]) if exact[at] else "one of their operands"
        raise Wrong(
            f"not atomic: {_race(calls, at)}, in {operands.shape[1]:,} calls that began {some}, "
            f"it should have ended at {should}"
        )


def _commutes(shape: Shape, operands: Values) -> bool:
    """Whether order never matters, tried on all the races' operands. Rounding makes it matter."""
    start, a, b = (np.roll(operands, shift, axis=1) for shift in range(3))

    def both(first: Values, second: Values) -> Values:
        between = leaves(shape, start, start, first)
        return leaves(shape, between, between, second)

    return bool(same_bits(both(a, b), both(b, a)).all())
