"""One timing, in a process of its own: `timed.py KERNEL BLOCKS [SCHEDULES]` prints it as JSON.

Under NUMBA_ENABLE_CUDASIM=1 the kernel runs in Numba's simulator, and otherwise in `simulate`.
"""

import json
import os
import resource
import sys
import time
from typing import Any

import numpy as np

import atomicbench

if not hasattr(np, "row_stack"):  # numba-cuda still uses this alias, which NumPy 2.5 removed
    vars(np)["row_stack"] = np.vstack

from numba import cuda, int32

BLOCK_SIZE = BINS = 256
REPEATS = 3


def histogram(keys: Any, out: Any, sync: Any) -> None:
    own = cuda.shared.array(BINS, int32)
    own[cuda.threadIdx.x] = 0
    cuda.syncthreads()
    cuda.atomic.add(own, keys[cuda.grid(1)], 1)
    cuda.syncthreads()
    cuda.atomic.add(out, cuda.threadIdx.x, own[cuda.threadIdx.x])


def tickets(keys: Any, out: Any, sync: Any) -> None:
    """Every thread fences and draws a ticket, and the last one reads what all have added."""
    cuda.atomic.add(sync, 1 + keys[cuda.grid(1)], 1)
    cuda.threadfence()
    if cuda.atomic.add(sync, 0, 1) == cuda.gridsize(1) - 1:
        cuda.threadfence()
        for at in range(BINS):
            out[at] = sync[1 + at]


def seconds(kernel: Any, blocks: int, schedules: int | None) -> float:
    keys = np.random.default_rng(0).integers(0, BINS, blocks * BLOCK_SIZE, np.int32)
    arguments = [keys, np.zeros(BINS, np.int32), np.zeros(1 + BINS, np.int32)]
    start = time.perf_counter()
    if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1":
        kernel[blocks, BLOCK_SIZE](*arguments)
    else:
        assert atomicbench.simulate(
            kernel, blocks, BLOCK_SIZE, arguments, schedules=schedules
        ).passed
    elapsed = time.perf_counter() - start
    assert (arguments[1] == np.bincount(keys, minlength=BINS)).all()
    return elapsed


if __name__ == "__main__":
    name, blocks, *count = sys.argv[1:]
    kernel = cuda.jit({"histogram": histogram, "tickets": tickets}[name])
    seconds(kernel, 1, 1)  # this compiles it
    times = [seconds(kernel, int(blocks), int(count[0]) if count else None) for _ in range(REPEATS)]
    most_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([sorted(times)[REPEATS // 2], most_bytes]))
