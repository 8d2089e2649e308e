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
from atomicbench.devices.cpu import team_layout as layout
from atomicbench.devices.interface import Timing
from atomicbench.toolchains import host_numba

MAX_LATE_START = 0.1  # of a sample's time
PAGE = 4096


def aligned(nbytes: int) -> NDArray[np.uint8]:
    """Zeroed memory that starts on a page, with every page touched."""
    raw = np.empty(nbytes + 2 * PAGE, np.uint8)
    raw.fill(0)
    start = -raw.ctypes.data % PAGE
    return raw[start : start + nbytes]


@cache
def _member() -> Any:
    """team_member.py's function, compiled. A call of it releases Python's lock."""

    def function() -> Any:
        from atomicbench.devices.cpu import team_member

        return team_member.member

    address = host_numba.load_own("team", function)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 3)(address)


@cache
def c_function(name: str) -> int:
    """The address of a function of the C library."""
    return ctypes.cast(ctypes.CDLL(None)[name], ctypes.c_void_p).value or 0


def _pin(cores: Sequence[int]) -> None:
    if machine.can_pin():
        with suppress(OSError):  # the core was taken away during the run
            os.sched_setaffinity(0, cores)


def _nanoseconds(report: list[int], word: int) -> int:
    """The time in the `timespec` that begins at this word."""
    return report[word] * 10**9 + report[word + 1]


class Team:
    """The calling thread is thread 0. The others spin between samples, until `close`."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._member = _member()
        self._order = aligned(8 * layout.ORDER_WORDS).view(np.uint64)
        self.reports = (
            aligned(8 * layout.REPORT_WORDS * threads).view(np.uint64).reshape(threads, -1)
        )
        self._addresses = self._order.ctypes.data, self.reports.ctypes.data
        # A thread that yields to a busy neighbour misses the start, so only a crowded team does.
        if threads > len(machine.cores()):
            self._order[layout.YIELD] = c_function("sched_yield")
        self._order[layout.CLOCK] = c_function("clock_gettime")
        self._order[layout.THREADS] = threads
        self._order[layout.CLOCK_ID] = time.CLOCK_MONOTONIC_RAW  # on macOS it has nanoseconds
        self._helpers = [
            threading.Thread(target=self._serve, args=(me,), daemon=True)
            for me in range(1, threads)
        ]
        _pin(machine.cores()[:1])  # first, or we could be left behind a helper that spins
        for helper in self._helpers:
            helper.start()

    def _serve(self, me: int) -> None:
        _pin([machine.cores()[me % len(machine.cores())]])
        self._take_part(me)

    def _take_part(self, me: int) -> None:
        order, reports = self._addresses
        self._member(order, me, reports + 8 * layout.REPORT_WORDS * me)

    def time(self, kernel: int, rows: Sequence[Sequence[int]]) -> Timing:
        """Launch the kernel with each row, and time from the first start to the last end."""
        table = array("Q")
        for row in rows:
            table.extend(row)
            table.extend([0] * (layout.ROW_WORDS - len(row)))
        self._order[layout.KERNEL] = kernel
        self._order[layout.ROWS] = table.buffer_info()[0]
        self._order[layout.LAUNCHES] = len(rows)
        self.reports.fill(0)
        self._take_part(0)
        reports = self.reports.tolist()
        starts_ns = [_nanoseconds(report, layout.STARTED) for report in reports]
        ends_ns = [_nanoseconds(report, layout.ENDED) for report in reports]
        elapsed_ns = max(ends_ns) - min(starts_ns)
        is_late = max(starts_ns) - min(starts_ns) > MAX_LATE_START * elapsed_ns
        return Timing(elapsed_ns / 1e9, "its threads did not overlap" if is_late else "")

    def close(self) -> None:
        self._order[layout.STOP] = 1
        self._take_part(0)
        for helper in self._helpers:
            helper.join()
        _pin(machine.cores())
