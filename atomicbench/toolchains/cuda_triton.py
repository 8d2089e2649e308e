"""Triton, for a named architecture, with no driver and no PyTorch."""

import os
import re
import tempfile
import warnings
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from atomicbench.errors import Unsupported
from atomicbench.options.backends import Backend
from atomicbench.results.records import BuildFacts
from atomicbench.toolchains import extras
from atomicbench.toolchains.interface import RECORDED, GpuKernel, Program, Request, own_sources
from atomicbench.toolchains.python_file import (
    build_for_gpu,
    compile_backend,
    function_of,
)
from atomicbench.workload.work import Shape

COMPILES_BLOCK_SIZE = True
WARP = 32
BLOCK_SIZES = [WARP << power for power in range(6)]
_LOOP = (
    "Triton's loop ends for a whole block at once, and a last partial block makes its spare calls "
    "on a spare slot"
)


def in_background(backend: Backend) -> bool:
    return backend.is_built_in


def compiler_facts(backend: Backend) -> BuildFacts:
    return BuildFacts(compiler=extras.release(backend, "triton", "triton"))


def build(request: Request) -> Program:
    if request.block_size not in BLOCK_SIZES:
        raise Unsupported(
            f"a block in Triton is a power of two from 32 to 1024 threads, not {request.block_size}"
        )
    if request.callees:
        raise Unsupported("Triton cannot give each thread an operation of its own")
    if request.shape.shared:
        raise Unsupported("Triton has no atomics on shared memory")
    return build_for_gpu(request, _compile, _inputs)


@cache
def _inputs() -> object:
    settings = re.compile("TRITON_(?!CACHE_DIR)|PTXAS_|DISABLE_|LLVM_")
    set_here = sorted(item for item in os.environ.items() if settings.match(item[0]))
    return own_sources(), extras.files_stamp("triton"), set_here, _is_cuda_12()


def _is_cuda_12() -> bool:
    """Whether the `cuda12` extra is installed, as it must be for a driver before 580."""
    return version("cuda-bindings").startswith("12.")


def _compile(request: Request) -> Program:
    if _is_cuda_12():
        # From sm_90 on, Triton 3.9 takes CUDA 13's ptxas, whose code a CUDA 12 driver cannot load.
        from triton import knobs

        os.environ.setdefault("TRITON_PTXAS_BLACKWELL_PATH", knobs.nvidia.ptxas.path)
    # Its own cache does not notice every function that a kernel is given.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "TRITON_DEFAULT_FP_FUSION")
        os.environ["TRITON_CACHE_DIR"] = folder
        return compile_backend(request.backend, request.shape, partial(_program, request))


def _program(request: Request, shape: Shape) -> Program:
    from triton.compiler import CompilationError

    from atomicbench.toolchains.loops.triton_loop import RETURNS_NOTHING

    function = function_of(request.backend, shape)

    def attempt(returns: bool) -> Program:
        kernels = {e: _kernel(request, shape, e, function, returns) for e in request.entries}
        return Program(kernels, returns, (_LOOP,))

    try:
        try:
            return attempt(shape.op.returns)
        except CompilationError as error:
            if RETURNS_NOTHING not in str(_innermost(error, request.backend.path)):
                raise
        return attempt(returns=False)
    except CompilationError as error:
        raise _innermost(error, request.backend.path) from error


def _innermost(error: Any, path: Path) -> Exception:
    """The cause inside Triton's nested errors, with its line in the backend's file."""
    lines = [line.strip() for line in path.read_text("utf-8", "replace").splitlines()]
    where = ""
    while error:
        if getattr(error, "src", None) and hasattr(error.node, "lineno"):
            quoted = error.src.splitlines()[error.node.lineno - 1].strip()
            if quoted in lines:
                where = f' File "{path.name}", line {lines.index(quoted) + 1}'
        said, error = getattr(error, "error_message", None) or error, error.__cause__
    return TypeError(f"{said}{where}")


def _kernel(request: Request, shape: Shape, entry: str, function: Any, returns: bool) -> GpuKernel:
    import triton
    from triton.backends.compiler import GPUTarget

    from atomicbench.toolchains.loops import triton_loop

    threads = WARP if entry == RECORDED else request.block_size or WARP
    made = triton.compile(
        triton_loop.source(function, returns, shape, entry, threads),
        target=GPUTarget("cuda", int(request.arch.removeprefix("sm_")), WARP),
        options={"num_warps": threads // WARP},
    )
    facts = made.metadata
    if facts.global_scratch_size or facts.profile_scratch_size:
        raise Unsupported("it needs Triton's scratch memory, which only Triton's launcher gives")
    return GpuKernel(
        made.asm["cubin"],
        facts.name,
        request.arch,
        shared=False,
        block_size=threads,
        own_shared_bytes=facts.shared,
        unused_pointers=2,  # to that scratch memory
        ptx=made.asm["ptx"] if request.with_ptx else None,
    )
