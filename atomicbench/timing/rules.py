"""The limits within which the protocol measures one group of cases."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from atomicbench.devices.interface import Device, Pace
from atomicbench.options import parsers
from atomicbench.options.settings import Settings, Unasked
from atomicbench.worker.watch import MIN_PATIENCE_S

PRECISION = 0.01  # an interval this close to its median, either way, is narrow enough


@dataclass(frozen=True)
class Rules:
    pace: Pace
    budget_s: float  # after this, a case stops narrowing its interval
    timeout_s: float  # after this, a case stops
    threshold: float = 2 * PRECISION  # a smaller difference makes no winner
    limit: float | None = None  # of a gate, which fails an interval that is too wide to judge
    # By label, for each backend whose baseline is not the first backend.
    baselines: Mapping[str, str] = field(default_factory=dict)
    iterations: int | None = None  # launches in a sample, if the user chose them
    samples: int | None = None  # of each backend, if the user chose them
    spares_timeout: bool = False  # whether a backend that cannot reach N may stop before it
    batch_extra_s: float = math.inf  # after its batch has spent this on narrowing, a case stops too
    halved_from_rounds: float = math.inf  # a visit of this many rounds becomes two
    paddings: int = 1  # round r runs the loops that have r mod this many idle instructions
    seed: object = 0  # for the order in which backends take turns
    longer_pass: str = ""  # what to tell a user whose pass is too short to time
    patience_s: float = MIN_PATIENCE_S  # a step that outlasts this and the timeout is a hang
    clock: Callable[[], float] = time.perf_counter


def rules_for(settings: Settings, device: Device, group: int) -> Rules:
    """The rules that follow from resolved settings."""
    assert settings.budget is not None
    return Rules(
        pace=device.pace,
        budget_s=settings.budget,
        timeout_s=settings.timeout,
        threshold=parsers.fraction(settings.threshold),
        iterations=settings.iterations,
        samples=settings.samples,
        spares_timeout=isinstance(settings.timeout, Unasked),
        seed=(settings.seed, group),
        clock=device.clock,
    )
