"""Our GPU times beside an nvcc-built program and cupyx.profiler.benchmark, and our verdicts."""

import statistics
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import atomicbench
from atomicbench.results.statistics import verdict
from atomicbench.results.verdicts import estimate_of
from benchmarks.tools import HERE, SCRATCH, Row, Unfinished, counts, output, require

C_TYPES = {"int32": "int", "float64": "double"}
# N for each array size. A peer times one launch, latency and all, so it must last milliseconds.
N_FOR_SLOTS = {1: 5 * 10**7, 100: 10**9, 10**6: 2 * 10**9}
BLOCK_SIZE, REPEATS = 256, 11
# With these timeouts, the 6 and 108 cases time for at most 7 minutes on any GPU.
ACCURACY = {"block_size": BLOCK_SIZE, "ops": "add", "timeout": 15}
CONTROL = {"n": counts(3, 2 * 10**7), "timeout": 3}


def _sweep(**options: object) -> atomicbench.Run:
    run = atomicbench.run(atomicbench.Sweep(device="cuda", **options))
    for result in run.results():
        if result.status != "ok":
            raise Unfinished(f"{result.backend} is {result.status}: {'; '.join(result.notes)}")
    return run


@cache
def _program(element: str, arch: str) -> Path:
    nvcc, path = require("nvcc", "the CUDA toolkit"), SCRATCH / element
    options = "-O2", f"-arch={arch}", f"-DELEMENT={C_TYPES[element]}"
    output(nvcc, *options, "-o", path, HERE / "peer.cu")
    return path


def _nvcc_ns(element: str, arch: str, n: int, blocks: int, slots: int) -> float:
    return float(output(_program(element, arch), n, blocks, BLOCK_SIZE, slots, REPEATS))


def _profiler_ns(element: str, n: int, blocks: int, slots: int) -> float:
    import cupy
    from cupyx.profiler import benchmark

    source = (HERE / "peer.cu").read_text()
    kernel = cupy.RawKernel(source, "add", options=(f"-DELEMENT={C_TYPES[element]}",))
    array = cupy.zeros(slots, element)
    arguments = array, np.uint32(n), np.uint32(slots), array.dtype.type(1)
    timed = benchmark(kernel, ((blocks,), (BLOCK_SIZE,), arguments), n_repeat=REPEATS, n_warmup=1)
    wanted = np.array(-(-n // slots) * (1 + REPEATS)).astype(element)
    if array.get()[0] != wanted:
        raise Unfinished("the kernel under cupyx.profiler.benchmark did not do its work")
    return 1e9 * statistics.median(timed.gpu_times[0]) / n


def accuracy() -> Iterator[Row]:
    """Each run ends before its peers start, so that one process at a time works on the GPU."""
    for slots, n in N_FOR_SLOTS.items():
        run = _sweep(n=n, types=list(C_TYPES), array_size=slots, **ACCURACY)
        device = run.context["device"]
        for case in run.cases:
            element, work = case.params["type"], (n, case.results[0].extra["blocks"], slots)
            nvcc, profiler = _nvcc_ns(element, device["arch"], *work), _profiler_ns(element, *work)
            for result in case.results:
                yield {
                    device["name"]: f"{element} add, array {slots:,}",
                    "backend": result.backend,
                    "ours (Gop/s)": f"{1 / result.value:.4g}",
                    "time over nvcc's": f"{result.value / nvcc:.3f}",
                    "time over cupyx's": f"{result.value / profiler:.3f}",
                }


def verdicts() -> Iterator[Row]:
    """`cupy,cupy`, as it ran and with the second one's samples scaled.

    Scaling does not change when a case stops, so this is what a run would have said.
    """
    run = _sweep(backends="cupy,cupy", **CONTROL)
    for slowdown in (0, 0.025, 0.03):
        said = [
            verdict(
                estimate_of(case, replace(b, samples=[t * (1 + slowdown) for t in b.samples]), a),
                0.02,
            )
            for case in run.cases
            for a, b in [case.results]
        ]
        tally = {word: str(said.count(word)) for word in ("slower", "faster", "same", "unclear")}
        yield {run.context["device"]["name"]: f"{slowdown:.1%} planted"} | tally
