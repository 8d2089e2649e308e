"""numba-cuda-mlir: its `cuda.jit` with the default options, and with no driver."""

import os
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

from atomicbench.options.backends import Backend
from atomicbench.results.records import BuildFacts
from atomicbench.toolchains import extras
from atomicbench.toolchains.cuda_numba import nvvm_inputs
from atomicbench.toolchains.interface import GpuKernel, Program, Request, own_sources
from atomicbench.toolchains.python_file import build_for_gpu, compile_backend
from atomicbench.workload.work import Shape


def in_background(backend: Backend) -> bool:
    return backend.is_built_in


def compiler_facts(backend: Backend) -> BuildFacts:
    return BuildFacts(compiler=extras.release(backend, "numba-cuda-mlir", "mlir"))


def as_memref(address: int, size: int, itemsize: int) -> tuple[int, ...]:
    """An array as kernel arguments: its allocation, data, offset, size and stride in elements."""
    return address, address, 0, size, 1


def build(request: Request) -> Program:
    return build_for_gpu(request, _compile, _inputs)


@cache
def _inputs() -> object:
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    return own_sources(), extras.files_stamp("numba_cuda_mlir"), nvvm_inputs(), settings


def _compile(request: Request) -> Program:
    from numba_cuda_mlir import compiler, cuda

    from atomicbench.toolchains.loops import cuda_loop, cuda_scenario, mlir_parts
    from atomicbench.toolchains.loops.numba_step import Step

    def kernels(shape: Shape) -> Program:
        found, step = {}, Step(mlir_parts.TARGET, request.backend, shape)
        for entry in request.entries:
            if request.callees:
                loop, signature = cuda_scenario.make_kernel(
                    cuda, mlir_parts.TARGET, mlir_parts.threadfence, request
                )
            else:
                loop, signature = cuda_loop.make_kernel(cuda, step, shape, entry)
            made = compiler.compile_result(loop, signature).metadata
            found[entry] = GpuKernel(
                bytes(made["cubin"]),
                made["func_name"],
                request.arch,
                shape.shared,
                as_memref,
                ptx=made["ptx"] if request.with_ptx else None,
            )
        return Program(found, step.returns)

    capability = divmod(int(request.arch.removeprefix("sm_")), 10)
    context = SimpleNamespace(device=SimpleNamespace(compute_capability=capability))
    # It asks the driver what GPU there is, even when it is told.
    with patch("numba_cuda_mlir.numba_cuda.cudadrv.devices.get_context", lambda: context):
        return compile_backend(request.backend, request.shape, kernels)
