"""The native code of a thread team. It is Numba's, so that it needs no C++ compiler."""

from typing import Any

from numba import carray, njit, types

from atomicbench.devices.cpu import team_layout as t
from atomicbench.toolchains.loops.host_intrinsics import call, load_acquire, pointer, take_ticket

uint64 = types.uint64


@njit(inline="always")
def _meet(address: Any, threads: Any, yield_function: Any) -> None:
    """A barrier. The counter only grows, so that it never has to be reset."""
    if threads > 1:
        goal = (take_ticket(address) // threads + uint64(1)) * threads
        while load_acquire(address) < goal:
            if yield_function:
                call(yield_function, 0, 0, 0)


def member(address: Any, me: Any, report: Any) -> None:
    """Thread 0 takes part in one sample and returns. The others do so until they are stopped."""
    order = carray(pointer(address), t.ORDER_WORDS, uint64)
    threads, pause = order[t.THREADS], order[t.YIELD]
    while True:
        _meet(address, threads, pause)
        if order[t.STOP]:
            return
        kernel, rows, launches = order[t.KERNEL], order[t.ROWS], order[t.LAUNCHES]
        for launch in range(launches):
            _meet(address, threads, pause)
            if launch == 0:
                call(order[t.CLOCK], order[t.CLOCK_ID], report + uint64(8 * t.STARTED), 0)
            call(kernel, rows + uint64(launch * 8 * t.ROW_WORDS), me, report)
        call(order[t.CLOCK], order[t.CLOCK_ID], report + uint64(8 * t.ENDED), 0)
        _meet(address, threads, pause)
        if me == 0:
            return
