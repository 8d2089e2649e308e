"""The strategies on the CPU: their settings, their buffers, and running them on the team."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atomicbench import units
from atomicbench.advise import source
from atomicbench.advise.problem import Problem
from atomicbench.advise.subject import CEILING, LIBRARY, POISON, Candidate
from atomicbench.devices.cpu.team import aligned
from atomicbench.devices.interface import Timing
from atomicbench.errors import Unsupported
from atomicbench.toolchains import host_cxx, shared_library

FLAGS = ("-O3",)
_COUNT = "++issued;"
# A team's row is a Job.
_ENTRY = """
extern "C" void atomicbench_work(const advised::Job* job, size_t thread, size_t* report) {
  advised::work(*job, thread);
  %s
}
"""


def describe(compiler: str | None) -> str:
    return f"{host_cxx.version_of(compiler)} {' '.join(FLAGS)}"


@cache
def _loaded(text: str, compiler: str | None, counting: bool) -> int:
    head = "static thread_local unsigned long issued;\n" * counting
    whole = head + text + _ENTRY % ("report[0] += issued, issued = 0;" * counting)
    return shared_library.load(
        host_cxx.library(whole, compiler, FLAGS, alone=True)[1], "atomicbench_work"
    )


class CpuBench:
    def __init__(self, device: Any, problem: Problem, threads: int, compiler: str | None) -> None:
        self._device, self._problem, self._threads = device, problem, threads
        self._compiler, self._arrivals = compiler, aligned(8)
        self._out = aligned(problem.expected.nbytes).view(problem.expected.dtype)
        self._scratch = aligned(0)

    def _settings(self, strategy: str) -> list[tuple[dict[str, int], int]]:
        """Each one's constants, and the copies that it keeps in the scratch memory."""
        if strategy == "private":
            return [({"copies": each}, each * self._threads - 1) for each in (1, 4)]
        if strategy == "replicated":
            counts = {min(max(2, self._threads), most) for most in (2, 8, 32)}
            return [({"copies": count}, count) for count in sorted(counts)]
        return [({}, 0)]

    def _text(self, strategy: str, constants: dict[str, int], count: str = "") -> str:
        problem = self._problem
        return source.kernels("cpu", strategy, problem.element, problem.reduction, constants, count)

    def precompile(self, strategies: Sequence[str]) -> None:
        """Side by side, and before any timing. A failure comes again where its kernel is used."""
        with ThreadPoolExecutor(self._device.describe().cores) as pool:
            for name in set(strategies) - {LIBRARY}:
                for constants, _ in self._settings(name):
                    for count in ("", _COUNT)[: 1 + (name != CEILING)]:
                        text = self._text(name, constants, count)
                        pool.submit(_loaded, text, self._compiler, bool(count))

    def candidates(self, strategy: str) -> list[Candidate]:
        if strategy == LIBRARY:
            return self._numpy()
        found, free = [], self._device.free_bytes() // 2 + self._scratch.nbytes
        for constants, copies in self._settings(strategy):
            needed = (copies * (self._problem.slots + 64) + 32 + self._threads) * self._out.itemsize
            if needed <= free:
                self._scratch = aligned(needed) if needed > self._scratch.nbytes else self._scratch
                found.append(self._candidate(strategy, constants))
            elif not found:
                raise Unsupported(
                    f"its copies need {units.size(needed)}, over half of what is free"
                )
        return found

    def _candidate(self, strategy: str, constants: dict[str, int]) -> Candidate:
        text = self._text(strategy, constants)
        timed = partial(self._time, _loaded(text, self._compiler, False))
        if strategy == CEILING:
            return Candidate({}, timed, lambda: self._scratch[: 4 * self._threads].view(np.uint32))

        def count_atomics() -> int:
            self._time(_loaded(self._text(strategy, constants, _COUNT), self._compiler, True), 1)
            return int(self._device.counts().operations)

        built = source.heading("cpu", f"It was built with {describe(self._compiler)}")
        whole = built + text + source.filled("cpu", "launcher", threads=self._threads)
        return Candidate(constants, timed, lambda: self._out, count_atomics, whole)

    def _time(self, kernel: int, jobs: int) -> Timing:
        problem, arrays = self._problem, (self._out, self._scratch, self._arrivals)
        out, scratch, arrivals = (array.ctypes.data for array in arrays)
        keys, values, n = problem.keys.ctypes.data, problem.values.ctypes.data, len(problem.keys)
        self._out.view(np.uint8).fill(POISON)
        rows = [(out, problem.slots, keys, values, n, scratch, self._threads, arrivals)] * jobs
        timing: Timing = self._device.team(self._threads).time(kernel, rows)
        return timing

    def _numpy(self) -> list[Candidate]:
        """It gets its keys as the wide integers that it would otherwise make of them."""
        problem, reduction = self._problem, self._problem.reduction
        keys, ufunc = problem.keys.astype(np.intp), getattr(np, reduction.ufunc)

        def at() -> NDArray[Any]:
            self._out.fill(reduction.identity(problem.element))
            ufunc.at(self._out, keys, problem.values)
            return self._out

        ways: dict[str, Callable[[], NDArray[Any]]] = {f"numpy.{reduction.ufunc}.at": at}
        if ufunc is np.add and problem.element.is_float:  # it sums in float64
            ways["numpy.bincount"] = partial(np.bincount, keys, problem.values, problem.slots)
        return [self._in_python(name, way) for name, way in ways.items()]

    def _in_python(self, name: str, way: Callable[[], NDArray[Any]]) -> Candidate:
        last: list[NDArray[Any]] = []

        def timed(jobs: int) -> Timing:
            self._device.rest()  # a spinning team could share its core
            self._out.view(np.uint8).fill(POISON)
            last.clear()
            start = time.perf_counter()
            for _ in range(jobs):
                last[:] = [way()]
            return Timing(time.perf_counter() - start)

        notes = ["NumPy runs on one thread"] * (self._threads > 1)
        return Candidate({"function": name}, timed, lambda: last[0], notes=notes)
