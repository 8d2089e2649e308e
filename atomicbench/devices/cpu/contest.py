"""A CAS loop for max that counts its second defeats, to tell whether these cores give any."""

from typing import Any

from numba import carray, types

from atomicbench.devices.cpu.backends.numba_llvm import atomic_cas
from atomicbench.toolchains.loops.host_intrinsics import load_acquire, pointer

int64, uint64 = types.int64, types.uint64


def contest(row: Any, me: Any, report: Any) -> None:
    """As in the checks' races, the second thread leaps ahead."""
    words, defeats = carray(pointer(row), 3, uint64), carray(pointer(report), 1, uint64)
    slot = carray(pointer(words[0]), 1, uint64)
    for turn in range(int64(words[1]), int64(words[1] + words[2])):
        value, old, lost = uint64(2 * turn | (15 if me else 0)), load_acquire(words[0]), 0
        while old < value:
            defeats[0] += uint64(lost == 2)
            found = atomic_cas(slot, 0, old, value)
            if found == old:
                break
            old, lost = found, lost + 1
