"""An NVIDIA GPU as a device. interface.py says what each method is for."""

import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import cupy
import numpy as np
from numpy.typing import NDArray

from atomicbench.devices.cuda import loop_arguments, tape_layout
from atomicbench.devices.cuda.installation import Driver, gpu_set_up
from atomicbench.devices.cuda.monitor import Monitor
from atomicbench.devices.cuda.stream import Stream, load_kernels
from atomicbench.devices.interface import (
    MAX_LAUNCH_OPS,
    ContestSize,
    Counts,
    LaunchLimits,
    Pace,
    Timing,
)
from atomicbench.results.records import GpuFacts
from atomicbench.toolchains.interface import GpuKernel
from atomicbench.units import ceil_div
from atomicbench.workload.patterns import Pattern
from atomicbench.workload.work import CopySplit, Launch, Shape, Work

# The threads are few, since a CAS loop's cost grows with their square.
CONTEST = ContestSize(threads=64, turns=8, wanted=100)
MAX_COPIED_SLOTS = 1 << 24  # a full grid in shared memory has a copy of the array for each block


class Loaded(NamedTuple):
    """A toolchain's kernel, ready to be launched."""

    function: Any  # a `cupy.RawKernel`
    kernel: GpuKernel
    stream: Stream


class CudaDevice:
    kind = "cuda"
    waited_for_retries_s = 0.0
    pace = Pace(shortest_s=0.005, longest_s=0.1, min_launches=2)
    code_copies = paddings = 1
    caches_without_atomics: Sequence[str] = ("L1",)
    default_n = 10**9
    default_budget_s = 3.0

    def __init__(self, index: int, driver: Driver) -> None:
        device = cupy.cuda.Device(index)
        self._monitor = Monitor(device.pci_bus_id)  # before we hold any of its memory
        device.use()
        self.arch, self.clock = f"sm_{device.compute_capability}", time.perf_counter
        self._index, self._driver = index, driver
        self.limits: dict[str, int] = device.attributes
        self.stream = Stream(self.arch)
        self._disturbances: set[str] = set()  # since `watch`
        # Unused words before the slots, with which a benchmark tries other addresses.
        self._skipped_words = int(os.environ.get("ATOMICBENCH_SKIPPED_WORDS", 0))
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
        """CuPy's pool keeps what earlier cases freed, and the driver counts that as taken."""
        cupy.get_default_memory_pool().free_all_blocks()
        return int(cupy.cuda.runtime.memGetInfo()[0])

    def warm_up(self) -> None:
        with gpu_set_up(self._index):
            self.stream.time([partial(self.stream.fill, self._counts, 0)])

    def load(self, kernel: GpuKernel) -> Loaded:
        """Every toolchain's kernels go through one launcher, so that none is favoured."""
        (function,) = load_kernels(kernel.cubin, kernel.name)
        return Loaded(function, kernel, self.stream)

    def load_timed(self, kernel: GpuKernel) -> list[Loaded]:
        return [self.load(kernel)]

    def resident_blocks(self, block_size: int, shared_bytes: int = 0, function: Any = None) -> int:
        """The blocks that run at once: of this `RawKernel`, or else of one that needs nothing."""
        limits = self.limits
        if function is not None:
            ask = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
            per_sm: int = ask(function.kernel.ptr, block_size, shared_bytes)
            return per_sm * limits["MultiProcessorCount"]
        threads = ceil_div(block_size, limits["WarpSize"]) * limits["WarpSize"]
        per_sm = min(
            limits["MaxThreadsPerMultiProcessor"] // threads, limits["MaxBlocksPerMultiprocessor"]
        )
        if shared_bytes:
            taken = shared_bytes + limits["ReservedSharedMemoryPerBlock"]
            per_sm = min(per_sm, limits["MaxSharedMemoryPerMultiprocessor"] // taken)
        return max(1, per_sm) * limits["MultiProcessorCount"]

    def _resident(self, work: Work) -> int:
        """The blocks that run at once, for every backend of the case."""
        return work.most_blocks or self.resident_blocks(
            work.block_size, loop_arguments.shared_bytes(work)
        )

    def room_for(self, loaded: Loaded, work: Work) -> int | None:
        shared_bytes = loop_arguments.shared_bytes(work)
        usual = self.resident_blocks(work.block_size, shared_bytes)
        shared_bytes += loaded.kernel.own_shared_bytes
        blocks = self.resident_blocks(work.block_size, shared_bytes, loaded.function)
        return blocks if blocks < usual else None

    def blocks(self, work: Work, size: int) -> int:
        needed = max(1, ceil_div(size, work.block_size))
        return needed if work.full_grid else min(needed, self._resident(work))

    def launch_limits(self, work: Work) -> LaunchLimits:
        most = MAX_LAUNCH_OPS
        if work.full_grid:  # the stride is the whole grid, and must not wrap a 32-bit counter
            most //= 2
            if work.shared:
                most = min(most, MAX_COPIED_SLOTS // work.pattern.array_size * work.block_size)
        return LaunchLimits(
            fill=self._resident(work) * work.block_size,
            most=most,
            rivals=None,
            unfilled="did not fill the GPU, so it had less contention: {cause}",
        )

    def split(self, work: Work, size: int) -> CopySplit:
        return loop_arguments.split(work, size, self.blocks(work, size))

    def run(self, loaded: Loaded, work: Work, launches: Sequence[Launch]) -> Timing:
        copies = max(self.split(work, launch.size).copies for launch in launches)
        self._reset(work, copies)
        return self.time([self._bind(loaded, work, launch) for launch in launches])

    def time(self, launches: Sequence[Callable[[], object]]) -> Timing:
        """Take one sample of any launches, and note the state of the GPU as it ends."""
        timing = self.stream.time(launches)
        self._disturbances |= self._monitor.throttles()
        return timing._replace(clocks_mhz=self._monitor.clocks_mhz())

    def _reset(self, work: Work, copies: int) -> None:
        """Give every copy of the slots its first value, and clear the counts."""
        pattern, element = work.pattern, work.element
        if pattern.indices is not None and pattern is not self._pattern:
            self._pattern, self._indices = pattern, self.stream.upload(pattern.indices)
        slots = copies * pattern.array_size
        words = slots * element.size // 8 + 1  # with a spare slot: see triton_loop.py
        if self._memory.size < self._skipped_words + words:
            self._memory = cupy.empty(self._skipped_words + words, np.uint64)
        memory = self._memory[self._skipped_words :][:words]
        self._slots = memory.view(element.bits.name)[:slots].reshape(copies, -1)
        one_in_each_slot = (2**64 - 1) // element.mask
        self.stream.fill(memory, work.initial * one_in_each_slot)
        self.stream.fill(self._counts, 0)

    def _bind(self, loaded: Loaded, work: Work, launch: Launch) -> Callable[[], object]:
        """One launch of the timed or the counting loop."""
        blocks = self.blocks(work, launch.size)
        scalars = loop_arguments.scalars(work, launch, blocks)
        arrays = self._slots, self._indices, self._counts
        return launcher(
            loaded, blocks, work.block_size, loop_arguments.shared_bytes(work), arrays, scalars
        )

    def slots(self) -> NDArray[Any]:
        return self.stream.download(self._slots)

    def counts(self) -> Counts:
        operations, changed = self.stream.download(self._counts)[:2].tolist()
        return Counts(operations, changed)

    def contest_size(self) -> ContestSize:
        """Far fewer threads than fit, so that they all run at once."""
        threads = min(CONTEST.threads, 2 * self.resident_blocks(32))
        return ContestSize(threads, CONTEST.turns, CONTEST.wanted * threads // CONTEST.threads)

    def forces_retries(self) -> bool:
        """All but one thread of a warp lose each round."""
        return True

    def record(
        self, loaded: Loaded, slots: NDArray[Any], tape: NDArray[Any], shape: Shape, loads: bool
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        grid = tape_layout.grid_for(tape, shape, loaded.kernel.block_size)
        rows = tape_layout.rows_of(tape, grid, spare_slot=len(slots))
        # An atomic on a narrow slot may touch its whole 4-byte word, so the last word is filled up.
        with_spare = np.append(slots, slots[:1].repeat(4 - len(slots) % 4))
        arrays = [self.stream.upload(with_spare), self.stream.upload(rows)]
        shared_bytes = with_spare.nbytes if shape.shared else 0
        for first_thread in range(0, len(rows) // grid.turns, grid.threads):
            scalars = [np.uint32(word) for word in (first_thread, grid.turns, loads, len(slots))]
            launcher(loaded, grid.blocks, grid.block_size, shared_bytes, arrays, scalars)()
        final, played = map(self.stream.download, arrays)
        return final[: len(slots)], tape_layout.tape_of(played, tape.shape)

    def move(self) -> None:
        """On a GPU the slots stay where they are."""

    def pause(self, seconds: float) -> None:
        time.sleep(seconds)

    def watch(self) -> Callable[[], list[str]]:
        self._disturbances = self._monitor.sharing()
        return lambda: sorted(self._disturbances | self._monitor.sharing())

    def rest(self) -> None:
        """Nothing runs between samples."""


def launcher(
    loaded: Loaded,
    blocks: int,
    threads: int,
    shared_bytes: int,
    arrays: Sequence[Any],
    scalars: Sequence[Any],
) -> Callable[[], object]:
    """A function that queues one launch, with the arguments as the kernel's toolchain takes them.

    CuPy does not check arguments, so each scalar must have the exact type of its parameter.
    """
    kernel = loaded.kernel
    words = [w for a in arrays for w in kernel.array_words(a.data.ptr, a.size, a.itemsize)]
    arguments = [*map(np.uint64, words), *scalars, *[np.uint64(0)] * kernel.unused_pointers]
    shared_bytes += kernel.own_shared_bytes
    return loaded.stream.bind(loaded.function, blocks, threads, arguments, shared_bytes)
