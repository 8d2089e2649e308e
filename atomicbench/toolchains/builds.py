"""Choosing a backend's toolchain, and building each request once."""

import hashlib
import re
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import cast

from atomicbench.errors import Failure, Unsupported
from atomicbench.listing import host, sass
from atomicbench.listing.flow import Listing
from atomicbench.options.backends import Backend
from atomicbench.results.records import BuildFacts
from atomicbench.toolchains.interface import (
    TIMED,
    GpuKernel,
    HostKernel,
    Kernel,
    Program,
    Request,
    Toolchain,
)

# The first row that fits: the device, the file's suffix, the compiler's name, and the module.
TOOLCHAINS = (
    ("cpu", r"\.py", ".*", "host_numba"),
    ("cpu", ".*", ".*", "host_cxx"),
    ("cuda", r"\.py", ".*", "cuda_numba"),
    ("cuda", ".*", "|nvrtc", "nvrtc"),
    ("cuda", ".*", ".*", "nvcc"),
)
_BUILDERS = ThreadPoolExecutor(2)


def toolchain_for(backend: Backend) -> Toolchain:
    facts = backend.device, backend.path.suffix.lower(), backend.build.compiler or ""
    name = next(row[-1] for row in TOOLCHAINS if all(map(re.fullmatch, row, facts)))
    return cast(Toolchain, import_module(f"atomicbench.toolchains.{name}"))


def describe(backend: Backend) -> BuildFacts:
    digest = hashlib.sha256(backend.path.read_bytes()).hexdigest()[:16]
    return replace(toolchain_for(backend).describe(backend), file=backend.build.file, digest=digest)


def _build(request: Request) -> Program:
    backend, element, op = request.backend, request.shape.element, request.shape.op
    if not op.accepts(element):
        raise Unsupported(f"{op.name} does not take {element.name}")
    try:
        built = toolchain_for(backend).build(request)
    except Failure as failure:
        cuda_words = re.search(r"__device__|\batomic[A-Z]|numba\.cuda", str(failure))
        if cuda_words and backend.device == "cpu":
            raise Failure(f"this is CUDA code, so it needs --device cuda: {failure}") from None
        raise
    if request.shape.used and not built.returns:
        raise Unsupported("it returns nothing, so there is no result to use; drop --result used")
    return built


@cache
def start(request: Request) -> Future[Program] | None:
    """Begin in the background, if the toolchain can. Call `program` before timing anything."""
    return _BUILDERS.submit(_build, request) if toolchain_for(request.backend).THREAD_SAFE else None


@cache
def program(request: Request) -> Program:
    started = start(request)
    return started.result() if started else _build(request)


def listings(kernels: Sequence[Kernel]) -> list[Listing]:
    """Timed kernels of one architecture. Raises `UsageError` if there is no disassembler."""
    on_gpu = [kernel for kernel in kernels if isinstance(kernel, GpuKernel)]
    if not on_gpu:
        return [host.read(k.assembly, TIMED) for k in kernels if isinstance(k, HostKernel)]
    codes = [sass.extract(k.cubin, k.name)._replace(shared=k.request.shape.shared) for k in on_gpu]
    return sass.read(codes, on_gpu[0].request.arch)
