"""Peak multiply-add rates. An operation is one step of every chain on every thread."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from atomicbench.measure.plan import Limits
from atomicbench.measure.record import Metric
from atomicbench.measure.subject import Subject
from atomicbench.options.cases import Params
from atomicbench.options.probe import Probe
from atomicbench.probes.kernels import Arguments, GpuKernels, Kernels, KernelSubject, ProbeCase

CHAINS = 12
STEPS = {"cpu": 1 << 22, "cuda": 1 << 15}  # in a pass; float32 counts exactly to 2^24
_UNITS = {"float32": "GFLOP/s", "float64": "GFLOP/s", "int32": "GIOP/s"}


def _widths(probe: Probe, kernels: Kernels, element: str) -> list[tuple[Params, int]]:
    if not isinstance(kernels, GpuKernels):
        return [({"threads": count}, int(count)) for count in probe.threads or ()]
    whole = kernels.resident_threads(f"multiply_add_{element}")
    return [({"scope": "one SM"}, min(whole, 1024)), ({"scope": "device"}, whole)]


def cases(probe: Probe, device: Any, kernels: Kernels) -> Iterator[ProbeCase]:
    for widths in zip(*(_widths(probe, kernels, element) for element in _UNITS), strict=True):
        for (params, threads), (element, unit) in zip(widths, _UNITS.items(), strict=True):
            lanes = CHAINS * threads * (kernels.vector_bytes() * 8 // int(element[-2:]) or 1)
            subjects = partial(_subjects, kernels, element, threads, lanes, STEPS[device.kind])
            yield ProbeCase(
                params | {"measure": element}, Metric("peak_rate", unit, 2 * lanes), subjects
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
            limits=Limits(steps, steps, 2**62),
            arguments=lambda launch: Arguments(launch.size, a=1, b=1),
            total=lambda launch: launch.size * lanes,
        )
    ]
