"""Compiling CUDA C++ to a cubin, with the options that CuPy gives a `RawKernel`.

CuPy's own cache does not look at included headers, so it would time a stale kernel after an edit.
Building here also means that `inspect` reads the very code that the sweep launches.
"""

import os
import tempfile
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from cuda import pathfinder
from cuda.bindings import nvrtc

from atomicbench.cache import cached, stamp
from atomicbench.devices.cxx_source import (
    compiler_stamp,
    failure,
    find_compiler,
    run_compiler,
    source,
)
from atomicbench.devices.interface import Shape
from atomicbench.sweep.backends import Backend, Build

OPTIONS = ("--std=c++17", "-ftz=true")
LOOP = Path(__file__).with_name("loop.cuh")


def _options(own: Sequence[str]) -> list[str]:
    """Ours, less those that the user sets: these compilers object to an option given twice."""
    given = {option.lstrip("-").partition("=")[0] for option in own}
    return [*(o for o in OPTIONS if o.lstrip("-").partition("=")[0] not in given), *own]


def describe(compiler: str | None) -> str:
    if compiler in (None, "nvrtc"):
        return "NVRTC {}.{} {}".format(*nvrtc.nvrtcVersion()[1:], " ".join(OPTIONS))
    return f"{find_compiler(compiler)[1]} {' '.join(OPTIONS)}"


def architectures() -> list[str]:
    return [f"sm_{number}" for number in nvrtc.nvrtcGetSupportedArchs()[1]]


@cache
def cubin(backend: Backend, shape: Shape, arch: str) -> bytes:
    """The timed kernel and the ledger kernel."""
    text, build = source(backend, shape, LOOP), backend.build
    if build.compiler not in (None, "nvrtc"):
        return _with_nvcc(build, text, arch, shape)
    make = partial(with_nvrtc, text, arch, build.arguments, shape)
    if not backend.is_built_in or build.include or not build.is_cacheable:
        return make()  # NVRTC cannot list the headers that it read
    return cached((text, arch, build.arguments, _nvrtc_inputs()), make)


def _with_nvcc(build: Build, text: str, arch: str, shape: Shape) -> bytes:
    program, version = find_compiler(build.compiler)
    command = [*program, f"-arch={arch}", *_options(build.arguments)]
    with tempfile.TemporaryDirectory() as folder:
        unit, output = Path(folder, "kernel.cu"), Path(folder, "kernel.cubin")
        unit.write_text(text)

        def make() -> bytes:
            run_compiler([*command, "-cubin", "-o", str(output), str(unit)], shape=shape)
            return output.read_bytes()

        if not build.is_cacheable or any(name.startswith("NVCC_") for name in os.environ):
            return make()  # those variables hold flags, or name the host's compiler
        # The preprocessed text stands for every header, wherever it was included from.
        whole = run_compiler([*command, "-E", str(unit)], shape=shape).replace(folder, "")
        return cached((whole, command, version, compiler_stamp(program)), make)


@cache
def _header_folders() -> list[str]:
    return [*filter(None, map(pathfinder.find_nvidia_header_directory, ("cccl", "cudart")))]


@cache
def _nvrtc_inputs() -> object:
    """All that a built-in backend's kernel is made from, beyond its text and the user's options."""
    here = Path(__file__).parent
    ours = [Path(__file__), *here.rglob("*.cuh"), *here.parent.glob("*.hpp")]
    headers = [path for folder in _header_folders() for path in Path(folder).rglob("*")]
    library = pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path
    return (
        [path.read_bytes() for path in sorted(ours)],
        describe(None),
        stamp([*headers, Path(library or "")]),
    )


def with_nvrtc(text: str, arch: str, own: Sequence[str] = (), shape: Shape | None = None) -> bytes:
    options = [f"-arch={arch}", "--device-as-default-execution-space", *_options(own)]
    encoded = [option.encode() for option in (*options, *(f"-I{f}" for f in _header_folders()))]
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"kernel.cu", 0, [], [])
    try:
        if nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)[0]:
            log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
            nvrtc.nvrtcGetProgramLog(program, log)
            raise failure(log.rstrip(b"\0").decode(errors="replace"), shape)
        code: bytes = b" " * nvrtc.nvrtcGetCUBINSize(program)[1]
        nvrtc.nvrtcGetCUBIN(program, code)
        return code
    finally:
        nvrtc.nvrtcDestroyProgram(program)
