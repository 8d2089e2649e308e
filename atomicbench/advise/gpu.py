"""The strategies on a GPU: their settings, their buffers, and their launches."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np

from atomicbench import units
from atomicbench.advise import launches, source
from atomicbench.advise.problem import Problem
from atomicbench.advise.subject import CEILING, LIBRARY, POISON, Candidate
from atomicbench.devices.cuda.device import Loaded, launcher
from atomicbench.devices.interface import Timing
from atomicbench.errors import Unsupported
from atomicbench.toolchains import cuda_numba, nvrtc
from atomicbench.toolchains.interface import GpuKernel
from atomicbench.workload.work import MAX_SLOTS

_CONSTANTS = {"runs": ("chunk", (4, 16)), "replicated": ("copies", (4, 32, 256))}
_COUNTS = {
    "cuda": "atomicAdd(reinterpret_cast<unsigned long long*>({}ull), 1);",
    "numba": "cuda.atomic.add(ISSUED, 0, 1)",
}


def describe(language: str) -> str:
    return nvrtc.version() if language == "cuda" else cuda_numba.release()


class GpuBench:
    def __init__(
        self, device: Any, problem: Problem, language: str, block_sizes: Sequence[int]
    ) -> None:
        self._device, self._problem, self._stream = device, problem, device.stream
        self._language, self._block_sizes = language, block_sizes
        self._words = cupy.empty(-(-problem.expected.nbytes // 8), np.uint64)
        self._arrays = {
            "out": self._words.view(problem.expected.dtype)[: problem.slots],
            "keys": self._stream.upload(problem.keys),
            "values": self._stream.upload(problem.values),
            "scratch": cupy.empty(1, problem.expected.dtype),
        }

    def precompile(self, strategies: Sequence[str]) -> None:
        """Each is built when it is asked for."""

    def candidates(self, strategy: str) -> list[Candidate]:
        if strategy == LIBRARY:
            return [self._cupy()]
        shared = self._problem.expected.nbytes * (strategy == "private")
        if shared > (most := self._device.limits["MaxSharedMemoryPerBlockOptin"]):
            raise Unsupported(
                f"a copy of {units.size(shared)} does not fit a block's {units.size(most)} of "
                "shared memory"
            )
        name, values = _CONSTANTS.get(strategy, ("", ()))
        found: list[Candidate] = []
        for constants in [{name: value} for value in values] or [{}]:
            try:
                self._reserve(constants.get("copies", 0) * (self._problem.slots + 31))
                found += self._by_block_size(strategy, constants, shared)
            except Unsupported:
                if not found:
                    raise
        return found

    def _reserve(self, slots: int) -> None:
        scratch = self._arrays["scratch"]
        if slots > scratch.size:
            if slots > min(MAX_SLOTS, self._device.free_bytes() // 2 // scratch.itemsize):
                raise Unsupported(
                    f"its copies, of {units.size(slots * scratch.itemsize)}, do not fit"
                )
            self._arrays["scratch"] = cupy.empty(slots, scratch.dtype)

    def _built(
        self, strategy: str, constants: dict[str, int], shared: int, issued: Any = None
    ) -> tuple[str, dict[str, Loaded]]:
        language = "cuda" if strategy == CEILING else self._language
        problem, arch, steps = self._problem, self._device.arch, launches.steps_of(strategy)
        count = "" if issued is None else _COUNTS[language].format(issued.data.ptr)
        text = source.kernels(
            language, strategy, problem.element, problem.reduction, constants, count
        )
        if language == "cuda":
            cubin = (nvrtc.cubin_of if count else nvrtc.own_cubin)(text, arch)
            kernels = {s.kernel: GpuKernel(cubin, s.kernel, arch, False) for s in steps}
        else:
            takes = {
                s.kernel: ([self._arrays[a].dtype.name for a in s.arrays], len(s.sizes))
                for s in steps
            }
            names = {} if issued is None else {"ISSUED": _as_constant(issued)}
            kernels = cuda_numba.build_text(text, names, takes, arch)
        loaded = {name: self._device.load(kernel) for name, kernel in kernels.items()}
        loaded["accumulate"][0].max_dynamic_shared_size_bytes = shared
        return text, loaded

    def _by_block_size(
        self, strategy: str, constants: dict[str, int], shared: int
    ) -> list[Candidate]:
        text, loaded = self._built(strategy, constants, shared)
        found = []
        for size in self._block_sizes:
            resident = self._device.resident_blocks(size, shared, loaded["accumulate"][0])
            needed = -(-max(len(self._problem.keys), self._problem.slots) // size)
            if resident:
                grid = min(resident, needed), size
                found.append(self._candidate(strategy, constants, shared, text, loaded, grid))
        if not found:
            raise Unsupported("it needs too many registers for these block sizes")
        return found

    def _candidate(
        self,
        strategy: str,
        constants: dict[str, int],
        shared: int,
        text: str,
        loaded: dict[str, Loaded],
        grid: tuple[int, int],
    ) -> Candidate:
        steps, problem, stream = launches.steps_of(strategy), self._problem, self._stream

        def timed(jobs: int, kernels: dict[str, Loaded] = loaded) -> Timing:
            sizes, bound = {"slots": problem.slots, "n": len(problem.keys), **constants}, []
            for step in steps:
                arrays = [self._arrays[name] for name in step.arrays]
                scalars = [np.uint32(eval(size, {}, sizes)) for size in step.sizes]
                own = shared * (step.kernel == "accumulate")
                bound.append(launcher(kernels[step.kernel], *grid, own, arrays, scalars))
            return self._time(bound * jobs)

        settings = {"blocks": grid[0], "block_size": grid[1], **constants}
        if strategy == CEILING:
            self._reserve(threads := grid[0] * grid[1])
            sums = lambda: stream.download(self._arrays["scratch"][:threads])  # noqa: E731
            return Candidate(settings, timed, lambda: sums().view(np.uint32)[:threads])

        def count_atomics() -> int:
            issued = stream.upload(np.zeros(1, np.uint64))
            timed(1, self._built(strategy, constants, shared, issued)[1])
            return int(stream.download(issued)[0])

        whole = source.heading(self._language, f"It was built with {describe(self._language)}")
        whole += text + launches.as_source(self._language, steps, bool(shared), grid)
        notes = ["one atomic for each key is on shared memory"] * bool(shared)
        return Candidate(settings, timed, self._output, count_atomics, whole, notes)

    def _time(self, bound: Sequence[Callable[[], object]]) -> Timing:
        self._stream.fill(self._words, POISON * (2**64 - 1) // 255)
        timing: Timing = self._device.time(bound)
        return timing

    def _output(self) -> Any:
        return self._stream.download(self._arrays["out"])

    def _cupy(self) -> Candidate:
        """Its `bincount` is this in float64, after two more passes over the keys."""
        reduction, element = self._problem.reduction, self._problem.element
        name, ufunc = f"cupy.{reduction.ufunc}.at", getattr(cupy, reduction.ufunc)

        out, keys, values = (self._arrays[name] for name in ("out", "keys", "values"))
        job = partial(out.fill, reduction.identity(element)), partial(ufunc.at, out, keys, values)
        try:
            self._time(job)  # it compiles now
        except (TypeError, NotImplementedError):
            raise Unsupported(f"{name} does not take {element.name}") from None
        return Candidate({"function": name}, lambda jobs: self._time(job * jobs), self._output)


def _as_constant(array: Any) -> object:
    """Numba compiles the address of a global device array into a kernel."""
    interface = {"shape": array.shape, "typestr": array.dtype.str, "data": (array.data.ptr, False)}
    return SimpleNamespace(__cuda_array_interface__=interface | {"version": 3, "strides": None})
