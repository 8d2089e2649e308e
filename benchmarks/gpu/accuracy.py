"""Our GPU times beside an nvcc-built program and cupyx.profiler.benchmark, and our verdicts."""

import statistics
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from atomicbench.results.statistics import verdict
from atomicbench.results.verdicts import estimate_of
from benchmarks.gpu.runs import TINY, Items, require_right, sweep
from benchmarks.tools import SCRATCH, Unfinished, counts, output, require

C_TYPES = {"int32": "int", "float64": "double"}
PEER = Path(__file__).with_name("peer.cu")
# N for each array size. A peer times one launch, latency and all, so it must last milliseconds.
N_FOR_SLOTS = {1: 5 * 10**7, 100: 10**9, 10**6: 2 * 10**9}
REPEATS = 11


@cache
def _program(element: str, arch: str) -> Path:
    nvcc, path = require("nvcc", "the CUDA toolkit"), SCRATCH / element
    options = "-O2", f"-arch={arch}", f"-DELEMENT={C_TYPES[element]}"
    output(nvcc, *options, "-o", path, PEER)
    return path


def _nvcc_ns(element: str, arch: str, n: int, blocks: int, threads: int, slots: int) -> float:
    return float(output(_program(element, arch), n, blocks, threads, slots, REPEATS))


def _profiler_ns(element: str, n: int, blocks: int, threads: int, slots: int) -> float:
    import cupy
    from cupyx.profiler import benchmark

    source = PEER.read_text()
    kernel = cupy.RawKernel(source, "add", options=(f"-DELEMENT={C_TYPES[element]}",))
    array = cupy.zeros(slots, element)
    arguments = array, np.uint32(n), np.uint32(slots), array.dtype.type(1)
    timed = benchmark(kernel, ((blocks,), (threads,), arguments), n_repeat=REPEATS, n_warmup=1)
    wanted = np.array(-(-n // slots) * (1 + REPEATS)).astype(element)
    if array.get()[0] != wanted:
        raise Unfinished("the kernel under cupyx.profiler.benchmark did not do its work")
    return 1e9 * statistics.median(timed.gpu_times[0]) / n


def accuracy(tiny: bool) -> Items:
    """Each run ends before its peers start, so that one process at a time works on the GPU."""
    problems = []
    for slots, n in {5: 600}.items() if tiny else N_FOR_SLOTS.items():
        options = {"n": n, "types": [*C_TYPES][tiny:], "ops": "add", "array_size": slots}
        yield (run := sweep(False, budget=1, **(TINY if tiny else {}) | options))
        require_right(run.results())
        for case in run.cases:
            element, arch = case.params["type"], run.context["device"]["arch"]
            work = n, case.results[0].extra["blocks"], case.params["block_size"], slots
            peers = {"cupyx": _profiler_ns(element, *work)}
            try:
                peers["nvcc"] = _nvcc_ns(element, arch, *work)
            except Unfinished as problem:
                problems.append(problem)
            for result in case.results:
                yield {
                    "case": f"{element} add, array {slots:,}",
                    "backend": result.backend,
                    "ours (Gop/s)": f"{1 / result.value:.4g}",
                    **{f"over {name}": f"{result.value / ns:.3f}" for name, ns in peers.items()},
                }
    if problems:
        raise problems[0]


def verdicts(tiny: bool) -> Items:
    """`cupy,cupy`, as it ran and with the second one's samples scaled.

    Scaling does not change when a case stops, so this is what a run would have said.
    """
    options = {"n": counts(3, 2 * 10**7), "budget": 0.3, "timeout": 2}
    if tiny:
        options = TINY | {"n": 64, "types": "int32", "ops": "add", "samples": 8}
    yield (run := sweep(False, backends="cupy,cupy", **options))
    require_right(run.results())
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
        yield {"planted slowdown": f"{slowdown:.1%}"} | tally
