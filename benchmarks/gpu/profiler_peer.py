"""peer.cu's kernel under `cupyx.profiler.benchmark`, as a program that prints nanoseconds an add.

python -m benchmarks.gpu.profiler_peer TYPE C_TYPE N BLOCKS THREADS SLOTS REPEATS
"""

import statistics
import sys
from pathlib import Path

import cupy
import numpy as np
from cupyx.profiler import benchmark

from atomicbench.units import ceil_div


def main(element: str, c_type: str, *numbers: str) -> None:
    n, blocks, threads, slots, repeats = map(int, numbers)
    source = Path(__file__).with_name("peer.cu").read_text()
    kernel = cupy.RawKernel(source, "add", options=(f"-DELEMENT={c_type}",))
    array = cupy.zeros(slots, element)
    arguments = array, np.uint32(n), np.uint32(slots), array.dtype.type(1)
    timed = benchmark(kernel, ((blocks,), (threads,), arguments), n_repeat=repeats, n_warmup=1)
    if array.get()[0] != np.array(ceil_div(n, slots) * (1 + repeats)).astype(element):
        sys.exit("the kernel under cupyx.profiler.benchmark did not do its work")
    print(1e9 * statistics.median(timed.gpu_times[0]) / n)


if __name__ == "__main__":
    main(*sys.argv[1:])
