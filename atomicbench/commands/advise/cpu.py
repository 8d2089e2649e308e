"""The strategies on the CPU: the settings to try, the libraries, and those in Numba.

Those in C++ are built by cpu_cxx.py.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from atomicbench import units
from atomicbench.commands.advise import libraries, source
from atomicbench.commands.advise.cpu_cxx import CxxStrategies
from atomicbench.commands.advise.options import CXX, LIBRARY, NUMBA_CPU, TORCH
from atomicbench.commands.advise.problem import Problem
from atomicbench.commands.advise.subject import CEILING, POISON, Candidate, Compiled
from atomicbench.devices.cpu.device import CpuDevice
from atomicbench.devices.cpu.team import aligned
from atomicbench.devices.interface import Timing
from atomicbench.errors import Unsupported
from atomicbench.toolchains.python_file import generated

NEAR_BYTES = 256 << 10  # an array of this size stays in any core's own cache
PREFETCH_BYTES, MAX_PREFETCH_KEYS = 8192, 96  # how early a slot is prefetched
SORT_COUNT_BYTES = 8192  # for each thread
TORCH_SPIN_S = 0.02  # its threads spin for a while after a call, and would slow the next sample


@dataclass(frozen=True)
class Setting:
    constants: dict[str, int]
    scratch_bytes: int  # enough for it in either language


def settings_of(strategy: str, problem: Problem, threads: int) -> list[Setting]:
    """The settings that could win on an array of this size, the thriftiest first."""
    array_bytes = problem.expected.nbytes
    copy_bytes = array_bytes + 1024  # with the gap between two copies
    if strategy == "private":
        row_bytes = array_bytes // problem.slots
        early = min(MAX_PREFETCH_KEYS, units.ceil_div(PREFETCH_BYTES, row_bytes))
        tried = [(1, 0), (4, 0)] if array_bytes <= NEAR_BYTES else [(1, 0), (1, early)]
        return [
            Setting({"copies": copies, "prefetch": prefetch}, copies * threads * copy_bytes)
            for copies, prefetch in tried
        ]
    if strategy == "replicated":
        counts = sorted({min(max(2, threads), most) for most in (2, 8, 32)})
        return [Setting({"copies": copies}, copies * copy_bytes) for copies in counts]
    if strategy == "sort":
        entry_bytes = 2 * problem.values.itemsize  # a slot, and a value or a position
        scratch_bytes = entry_bytes * len(problem.keys) + SORT_COUNT_BYTES * threads
        return [Setting({"bucket_kib": NEAR_BYTES >> 10}, scratch_bytes)]
    return [Setting({}, 4 * threads)]  # the ceiling leaves a word for each thread


class CpuBench:
    def __init__(
        self,
        device: CpuDevice,
        problem: Problem,
        threads: int,
        language: str,
        compiler: str | None,
        strategies: Sequence[str],
        compiled: Compiled,
    ) -> None:
        self._device, self._problem, self._threads = device, problem, threads
        self._language, self._free_bytes = language, device.free_bytes()
        expected = problem.expected
        self._out = np.empty_like(expected)  # placed as a Python user's would be
        self._compiled = compiled
        self._in_cxx: CxxStrategies | None = None
        if language == CXX:
            self._out = aligned(expected.nbytes).view(expected.dtype).reshape(expected.shape)
            self._in_cxx = CxxStrategies(device, problem, threads, compiler, self._out, compiled)
            self._in_cxx.precompile(
                (strategy, setting.constants)
                for strategy in strategies
                if strategy not in (LIBRARY, TORCH)
                for setting in settings_of(strategy, problem, threads)
            )

    def candidates(self, strategy: str) -> list[Candidate]:
        signature = self._problem.signature
        if strategy == LIBRARY:
            notes = ["NumPy runs on one thread"] if self._threads > 1 else []
            return [self._library(call, notes) for call in libraries.numpy_calls(signature)]
        if strategy == TORCH:
            call = libraries.torch_call(signature, on_gpu=False)
            self._device.rest()  # or torch would see only the core that a team has pinned us to
            import torch

            torch.set_num_threads(self._threads)
            return [self._library(call, [], settle_s=TORCH_SPIN_S)]
        settings = settings_of(strategy, self._problem, self._threads)
        fitting = [one for one in settings if one.scratch_bytes <= self._free_bytes // 2]
        if not fitting:
            needed = units.size(settings[0].scratch_bytes)
            raise Unsupported(f"it needs {needed} of scratch memory, over half of what is free")
        if in_cxx := self._in_cxx:
            return [in_cxx.candidate(strategy, one.constants, one.scratch_bytes) for one in fitting]
        return [self._in_numba(strategy, setting) for setting in fitting]

    def _in_numba(self, strategy: str, setting: Setting) -> Candidate:
        """This times the very function that is emitted, with its checks and its allocations."""
        problem = self._problem
        text = source.in_numba_on_cpu(strategy, problem.signature, setting.constants, self._threads)
        if text not in self._compiled:
            self._compiled[text] = generated(text, {})
        defined = self._compiled[text]
        few_keys, few_values = np.zeros_like(problem.keys[:1]), problem.values[:1]
        if strategy == CEILING:
            read = partial(defined["checksum"], problem.keys, problem.values)
            defined["checksum"](few_keys, few_values)  # it compiles now
            return Candidate(
                settings={},
                time=partial(self._time, read, 0),
                output=lambda: np.array(read(), np.uint32),
            )
        defined["scatter"](self._out[:1], few_keys, few_values)  # it compiles now
        job = partial(defined["scatter"], self._out, problem.keys, problem.values)
        return Candidate(
            settings=setting.constants,
            time=partial(self._time, job, 0),
            output=lambda: self._out,
            source=text,
        )

    def _library(
        self, call: libraries.LibraryCall, notes: list[str], settle_s: float = 0
    ) -> Candidate:
        """A library gets its keys as the wide integers that it would otherwise make of them."""
        problem = self._problem
        keys = problem.keys.astype(np.intp, copy=False)
        job = libraries.bare_job(NUMBA_CPU, call, problem, self._out, keys, problem.values)
        is_emitted = self._language == NUMBA_CPU
        return Candidate(
            settings={"function": call.name},
            time=partial(self._time, job, settle_s),
            output=lambda: self._out,
            source=libraries.as_source(NUMBA_CPU, call, problem.signature) if is_emitted else None,
            notes=notes,
        )

    def _time(self, job: Callable[[], object], settle_s: float, jobs: int) -> Timing:
        self._device.rest()  # a spinning team could share its cores
        self._out.view(np.uint8).fill(POISON)
        start = time.perf_counter()
        for _ in range(jobs):
            job()
        seconds = time.perf_counter() - start
        time.sleep(settle_s)
        return Timing(seconds)
