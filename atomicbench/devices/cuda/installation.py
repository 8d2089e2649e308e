"""The driver and the packages, and what to do when a GPU is there but cannot be used."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from atomicbench.errors import UsageError, one_line

_NO_DEVICE, _STUB_LIBRARY = 100, 34  # what cuInit returns


class Driver(NamedTuple):
    gpus: int
    cuda: int  # the newest CUDA that it supports, as 13000 for 13.0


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
    return Driver(count.value, version.value)


def install_command(cuda: int = 13000) -> str:
    return f'`pip install ".[cuda{12 if 0 < cuda < 13000 else 13}]"` in the atomicbench checkout'


def require_gpu_packages(cuda: int = 13000) -> None:
    missing = [name for name in ("cupy", "numba_cuda") if not find_spec(name)]
    if missing:
        raise UsageError(
            f"the GPU packages are not installed ({', '.join(missing)}); "
            f"run {install_command(cuda)}, or add --device cpu"
        )


@contextmanager
def gpu_set_up(cuda: int = 13000) -> Iterator[None]:
    """An import proves nothing, so whatever fails in here is blamed on the installation."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"the GPU packages do not work ({one_line(error)}); in a new environment, "
            f"run {install_command(cuda)}, or add --device cpu"
        ) from None


def require_matching_cupy(driver: Driver) -> None:
    names = {str(package.metadata["Name"]).lower().replace("_", "-") for package in distributions()}
    wheels = sorted(name for name in names if name.startswith("cupy-cuda"))
    if len(wheels) > 1 or (wheels == ["cupy-cuda13x"] and driver.cuda < 13000):
        raise UsageError(
            f"this driver (CUDA {driver.cuda // 1000}) cannot use {' with '.join(wheels)}; in a "
            f"new environment, run {install_command(driver.cuda)}"
        )
