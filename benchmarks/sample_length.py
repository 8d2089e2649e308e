"""Whether a one-thread ratio depends on the length of the samples. All lengths take turns."""

import random
from collections.abc import Iterator
from itertools import product

from atomicbench import Sweep
from atomicbench.devices.cpu.device import CpuDevice
from atomicbench.jobs.resolving import capacity_of
from atomicbench.options import cases
from atomicbench.options.sweep import backends_of
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import TIMED, Request
from atomicbench.workload.work import Launch
from benchmarks.tools import Row, ratio

SAMPLES_MS, ROUNDS = (0.1, 0.2, 3), 300


def rows() -> Iterator[Row]:
    device, rng = CpuDevice(), random.Random(0)
    sweep = Sweep(backends="numba,cxx", types="int32,float32", ops="add,min,exchange")
    for (params,) in cases.groups_of(sweep, capacity_of(device)):
        shape, work = cases.shape_of(params, sweep), cases.work_of(params, sweep)
        kernels = [
            device.load(builds.program(Request(b, shape, device.arch)).kernels[TIMED])
            for b in backends_of(sweep, "cpu", [])
        ]
        ms_per_op = min(device.run(kernels[0], work, [Launch(0, 1000)]).seconds for _ in range(9))
        times = {key: [] for key in product(SAMPLES_MS, kernels)}
        for _ in range(ROUNDS):
            for ms in rng.sample(SAMPLES_MS, len(SAMPLES_MS)):
                for kernel in rng.sample(kernels, len(kernels)):
                    launch = Launch(0, int(ms / ms_per_op))
                    times[ms, kernel].append(device.run(kernel, work, [launch]).seconds)
        device.rest()
        row = {"cxx over numba": f"{params['type']} {params['op']}"}
        for ms in SAMPLES_MS:
            pairs = zip(*(times[ms, kernel] for kernel in kernels), strict=True)
            row[f"{ms} ms"] = ratio([cxx / numba for numba, cxx in pairs])
        yield row
