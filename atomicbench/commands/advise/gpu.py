"""The strategies on a GPU: the settings to try, the buffers, and the launches that are timed."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np

from atomicbench import units
from atomicbench.commands.advise import launches, libraries, source
from atomicbench.commands.advise.launches import LaunchPlan
from atomicbench.commands.advise.options import CUDA, LIBRARY, NUMBA_GPU, SORT, TORCH
from atomicbench.commands.advise.problem import Problem
from atomicbench.commands.advise.subject import CEILING, POISON, Candidate
from atomicbench.devices.cuda.device import CudaDevice, Loaded, launcher
from atomicbench.devices.interface import Timing
from atomicbench.errors import Unsupported
from atomicbench.options.settings import MAX_ITERATIONS
from atomicbench.toolchains import cuda_numba, nvrtc
from atomicbench.toolchains.interface import GpuKernel
from atomicbench.workload.work import MAX_SLOTS

LIBRARY_LAUNCHES = 10  # more than a library's call makes, with taking out the padding
_SETTINGS: dict[str, list[dict[str, int]]] = {
    "runs": [{"chunk": 4}, {"chunk": 16}],
    "replicated": [{"copies": 4}, {"copies": 32}, {"copies": 256}],
}


@dataclass(frozen=True)
class Built:
    """A strategy with one choice of its constants, compiled."""

    strategy: str
    constants: Mapping[str, int]
    launcher: LaunchPlan
    text: str
    kernels: Mapping[str, Loaded]


def compiler_of(language: str) -> str:
    """The compiler's version and flags."""
    return nvrtc.version() if language == CUDA else cuda_numba.release()


class GpuBench:
    def __init__(
        self, device: CudaDevice, problem: Problem, language: str, block_sizes: Sequence[int]
    ) -> None:
        self._device, self._problem, self._stream = device, problem, device.stream
        self._language, self._block_sizes = language, block_sizes
        self._numba_clear: GpuKernel | None = None
        expected = problem.expected
        self._out_words = cupy.empty(units.ceil_div(expected.nbytes, 8), np.uint64)
        self._arrays = {
            "out": self._out_words.view(expected.dtype)[: expected.size].reshape(expected.shape),
            "keys": self._stream.upload(problem.keys),
            "values": self._stream.upload(problem.values),
            "scratch": cupy.empty(1, expected.dtype),
        }

    def candidates(self, strategy: str) -> list[Candidate]:
        signature, array_bytes = self._problem.signature, self._problem.expected.nbytes
        if strategy == LIBRARY:
            return [self._library(libraries.cupy_call(signature), self._arrays["keys"])]
        if strategy == TORCH:
            call = libraries.torch_call(signature, on_gpu=True)
            with self._stream.raw:
                wide_keys = self._arrays["keys"].astype(np.int64, copy=False)
            return [self._library(call, wide_keys)]
        most = self._device.limits["MaxSharedMemoryPerBlockOptin"]
        if strategy == "private" and array_bytes > most:
            raise Unsupported(
                f"a copy of {units.size(array_bytes)} does not fit a block's {units.size(most)} of "
                "shared memory"
            )
        found: list[Candidate] = []
        for constants in _SETTINGS.get(strategy, [{}]):
            try:
                found += self._at_each_block_size(self._built(strategy, constants))
            except Unsupported:
                if not found:
                    raise
        return found

    def _size(self, expression: str, blocks: int = 0) -> int:
        problem = self._problem
        return launches.evaluated(expression or "0", problem.slots, len(problem.keys), blocks)

    def _built(self, strategy: str, constants: Mapping[str, int], issued: Any = None) -> Built:
        """With `issued`, a device array of one uint64, each atomic also adds 1 to that."""
        plan = launches.launcher_of(strategy, self._problem.signature, constants)
        in_cuda = self._language == CUDA or strategy == CEILING
        compile_kernels = self._compile_cuda if in_cuda else self._compile_numba
        text, kernels = compile_kernels(strategy, constants, plan, issued)
        loaded = {name: self._device.load(kernel) for name, kernel in kernels.items()}
        for launch in plan.launches:
            if launch.shared_bytes:
                function = loaded[launch.kernel].function
                function.max_dynamic_shared_size_bytes = self._size(launch.shared_bytes)
        return Built(strategy, constants, plan, text, loaded)

    def _compile_cuda(
        self, strategy: str, constants: Mapping[str, int], plan: LaunchPlan, issued: Any
    ) -> tuple[str, dict[str, GpuKernel]]:
        signature, arch = self._problem.signature, self._device.arch
        count = ""
        if issued is not None:
            count = f"atomicAdd(reinterpret_cast<u64*>({issued.data.ptr}ull), 1);"
        text = source.in_cxx(CUDA, strategy, signature, constants, count)
        names = dict.fromkeys(launch.kernel for launch in plan.launches)
        instances = (f"advised::{name}<{signature.cxx_key_type}>" for name in names)
        whole = text + "".join(f"template __global__ decltype({i}) {i};\n" for i in instances)
        cubin = nvrtc.cubin_of(whole, arch) if count else nvrtc.own_cubin(whole, arch)
        return text, {name: GpuKernel(cubin, _mangled(name, cubin), arch, False) for name in names}

    def _compile_numba(
        self, strategy: str, constants: Mapping[str, int], plan: LaunchPlan, issued: Any
    ) -> tuple[str, dict[str, GpuKernel]]:
        count, names = "", {}
        if issued is not None:
            count, names = "cuda.atomic.add(ISSUED, 0, 1)", {"ISSUED": _as_constant(issued)}
        signature = self._problem.signature
        text = source.in_numba_on_gpu(strategy, signature, constants, count)
        dtypes = {"keys": signature.key_dtype, "words": "uint32"}
        takes = {
            launch.kernel: (
                [dtypes.get(array, signature.element.name) for array in launch.arrays],
                len(launch.sizes),
            )
            for launch in plan.launches
        }
        # Numba is slow to compile. Every strategy has the same `clear`, and only `apply_keys` has
        # atomics to count.
        known = {"clear": self._numba_clear} if self._numba_clear and "clear" in takes else {}
        wanted = ["apply_keys"] if count else takes.keys() - known.keys()
        takes = {name: takes[name] for name in wanted}
        kernels = known | cuda_numba.build_text(text, names, takes, self._device.arch)
        self._numba_clear = kernels.get("clear", self._numba_clear)
        return text, kernels

    def _at_each_block_size(self, built: Built) -> list[Candidate]:
        """The grid is as many blocks as run at once, or as many as have work if that is fewer."""
        problem, found = self._problem, []
        for size in [launches.SORT_BLOCK_SIZE] if built.strategy == SORT else self._block_sizes:
            resident = min(
                self._device.resident_blocks(
                    size, self._size(launch.shared_bytes), built.kernels[launch.kernel].function
                )
                for launch in built.launcher.launches
            )
            needed = units.ceil_div(max(problem.values.size, problem.expected.size), size)
            if resident:
                found.append(self._candidate(built, min(resident, needed), size))
        if not found:
            raise Unsupported("it needs too many registers for these block sizes")
        return found

    def _candidate(self, built: Built, blocks: int, block_size: int) -> Candidate:
        settings = {"blocks": blocks, "block_size": block_size, **built.constants}
        timed = partial(self._time_kernels, built, blocks, block_size)
        if built.strategy == CEILING:
            self._reserve(blocks * block_size)
            sums = partial(self._first_words, blocks * block_size)
            return Candidate(settings=settings, time=timed, output=sums)
        self._reserve(self._size(built.launcher.scratch_size, blocks))

        def count_atomics() -> int:
            if built.strategy == SORT:
                return 0
            issued = self._stream.upload(np.zeros(1, np.uint64))
            counting = self._built(built.strategy, built.constants, issued)
            counting = replace(counting, kernels={**built.kernels, **counting.kernels})
            self._time_kernels(counting, blocks, block_size, 1)
            return int(self._stream.download(issued)[0])

        launching = launches.as_source(self._language, built.launcher, blocks, block_size)
        is_private = built.strategy == "private"
        return Candidate(
            settings=settings,
            time=timed,
            output=self._output,
            count_atomics=count_atomics,
            source=source.joined(built.text, launching),
            notes=["one atomic for each value is on shared memory"] if is_private else [],
        )

    def _reserve(self, size: int) -> None:
        """Make the scratch array, which all strategies share, at least this long."""
        scratch = self._arrays["scratch"]
        if size > scratch.size:
            if size > min(MAX_SLOTS, self._device.free_bytes() // 2 // scratch.itemsize):
                needed = units.size(size * scratch.itemsize)
                raise Unsupported(f"it needs {needed} of scratch memory, which does not fit")
            self._arrays["scratch"] = cupy.empty(size, scratch.dtype)

    def _time_kernels(self, built: Built, blocks: int, block_size: int, jobs: int) -> Timing:
        scratch, start = self._arrays["scratch"], self._size(built.launcher.partials_start, blocks)
        named = self._arrays | {"words": scratch.view(np.uint32), "partials": scratch[start:]}
        job = [
            launcher(
                built.kernels[launch.kernel],
                blocks,
                block_size,
                self._size(launch.shared_bytes),
                [named[name] for name in launch.arrays],
                [np.uint32(self._size(size)) for size in launch.sizes],
            )
            for launch in built.launcher.launches
            if not launch.only_if or self._size(launch.only_if)
        ]
        return self._time(job, len(job), jobs)

    def _time(self, job: list[Callable[[], object]], launches_in_job: int, jobs: int) -> Timing:
        """A sample whose launches could fill the driver's queue is taken in parts."""
        self._stream.fill(self._out_words, int.from_bytes(bytes([POISON]) * 8))
        at_once = MAX_ITERATIONS // launches_in_job
        sizes = (min(at_once, jobs - done) for done in range(0, jobs, at_once))
        parts = [self._device.time(job * size) for size in sizes]
        chosen = next((part for part in parts if part.doubt), parts[-1])
        return chosen._replace(seconds=sum(part.seconds for part in parts))

    def _output(self) -> Any:
        return self._stream.download(self._arrays["out"])

    def _first_words(self, count: int) -> Any:
        return self._stream.download(self._arrays["scratch"].view(np.uint32)[:count])

    def _library(self, call: libraries.LibraryCall, keys: Any) -> Candidate:
        problem, signature = self._problem, self._problem.signature
        out, values = self._arrays["out"], self._arrays["values"]
        job = libraries.bare_job(NUMBA_GPU, call, problem, out, keys, values)
        timed = partial(self._time, [job], LIBRARY_LAUNCHES)
        try:
            timed(1)  # it compiles now
        except (TypeError, NotImplementedError):
            raise Unsupported(f"{call.name} does not take {signature.element.name}") from None
        is_emitted = self._language == NUMBA_GPU
        return Candidate(
            settings={"function": call.name},
            time=timed,
            output=self._output,
            source=libraries.as_source(NUMBA_GPU, call, signature) if is_emitted else None,
        )


def _mangled(kernel: str, cubin: bytes) -> str:
    """The symbol of the one instance that a cubin has of this kernel's template."""
    found = re.search(rf"_ZN7advised{len(kernel)}{kernel}I\w+".encode(), cubin)
    assert found
    return found[0].decode()


def _as_constant(array: Any) -> object:
    """Numba compiles the address of a global device array into a kernel."""
    interface = {"shape": array.shape, "typestr": array.dtype.str, "data": (array.data.ptr, False)}
    return SimpleNamespace(__cuda_array_interface__=interface | {"version": 3, "strides": None})
