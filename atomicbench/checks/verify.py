"""The checks that come before any timing, for one backend's function on one type."""

from collections.abc import Callable
from typing import NamedTuple

from atomicbench.checks import singles, special_values
from atomicbench.checks.histories import NO_RETRIES, Coverage, check_histories
from atomicbench.checks.tape import player_for, why_unreliable
from atomicbench.devices.interface import Device
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import Request

# A check says what it is about to run, so that a hang or a crash can be blamed on that.
Announce = Callable[[str], None]
SINGLES, HISTORIES = "one of its single operations", "calls from several threads"


class Verified(NamedTuple):
    """What the checks found out about a function that passed them."""

    notes: list[str]
    special_values: dict[str, str]  # what it does where right implementations differ, by topic
    returns_old: bool
    why_unchecked: str | None = None  # if its atomicity is still in doubt


def verify(device: Device, request: Request, seed: int, announce: Announce) -> Verified:
    """Check single operations and then histories. Raises `Wrong`.

    That order means that a function is called "not atomic" only if it is right on one thread.
    """
    player = player_for(device, request)
    announce(SINGLES)
    calls, notes = singles.check_singles(player, seed)
    coverage = check_histories(
        device,
        player,
        seed,
        lambda: announce(HISTORIES),
        may_give_up=not request.backend.is_built_in,
    )
    behaviour = special_values.behaviour(request.shape, calls)
    more_notes, why_unchecked = _left_open(request, coverage)
    return Verified(notes + more_notes, behaviour, player.returns_old, why_unchecked)


def _left_open(request: Request, coverage: Coverage) -> tuple[list[str], str | None]:
    """Notes on what the checks could not establish, and why if that includes its atomicity."""
    op, notes = request.shape.op, []
    why_unchecked = coverage.why_unchecked or why_unreliable(request)
    if coverage.lacks_retries:
        notes.append(NO_RETRIES)
    if op.returns and not builds.program(request).returns:
        notes.append("it returns nothing, so only its slots were checked")
        if op.operands.only_stores_operands and not why_unchecked:
            why_unchecked = "later calls can hide a lost update from the slots"
    return notes, why_unchecked


def find_fatal_call(device: Device, request: Request, seed: int, announce: Announce) -> None:
    """Repeat the single operations, announcing each, after they hung or crashed as a batch."""
    singles.one_at_a_time(player_for(device, request), seed, announce)
