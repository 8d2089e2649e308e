"""A pytest plugin: no test can hang, and none leaves a process behind."""

import ctypes
import faulthandler
import os
import signal
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from harness.warm_start import server_processes

LIMIT_S = 300  # `@pytest.mark.time_limit(seconds)` sets another
AGAIN_S = 10  # the test's own clean-up may block too
NATIVE_GRACE_S = 60  # native code never sees the signal, so pytest itself is then ended
PR_SET_CHILD_SUBREAPER = 36
# Helpers that a library starts once in pytest's own process, and that later tests use.
SHARED = b"helper_process", b"from multiprocessing."


def children(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += map(int, listing.read_text().split())
    return found


def descendants(pid):
    return [found for child in children(pid) for found in (child, *descendants(child))]


def is_shared(pid):
    with suppress(OSError):
        command = Path(f"/proc/{pid}/cmdline").read_bytes()
        return any(words in command for words in SHARED) and b"warm_server" not in command
    return False


def kill_all_but(spared):
    servers = {server.pid for server in server_processes}
    for pid in set(descendants(os.getpid())) - spared - servers:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def pytest_configure(config):
    config.addinivalue_line("markers", f"time_limit(seconds): in place of {LIMIT_S} s")
    if sys.platform == "linux":  # an orphan becomes our child, so that it can still be found
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # Under `&` in a script SIGINT is ignored. Children inherit that, but not a handler.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: None)


@contextmanager
def limited(item):
    marker = item.get_closest_marker("time_limit")
    limit_s = marker.args[0] if marker else LIMIT_S
    earlier = set(descendants(os.getpid()))

    def give_up(*_):
        kill_all_but(earlier)
        pytest.fail(f"it did not end within {limit_s} s")

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, limit_s, AGAIN_S)
    faulthandler.dump_traceback_later(limit_s + NATIVE_GRACE_S, exit=True, file=sys.__stderr__)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    with limited(item):
        return (yield)


pytest_runtest_call = pytest_runtest_teardown = pytest_runtest_setup


@pytest.fixture(autouse=True)
def _leave_no_process():
    earlier = set(descendants(os.getpid()))
    yield
    kill_all_but(earlier | set(filter(is_shared, children(os.getpid()))))
