"""All the checks that need no timed work, for one backend's function on one type."""

from collections.abc import Callable
from typing import Any, NamedTuple

from atomicbench.checks import singles, special_values
from atomicbench.checks.histories import NO_RETRIES, check_histories
from atomicbench.checks.tape import Player
from atomicbench.devices.interface import Device
from atomicbench.results.doubts import UNCHECKED
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import RECORDED, Request

SINGLES, HISTORIES = "one of its single operations", "a race between threads"
Announce = Callable[[str], None]  # what a hang or a crash would now be blamed on

_verified: dict[tuple[Any, Request], "Verified"] = {}


class Verified(NamedTuple):
    notes: list[str]
    special_values: dict[str, str]
    returns_old: bool


def _player(device: Device, request: Request) -> tuple[Player, str | None]:
    """And why its returned values cannot be used, if they cannot."""
    program, shape = builds.program(request), request.shape
    reason = request.backend.declares("unreliable", shape.op.name, shape.element.name)
    if reason is not None:
        reason = reason or "its file says that the returned value is unreliable"
    kernel = device.load(program.kernels[RECORDED])
    return Player(device, kernel, shape, program.returns and reason is None), reason


def verify(device: Device, request: Request, seed: int, announce: Announce) -> Verified:
    """Raises `Wrong`. Single operations come first, so that "not atomic" means only that."""
    if (device, request) in _verified:
        return _verified[device, request]
    player, unreliable = _player(device, request)
    announce(SINGLES)
    calls = singles.check_singles(player, seed)
    may_give_up = not request.backend.is_built_in
    limit = check_histories(player, seed, lambda: announce(HISTORIES), may_give_up)
    notes, doubt = ([limit], unreliable) if limit == NO_RETRIES else ([], limit or unreliable)
    if request.shape.op.returns and not builds.program(request).returns:
        notes.append("it returns nothing, so only its slots were checked")
        if request.shape.op.operands.only_stores_operands:
            doubt = doubt or "later calls can hide a lost update from the slots"
    if doubt:
        notes.append(f"{UNCHECKED}: {doubt}")
    found = Verified(notes, special_values.behaviour(request.shape, calls), player.returns_old)
    return _verified.setdefault((device, request), found)


def find_fatal_call(device: Device, request: Request, seed: int, announce: Announce) -> None:
    """After `SINGLES` took a worker down: the same again, with each call announced."""
    singles.one_at_a_time(_player(device, request)[0], seed, announce)
