"""The driver and the packages, and what to do when a GPU is there but cannot be used."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from atomicbench.errors import UsageError, one_line

_NO_DEVICE, _STUB_LIBRARY = 100, 34  # what cuInit returns
_CAPABILITY = 75, 76  # the attributes for its two parts


class Driver(NamedTuple):
    gpus: int
    cuda: int  # the newest CUDA that it supports, as 13000 for 13.0
    capabilities: Sequence[int] = ()  # of each GPU, as 75 for 7.5

    def newest_extra(self, index: int) -> int:
        """CUDA 13 needs driver 580, and has dropped the architectures before sm_75."""
        too_old = 0 < self.cuda < 13000 or any(c < 75 for c in self.capabilities[index:][:1])
        return 12 if too_old else 13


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

    def capability(index: int) -> int:
        device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        library.cuDeviceGet(ctypes.byref(device), index)
        for part, attribute in zip((major, minor), _CAPABILITY, strict=True):
            library.cuDeviceGetAttribute(ctypes.byref(part), attribute, device)
        return 10 * major.value + minor.value

    return Driver(count.value, version.value, [*map(capability, range(count.value))])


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
    """An import proves nothing, so whatever fails in here is blamed on the installation."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"the GPU packages do not work ({one_line(error)}); in a new environment, "
            f"run {install_command(index)}, or add --device cpu"
        ) from None


def require_matching_cupy(driver: Driver, index: int) -> None:
    names = {str(package.metadata["Name"]).lower().replace("_", "-") for package in distributions()}
    wheels = sorted(name for name in names if name.startswith("cupy-cuda"))
    if len(wheels) > 1 or (wheels == ["cupy-cuda13x"] and driver.newest_extra(index) < 13):
        raise UsageError(
            f"this GPU (sm_{driver.capabilities[index]}) and driver (CUDA {driver.cuda // 1000}) "
            f"cannot use {' with '.join(wheels)}; in a new environment, "
            f"run {install_command(index)}"
        )
