"""A contest of our own, which shows whether these cores ever make a CAS fail twice in one call.

If they do not, the checks cannot catch a loop that gives up after two tries.
"""

from typing import Any

from numba import carray, types

from atomicbench.devices.cpu.backends.numba_llvm import atomic_cas
from atomicbench.toolchains.loops.host_intrinsics import load_acquire, pointer

int64, uint64 = types.int64, types.uint64


def contest(row: Any, me: Any, report: Any) -> None:
    """Raise a slot by a CAS loop for max, and report how many calls needed a third try.

    The row holds the slot's address, the first turn and the number of turns. As in the checks'
    contests, the second thread offers larger values than the first.
    """
    words = carray(pointer(row), 3, uint64)
    address, first_turn, turns = words[0], words[1], words[2]
    slot, third_tries = carray(pointer(address), 1, uint64), carray(pointer(report), 1, uint64)
    for turn in range(int64(first_turn), int64(first_turn + turns)):
        value = uint64(2 * turn | (15 if me else 0))
        old, failures = load_acquire(address), 0
        while old < value:
            third_tries[0] += uint64(failures == 2)  # with no branch, to keep the retry quick
            found = atomic_cas(slot, 0, old, value)
            if found == old:
                break
            old, failures = found, failures + 1
