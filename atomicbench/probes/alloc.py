"""The cost of allocating, touching and freeing, after Kokkos's benchmark of the same names."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from atomicbench.devices.interface import Timing
from atomicbench.errors import Wrong
from atomicbench.measure.plan import Limits, Plan
from atomicbench.measure.record import Metric
from atomicbench.measure.subject import Findings, Launches, Subject
from atomicbench.options.cases import level_bytes
from atomicbench.options.probe import Probe
from atomicbench.options.settings import MAX_ITERATIONS
from atomicbench.probes.kernels import (
    GPU_BLOCK_SIZE,
    Arguments,
    GpuKernels,
    Kernels,
    KernelSubject,
    ProbeCase,
)

LABELS = {"cpu": ["malloc", "numpy"], "cuda": ["driver", "cupy-pool", "numba"]}
SIZES = [*(16**power for power in range(8)), 2 << 30]
STEPS = {  # whether each touches, and whether it frees, while it is timed
    "Malloc": (False, False),
    "MallocFree": (False, True),
    "MallocTouch": (True, False),
    "MallocTouchFree": (True, True),
}
TOUCH_EVERY = 1024
MAX_HELD_BYTES, MAX_HELD = 16 << 20, 256  # what a sample allocates before it frees, untimed


def cases(probe: Probe, device: Any, kernels: Kernels) -> Iterator[ProbeCase]:
    sizes = [level_bytes(size, device.caches(), "--sizes") for size in probe.sizes or ()]
    for nbytes in sizes or SIZES:
        for step, (touch, free) in STEPS.items():
            subjects = partial(_subjects, device, kernels, nbytes, touch, free)
            metric = Metric("time", rate_of=nbytes)
            needed = nbytes * (2 if free else 1 + (probe.iterations or 1))
            yield ProbeCase({"size_bytes": nbytes, "measure": step}, metric, subjects, needed)


def _subjects(device: Any, kernels: Kernels, nbytes: int, touch: bool, free: bool) -> list[Subject]:
    most = max(1, min(MAX_HELD, MAX_HELD_BYTES // nbytes))
    limits = Limits(most, most, most)
    if isinstance(kernels, GpuKernels):
        return [_Python(a, nbytes, touch, free, limits) for a in _gpu_allocators(device, kernels)]
    malloc = _Malloc(
        kernels=kernels,
        name="allocate",
        threads=1,
        data=kernels.buffer(most * MAX_ITERATIONS),
        limits=limits,
        arguments=lambda launch: Arguments(launch.size, launch.before, nbytes, touch, not free),
        total=lambda launch: launch.size,
    )
    return [malloc, _Python(_NUMPY, nbytes, touch, free, limits)]


class _Malloc(KernelSubject):
    def run(self, launches: Launches) -> Timing:
        timing = super().run(launches)
        self._done = self.kernels.total()
        held = Arguments(sum(launch.size for launch in launches))
        self.kernels.time("release", 1, self.data, [held])
        return timing

    def check(self, launches: Launches) -> None:
        _require(self._done, sum(map(self.total, launches)), "allocations succeeded")


def _require(found: int, wanted: int, what: str) -> None:
    if found != wanted:
        raise Wrong(f"{found:,} {what}, not {wanted:,}")


@dataclass(frozen=True)
class _Allocator:
    """A block is freed when the last reference to it goes and `settle` has been called."""

    allocate: Callable[[int], Any]
    touch: Callable[[Any, int], object]
    touched: Callable[[Any, int], int]
    settle: Callable[[], object] = lambda: None
    compile: Callable[[], object] = lambda: None


_NUMPY = _Allocator(
    lambda nbytes: np.empty(nbytes, np.uint8),
    lambda block, _: block[::TOUCH_EVERY].fill(1),
    lambda block, _: int(block[::TOUCH_EVERY].sum()),
)


def _gpu_allocators(device: Any, kernels: GpuKernels) -> list[_Allocator]:
    import cupy
    from numba import cuda

    def allocator(
        allocate: Any, address: Callable[[Any], int], settle: Any = lambda: None
    ) -> _Allocator:
        def threads(nbytes: int) -> int:
            blocks = -(-nbytes // (TOUCH_EVERY * GPU_BLOCK_SIZE))
            return GPU_BLOCK_SIZE * min(blocks, int(device.resident_blocks(GPU_BLOCK_SIZE)))

        def touch(block: Any, nbytes: int) -> None:
            launch = Arguments(0, address(block), nbytes)
            kernels.launcher("touch", threads(nbytes), kernels.sums, launch)()
            device.stream.raw.synchronize()

        def touched(block: Any, nbytes: int) -> int:
            launch = Arguments(0, address(block), nbytes, a=1)
            kernels.time("touch", threads(nbytes), kernels.sums, [launch])
            return kernels.total()

        return _Allocator(allocate, touch, touched, settle, kernels.compile)

    context, pool = cuda.current_context(cupy.cuda.Device().id), cupy.cuda.MemoryPool()
    deferred = context.memory_manager.deallocations  # Numba's frees; the context's queue has none
    return [
        allocator(cupy.cuda.Memory, lambda block: block.ptr),
        allocator(lambda nbytes: pool.malloc(nbytes).mem, lambda block: block.ptr),
        allocator(context.memalloc, lambda block: block.device_pointer_value, deferred.clear),
    ]


@dataclass
class _Python:
    """An allocator that is called from Python, so its time includes the call."""

    allocator: _Allocator
    nbytes: int
    touch: bool
    free: bool
    limits: Limits

    def compile(self) -> None:
        self.allocator.compile()

    def vet(self) -> None:
        if self.touch:
            block = self.allocator.allocate(self.nbytes)
            self.allocator.touch(block, self.nbytes)
            found = self.allocator.touched(block, self.nbytes)
            _require(found, -(-self.nbytes // TOUCH_EVERY), "bytes were touched")
            del block
            self.allocator.settle()

    def arrive(self, visit: int) -> None:
        """A probe's visits follow each other directly."""

    def run(self, launches: Launches) -> Timing:
        allocator, nbytes, held, self._done = self.allocator, self.nbytes, [], 0
        count = sum(launch.size for launch in launches)
        start = time.perf_counter()
        for _ in range(count):
            block = allocator.allocate(nbytes)
            self._done += block.size >= nbytes
            if self.touch:
                allocator.touch(block, nbytes)
            if not self.free:
                held.append(block)
            del block
            if self.free:
                allocator.settle()
        seconds = time.perf_counter() - start
        held.clear()
        allocator.settle()
        return Timing(seconds)

    def check(self, launches: Launches) -> None:
        _require(self._done, sum(launch.size for launch in launches), "allocations succeeded")

    def facts(self, plan: Plan) -> Findings:
        return Findings()
