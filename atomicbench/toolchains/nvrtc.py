"""CUDA C++ through NVRTC.

CuPy's own cache does not look at included headers, so it would time a stale kernel after an edit.
Building here also means that `inspect` reads the very code that the sweep launches.
"""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from cuda import pathfinder
from cuda.bindings import nvrtc

from atomicbench.cache import cached, stamp
from atomicbench.options.backends import Backend
from atomicbench.results.records import BuildFacts
from atomicbench.toolchains import cxx_common, nvrtc_headers, scenario_kernel
from atomicbench.toolchains.diagnostics import failure
from atomicbench.toolchains.interface import (
    LOOPS,
    GpuKernel,
    Program,
    Request,
    Sources,
    own_sources,
)
from atomicbench.workload.work import Shape

OPTIONS = ("--std=c++17",)
# CuPy flushes subnormal numbers in all that it compiles. Neither NVRTC nor nvcc does by default.
CUPY_OPTIONS = (*OPTIONS, "-ftz=true")
LOOP = LOOPS / "cuda_loop.cuh"


def options_for(backend: Backend) -> tuple[str, ...]:
    """Our own options for it."""
    return CUPY_OPTIONS if backend.build.file == "cupy" else OPTIONS


def options_with(own: Sequence[str], ours: Sequence[str] = OPTIONS) -> list[str]:
    """Our options and then the user's. One of ours is dropped if the user sets it too."""
    given = {_option_name(option) for option in own}
    return [*(option for option in ours if _option_name(option) not in given), *own]


def _option_name(option: str) -> str:
    return option.lstrip("-").partition("=")[0]


def version(options: Sequence[str] = OPTIONS) -> str:
    _status, major, minor = nvrtc.nvrtcVersion()
    return f"NVRTC {major}.{minor} {' '.join(options)}"


def in_background(backend: Backend) -> bool:
    return True


def compiler_facts(backend: Backend) -> BuildFacts:
    return cxx_common.compiler_facts(backend, version(options_for(backend)))


def architectures() -> list[str]:
    return [f"sm_{number}" for number in nvrtc.nvrtcGetSupportedArchs()[1]]


def sources(backend: Backend, arch: str, text: str) -> Sources:
    if backend.has_users_code:  # our own files are known to compile
        cubin_of(text, arch, [*backend.build.arguments, "-w"])
    toolkit = _header_folders() if backend.compared_commit else []
    return nvrtc_headers.reachable(backend, [Path(folder).resolve() for folder in toolkit])


def assembly(backend: Backend, arch: str, text: str) -> str:
    arguments = options_with([*backend.build.arguments, "-w"], options_for(backend))
    return _cubin_and_ptx(text, arch.replace("sm_", "compute_"), arguments, None)[1]


def build(request: Request) -> Program:
    return cxx_common.build_program(request, _compile)


def _compile(request: Request) -> cxx_common.Built:
    backend, own = request.backend, request.backend.build
    text = cxx_common.source(backend, request.shape, LOOP)
    text += scenario_kernel.cxx_source(request.callees)
    arguments = options_with(own.arguments, options_for(backend))
    arguments += line_options(request, own.arguments)
    make = partial(_cubin_and_ptx, text, request.arch, arguments, request.shape)
    if own.is_cacheable and not backend.has_users_code:
        cubin, ptx = cached((text, request.arch, arguments, _inputs()), make)
    else:  # NVRTC cannot list the headers that it read, so no key would cover them
        cubin, ptx = make()
    return built_from(request, cubin, ptx)


def line_options(request: Request, own: Sequence[str]) -> list[str]:
    """The option that puts source lines into the PTX, if it is wanted and not yet given."""
    is_given = {"-lineinfo", "--generate-line-info", "-G", "--device-debug"} & set(own)
    return ["-lineinfo"] if request.with_ptx and not is_given else []


def built_from(request: Request, cubin: bytes, ptx: str) -> cxx_common.Built:
    kept = ptx if request.with_ptx else None
    return cubin, {
        entry: GpuKernel(cubin, entry, request.arch, request.shape.shared, ptx=kept)
        for entry in request.entries
    }


@cache
def _header_folders() -> list[str]:
    return [*filter(None, map(pathfinder.find_nvidia_header_directory, ("cccl", "cudart")))]


@cache
def _inputs() -> object:
    """All that a built-in backend's kernel is made from, beyond its text and the user's options."""
    library = pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path
    return own_sources(), version(), stamp({*_header_folders(), library or ""})


def own_cubin(text: str, arch: str) -> bytes:
    """Compile source that includes none of a user's files, and so can be cached."""
    return cached((text, arch, _inputs()), partial(cubin_of, text, arch))


def cubin_of(text: str, arch: str, own: Sequence[str] = (), instances: Sequence[str] = ()) -> bytes:
    """`instances` name the instances of template kernels to compile, such as `sum<float>`."""
    return _cubin_and_ptx(text, arch, own, None, instances)[0]


def ptx_of(text: str, arch: str, own: Sequence[str] = (), instances: Sequence[str] = ()) -> str:
    return _cubin_and_ptx(text, arch, own, None, instances)[1]


def _cubin_and_ptx(
    text: str, arch: str, own: Sequence[str], shape: Shape | None, instances: Sequence[str] = ()
) -> tuple[bytes, str]:
    text, headers = nvrtc_headers.as_plain_text(text, own)
    options = [f"-arch={arch}", "--device-as-default-execution-space", *options_with(own)]
    options += [f"-I{folder}" for folder in _header_folders()]
    encoded, names, texts = ([*map(_encoded, one)] for one in (options, headers, headers.values()))
    _, program = nvrtc.nvrtcCreateProgram(_encoded(text), b"kernel.cu", len(names), texts, names)
    try:
        for instance in instances:
            nvrtc.nvrtcAddNameExpression(program, instance.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
        if status:
            log = _output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            command = cxx_common.shell_command(["NVRTC", *options], text)
            raise failure(log.rstrip(b"\0").decode(errors="replace"), command, shape, nvrtc=True)
        code = _output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        ptx = _output(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        return code, ptx.rstrip(b"\0").decode(errors="replace")
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _encoded(text: str) -> bytes:
    """Bytes of a path or a comment that were not UTF-8 come back as they were."""
    return text.encode(errors="surrogateescape")


def _output(program: Any, get_size: Any, fill: Any) -> bytes:
    """NVRTC gives each of its outputs by filling a buffer of the size that it names."""
    _status, size = get_size(program)
    buffer: bytes = b" " * size
    fill(program, buffer)
    return buffer
