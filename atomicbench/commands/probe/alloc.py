"""The cost of allocating, touching and freeing, after Kokkos's benchmark of the same names."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from atomicbench.commands.probe.kernels import (
    GPU_BLOCK_SIZE,
    Arguments,
    GpuKernels,
    Kernels,
    KernelSubject,
    ProbeCase,
)
from atomicbench.commands.probe.options import Probe
from atomicbench.devices.interface import Timing
from atomicbench.errors import Wrong
from atomicbench.options.cases import level_bytes
from atomicbench.options.settings import MAX_ITERATIONS
from atomicbench.timing.plan import Limits, Plan
from atomicbench.timing.record import Metric
from atomicbench.timing.subject import Launches, Subject, SubjectFacts
from atomicbench.units import ceil_div

LABELS = {"cpu": ["malloc", "numpy"], "cuda": ["driver", "cupy-pool", "numba"]}
SIZES = [*(16**power for power in range(8)), 2 << 30]


class Afterwards(NamedTuple):
    """What is timed after each allocation."""

    touch: bool
    free: bool


MEASURES = {
    "Malloc": Afterwards(touch=False, free=False),
    "MallocFree": Afterwards(touch=False, free=True),
    "MallocTouch": Afterwards(touch=True, free=False),
    "MallocTouchFree": Afterwards(touch=True, free=True),
}
TOUCH_EVERY = 1024  # bytes
MAX_HELD_BYTES, MAX_HELD = 16 << 20, 256  # what a sample allocates before it frees, untimed


def cases(probe: Probe, device: Any, kernels: Kernels) -> Iterator[ProbeCase]:
    sizes = [level_bytes(size, device.caches(), "--sizes") for size in probe.sizes or ()]
    for nbytes in sizes or SIZES:
        for measure, afterwards in MEASURES.items():
            held = 1 if afterwards.free else probe.iterations or 1  # blocks, at the end of a sample
            yield ProbeCase(
                params={"size_bytes": nbytes, "measure": measure},
                metric=Metric("time", rate_of=nbytes),
                subjects=partial(_subjects, device, kernels, nbytes, afterwards),
                nbytes=nbytes * (held + 1),
            )


def _subjects(device: Any, kernels: Kernels, nbytes: int, afterwards: Afterwards) -> list[Subject]:
    most = max(1, min(MAX_HELD, MAX_HELD_BYTES // nbytes))
    limits = Limits(n=most, most_per_launch=most, most_per_sample=most)
    if isinstance(kernels, GpuKernels):
        allocators = _gpu_allocators(device, kernels)
        return [_Python(allocator, nbytes, afterwards, limits) for allocator in allocators]
    malloc = _Malloc(
        kernels=kernels,
        name="allocate",
        threads=1,
        data=kernels.buffer(most * MAX_ITERATIONS),
        limits=limits,
        arguments=lambda launch: Arguments(
            launch.size,
            first=launch.before,
            period=nbytes,
            a=afterwards.touch,
            b=not afterwards.free,
        ),
        total=lambda launch: launch.size,
    )
    return [malloc, _Python(_NUMPY, nbytes, afterwards, limits)]


class _Malloc(KernelSubject):
    """The C library's allocator, timed in native code."""

    def verify(self) -> None:
        """Nothing. The samples get the same check, and touching 2 GiB can take seconds."""

    def run(self, launches: Launches) -> Timing:
        timing = super().run(launches)
        self._done = self.kernels.total()
        held = Arguments(sum(launch.size for launch in launches))
        self.kernels.time("release", 1, self.data, [held])
        return timing

    def check_sample(self, launches: Launches) -> None:
        _require(self._done, sum(map(self.total, launches)), "allocations succeeded")


def _require(found: int, wanted: int, what: str) -> None:
    if found != wanted:
        raise Wrong(f"{found:,} {what}, not {wanted:,}")


@dataclass(frozen=True)
class _Allocator:
    """A block is freed when the last reference to it goes and `settle` has been called."""

    allocate: Callable[[int], Any]
    touch: Callable[[Any, int], object]
    touched: Callable[[Any, int], int]  # how many bytes of a block were touched
    settle: Callable[[], object] = lambda: None
    compile: Callable[[], object] = lambda: None


_NUMPY = _Allocator(
    allocate=lambda nbytes: np.empty(nbytes, np.uint8),
    touch=lambda block, _: block[::TOUCH_EVERY].fill(1),
    touched=lambda block, _: int(block[::TOUCH_EVERY].sum()),
)


def _gpu_allocators(device: Any, kernels: GpuKernels) -> list[_Allocator]:
    import cupy
    from numba import cuda

    def allocator(
        allocate: Any, address: Callable[[Any], int], settle: Any = lambda: None
    ) -> _Allocator:
        def threads(nbytes: int) -> int:
            blocks = ceil_div(nbytes, TOUCH_EVERY * GPU_BLOCK_SIZE)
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
    afterwards: Afterwards
    limits: Limits

    def compile(self) -> None:
        self.allocator.compile()

    def verify(self) -> None:
        """Check that touching works. Large blocks are slow to touch, so `run` checks those."""
        if self.afterwards.touch:
            nbytes = min(self.nbytes, MAX_HELD_BYTES)
            block = self.allocator.allocate(nbytes)
            self.allocator.touch(block, nbytes)
            self._require_touched(block, nbytes)
            del block
            self.allocator.settle()

    def _require_touched(self, block: Any, nbytes: int) -> None:
        found = self.allocator.touched(block, nbytes)
        _require(found, ceil_div(nbytes, TOUCH_EVERY), "bytes were touched")

    def arrive(self, visit: int) -> None:
        """A probe's visits follow each other directly."""

    def run(self, launches: Launches) -> Timing:
        allocator, nbytes, (touch, free) = self.allocator, self.nbytes, self.afterwards
        held, self._done = [], 0
        count = sum(launch.size for launch in launches)
        start = time.perf_counter()
        for _ in range(count):
            block = allocator.allocate(nbytes)
            self._done += block.size >= nbytes
            if touch:
                allocator.touch(block, nbytes)
            if not free:
                held.append(block)
            del block
            if free:
                allocator.settle()
        seconds = time.perf_counter() - start
        if touch and held and nbytes > MAX_HELD_BYTES:
            self._require_touched(held[-1], nbytes)
        held.clear()
        allocator.settle()
        return Timing(seconds)

    def check_sample(self, launches: Launches) -> None:
        _require(self._done, sum(launch.size for launch in launches), "allocations succeeded")

    def facts(self, plan: Plan) -> SubjectFacts:
        return SubjectFacts()
