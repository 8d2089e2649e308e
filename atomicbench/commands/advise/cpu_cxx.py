"""The CPU's strategies in C++: building them, and running them on the device's team of threads."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from string import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atomicbench.commands.advise import source
from atomicbench.commands.advise.options import CXX
from atomicbench.commands.advise.problem import Problem
from atomicbench.commands.advise.subject import CEILING, POISON, Candidate, Compiled
from atomicbench.devices.cpu.device import CpuDevice
from atomicbench.devices.cpu.team import aligned
from atomicbench.devices.interface import Timing
from atomicbench.toolchains import host_cxx, shared_library

FLAGS = ("-O3",)
_WITH_ATOMICS = ("direct", "runs", "replicated")
_COUNT = "++issued;"
# The team passes a row of words, which we lay out as a Job.
_WHOLE = Template("""\
static thread_local unsigned long issued;
$text
extern "C" void atomicbench_work(const advised::Job<$key>* job, size_t thread, size_t* report) {
  report[1] += advised::work(*job, thread);  // or the compiler would drop its Watch
  report[0] += issued;
  issued = 0;
}
""")


def compiler_of(compiler: str | None) -> str:
    """The compiler's version and flags."""
    return f"{host_cxx.version_of(compiler)} {' '.join(FLAGS)}"


class CxxStrategies:
    def __init__(
        self,
        device: CpuDevice,
        problem: Problem,
        threads: int,
        compiler: str | None,
        out: NDArray[Any],
        compiled: Compiled,
    ) -> None:
        self._device, self._problem, self._threads = device, problem, threads
        self._compiler, self._out, self._compiled = compiler, out, compiled
        self._scratch, self._arrivals = aligned(0), aligned(8)

    def precompile(self, wanted: Iterable[tuple[str, Mapping[str, int]]]) -> None:
        """Side by side, and before any timing. A failure comes again where its kernel is used."""
        with ThreadPoolExecutor(self._device.describe().cores) as pool:
            for strategy, constants in wanted:
                pool.submit(self._kernel, strategy, constants)
                if strategy in _WITH_ATOMICS:
                    pool.submit(self._kernel, strategy, constants, _COUNT)

    def candidate(
        self, strategy: str, constants: Mapping[str, int], scratch_bytes: int
    ) -> Candidate:
        if scratch_bytes > self._scratch.nbytes:
            self._scratch = aligned(scratch_bytes)
        timed = partial(self._time, self._kernel(strategy, constants))
        if strategy == CEILING:
            return Candidate(
                settings={},
                time=timed,
                output=lambda: self._scratch[: 4 * self._threads].view(np.uint32),
            )
        text = source.in_cxx(CXX, strategy, self._problem.signature, constants)
        return Candidate(
            settings=constants,
            time=timed,
            output=lambda: self._out,
            count_atomics=partial(self._count_atomics, strategy, constants),
            source=text + source.filled(CXX, "launcher", threads=self._threads),
        )

    def _kernel(self, strategy: str, constants: Mapping[str, int], count: str = "") -> int:
        signature = self._problem.signature
        text = source.in_cxx(CXX, strategy, signature, constants, count)
        whole = _WHOLE.substitute(text=text, key=signature.cxx_key_type)
        if whole not in self._compiled:
            _, binary = host_cxx.library(whole, self._compiler, FLAGS, headers="")
            self._compiled[whole] = shared_library.load(binary, "atomicbench_work")
        return int(self._compiled[whole])

    def _count_atomics(self, strategy: str, constants: Mapping[str, int]) -> int:
        if strategy not in _WITH_ATOMICS:
            return 0
        self._time(self._kernel(strategy, constants, _COUNT), 1)
        return self._device.counts().operations

    def _time(self, kernel: int, jobs: int) -> Timing:
        problem = self._problem
        job = {
            "out": self._out.ctypes.data,
            "slots": problem.slots,
            "keys": problem.keys.ctypes.data,
            "values": problem.values.ctypes.data,
            "n": len(problem.keys),
            "scratch": self._scratch.ctypes.data,
            "threads": self._threads,
            "arrivals": self._arrivals.ctypes.data,
            "accumulate": False,
        }
        self._out.view(np.uint8).fill(POISON)
        return self._device.team(self._threads).time(kernel, [list(job.values())] * jobs)
