"""CUDA C++ through nvcc, which has the standard headers that NVRTC lacks."""

import os
import tempfile
from pathlib import Path

from atomicbench.cache import cached
from atomicbench.errors import Failure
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


def _command(backend: Backend, arch: str) -> list[str]:
    program = find_compiler(backend.build.compiler)[0]
    return [*program, f"-arch={arch}", *options_with(backend.build.arguments)]


def sources(backend: Backend, arch: str) -> list[Path]:
    return cxx_common.headers(_command(backend, arch), backend, "cu")


def build(request: Request) -> Program:
    return cxx_common.build_program(request, _compile)


def _compile(request: Request) -> cxx_common.Built:
    own, shape = request.backend.build, request.shape
    program, version = find_compiler(own.compiler)
    command = _command(request.backend, request.arch)
    text = cxx_common.source(request.backend, shape, LOOP)
    with tempfile.TemporaryDirectory() as folder:
        unit, output = Path(folder, "kernel.cu"), Path(folder, "kernel.cubin")
        unit.write_text(text)

        def run(*more: str) -> str:
            try:
                return run_compiler([*command, *more, str(unit)], shape=shape)
            except Failure as failure:  # the folder will be gone
                log = failure.log.replace(f"{folder}/", "")
                failure.log = f"cat >kernel.cu <<'END'\n{text}END\n{log}"
                raise

        def make() -> bytes:
            run("-cubin", "-o", str(output))
            return output.read_bytes()

        if not own.is_cacheable or any(name.startswith("NVCC_") for name in os.environ):
            cubin = make()  # those variables hold flags, or name the host's compiler
        else:  # the preprocessed text stands for every header, wherever it was included from
            key = run("-E").replace(folder, ""), command, version, compiler_stamp(program)
            cubin = cached(cxx_common.without_worker_folder(key), make)
    target = request.arch, request.shape.shared
    return cubin, {entry: GpuKernel(cubin, entry, *target) for entry in request.entries}
