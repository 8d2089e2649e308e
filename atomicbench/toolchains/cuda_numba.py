"""numba-cuda: `cuda.jit` itself, for a named architecture and with no driver."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

from atomicbench.cache import stamp
from atomicbench.options.backends import Backend
from atomicbench.results.records import BuildFacts
from atomicbench.toolchains import extras
from atomicbench.toolchains.interface import GpuKernel, Program, Request
from atomicbench.toolchains.python_file import (
    build_for_gpu,
    compile_backend,
    generated,
    numba_inputs,
)
from atomicbench.workload.work import Shape

RETURNS_FIRST_LOAD = "it returns the first value that it loaded, a known fault of Numba's"

# numba-cuda 0.30 still names this alias, which NumPy 2.5 removed, and fails at its first compile.
if "row_stack" not in vars(np):
    vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)


def in_background(backend: Backend) -> bool:
    return backend.is_built_in


def compiler_facts(backend: Backend) -> BuildFacts:
    return BuildFacts(compiler=release())


def release() -> str:
    return f"numba-cuda {version('numba-cuda')}"


def as_numba_array(address: int, size: int, itemsize: int) -> tuple[int, ...]:
    """The kernel arguments that stand for an array in Numba.

    They are two owners, which a kernel ignores, then its count, item size, data, shape and stride.
    """
    return 0, 0, size, itemsize, address, size, itemsize


def build(request: Request) -> Program:
    return build_for_gpu(request, _compile, _inputs)


@cache
def _inputs() -> object:
    return numba_inputs(), extras.files_stamp("numba_cuda"), nvvm_inputs()


def nvvm_inputs() -> object:
    """For a cache key: the NVIDIA libraries that both Numbas compile with."""
    from cuda import pathfinder

    libraries = (pathfinder.load_nvidia_dynamic_lib(name) for name in ("nvvm", "nvJitLink"))
    settings = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
    paths = (library.abs_path or "" for library in libraries)
    return extras.files_stamp("cuda.core"), stamp(paths), settings


def _compile(request: Request) -> Program:
    from numba import cuda, types
    from numba.cuda.extending import intrinsic
    from numba.cuda.types import bfloat16

    from atomicbench.toolchains.loops import cuda_loop, cuda_scenario, llvm_parts
    from atomicbench.toolchains.loops.numba_step import Step, Target

    parts = partial(llvm_parts.parts, llvm_parts.Llvm(intrinsic, llvm_parts.volatile_load))
    halves = {"float16": types.float16, "bfloat16": bfloat16}
    target = Target(types, cuda.jit(device=True, inline="always"), parts, halves)
    fence = target.inline(lambda: cuda.threadfence())

    def kernels(shape: Shape) -> Program:
        found, step, unreliable = {}, Step(target, request.backend, shape), None
        for entry in request.entries:
            if request.callees:
                loop, signature = cuda_scenario.make_kernel(cuda, target, fence, request)
            else:
                loop, signature = cuda_loop.make_kernel(cuda, step, shape, entry)
            compiled = _compiled(loop, signature)
            found[entry] = _kernel(compiled, request.arch, shape.shared, request.with_ptx)
            if shape.op.name in ("min", "max") and _calls_float_min_or_max(compiled):
                unreliable = RETURNS_FIRST_LOAD
        return Program(found, step.returns, unreliable=unreliable)

    with offline(request.arch):
        return compile_backend(request.backend, request.shape, kernels)


def build_text(
    text: str, names: dict[str, Any], takes: Mapping[str, tuple[Sequence[str], int]], arch: str
) -> dict[str, GpuKernel]:
    """Compile the kernels that our own Python `text` defines, when it is run among `names`.

    `takes` gives each kernel's arguments: the element type of each array, then a number of uint32.
    """
    from numba import types

    with offline(arch):
        defined = generated(text, names)
        found = {}
        for name, (elements, integers) in takes.items():
            arguments = [getattr(types, element)[::1] for element in elements]
            arguments += [types.uint32 for _ in range(integers)]
            compiled = _compiled(defined[name].py_func, types.void(*arguments))
            found[name] = _kernel(compiled, arch, shared=False)
        return found


def _compiled(function: Any, signature: Any) -> Any:
    from numba import cuda

    return cuda.jit(signature)(function).overloads[signature.args]


def _calls_float_min_or_max(kernel: Any) -> bool:
    """Whether it uses the loop that Numba has for `cuda.atomic.min` and `max` on floats.

    A call whose operand is the constant NaN only loads the slot, so it does not count.
    """
    text, nan = kernel.library.get_llvm_str(), "0x7ff8000000000000"
    nans = {nan, *re.findall(rf"(%\S+) = fptrunc double {nan}", text)}
    calls = re.findall(r"call .*___numba_atomic_(?:float|double)_(?:nan)?m.* (\S+)\)", text)
    return not nans.issuperset(calls)


def _kernel(kernel: Any, arch: str, shared: bool, with_ptx: bool = False) -> GpuKernel:
    cubin = bytes(kernel.library.get_cubin().code)
    ptx = kernel.library.get_lto_ptx() if with_ptx else None
    return GpuKernel(cubin, kernel.entry_name, arch, shared, as_numba_array, ptx=ptx)


@contextmanager
def offline(arch: str) -> Iterator[None]:
    """Within this, Numba compiles for `arch` and needs no driver."""
    major, minor = divmod(int(arch.removeprefix("sm_")), 10)
    device = SimpleNamespace(compute_capability=(major, minor))
    specific = major, minor, "a" if major >= 9 else ""  # as Numba chooses for a real GPU
    with (  # the places where it asks the driver what GPU there is, or loads the kernel onto it
        patch("numba.cuda.dispatcher.get_current_device", lambda: device),
        patch("numba.cuda.codegen.CUDACodeLibrary._ensure_cc", lambda _, cc: cc or specific),
        patch("numba.cuda.dispatcher._Kernel.bind", lambda _: None),
    ):
        yield
