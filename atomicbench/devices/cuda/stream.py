"""Loading kernels, and the stream on which they are launched and timed."""

import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from atomicbench.devices.interface import Timing
from atomicbench.errors import Failure
from atomicbench.toolchains import nvrtc
from atomicbench.units import ceil_div

DELAY_NS_PER_LAUNCH = 200_000  # well over what the host takes to queue one
MAX_DELAY_FACTOR = 16
FILL_BLOCKS, FILL_BLOCK_SIZE = 1024, 256  # at most


def load_kernels(cubin: bytes, *names: str) -> list[Any]:
    """A `cupy.RawKernel` for each name. Raises `Failure` if the driver refuses the cubin."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        try:
            module = cupy.RawModule(path=file.name)
            return [module.get_function(name) for name in names]
        except cupy.cuda.driver.CUDADriverError as error:
            raise Failure(f"the driver refused its code: {error}") from None


class Stream:
    """A CUDA stream. Each launch, copy and event names it, whichever CuPy takes as current."""

    def __init__(self, arch: str) -> None:
        self._arch = arch
        self.raw = cupy.cuda.Stream(non_blocking=True)
        self._start, self._end = cupy.cuda.Event(), cupy.cuda.Event()
        self._delay_factor = 1  # it grows while the host fails to stay ahead

    @cached_property
    def _support(self) -> dict[str, Any]:
        """The kernels of support.cu, by name."""
        text, names = Path(__file__).with_name("support.cu").read_text(), ("fill", "delay")
        kernels = load_kernels(nvrtc.own_cubin(text, self._arch), *names)
        return dict(zip(names, kernels, strict=True))

    def bind(
        self,
        function: Any,
        blocks: int,
        block_size: int,
        arguments: Sequence[Any],
        shared_bytes: int = 0,
    ) -> Callable[[], None]:
        """A function that queues one launch of a `RawKernel` on this stream."""
        grid = (blocks,), (block_size,)
        return partial(function, *grid, tuple(arguments), shared_mem=shared_bytes, stream=self.raw)

    def fill(self, words: Any, pattern: int) -> None:
        """Set every element of a uint64 array."""
        blocks = min(FILL_BLOCKS, ceil_div(words.size, FILL_BLOCK_SIZE))
        arguments = words, np.uint64(words.size), np.uint64(pattern)
        self.bind(self._support["fill"], blocks, min(FILL_BLOCK_SIZE, words.size), arguments)()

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
        """Take one sample: the time between two events that enclose the launches.

        A kernel that only waits comes first. It lets the host queue everything before the GPU
        begins, so that the sample holds no time in which the GPU waited for the host.
        """
        delay_ns = DELAY_NS_PER_LAUNCH * (1 + len(launches)) * self._delay_factor
        with self.raw:  # for CuPy's own functions, which cannot be told a stream
            self.bind(self._support["delay"], 1, 1, [np.uint64(delay_ns)])()
            self._start.record(self.raw)
            for launch in launches:
                launch()
            self._end.record(self.raw)
            host_was_late = self._start.done
        self._end.synchronize()
        seconds = cupy.cuda.get_elapsed_time(self._start, self._end) / 1000
        if host_was_late:
            self._delay_factor = min(2 * self._delay_factor, MAX_DELAY_FACTOR)
            return Timing(seconds, "the host did not stay ahead of the GPU")
        self._delay_factor = max(1, self._delay_factor - 1)
        return Timing(seconds)
