"""Running the probes' kernels, alike on both devices.

Every kernel takes the words `sums, data, size, first, period, a, b, c`. It does `size` operations
from `first` on, over the buffer `data`, and adds to its thread's word of `sums`.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from atomicbench.devices.cpu.team import aligned
from atomicbench.devices.interface import Timing
from atomicbench.errors import Wrong
from atomicbench.options.cases import Params
from atomicbench.timing.plan import Limits, Plan
from atomicbench.timing.record import Metric
from atomicbench.timing.subject import Launches, Subject, SubjectFacts
from atomicbench.toolchains import host_cxx, shared_library
from atomicbench.workload.work import Launch

Words = NDArray[np.uint64]
GPU_BLOCK_SIZE = 256
MAX_WARM_UP_OPS = 1 << 22  # more lines than any cache holds
# A walk that skips whole laps ends in the right place, so it also adds `c` for each step that it
# took. This one is odd and large, so that no error in the place makes up for one in the steps.
STEP_WEIGHT = 0x9E3779B97F4A7C15
NO_LIMIT = 2**62  # on the operations in a sample


class Arguments(NamedTuple):
    """One launch. Each kernel gives `a`, `b` and `c` its own meaning: see cpu.cpp."""

    size: int
    first: int = 0
    period: int = 0
    a: int = 0
    b: int = 0
    c: int = 0


class CpuKernels:
    """The kernels of cpu.cpp, and the buffers that they work on."""

    label, line_bytes = "cxx", 64

    def __init__(self, device: Any, compiler: str | None) -> None:
        self.marks = itertools.count(1)  # a value for each sample of writes
        self._device, self._compiler = device, compiler
        self._load = cache(lambda name: shared_library.load(self._code, f"atomicbench_{name}"))

    def describe(self) -> str:
        return host_cxx.version_of(self._compiler)

    @cached_property
    def _code(self) -> bytes:
        text = Path(__file__).with_name("cpu.cpp").read_text()
        flags = "-ffp-contract=fast", "-falign-loops=64"
        _assembly, binary = host_cxx.library(text, self._compiler, flags)
        return binary

    def compile(self) -> None:
        self._load("chase")

    def vector_bytes(self) -> int:
        """The widest vector that a thread has, or 0 if it works on one value at a time."""
        self.time("widest_vector", 1, self.buffer(1), [Arguments(0)])
        self._device.rest()
        return self.total()

    def buffer(self, words: int, contents: Callable[[int], Words] | None = None) -> Words:
        """Zeros, or what `contents` makes from the buffer's address."""
        buffer = aligned(8 * words).view(np.uint64)
        if contents:
            buffer[:] = contents(self.address(buffer))
        return buffer

    def address(self, buffer: Words) -> int:
        return int(buffer.ctypes.data)

    def read(self, buffer: Words) -> Words:
        return buffer

    def time(self, name: str, threads: int, data: Words, launches: Sequence[Arguments]) -> Timing:
        self._sums = np.zeros(threads, np.uint64)
        rows = [(self.address(self._sums), self.address(data), *launch) for launch in launches]
        timing: Timing = self._device.team(threads).time(self._load(name), rows)
        return timing

    def total(self) -> int:
        """What the last `time` added to all the sums."""
        return int(self._sums.sum())


class GpuKernels:
    """The kernels of gpu.cu. The methods that `CpuKernels` has too mean the same here."""

    label, line_bytes = "cupy", 128

    def __init__(self, device: Any) -> None:
        from atomicbench.devices.cuda import stream
        from atomicbench.toolchains import nvrtc

        self.marks = itertools.count(1)  # a value for each sample of writes
        self._device, self._nvrtc = device, nvrtc
        self._stream: stream.Stream = device.stream
        self._load = cache(lambda name: stream.load_kernels(self._cubin, name)[0])
        self.sums = self.buffer(device.resident_blocks(GPU_BLOCK_SIZE) * GPU_BLOCK_SIZE + 1024)

    def describe(self) -> str:
        return self._nvrtc.version()

    @cached_property
    def _cubin(self) -> bytes:
        text = Path(__file__).with_name("gpu.cu").read_text()
        return self._nvrtc.own_cubin(text, self._device.arch)

    def compile(self) -> None:
        self._load("chase")

    def resident_threads(self, *names: str) -> int:
        """The most threads that can run at once in every one of these kernels."""
        each = (self._device.resident_blocks(GPU_BLOCK_SIZE, 0, self._load(n)) for n in names)
        return int(min(each)) * GPU_BLOCK_SIZE

    def vector_bytes(self) -> int:
        return 0

    def buffer(self, words: int, contents: Callable[[int], Words] | None = None) -> Any:
        import cupy

        buffer = cupy.empty(words, np.uint64)
        host = contents(self.address(buffer)) if contents else np.zeros(words, np.uint64)
        return self._stream.upload(host, buffer)

    def address(self, buffer: Any) -> int:
        return int(buffer.data.ptr)

    def read(self, buffer: Any) -> Words:
        words: Words = self._stream.download(buffer)
        return words

    def launcher(self, name: str, threads: int, data: Any, launch: Arguments) -> Callable[[], None]:
        """A function that makes this launch. Up to 1024 threads are one block, on one SM."""
        block = threads if threads <= 1024 and name != "chase" else GPU_BLOCK_SIZE
        arguments = self.sums, data, *map(np.uint64, launch)
        return self._stream.bind(self._load(name), threads // block, block, arguments)

    def time(self, name: str, threads: int, data: Any, launches: Sequence[Arguments]) -> Timing:
        self._used = self.sums[:threads]
        self._stream.fill(self._used, 0)
        bound = [self.launcher(name, threads, data, launch) for launch in launches]
        timing: Timing = self._device.time(bound)
        return timing

    def total(self) -> int:
        return int(self.read(self._used).sum())


Kernels = CpuKernels | GpuKernels


@dataclass(kw_only=True)
class KernelSubject:
    """A probe's kernel as the protocol sees it."""

    kernels: Kernels
    name: str
    threads: int
    data: Any
    limits: Limits
    arguments: Callable[[Launch], Arguments]
    total: Callable[[Launch], int]  # what a launch must add to the sums
    lap: int = 1  # operations that walk the working set once
    notes: Sequence[str] = ()
    linked: Any = None  # a buffer that `data` points into, and that must live as long

    def compile(self) -> None:
        self.kernels.compile()

    def verify(self) -> None:
        """Walk the working set once, untimed."""
        launches = [Launch(0, min(self.lap + 1, MAX_WARM_UP_OPS))]
        self.run(launches)
        self.check_sample(launches)

    def arrive(self, visit: int) -> None:
        """A probe's visits follow each other directly."""

    def run(self, launches: Launches) -> Timing:
        return self.kernels.time(
            self.name, self.threads, self.data, [*map(self.arguments, launches)]
        )

    def check_sample(self, launches: Launches) -> None:
        if (self.kernels.total() - sum(map(self.total, launches))) % 2**64:
            raise Wrong("the kernel's checksum shows that it did not do its work")

    def facts(self, plan: Plan) -> SubjectFacts:
        return SubjectFacts(self.notes)


class ProbeCase(NamedTuple):
    """One row of a probe, before anything is allocated for it."""

    params: Params
    metric: Metric
    subjects: Callable[[], list[Subject]]  # one for each backend; this allocates
    nbytes: int = 0  # a case that needs more than is free is skipped
    # Given the measured figure, notes on what it stands for. This may measure again.
    doubts: Callable[[float], list[str]] | None = None
