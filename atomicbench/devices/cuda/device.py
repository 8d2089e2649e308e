"""An NVIDIA GPU as a device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cupy
import numpy as np
from numba import cuda
from numpy.typing import NDArray

from atomicbench.devices.cuda import cxx_build, numba_build
from atomicbench.devices.cuda.monitor import Monitor
from atomicbench.devices.cuda.reader import CudaReader
from atomicbench.devices.cuda.stream import Stream, load_kernels
from atomicbench.devices.interface import (
    LEDGER,
    MAX_LAUNCH_OPS,
    TIMED,
    Ledger,
    Pace,
    Room,
    Shape,
    Timing,
)
from atomicbench.devices.numba_step import compiled_shape
from atomicbench.devices.select import gpu_set_up
from atomicbench.listing import sass
from atomicbench.sweep.backends import Backend
from atomicbench.workload.patterns import Pattern
from atomicbench.workload.work import Launch, Spread, Work

# Few threads, since a CAS loop's cost grows with their square. Every warp collides with itself.
LEDGER_TRIES, LEDGER_OPS, LEDGER_SLOTS, LEDGER_BLOCK_SIZE = 2, 8192, 4, 64
MAX_COPIED_SLOTS = 1 << 24  # a full grid in shared memory has a copy of the array for each block


@dataclass(frozen=True)
class _Kernel:
    function: Any  # a Numba dispatcher or a RawKernel
    is_numba: bool
    dtype: str  # of the slots, as this kernel takes them
    code: sass.Code


class CudaDevice(CudaReader):
    kind = "cuda"
    pace = Pace(shortest_s=0.005, longest_s=0.1, min_launches=2)
    default_n = 10**9
    default_budget_s = 3.0

    def __init__(self, index: int, driver_cuda: int) -> None:
        device = cupy.cuda.Device(index)
        device.use()
        cuda.select_device(index)
        super().__init__(f"sm_{device.compute_capability}")
        self._index, self._driver_cuda = index, driver_cuda
        self.limits: dict[str, int] = device.attributes
        self.stream = Stream(self.arch)
        self._numba_stream = cuda.external_stream(self.stream.raw.ptr)  # Numba ignores CuPy's
        self._monitor = Monitor(device.pci_bus_id)
        self._seen: set[str] = set()
        self._kernels: dict[tuple[Backend, Shape, bool], _Kernel] = {}
        self._ledger = cupy.empty(4, np.uint64)
        self._memory = self._slots = cupy.empty(1, np.uint64)
        self._pattern: Pattern | None = None
        self._indices = cupy.empty(1, np.uint32)

    def describe(self) -> dict[str, Any]:
        return {
            "name": cupy.cuda.runtime.getDeviceProperties(self._index)["name"].decode(),
            "arch": self.arch,
            "sms": self.limits["MultiProcessorCount"],
            "driver": self._monitor.driver,
            "cuda": f"{self._driver_cuda // 1000}.{self._driver_cuda % 1000 // 10}",
            "monitored": self._monitor.works,
            "caches": self.caches(),
            "max_block_size": self.limits["MaxThreadsPerBlock"],
            "max_shared_bytes": self.limits["MaxSharedMemoryPerBlock"],
        }

    def caches(self) -> dict[str, int]:
        """No attribute gives L1's size. It shares its storage with shared memory, which has one."""
        return {
            "L1": self.limits["MaxSharedMemoryPerMultiprocessor"],
            "L2": self.limits["L2CacheSize"],
        }

    def free_bytes(self) -> int:
        return int(cupy.cuda.runtime.memGetInfo()[0])

    def compilers(self, backends: Sequence[Backend]) -> dict[str, str]:
        with gpu_set_up(self._driver_cuda):
            self.stream.time([partial(self.stream.fill, self._ledger, 0)])
            if any(backend.is_python for backend in backends):
                cuda.jit("void()")(lambda: None)[1, 1, self._numba_stream]()
                self.stream.raw.synchronize()
            return super().compilers(backends)

    def start_compiling(self, backend: Backend, shape: Shape) -> None:
        """On a GPU, compiling is a small part of a case."""

    def kernel(self, backend: Backend, shape: Shape, with_ledger: bool) -> _Kernel:
        key = backend, shape, with_ledger
        if key not in self._kernels:
            if backend.is_python:
                function, cubin = numba_build.jit(*key)
                dtype = compiled_shape(backend, shape).element.name
                self._kernels[key] = _Kernel(function, True, dtype, sass.extract(cubin))
            else:
                cubin = cxx_build.cubin(backend, shape, self.arch)
                name = LEDGER if with_ledger else TIMED
                (function,) = load_kernels(cubin, name)
                code = sass.extract(cubin, name)
                self._kernels[key] = _Kernel(function, False, shape.element.name, code)
        return self._kernels[key]

    def code(self, backend: Backend, shape: Shape) -> sass.Code:
        return self.kernel(backend, shape, False).code

    def resident_blocks(self, block_size: int, shared_bytes: int = 0) -> int:
        """The SM count times the blocks that an SM's thread, block and memory limits allow."""
        limits = self.limits
        threads = -(-block_size // limits["WarpSize"]) * limits["WarpSize"]
        per_sm = min(
            limits["MaxThreadsPerMultiProcessor"] // threads, limits["MaxBlocksPerMultiprocessor"]
        )
        if shared_bytes:
            taken = shared_bytes + limits["ReservedSharedMemoryPerBlock"]
            per_sm = min(per_sm, limits["MaxSharedMemoryPerMultiprocessor"] // taken)
        return max(1, per_sm) * limits["MultiProcessorCount"]

    def _resident(self, work: Work) -> int:
        return self.resident_blocks(work.block_size, _shared_bytes(work))

    def _blocks(self, work: Work, size: int) -> int:
        needed = max(1, -(-size // work.block_size))
        return needed if work.full_grid else min(needed, self._resident(work))

    def room(self, work: Work) -> Room:
        most = MAX_LAUNCH_OPS
        if work.full_grid:  # the stride is the whole grid, and must not wrap a 32-bit counter
            most //= 2
            if work.shared:
                most = min(most, MAX_COPIED_SLOTS // work.pattern.array_size * work.block_size)
        unfilled = "did not fill the GPU, so it had less contention: {cause}"
        return Room(self._resident(work) * work.block_size, most, None, unfilled)

    def spread(self, work: Work, size: int) -> Spread:
        if not work.shared:
            return Spread(1, max(1, size))
        blocks = self._blocks(work, size)
        return Spread(blocks, max(1, -(-size // (blocks * work.block_size))) * work.block_size)

    def run(self, kernel: _Kernel, work: Work, launches: Sequence[Launch]) -> Timing:
        copies = max(self.spread(work, launch.size).copies for launch in launches)
        self._reset(work, copies)
        arrays = [self._slots.reshape(-1).view(kernel.dtype), self._indices, self._ledger]
        if kernel.is_numba:  # a raw CuPy array would be exported again at every launch
            arrays = [cuda.as_cuda_array(array, sync=False) for array in arrays]
        return self.time([self._bind(kernel, arrays, work, launch) for launch in launches])

    def time(self, launches: Sequence[Callable[[], object]]) -> Timing:
        timing = self.stream.time(launches)
        self._seen |= self._monitor.throttles()
        return timing

    def _reset(self, work: Work, copies: int) -> None:
        pattern, element = work.pattern, work.element
        if pattern.indices is not None and pattern is not self._pattern:
            self._pattern, self._indices = pattern, self.stream.upload(pattern.indices)
        slots = copies * pattern.array_size
        words = -(-slots * element.size // 8)
        if self._memory.size < words:
            self._memory = cupy.empty(words, np.uint64)
        self._slots = self._memory.view(element.bits.name)[:slots].reshape(copies, -1)
        self.stream.fill(self._memory[:words], work.initial * (1 + 2**32 * (element.size == 4)))
        self.stream.fill(self._ledger, 0)

    def _bind(
        self, kernel: _Kernel, arrays: list[Any], work: Work, launch: Launch
    ) -> Callable[[], object]:
        blocks, block_size = self._blocks(work, launch.size), work.block_size
        span, stride = block_size, blocks * block_size
        if work.shared:
            span, stride = self.spread(work, launch.size).span, block_size
        period, bits = work.pattern.period, np.dtype(work.element.bits.name).type
        sizes = launch.size, span, stride, launch.first % period, period, stride % period
        # Neither launcher checks arguments, so each has the exact type of its parameter.
        arguments = (
            *arrays,
            *map(np.uint32, (*sizes, work.pattern.array_size)),
            bits(work.first_operand(launch)),
            bits(work.step & work.element.mask),
        )
        shared = _shared_bytes(work)
        if kernel.is_numba:
            return partial(
                kernel.function[blocks, block_size, self._numba_stream, shared], *arguments
            )
        return partial(kernel.function, (blocks,), (block_size,), arguments, shared_mem=shared)

    def slots(self) -> NDArray[Any]:
        return self.stream.download(self._slots)

    def ledger(self) -> Ledger:
        return Ledger(*self.stream.download(self._ledger)[:3].tolist())

    def contended(self, work: Work) -> tuple[Work, Launch, int]:
        work = replace(work.on_slots(LEDGER_SLOTS), block_size=LEDGER_BLOCK_SIZE)
        return work, Launch(0, min(LEDGER_OPS, self.room(work).fill)), LEDGER_TRIES

    def launch_facts(self, work: Work, size: int) -> dict[str, Any]:
        return {"blocks": self._blocks(work, size)}

    def watch(self) -> Callable[[], list[str]]:
        self._seen = self._monitor.sharing()
        return lambda: sorted(self._seen | self._monitor.sharing())

    def rest(self) -> None:
        """Nothing runs between samples."""


def _shared_bytes(work: Work) -> int:
    return work.pattern.array_size * work.element.size if work.shared else 0
