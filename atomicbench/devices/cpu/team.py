"""One team of pinned threads that start together, timed inside native code.

A kernel is `void kernel(const uint64_t* row, uint64_t thread, uint64_t* report)`. It gets one row
of arguments for each launch, and may add to the first `STARTED` words of its thread's report.
"""

import ctypes
import os
import threading
import time
from array import array
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atomicbench.devices.cpu import machine
from atomicbench.devices.cpu import team_layout as t
from atomicbench.devices.interface import Timing
from atomicbench.toolchains import host_numba

MAX_LATE_START = 0.1  # of a sample's time


def aligned(nbytes: int) -> NDArray[np.uint8]:
    """Zeroed memory that starts on a page, with every page touched."""
    raw = np.empty(nbytes + 8192, np.uint8)
    raw.fill(0)
    start = -raw.ctypes.data % 4096
    return raw[start : start + nbytes]


@cache
def _member() -> Any:
    def function() -> Any:
        from atomicbench.devices.cpu import team_member

        return team_member.member

    address = host_numba.build_own("team", function).load()
    return ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 3)(address)


def _pin(cores: Sequence[int]) -> None:
    if machine.can_pin():
        with suppress(OSError):  # the core was taken away during the run
            os.sched_setaffinity(0, cores)


class Team:
    """The calling thread is thread 0. The others spin between samples, until `close`."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._member = _member()
        self._order = aligned(8 * t.ORDER_WORDS).view(np.uint64)
        self.reports = aligned(8 * t.REPORT_WORDS * threads).view(np.uint64).reshape(threads, -1)
        self._addresses = self._order.ctypes.data, self.reports.ctypes.data
        libc = ctypes.CDLL(None)
        for word, function in ((t.YIELD, libc.sched_yield), (t.CLOCK, libc.clock_gettime)):
            self._order[word] = ctypes.cast(function, ctypes.c_void_p).value or 0
        # A thread that yields to a busy neighbour misses the start, so only a crowded team does.
        if threads <= len(machine.cores()):
            self._order[t.YIELD] = 0
        self._order[t.THREADS] = threads
        self._order[t.CLOCK_ID] = time.CLOCK_MONOTONIC_RAW  # on macOS, the one with nanoseconds
        self._helpers = [
            threading.Thread(target=self._serve, args=(me,), daemon=True)
            for me in range(1, threads)
        ]
        _pin(machine.cores()[:1])  # first, or we could be left behind a helper that spins
        for helper in self._helpers:
            helper.start()

    def _serve(self, me: int) -> None:
        _pin([machine.cores()[me % len(machine.cores())]])
        self._join(me)

    def _join(self, me: int) -> None:
        order, reports = self._addresses
        self._member(order, me, reports + 8 * t.REPORT_WORDS * me)

    def time(self, kernel: int, rows: Sequence[Sequence[int]]) -> Timing:
        """From the first thread's start to the last thread's end."""
        table = array("Q")
        for row in rows:
            table.extend([*row, *[0] * (t.ROW_WORDS - len(row))])
        self._order[t.KERNEL : t.LAUNCHES + 1] = kernel, table.buffer_info()[0], len(rows)
        self.reports.fill(0)
        self._join(0)
        stamps = self.reports[:, t.STARTED : t.ENDED + 2].tolist()
        starts = [seconds * 10**9 + ns for seconds, ns, _, _ in stamps]
        elapsed_ns = max(seconds * 10**9 + ns for _, _, seconds, ns in stamps) - min(starts)
        late = max(starts) - min(starts) > MAX_LATE_START * elapsed_ns
        return Timing(elapsed_ns / 1e9, "its threads did not overlap" if late else "")

    def close(self) -> None:
        self._order[t.STOP] = 1
        self._join(0)
        for helper in self._helpers:
            helper.join()
        _pin(machine.cores())
