"""Blaming a hang or a crash on one backend, and where possible on one call."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from atomicbench.checks.verify import HISTORIES, SINGLES, Announce, find_fatal_call
from atomicbench.devices.interface import Device
from atomicbench.errors import Failure
from atomicbench.measure.pulse import Fault
from atomicbench.measure.subject import COMPILE_S, MIN_PATIENCE_S, Observer
from atomicbench.results.records import BackendFacts
from atomicbench.results.run import Result, attach
from atomicbench.toolchains.interface import Request


def announcer(observer: Observer, entry: int, timeout_s: float) -> Announce:
    """One thread waits for nobody, so only a race is given as long as a timed launch."""

    def announce(doing: str) -> None:
        allowed_s = max(MIN_PATIENCE_S, timeout_s if doing == HISTORIES else 0)
        observer.step(entry, allowed_s, doing, may_narrow=doing == SINGLES)

    return announce


def repeat_fault(
    fault: Fault, device: Device, request: Request, seed: int, announce: Announce
) -> NoReturn:
    """If it narrows down to one call, that takes this worker down too, with a better reason."""
    if fault.may_narrow:
        find_fatal_call(device, request, seed, announce)
    raise Failure(fault.reason)


def fail(result: Result, failure: Failure) -> None:
    result.status, result.notes = failure.status, [str(failure)]
    attach(result, BackendFacts(diagnostics=[*failure.diagnostics] or None))


@contextmanager
def blaming(result: Result, observer: Observer, entry: int) -> Iterator[None]:
    observer.step(entry, COMPILE_S)
    try:
        yield
    except Failure as failure:
        fail(result, failure)
    observer.step(None, COMPILE_S)
