"""A parallel pointer chase. An operation is one request by every thread."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from atomicbench.commands.probe import levels
from atomicbench.commands.probe.kernels import (
    GPU_BLOCK_SIZE,
    NO_LIMIT,
    STEP_WEIGHT,
    Arguments,
    GpuKernels,
    Kernels,
    KernelSubject,
    ProbeCase,
    Words,
)
from atomicbench.commands.probe.options import Probe
from atomicbench.errors import UsageError
from atomicbench.timing.plan import Limits
from atomicbench.timing.record import Metric
from atomicbench.timing.subject import Subject
from atomicbench.units import ceil_div
from atomicbench.workload.work import Launch

MIN_STEPS = 256  # in a pass, so that a launch is not mostly its start


def _widths(probe: Probe, kernels: Kernels) -> list[tuple[dict[str, int], int]]:
    """Each number of threads to measure, with the params that name it."""
    if not isinstance(kernels, GpuKernels):
        if probe.blocks:
            raise UsageError("--blocks is for a GPU; use --threads on the CPU")
        return [({"threads": int(count)}, int(count)) for count in probe.threads or ()]
    resident = kernels.resident_threads("chase") // GPU_BLOCK_SIZE
    steps = itertools.takewhile(lambda blocks: blocks < resident / 2, (4**i for i in range(20)))
    counts = probe.blocks or [*steps, resident]
    if max(counts) > resident:
        raise UsageError(f"--blocks: this GPU holds at most {resident} at once; use fewer")
    return [({"blocks": count}, count * GPU_BLOCK_SIZE) for count in counts]


def cases(probe: Probe, device: Any, kernels: Kernels) -> Iterator[ProbeCase]:
    for level, request, stride, (width, threads) in itertools.product(
        probe.dataset_size or ["L2", "memory"],
        probe.request_size or [64],
        probe.stride or [0],
        _widths(probe, kernels),
    ):
        requests = levels.working_set(level, device, "--dataset-size") // request
        if request % 8 or not 0 < requests < 2**31:
            raise UsageError(
                f"--request-size: {request} does not suit a dataset of {level}; use a multiple "
                "of 8 bytes that fits it"
            )
        if requests >= 8 * threads:  # then each has a cycle of its own, and follows no other
            requests -= requests % threads
        params = {"level": level, "working_set_bytes": requests * request}
        params |= {"request_size": request, "stride": stride, **width}
        notes = _notes(device, requests, request, threads)
        subjects = partial(
            _subjects, kernels, requests, request // 8, stride, threads, probe.seed, notes
        )
        yield ProbeCase(
            params=params,
            metric=Metric("throughput", "GB/s", per_op=threads * request),
            subjects=subjects,
            nbytes=requests * (3 * request + 40),  # with NumPy's copies, while it is being linked
        )


def _notes(device: Any, requests: int, request: int, threads: int) -> list[str]:
    if threads > requests:
        return ["there are more threads than requests, so they share them"]
    nbytes = requests * request
    if device.kind == "cpu":
        for level, size in device.caches().items():
            if nbytes / threads <= size < nbytes:
                return [f"one thread's share of the dataset fits {level}"]
    return []


def order(requests: int, stride: int, seed: int) -> Words:
    """Every request once: in random order, or by strides, moving on by one when they come round."""
    if not stride:
        return np.random.default_rng(seed).permutation(requests).astype(np.uint64)
    laps, step = np.divmod(np.arange(requests), requests // math.gcd(requests, stride))
    return np.asarray((step * (stride % requests) + laps) % requests, np.uint64)


def _subjects(
    kernels: Kernels,
    requests: int,
    words: int,
    stride: int,
    threads: int,
    seed: int,
    notes: list[str],
) -> list[Subject]:
    """Link the requests so that each points to the one `threads` further on in the order.

    A request's other words hold 1, and the next address is made from the sum, so all are read.
    """
    offsets = order(requests, stride, seed) * np.uint64(8 * words)

    def contents(base: int) -> Words:
        data = np.ones(requests * words, np.uint64)
        data[offsets // 8] = np.roll(offsets, -threads) + np.uint64(base)
        return data

    dataset = kernels.buffer(requests * words, contents)
    addresses = offsets + np.uint64(kernels.address(dataset))

    def total(launch: Launch) -> int:
        ends = ((launch.first + launch.size) * threads + np.arange(threads)) % requests
        return int(addresses[ends].sum()) + threads * launch.size * STEP_WEIGHT

    lap = ceil_div(requests, threads)
    steps = lap * ceil_div(MIN_STEPS, lap) + 1  # whole laps would end where doing nothing does
    return [
        KernelSubject(
            kernels=kernels,
            name="chase",
            threads=threads,
            data=kernels.buffer(requests, lambda _: addresses),
            limits=Limits(n=steps, most_per_launch=2**31, most_per_sample=NO_LIMIT),
            arguments=lambda launch: Arguments(
                launch.size, launch.first * threads % requests, requests, words, c=STEP_WEIGHT
            ),
            total=total,
            lap=lap,
            notes=notes,
            linked=dataset,
        )
    ]
