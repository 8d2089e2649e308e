"""Python backends on a GPU: `cuda.jit` itself, for a named architecture and with no driver."""

from importlib.metadata import packages_distributions, version
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from atomicbench.options.backends import Backend
from atomicbench.results.records import BuildFacts
from atomicbench.toolchains.interface import GpuKernel, Program, Request
from atomicbench.toolchains.python_file import compile_backend
from atomicbench.workload.work import Shape

THREAD_SAFE = False

# numba-cuda 0.30 still names this alias, which NumPy 2.5 removed, and fails at its first compile.
if "row_stack" not in vars(np):
    vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)


def describe(backend: Backend) -> BuildFacts:
    """The distribution that `numba.cuda` really comes from."""
    from numba import cuda

    top = next(part for part in reversed(cuda.__file__.split("/")) if part.startswith("numba_"))
    name = packages_distributions().get(top, ["numba-cuda"])[0]
    return BuildFacts(compiler=f"{name} {version(name)}")


def as_numba_array(address: int, size: int, itemsize: int) -> tuple[int, ...]:
    """Its owner twice, which a kernel ignores, then count, item size, data, shape and stride."""
    return 0, 0, size, itemsize, address, size, itemsize


def build(request: Request) -> Program:
    from numba import cuda

    from atomicbench.toolchains.loops import cuda_loop
    from atomicbench.toolchains.loops.numba_step import Step

    def kernels(shape: Shape) -> Program:
        found, step = {}, Step(cuda_loop.TARGET, request.backend, shape)
        for entry in request.entries:
            loop, signature = cuda_loop.make_kernel(step, shape, entry)
            kernel = cuda.jit(signature)(loop).overloads[signature.args]
            cubin = bytes(kernel.library.get_cubin().code)
            found[entry] = GpuKernel(cubin, kernel.entry_name, request, as_numba_array)
        return Program(found, step.returns)

    capability = divmod(int(request.arch.removeprefix("sm_")), 10)
    device = SimpleNamespace(compute_capability=capability)
    with (  # the places where it asks the driver what GPU there is, or loads the kernel onto it
        patch("numba.cuda.dispatcher.get_current_device", lambda: device),
        patch("numba.cuda.codegen.devices.get_context", lambda: SimpleNamespace(device=device)),
        patch("numba.cuda.dispatcher._Kernel.bind", lambda _: None),
    ):
        return compile_backend(request.backend, request.shape, kernels)
