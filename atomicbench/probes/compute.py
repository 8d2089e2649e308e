"""Peak multiply-add rates. An operation is one step of every chain on every thread."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from atomicbench.measure.plan import Limits
from atomicbench.measure.subject import Subject
from atomicbench.measure.timed_job import Metric
from atomicbench.options.probe import Probe
from atomicbench.probes.kernels import GPU_BLOCK_SIZE, Arguments, Kernels, KernelSubject, ProbeCase

CHAINS = 12
STEPS = {"cpu": 1 << 22, "cuda": 1 << 15}  # in a pass; float32 counts exactly to 2^24
_UNITS = {"float32": "GFLOP/s", "float64": "GFLOP/s", "int32": "GIOP/s"}


def cases(probe: Probe, device: Any, kernels: Kernels) -> Iterator[ProbeCase]:
    if device.kind == "cpu":
        widths = [({"threads": count}, int(count)) for count in probe.threads or ()]
    else:
        whole = device.resident_blocks(GPU_BLOCK_SIZE) * GPU_BLOCK_SIZE
        widths = [({"scope": "one SM"}, min(whole, 1024)), ({"scope": "device"}, whole)]
    for params, threads in widths:
        for element, unit in _UNITS.items():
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
