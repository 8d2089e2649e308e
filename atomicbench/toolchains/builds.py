"""Choosing a backend's toolchain, and building each request once."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib import import_module
from typing import cast

from atomicbench.errors import Failure, Unsupported
from atomicbench.listing import host, sass
from atomicbench.listing.flow import Listing
from atomicbench.options.backends import Backend
from atomicbench.toolchains.interface import (
    TIMED,
    GpuKernel,
    HostKernel,
    Kernel,
    Program,
    Request,
    Toolchain,
)
from atomicbench.workload.work import Shape

# The first row that fits: the device, the file's language, the compiler's name, and the module.
TOOLCHAINS = (
    ("cpu", "numba", ".*", "host_numba"),
    ("cpu", ".*", ".*", "host_cxx"),
    ("cuda", "numba", ".*", "cuda_numba"),
    ("cuda", "numba_cuda_mlir", ".*", "cuda_mlir"),
    ("cuda", "triton", ".*", "cuda_triton"),
    ("cuda", ".*", "|nvrtc", "nvrtc"),
    ("cuda", ".*", ".*", "nvcc"),
)
MAX_BUILDERS = 8  # each may hold a compiler of several hundred megabytes
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
_BUILDERS = ThreadPoolExecutor(min(_CORES or 1, MAX_BUILDERS))


def toolchain_for(backend: Backend) -> Toolchain:
    facts = backend.device, backend.language, backend.build.compiler or ""
    name = next(row[-1] for row in TOOLCHAINS if all(map(re.fullmatch, row, facts)))
    return cast(Toolchain, import_module(f"atomicbench.toolchains.{name}"))


def request_for(
    backend: Backend, shape: Shape, arch: str, entries: tuple[str, ...], block_size: int
) -> Request:
    """Block sizes share one build, unless the toolchain compiles them in."""
    compiled_in = getattr(toolchain_for(backend), "COMPILES_BLOCK_SIZE", False)
    return Request(backend, shape, arch, entries, block_size if compiled_in else None)


def _build(request: Request) -> Program:
    backend, shape = request.backend, request.shape
    for axis in ("order", "scope"):
        if getattr(shape, axis) and axis not in backend.takes:
            raise Unsupported(f"its file lacks the comment 'atomicbench: takes {axis}'")
    try:
        built = toolchain_for(backend).build(request)
    except Failure as failure:
        said = [str(failure), *failure.diagnostics]
        said = [*map(backend.past.named, said)] if backend.past else said
        if backend.device == "cpu" and re.search(r"__device__|\batomic[A-Z]|numba\.cuda", said[0]):
            said[0] = f"this is CUDA code, so it needs --device cuda: {said[0]}"
        raise type(failure)(said[0]).of_build(said[1:], failure.log) from None
    if shape.consumes and not built.returns:
        cure = "return the old value" if shape.op.only_reads else "drop --result used"
        raise Unsupported(f"it returns nothing, so there is no result to use; {cure}")
    return built


@cache
def _built(request: Request) -> Program | Failure:
    try:
        return _build(request)
    except Failure as failure:
        return failure


@cache
def start(request: Request) -> Future[Program | Failure] | None:
    """Begin in the background, if the toolchain can. Call `program` before timing anything."""
    in_background = toolchain_for(request.backend).in_background(request.backend)
    return _BUILDERS.submit(_built, request) if in_background else None


def program(request: Request) -> Program:
    started = start(request)
    built = started.result() if started else _built(request)
    if isinstance(built, Failure):
        raise built
    return built


def listings(kernels: Sequence[Kernel]) -> list[Listing]:
    """Timed kernels of one architecture. Raises `UsageError` if there is no disassembler."""
    on_gpu = [kernel for kernel in kernels if isinstance(kernel, GpuKernel)]
    if not on_gpu:
        return [host.read(k.assembly, TIMED) for k in kernels if isinstance(k, HostKernel)]
    codes = [sass.extract(k.cubin, k.name)._replace(shared=k.shared) for k in on_gpu]
    return sass.read(codes, on_gpu[0].arch)
