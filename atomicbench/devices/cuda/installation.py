"""The driver and the packages, and what to do when a GPU is there but cannot be used."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from atomicbench import files
from atomicbench.errors import UsageError, one_line

_NO_DEVICE, _STUB_LIBRARY = 100, 34  # what cuInit returns
_OUT_OF_MEMORY, _DEVICE_UNAVAILABLE = 2, 46  # in the driver's errors and the runtime's alike
_COMPUTE_MODE, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 20, 75, 76  # numbers of attributes


class Driver(NamedTuple):
    """What the driver says without a context, and so without taking a GPU."""

    gpus: int
    cuda: int  # the newest CUDA that it supports, as 13000 for 13.0
    capabilities: Sequence[int] = ()  # of each GPU, as 75 for 7.5

    def newest_extra(self, index: int) -> int:
        """12 or 13. CUDA 13 needs driver 580, and has dropped the GPUs before sm_75."""
        driver_is_old = 0 < self.cuda < 13000
        gpu_is_old = index < len(self.capabilities) and self.capabilities[index] < 75
        return 12 if driver_is_old or gpu_is_old else 13


def gpu_attribute(number: int, index: int = 0) -> int:
    """A `CUdevice_attribute` of a GPU that `find_driver` has counted. This makes no context."""
    library, device, value = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
    library.cuDeviceGet(ctypes.byref(device), index)
    library.cuDeviceGetAttribute(ctypes.byref(value), number, device)
    return value.value


def is_exclusive(index: int = 0) -> bool:
    """Whether only one process at a time may use this GPU."""
    return gpu_attribute(_COMPUTE_MODE, index) != 0


@cache
def find_driver() -> Driver:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        if Path("/dev/nvidiactl").exists():
            raise UsageError(
                "there is an NVIDIA GPU but no libcuda.so.1; install the driver's libraries, "
                "or add --device cpu"
            ) from None
        return Driver(0, 0)
    count, version = ctypes.c_int(), ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    status = library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count))
    if status not in (0, _NO_DEVICE, _STUB_LIBRARY):
        raise UsageError(
            f"the NVIDIA driver does not start (CUDA error {status}); see what `nvidia-smi` says, "
            "or add --device cpu"
        )
    capabilities = [
        10 * gpu_attribute(_CAPABILITY_MAJOR, index) + gpu_attribute(_CAPABILITY_MINOR, index)
        for index in range(count.value)
    ]
    return Driver(count.value, version.value, capabilities)


def install_command(index: int = 0) -> str:
    extra = 13
    with suppress(UsageError):  # `inspect` needs no driver
        extra = find_driver().newest_extra(index)
    return f'`pip install ".[cuda{extra}]"` in the atomicbench checkout'


def require_gpu_packages(index: int = 0) -> None:
    missing = [name for name in ("cupy", "numba_cuda") if not find_spec(name)]
    if missing:
        raise UsageError(
            f"the GPU packages are not installed ({', '.join(missing)}); "
            f"run {install_command(index)}, or add --device cpu"
        )


@contextmanager
def gpu_set_up(index: int = 0) -> Iterator[None]:
    """Turn any error of the first compile or launch into its cause and its cure."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        files.require_temporary_room(error)
        status = getattr(error, "status", None)  # CuPy's errors have CUDA's
        cure = "see what `nvidia-smi` lists, and wait or choose another GPU with --device"
        if status == _DEVICE_UNAVAILABLE:
            raise UsageError(
                f"cuda:{index} is busy, or its compute mode admits no further process; {cure}"
            ) from None
        if status == _OUT_OF_MEMORY or isinstance(error, MemoryError):
            raise UsageError(f"cuda:{index} is out of memory; {cure}") from None
        raise UsageError(
            f"the GPU packages do not work ({one_line(error)}); in a new environment, "
            f"run {install_command(index)}, or add --device cpu"
        ) from None


def require_matching_cupy(driver: Driver, index: int) -> None:
    """Refuse two CuPy wheels at once, or one for a CUDA that is too new for this GPU."""
    names = {str(package.metadata["Name"]).lower().replace("_", "-") for package in distributions()}
    wheels = sorted(name for name in names if name.startswith("cupy-cuda"))
    if len(wheels) > 1 or (wheels == ["cupy-cuda13x"] and driver.newest_extra(index) < 13):
        raise UsageError(
            f"this GPU (sm_{driver.capabilities[index]}) and driver (CUDA {driver.cuda // 1000}) "
            f"cannot use {' with '.join(wheels)}; in a new environment, "
            f"run {install_command(index)}"
        )
