"""Peak multiply-add rates. An operation is one step of every chain on every thread."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from atomicbench.commands.probe.kernels import (
    NO_LIMIT,
    Arguments,
    GpuKernels,
    Kernels,
    KernelSubject,
    ProbeCase,
)
from atomicbench.commands.probe.options import Probe
from atomicbench.options.cases import Params
from atomicbench.timing.plan import Limits
from atomicbench.timing.record import Metric
from atomicbench.timing.subject import Subject

CHAINS = 12
STEPS = {"cpu": 1 << 22, "cuda": 1 << 15}  # in a pass; float32 counts exactly to 2^24
_UNITS = {"float32": "GFLOP/s", "float64": "GFLOP/s", "int32": "GIOP/s"}


def _widths(probe: Probe, kernels: Kernels, element: str) -> list[tuple[Params, int]]:
    """Each number of threads to measure, with the params that name it."""
    if not isinstance(kernels, GpuKernels):
        return [({"threads": count}, int(count)) for count in probe.threads or ()]
    whole = kernels.resident_threads(f"multiply_add_{element}")
    return [({"scope": "one SM"}, min(whole, 1024)), ({"scope": "device"}, whole)]


def cases(probe: Probe, device: Any, kernels: Kernels) -> Iterator[ProbeCase]:
    widths_by_element = [_widths(probe, kernels, element) for element in _UNITS]
    for widths in zip(*widths_by_element, strict=True):  # the same width for each element
        for (params, threads), (element, unit) in zip(widths, _UNITS.items(), strict=True):
            per_vector = max(1, kernels.vector_bytes() // np.dtype(element).itemsize)
            lanes = CHAINS * threads * per_vector
            yield ProbeCase(
                params=params | {"measure": element},
                metric=Metric("peak_rate", unit, per_op=2 * lanes),
                subjects=partial(_subjects, kernels, element, threads, lanes, STEPS[device.kind]),
            )


def _subjects(
    kernels: Kernels, element: str, threads: int, lanes: int, steps: int
) -> list[Subject]:
    """Each step multiplies by 1 and adds 1, so the lanes count the steps that really ran."""
    return [
        KernelSubject(
            kernels=kernels,
            name=f"multiply_add_{element}",
            threads=threads,
            data=kernels.buffer(1),
            limits=Limits(n=steps, most_per_launch=steps, most_per_sample=NO_LIMIT),
            arguments=lambda launch: Arguments(launch.size, a=1, b=1),
            total=lambda launch: launch.size * lanes,
        )
    ]
