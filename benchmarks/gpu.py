"""Our GPU times beside an nvcc-built program and cupyx.profiler.benchmark, and false winners."""

import statistics
from collections import Counter
from collections.abc import Iterator

import numpy as np

import atomicbench
from benchmarks.tools import HERE, SCRATCH, Row, output

N = 2 * 10**8
C_TYPES = {"int32": "int", "float64": "double"}


def _profiler_ns(element: str, blocks: int, slots: int) -> float:
    import cupy
    from cupyx.profiler import benchmark

    source = (HERE / "peer.cu").read_text()
    kernel = cupy.RawKernel(source, "add", options=(f"-DT={C_TYPES[element]}",))
    array = cupy.zeros(slots, element)
    arguments = array, np.uint32(N), np.uint32(slots), array.dtype.type(1)
    times = benchmark(kernel, ((blocks,), (256,), arguments), n_repeat=11, n_warmup=1).gpu_times
    return 1e9 * statistics.median(times[0]) / N


def rows() -> Iterator[Row]:
    sweep = atomicbench.Sweep(
        device="cuda", n=N, types=list(C_TYPES), ops="add", array_size=[1, 100, 10**6]
    )
    run = atomicbench.run(sweep)
    control = atomicbench.run(
        atomicbench.Sweep(device="cuda", n=[10**7, 2 * 10**7, 3 * 10**7], backends="cupy,cupy")
    )
    device = run.context["device"]
    for element, c_type in C_TYPES.items():
        build = f"-arch={device['arch']}", f"-DT={c_type}", "-o", SCRATCH / element
        output("nvcc", "-O2", *build, HERE / "peer.cu")
    for case in run.cases:
        element, slots = case.params["type"], case.params["array_size"]
        blocks, ours = case.results[1].extra["blocks"], case.results[1].value
        nvcc = float(output(SCRATCH / element, N, blocks, slots))
        yield {
            device["name"]: f"{element} add on {slots:,} slots",
            "our cupy (Gop/s)": f"{1 / ours:.4g}",
            "time over nvcc's": f"{ours / nvcc:.3f}",
            "time over cupyx's": f"{ours / _profiler_ns(element, blocks, slots):.3f}",
        }
    tally = Counter(case.results[1].verdict for case in control.cases)
    yield {device["name"]: f"cupy,cupy: {dict(tally)}"}
