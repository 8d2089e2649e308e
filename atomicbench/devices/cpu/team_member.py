"""The native code of a thread team. It is Numba's, so that it needs no C++ compiler."""

from typing import Any

from numba import carray, njit, types

from atomicbench.devices.cpu import team_layout as layout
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
    """Run a sample's launches between two readings of the clock. This is where the CPU is timed.

    Thread 0 returns after one sample. The others wait for the next, until they are stopped.
    """
    order = carray(pointer(address), layout.ORDER_WORDS, uint64)
    threads, yield_function = order[layout.THREADS], order[layout.YIELD]
    while True:
        _meet(address, threads, yield_function)
        if order[layout.STOP]:
            return
        kernel, rows, launches = order[layout.KERNEL], order[layout.ROWS], order[layout.LAUNCHES]
        for launch in range(launches):
            _meet(address, threads, yield_function)
            if launch == 0:
                call(
                    order[layout.CLOCK],
                    order[layout.CLOCK_ID],
                    report + uint64(8 * layout.STARTED),
                    0,
                )
            call(kernel, rows + uint64(launch * 8 * layout.ROW_WORDS), me, report)
        call(order[layout.CLOCK], order[layout.CLOCK_ID], report + uint64(8 * layout.ENDED), 0)
        _meet(address, threads, yield_function)
        if me == 0:
            return
