"""Compiling kernels for a GPU architecture, and reading them. This needs no GPU."""

from collections.abc import Sequence
from importlib.metadata import packages_distributions, version

from atomicbench.devices.cuda import cxx_build
from atomicbench.devices.interface import TIMED, Shape
from atomicbench.listing import sass
from atomicbench.listing.analysis import Listing
from atomicbench.sweep.backends import Backend


def _numba_distribution() -> str:
    """The distribution that `numba.cuda` really comes from."""
    from numba import cuda

    top = next(part for part in reversed(cuda.__file__.split("/")) if part.startswith("numba_"))
    name = packages_distributions().get(top, ["numba-cuda"])[0]
    return f"{name} {version(name)}"


class CudaReader:
    def __init__(self, arch: str) -> None:
        self.arch = arch

    def compilers(self, backends: Sequence[Backend]) -> dict[str, str]:
        return {
            backend.label: _numba_distribution()
            if backend.is_python
            else cxx_build.describe(backend.build.compiler)
            for backend in backends
        }

    def code(self, backend: Backend, shape: Shape) -> sass.Code:
        if backend.is_python:
            from atomicbench.devices.cuda import numba_build

            return sass.extract(numba_build.cubin(backend, shape, self.arch))
        return sass.extract(cxx_build.cubin(backend, shape, self.arch), TIMED)

    def listings(self, codes: Sequence[sass.Code]) -> list[Listing]:
        return sass.read(codes, self.arch)
