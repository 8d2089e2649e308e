"""An NVIDIA GPU as a device."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from atomicbench.devices.cuda.installation import Driver, gpu_set_up
from atomicbench.devices.cuda.monitor import Monitor
from atomicbench.devices.cuda.stream import Stream, load_kernels
from atomicbench.devices.interface import MAX_LAUNCH_OPS, Counts, LaunchLimits, Pace, Race, Timing
from atomicbench.results.records import GpuFacts
from atomicbench.toolchains.interface import GpuKernel
from atomicbench.workload.patterns import Pattern
from atomicbench.workload.work import CopySplit, Launch, Shape, Work

# Few threads race, since a CAS loop's cost grows with their square. Two races share a launch and
# every warp, so lanes collide with each other and with other blocks, and differ in their slots.
RACE_THREADS, RACE_TURNS, RACES_WANTED, RACES_AT_ONCE, RACE_BLOCKS = 64, 8, 100, 2, 4
MAX_COPIED_SLOTS = 1 << 24  # a full grid in shared memory has a copy of the array for each block

Loaded = tuple[Any, GpuKernel]  # a RawKernel, and what it was loaded from


class CudaDevice:
    kind = "cuda"
    pace = Pace(shortest_s=0.005, longest_s=0.1, min_launches=2)
    code_copies = 1
    caches_without_atomics: Sequence[str] = ("L1",)
    default_n = 10**9
    default_budget_s = 3.0
    skipped_words = 0  # before the slots, so that a benchmark can try another address

    def __init__(self, index: int, driver: Driver) -> None:
        device = cupy.cuda.Device(index)
        self._monitor = Monitor(device.pci_bus_id)  # before we hold any of its memory
        device.use()
        self.arch, self.clock = f"sm_{device.compute_capability}", time.perf_counter
        self._index, self._driver = index, driver
        self.limits: dict[str, int] = device.attributes
        self.stream = Stream(self.arch)
        self._seen: set[str] = set()
        self._counts = cupy.empty(4, np.uint64)
        self._memory = self._slots = cupy.empty(1, np.uint64)
        self._pattern: Pattern | None = None
        self._indices = cupy.empty(1, np.uint32)

    def describe(self) -> GpuFacts:
        return GpuFacts(
            kind=self.kind,
            name=cupy.cuda.runtime.getDeviceProperties(self._index)["name"].decode(),
            arch=self.arch,
            sms=self.limits["MultiProcessorCount"],
            driver=self._monitor.driver,
            cuda=f"{self._driver.cuda // 1000}.{self._driver.cuda % 1000 // 10}",
            monitored=self._monitor.works,
            cautions=self._monitor.cautions() or None,
            caches=self.caches(),
            max_block_size=self.limits["MaxThreadsPerBlock"],
            max_shared_bytes=self.limits["MaxSharedMemoryPerBlock"],
        )

    def caches(self) -> dict[str, int]:
        """No attribute gives L1's size. It shares its storage with shared memory, which has one."""
        return {
            "L1": self.limits["MaxSharedMemoryPerMultiprocessor"],
            "L2": self.limits["L2CacheSize"],
        }

    def free_bytes(self) -> int:
        return int(cupy.cuda.runtime.memGetInfo()[0])

    def warm_up(self) -> None:
        with gpu_set_up(self._index):
            self.stream.time([partial(self.stream.fill, self._counts, 0)])

    def load(self, kernel: GpuKernel) -> Loaded:
        """Every toolchain's kernels go through one launcher, so that none is favoured."""
        return load_kernels(kernel.cubin, kernel.name)[0], kernel

    def resident_blocks(self, block_size: int, shared_bytes: int = 0, function: Any = None) -> int:
        """The blocks that run at once: of this `RawKernel`, or else of one that needs nothing."""
        limits = self.limits
        if function is not None:
            ask = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
            per_sm: int = ask(function.kernel.ptr, block_size, shared_bytes)
            return per_sm * limits["MultiProcessorCount"]
        threads = -(-block_size // limits["WarpSize"]) * limits["WarpSize"]
        per_sm = min(
            limits["MaxThreadsPerMultiProcessor"] // threads, limits["MaxBlocksPerMultiprocessor"]
        )
        if shared_bytes:
            taken = shared_bytes + limits["ReservedSharedMemoryPerBlock"]
            per_sm = min(per_sm, limits["MaxSharedMemoryPerMultiprocessor"] // taken)
        return max(1, per_sm) * limits["MultiProcessorCount"]

    def _resident(self, work: Work) -> int:
        return work.most_blocks or self.resident_blocks(work.block_size, _shared_bytes(work))

    def room_for(self, kernel: Loaded, work: Work) -> int | None:
        function, needs = kernel
        shared = _shared_bytes(work) + needs.own_shared_bytes
        blocks = self.resident_blocks(work.block_size, shared, function)
        return (
            blocks if blocks < self.resident_blocks(work.block_size, _shared_bytes(work)) else None
        )

    def blocks(self, work: Work, size: int) -> int:
        needed = max(1, -(-size // work.block_size))
        return needed if work.full_grid else min(needed, self._resident(work))

    def launch_limits(self, work: Work) -> LaunchLimits:
        most = MAX_LAUNCH_OPS
        if work.full_grid:  # the stride is the whole grid, and must not wrap a 32-bit counter
            most //= 2
            if work.shared:
                most = min(most, MAX_COPIED_SLOTS // work.pattern.array_size * work.block_size)
        unfilled = "did not fill the GPU, so it had less contention: {cause}"
        return LaunchLimits(self._resident(work) * work.block_size, most, None, unfilled)

    def split(self, work: Work, size: int) -> CopySplit:
        if not work.shared:
            return CopySplit(1, max(1, size))
        blocks = self.blocks(work, size)
        return CopySplit(blocks, max(1, -(-size // (blocks * work.block_size))) * work.block_size)

    def run(self, kernel: Loaded, work: Work, launches: Sequence[Launch]) -> Timing:
        copies = max(self.split(work, launch.size).copies for launch in launches)
        self._reset(work, copies)
        return self.time([self._bind(kernel, work, launch) for launch in launches])

    def time(self, launches: Sequence[Callable[[], object]]) -> Timing:
        timing = self.stream.time(launches)
        self._seen |= self._monitor.throttles()
        return timing._replace(clocks_mhz=self._monitor.clocks_mhz())

    def _reset(self, work: Work, copies: int) -> None:
        pattern, element = work.pattern, work.element
        if pattern.indices is not None and pattern is not self._pattern:
            self._pattern, self._indices = pattern, self.stream.upload(pattern.indices)
        slots = copies * pattern.array_size
        words = slots * element.size // 8 + 1  # with a spare slot: see triton_loop.py
        if self._memory.size < self.skipped_words + words:
            self._memory = cupy.empty(self.skipped_words + words, np.uint64)
        memory = self._memory[self.skipped_words :][:words]
        self._slots = memory.view(element.bits.name)[:slots].reshape(copies, -1)
        self.stream.fill(memory, work.initial * ((2**64 - 1) // element.mask))
        self.stream.fill(self._counts, 0)

    def _bind(self, kernel: Loaded, work: Work, launch: Launch) -> Callable[[], object]:
        blocks, block_size = self.blocks(work, launch.size), work.block_size
        span, stride = block_size, blocks * block_size
        if work.shared:
            span, stride = self.split(work, launch.size).span, block_size
        period, bits = work.pattern.period, np.dtype(work.element.counter.name).type
        sizes = launch.size, span, stride, launch.first % period, period, stride % period
        scalars = (
            *map(np.uint32, (*sizes, work.pattern.array_size)),
            bits(work.first_operand(launch)),
            bits(work.step & work.element.counter.mask),
        )
        arrays = self._slots, self._indices, self._counts
        return launcher(kernel, blocks, block_size, _shared_bytes(work), arrays, scalars)

    def slots(self) -> NDArray[Any]:
        return self.stream.download(self._slots)

    def counts(self) -> Counts:
        return Counts(*self.stream.download(self._counts)[:2].tolist())

    def race(self) -> Race:
        """Far fewer threads than fit, so that they all run at once."""
        threads = min(RACE_THREADS, 2 * self.resident_blocks(32))
        return Race(threads, RACE_TURNS, RACES_WANTED * threads // RACE_THREADS)

    def forces_retries(self) -> bool:
        """All but one thread of a warp lose each round."""
        return True

    def record(
        self, kernel: Loaded, slots: NDArray[Any], tape: NDArray[Any], shape: Shape, loads: bool
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        races, threads, turns, _ = tape.shape
        at_once, fixed = min(races, RACES_AT_ONCE), kernel[1].block_size
        calls = tape.reshape(-1, at_once, threads, turns, 4).swapaxes(1, 2).reshape(-1, 4)
        width, one_block = at_once * threads, shape.shared or shape.scope == "block"
        block = fixed or width // (1 if one_block else math.gcd(width, RACE_BLOCKS))
        if fixed and width == 1:  # it cannot launch one thread, so a block shares the calls
            turns = -(-turns // fixed)
        width = block if one_block else -(-width // block) * block
        # Whole launches. The calls that fill them up go to the spare slot.
        rows = np.zeros((-(-len(calls) // (width * turns)) * width * turns, 4), np.uint64)
        rows[:, 0], rows[: len(calls)] = len(slots), calls
        spared = np.append(slots, slots[:1].repeat(2))  # a half's neighbour is touched too
        arrays = [self.stream.upload(host) for host in (spared, rows)]
        for first in range(0, len(rows) // turns, width):
            sizes = [*map(np.uint32, (first, turns, loads, len(slots)))]
            launcher(kernel, width // block, block, spared.nbytes * shape.shared, arrays, sizes)()
        left, played = map(self.stream.download, arrays)
        by_lane = played[: len(calls)].reshape(-1, threads, at_once, *tape.shape[2:])
        return left[: len(slots)], by_lane.swapaxes(1, 2).reshape(tape.shape)

    def move(self) -> None:
        """On a GPU the slots stay where they are."""

    def pause(self, seconds: float) -> None:
        time.sleep(seconds)

    def watch(self) -> Callable[[], list[str]]:
        self._seen = self._monitor.sharing()
        return lambda: sorted(self._seen | self._monitor.sharing())

    def rest(self) -> None:
        """Nothing runs between samples."""


def _shared_bytes(work: Work) -> int:
    """In whole words, since an atomic on a half is one on its word."""
    return -(-work.pattern.array_size * work.element.size // 4) * 4 if work.shared else 0


def launcher(
    loaded: Loaded,
    blocks: int,
    threads: int,
    shared_bytes: int,
    arrays: Sequence[Any],
    scalars: Sequence[Any],
) -> Callable[[], object]:
    """CuPy does not check arguments, so each scalar must have the exact type of its parameter."""
    function, kernel = loaded
    words = [w for a in arrays for w in kernel.array_words(a.data.ptr, a.size, a.itemsize)]
    arguments = *map(np.uint64, words), *scalars, *[np.uint64(0)] * kernel.unused_pointers
    shared_bytes += kernel.own_shared_bytes
    return partial(function, (blocks,), (threads,), arguments, shared_mem=shared_bytes)
