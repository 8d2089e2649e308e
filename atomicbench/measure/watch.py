"""Blaming a hang or a crash on one backend, and where possible on one call."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from atomicbench.checks.verify import HISTORIES, SINGLES, Announce, find_fatal_call
from atomicbench.devices.interface import Device
from atomicbench.errors import Failure
from atomicbench.measure.job import Fault, Key, Observer
from atomicbench.results.records import BackendFacts
from atomicbench.results.run import Result, attach
from atomicbench.toolchains.interface import Request

COMPILE_S = 600  # allowed for a build, and for our own work between steps
MIN_PATIENCE_S = 5  # allowed for a launch, however short the timeout is


def announcer(observer: Observer, key: Key, timeout_s: float) -> Announce:
    """Return the function through which the checks say what they are about to run for `key`.

    Only a race may take as long as the timeout, since a single call waits for nobody.
    """

    def announce(doing: str) -> None:
        allowed_s = max(MIN_PATIENCE_S, timeout_s if doing == HISTORIES else 0)
        observer.step(key, allowed_s, doing, may_narrow=doing == SINGLES)

    return announce


def repeat_fault(
    fault: Fault, device: Device, request: Request, seed: int, announce: Announce
) -> NoReturn:
    """Fail with the reason for which an earlier worker went down.

    If that reason can be narrowed, first make the calls one at a time. The fatal one takes this
    worker down too, and the supervisor then knows which it was.
    """
    if fault.may_narrow:
        find_fatal_call(device, request, seed, announce)
    raise Failure(fault.reason)


def fail(result: Result, failure: Failure) -> None:
    result.status, result.notes = failure.status, [str(failure)]
    attach(result, BackendFacts(diagnostics=[*failure.diagnostics] or None))


@contextmanager
def blaming(result: Result, observer: Observer, key: Key) -> Iterator[None]:
    """Put a `Failure` of the body into `result`, and have a crash or a hang blamed on `key`."""
    observer.step(key, COMPILE_S)
    try:
        yield
    except Failure as failure:
        fail(result, failure)
    observer.step(None, COMPILE_S)
