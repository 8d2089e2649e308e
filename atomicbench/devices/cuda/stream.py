"""The one stream that every backend launches on, and the events that time it."""

import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from atomicbench.devices.interface import Timing
from atomicbench.toolchains import nvrtc

DELAY_NS_PER_LAUNCH = 200_000  # well over what Numba's launcher takes
MAX_DELAY_FACTOR = 16


def load_kernels(cubin: bytes, *names: str) -> list[Any]:
    """A `cupy.RawKernel` for each name."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        module = cupy.RawModule(path=file.name)
        return [module.get_function(name) for name in names]


class Stream:
    def __init__(self, arch: str) -> None:
        self._arch = arch
        self.raw = cupy.cuda.Stream(non_blocking=True)
        self.raw.use()
        self._start, self._end = cupy.cuda.Event(), cupy.cuda.Event()
        self._delay_factor = 1

    @cached_property
    def _support(self) -> list[Any]:
        text = Path(__file__).with_name("support.cu").read_text()
        return load_kernels(nvrtc.own_cubin(text, self._arch), "fill", "delay")

    def fill(self, words: Any, pattern: int) -> None:
        """Set every element of a uint64 array."""
        blocks = min(1024, -(-words.size // 256))
        arguments = words, np.uint64(words.size), np.uint64(pattern)
        self._support[0]((blocks,), (min(256, words.size),), arguments)

    def upload(self, host: NDArray[Any], into: Any = None) -> Any:
        array = cupy.empty(host.shape, host.dtype) if into is None else into
        array.data.copy_from_host_async(host.ctypes.data, host.nbytes, self.raw)
        self.raw.synchronize()
        return array

    def download(self, array: Any) -> NDArray[Any]:
        host = np.empty(array.shape, array.dtype)
        array.data.copy_to_host_async(host.ctypes.data, host.nbytes, self.raw)
        self.raw.synchronize()
        return host

    def time(self, launches: Sequence[Callable[[], object]]) -> Timing:
        """A delay that lets the host get ahead, an event, the launches, an event, one wait."""
        delay_ns = DELAY_NS_PER_LAUNCH * (1 + len(launches)) * self._delay_factor
        self._support[1]((1,), (1,), (np.uint64(delay_ns),))
        self._start.record(self.raw)
        for launch in launches:
            launch()
        self._end.record(self.raw)
        late = self._start.done  # the GPU began before all was queued, so it may have idled
        self._end.synchronize()
        factor = self._delay_factor * 2 if late else self._delay_factor - 1
        self._delay_factor = max(1, min(factor, MAX_DELAY_FACTOR))
        seconds = cupy.cuda.get_elapsed_time(self._start, self._end) / 1000
        return Timing(seconds, "the host did not stay ahead of the GPU" if late else "")
