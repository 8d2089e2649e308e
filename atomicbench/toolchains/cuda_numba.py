"""Python backends on a GPU: `cuda.jit` itself, for a named architecture and with no driver."""

import os
from functools import cache, partial
from importlib.metadata import packages_distributions, version
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from atomicbench.cache import cached, stamp
from atomicbench.options.backends import Backend
from atomicbench.results.records import BuildFacts
from atomicbench.toolchains import helper_process
from atomicbench.toolchains.interface import GpuKernel, Program, Request
from atomicbench.toolchains.python_file import compile_backend, imported_files, numba_inputs
from atomicbench.workload.work import Shape

# numba-cuda 0.30 still names this alias, which NumPy 2.5 removed, and fails at its first compile.
if "row_stack" not in vars(np):
    vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)


def in_background(backend: Backend) -> bool:
    return backend.is_built_in


def describe(backend: Backend) -> BuildFacts:
    """The distribution that `numba.cuda` really comes from."""
    from numba import cuda

    top = next(part for part in reversed(cuda.__file__.split("/")) if part.startswith("numba_"))
    name = packages_distributions().get(top, ["numba-cuda"])[0]
    return BuildFacts(compiler=f"{name} {version(name)}")


def as_numba_array(address: int, size: int, itemsize: int) -> tuple[int, ...]:
    """Its owner twice, which a kernel ignores, then count, item size, data, shape and stride."""
    return 0, 0, size, itemsize, address, size, itemsize


def sources(backend: Backend, arch: str) -> list[Path]:
    return helper_process.call_once(imported_files, backend)


def build(request: Request) -> Program:
    backend = request.backend
    if not backend.is_built_in:  # we cannot know what a user's file imports, or does on import
        return _compile(request)
    key = backend.path.name, request.shape, request.arch, request.entries, _inputs()
    return cached(key, partial(helper_process.call, _compile, request))


@cache
def _inputs() -> object:
    """numba-cuda's files count wherever they are, since an edit leaves its version as it was."""
    from cuda import core, pathfinder
    from numba import cuda

    folders = (Path(name).parent for name in (cuda.__file__, core.__file__))
    files = [path for folder in folders for path in folder.rglob("*") if path.suffix != ".pyc"]
    libraries = (pathfinder.load_nvidia_dynamic_lib(name) for name in ("nvvm", "nvJitLink"))
    files += [Path(library.abs_path or "") for library in libraries]
    settings = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
    return numba_inputs(), stamp(path for path in files if not path.is_dir()), settings


def _compile(request: Request) -> Program:
    from numba import cuda

    from atomicbench.toolchains.loops import cuda_loop
    from atomicbench.toolchains.loops.numba_step import Step

    def kernels(shape: Shape) -> Program:
        found, step = {}, Step(cuda_loop.TARGET, request.backend, shape)
        for entry in request.entries:
            loop, signature = cuda_loop.make_kernel(step, shape, entry)
            kernel = cuda.jit(signature)(loop).overloads[signature.args]
            cubin = bytes(kernel.library.get_cubin().code)
            found[entry] = GpuKernel(
                cubin, kernel.entry_name, request.arch, shape.shared, as_numba_array
            )
        return Program(found, step.returns)

    capability = divmod(int(request.arch.removeprefix("sm_")), 10)
    device = SimpleNamespace(compute_capability=capability)
    specific = (*capability, "a" * (capability[0] >= 9))
    with (  # the places where it asks the driver what GPU there is, or loads the kernel onto it
        patch("numba.cuda.dispatcher.get_current_device", lambda: device),
        patch("numba.cuda.codegen.CUDACodeLibrary._ensure_cc", lambda _, cc: cc or specific),
        patch("numba.cuda.dispatcher._Kernel.bind", lambda _: None),
    ):
        return compile_backend(request.backend, request.shape, kernels)
