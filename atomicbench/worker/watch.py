"""Blaming a hang or a crash on one backend, and where possible on one call."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import NoReturn

from atomicbench.checks.verify import HISTORIES, SINGLES, Announce, find_fatal_call
from atomicbench.devices.interface import Device
from atomicbench.errors import Failure
from atomicbench.options.backends import Backend
from atomicbench.results.records import BackendFacts
from atomicbench.results.run import Result, attach
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import Request
from atomicbench.worker.job import CrashOrHang, Key, Observer

COMPILE_S = 600  # allowed for a build, and for our own work between steps
MIN_PATIENCE_S = 5  # allowed for a launch, however short the timeout is
MIN_IMPORT_S = 10  # and for importing a Python file, with Numba and whatever else it imports


def announcer(observer: Observer, key: Key, timeout_s: float) -> Announce:
    """Return the function through which the checks say what they are about to run for `key`.

    Only contending threads may take as long as the timeout, since a single call waits for nobody.
    """

    def announce(doing: str) -> None:
        allowed_s = max(MIN_PATIENCE_S, timeout_s if doing == HISTORIES else 0)
        observer.step(key, allowed_s, doing, may_narrow=doing == SINGLES)

    return announce


def repeat_fault(
    fault: CrashOrHang, device: Device, request: Request, seed: int, announce: Announce
) -> NoReturn:
    """Fail with the reason for which an earlier worker went down.

    If that reason can be narrowed, first make the calls one at a time. The fatal one takes this
    worker down too, and the supervisor then knows which it was.
    """
    if fault.may_narrow:
        find_fatal_call(device, request, seed, announce)
    raise Failure(fault.reason)


@contextmanager
def limiting_import(backend: Backend, timeout_s: float) -> Iterator[None]:
    """Give up on a backend whose file is still being imported after the timeout.

    The body must wait for another process to do the import. It is interrupted with a `Failure`.
    """
    allowed_s = max(MIN_IMPORT_S, timeout_s)
    seconds = count(1)  # of ticks and not of the clock, so that being suspended is no hang

    def tick(*_: object) -> None:
        if next(seconds) >= allowed_s:
            signal.setitimer(signal.ITIMER_REAL, 0)
            failure = Failure(
                f"importing {backend.path.name} did not end within {allowed_s:g} s; see what it "
                "waits for, or raise --timeout"
            )
            builds.give_up(backend, failure)
            raise failure

    previous = signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, 1, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def fail(result: Result, failure: Failure) -> None:
    result.status, result.notes = failure.status, [str(failure)]
    facts = BackendFacts(
        diagnostics=[*failure.diagnostics] or None,
        error_place=failure.place,
        missing_function=failure.missing_function,
    )
    attach(result, facts)


@contextmanager
def blaming(result: Result, observer: Observer, key: Key) -> Iterator[None]:
    """Put a `Failure` of the body into `result`, and have a crash or a hang blamed on `key`."""
    observer.step(key, COMPILE_S)
    try:
        yield
    except Failure as failure:
        fail(result, failure)
    observer.step(None, COMPILE_S)
