"""Compiling kernels for the host, and reading them."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path

from atomicbench.devices.cpu import cxx_build, native
from atomicbench.devices.cxx_source import source
from atomicbench.devices.interface import TIMED, Shape
from atomicbench.errors import Failure
from atomicbench.listing import host
from atomicbench.listing.analysis import Listing
from atomicbench.sweep.backends import Backend

LOOP = Path(__file__).with_name("loop.hpp")
STEP = Path(__file__).parents[1] / "step.hpp"  # the loop includes this, and it nothing
_BUILDERS = ThreadPoolExecutor(2)


@contextmanager
def _noticing_cuda() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        if re.search(r"__device__|\batomic[A-Z]|numba\.cuda", str(failure)):
            raise Failure(f"this is CUDA code, so it needs --device cuda: {failure}") from None
        raise


@cache
def cxx_code(backend: Backend, shape: Shape) -> Future[native.NativeCode]:
    """The timed kernel and the ledger kernel. The compiler is a process, so Numba need not wait."""
    text, build = source(backend, shape, LOOP), backend.build
    alone = backend.is_built_in and "#include" not in backend.path.read_text()
    headers = [backend.path, LOOP, STEP] if alone else None

    @_noticing_cuda()
    def make() -> native.NativeCode:
        return cxx_build.build(
            text, build.compiler, build.arguments, shape, build.is_cacheable, headers
        )

    return _BUILDERS.submit(make)


@cache
def numba_code(backend: Backend, shape: Shape, with_ledger: bool) -> native.NativeCode:
    @_noticing_cuda()
    def build() -> native.NativeCode:
        from atomicbench.devices.cpu import numba_link, numba_loop

        return numba_link.link(numba_loop.functions(backend, shape, with_ledger))

    if not backend.is_built_in:
        return build()
    return native.cached_numba_code((backend.path.name, shape, with_ledger), build)


class CpuReader:
    def compilers(self, backends: Sequence[Backend]) -> dict[str, str]:
        numba = f"numba {version('numba')}, llvmlite {version('llvmlite')}"
        return {
            backend.label: numba
            if backend.is_python
            else cxx_build.describe(backend.build.compiler)
            for backend in backends
        }

    def code(self, backend: Backend, shape: Shape) -> str:
        if backend.is_python:
            return numba_code(backend, shape, False).assembly
        return cxx_code(backend, shape).result().assembly

    def listings(self, codes: Sequence[str]) -> list[Listing]:
        return [host.read(assembly, TIMED) for assembly in codes]
