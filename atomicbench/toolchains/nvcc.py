"""CUDA C++ through nvcc, which has the standard headers that NVRTC lacks."""

import os
import tempfile
from pathlib import Path

from atomicbench.cache import cached
from atomicbench.options.backends import Backend
from atomicbench.results.records import BuildFacts
from atomicbench.toolchains import cxx_common
from atomicbench.toolchains.cxx_common import compiler_stamp, find_compiler, run_compiler
from atomicbench.toolchains.interface import GpuKernel, Program, Request
from atomicbench.toolchains.nvrtc import LOOP, OPTIONS, options_with


def in_background(backend: Backend) -> bool:
    return True


def describe(backend: Backend) -> BuildFacts:
    version = find_compiler(backend.build.compiler)[1]
    return cxx_common.describe(backend, f"{version} {' '.join(OPTIONS)}")


def build(request: Request) -> Program:
    return cxx_common.build_program(request, _compile)


def _compile(request: Request) -> cxx_common.Built:
    own, shape = request.backend.build, request.shape
    program, version = find_compiler(own.compiler)
    command = [*program, f"-arch={request.arch}", *options_with(own.arguments)]
    with tempfile.TemporaryDirectory() as folder:
        unit, output = Path(folder, "kernel.cu"), Path(folder, "kernel.cubin")
        unit.write_text(cxx_common.source(request.backend, shape, LOOP))

        def make() -> bytes:
            run_compiler([*command, "-cubin", "-o", str(output), str(unit)], shape=shape)
            return output.read_bytes()

        if not own.is_cacheable or any(name.startswith("NVCC_") for name in os.environ):
            cubin = make()  # those variables hold flags, or name the host's compiler
        else:  # the preprocessed text stands for every header, wherever it was included from
            whole = run_compiler([*command, "-E", str(unit)], shape=shape).replace(folder, "")
            cubin = cached((whole, command, version, compiler_stamp(program)), make)
    target = request.arch, request.shape.shared
    return cubin, {entry: GpuKernel(cubin, entry, *target) for entry in request.entries}
