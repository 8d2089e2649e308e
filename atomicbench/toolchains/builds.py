"""Choosing a backend's toolchain, and building each request once."""

import os
import re
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import cast

from atomicbench.errors import Failure, Unsupported
from atomicbench.options.backends import Backend
from atomicbench.toolchains import cxx_common, helper_process, python_file, python_imports
from atomicbench.toolchains.diagnostics import Misfit
from atomicbench.toolchains.interface import (
    Program,
    Request,
    Sources,
    Toolchain,
)
from atomicbench.workload.elements import DEFAULT_TYPES, ELEMENTS
from atomicbench.workload.work import Shape

# The module that builds a Python file, by the device and by the package that the file imports.
PYTHON_TOOLCHAINS = {
    ("cpu", "numba"): "host_numba",
    ("cuda", "numba"): "cuda_numba",
    ("cuda", "numba_cuda_mlir"): "cuda_mlir",
    ("cuda", "triton"): "cuda_triton",
}
MAX_BUILDERS = 8  # each may hold a compiler of several hundred megabytes
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
_BUILDERS = ThreadPoolExecutor(min(_CORES or 1, MAX_BUILDERS))
_CUDA_CODE = re.compile(r"__device__|\batomic[A-Z]|numba\.cuda")


class ReturnsNothing(Unsupported):
    """The function is there, but has no result for a kernel that uses one."""


def toolchain_for(backend: Backend) -> Toolchain:
    if backend.language != "c++":
        name = PYTHON_TOOLCHAINS[backend.device, backend.language]
    elif backend.device == "cpu":
        name = "host_cxx"
    else:
        name = "nvrtc" if backend.build.compiler in (None, "nvrtc") else "nvcc"
    return cast(Toolchain, import_module(f"atomicbench.toolchains.{name}"))


def request_for(
    backend: Backend, shape: Shape, arch: str, entries: tuple[str, ...], block_size: int
) -> Request:
    """Make a request. It has the block size only where that needs a build of its own."""
    compiled_in = getattr(toolchain_for(backend), "COMPILES_BLOCK_SIZE", False)
    return Request(backend, shape, arch, entries, block_size if compiled_in else None)


def give_up(backend: Backend, failure: Failure) -> None:
    """From now on, every build of this backend fails in this way without being tried."""
    backend.state.given_up = failure.detached()


def note_lacking(backend: Backend, arch: str, asked: Sequence[Shape], offered: set[Shape]) -> None:
    """Keep what a survey did not find, so that no case needs a compile to find that again."""
    # A survey goes without the halves' headers, and a Python file says more exactly why.
    if backend.language == "c++":
        whole = {_overload(arch, shape) for shape in asked if not shape.element.is_half}
        backend.state.lacks |= whole - {_overload(arch, shape) for shape in offered}


def _overload(arch: str, shape: Shape) -> object:
    """All that decides whether a C++ file has the function, under either C name of the element."""
    return arch, shape.op.name, shape.element.name, shape.order, shape.scope


def _build(request: Request) -> Program:
    backend, shape = request.backend, request.shape
    if backend.state.given_up:
        raise backend.state.given_up.detached()
    if axis := _axis_not_taken(request):
        raise Unsupported(f"its file lacks the comment 'atomicbench: takes {axis}'")
    if _overload(request.arch, shape) in backend.state.lacks:
        raise Unsupported.for_type(shape.op.function, shape.element.name)
    try:
        if backend.language == "c++" and backend.has_users_code:
            # A file that cannot compile at all fails here, once for all of its cases.
            compile_text(backend, request.arch, cxx_common.preamble(backend, shape))
        built = toolchain_for(backend).build(request)
    except Failure as failure:
        raise _reworded(failure, backend) from None
    if shape.consumes and not built.returns:
        cure = "return the old value" if shape.op.only_reads else "drop --result used"
        raise ReturnsNothing(f"it returns nothing, so there is no result to use; {cure}")
    return built


def _axis_not_taken(request: Request) -> str | None:
    asked = [axis for axis in ("order", "scope") if getattr(request.shape, axis)]
    return next((axis for axis in asked if axis not in request.backend.takes), None)


def _reworded(failure: Failure, backend: Backend) -> Failure:
    """With a commit's files named as git names them, and the cure for CUDA code on the CPU."""
    message, reworded = str(failure), failure.detached()
    if checkout := backend.checkout:
        message = checkout.with_git_names(message)
        reworded.place = failure.place and checkout.with_git_names(failure.place)
        reworded.diagnostics = [checkout.with_git_names(line) for line in failure.diagnostics]
    if backend.device == "cpu" and _CUDA_CODE.search(message):
        message = f"this is CUDA code, so it needs --device cuda: {message}"
    reworded.args = (message,)
    return reworded


def compile_text(backend: Backend, arch: str, text: str) -> Sources:
    """Compile C++ as the backend is compiled, once for each text. Raises `Failure` if it fails."""
    with backend.state.text_locks.setdefault((arch, text), threading.Lock()):
        outcome = _compiled_text(backend, arch, text)
    if isinstance(outcome, Failure):
        raise outcome.detached()
    return outcome


@cache
def _compiled_text(backend: Backend, arch: str, text: str) -> Sources | Failure:
    try:
        return toolchain_for(backend).sources(backend, arch, text)
    except Failure as failure:
        return failure.detached()


def read_by_file_alone(backend: Backend, archs: Sequence[str]) -> set[Path]:
    """What the file includes or imports before any kernel is made. Raises `Failure`."""
    if backend.state.given_up:
        raise backend.state.given_up.detached()
    if backend.language != "c++":
        return set(helper_process.call_once(python_file.imported_files, backend))
    text = cxx_common.preamble(backend)
    return {path for arch in archs for path in compile_text(backend, arch, text).files}


def sources_of(request: Request) -> Sources:
    """Under --against, what was read for a kernel whose build has been tried."""
    backend = request.backend
    if backend.language != "c++":
        return Sources(python_imports.files_read(backend))
    if not backend.state.given_up and not _axis_not_taken(request):
        with suppress(Failure):
            return compile_text(backend, request.arch, cxx_common.preamble(backend, request.shape))
    return Sources(frozenset())


@cache
def _attempted(request: Request) -> Program | Failure:
    try:
        return _build(request)
    except Failure as failure:
        return failure.detached()


def _built(request: Request) -> Program | Failure:
    """A template that fails for this type alone, in the way that a missing type does, lacks it."""
    built, shape = _attempted(request), request.shape
    if not isinstance(built, Misfit):
        return built
    others = (replace(shape, element=ELEMENTS[name], c_type=None) for name in DEFAULT_TYPES)
    if all(
        isinstance(_attempted(replace(request, shape=s)), Failure) for s in others if not s.flaw
    ):
        return built
    place = Path(built.place or "").name
    lacking = Unsupported(f"its {shape.op.function} does not compile for this type, at {place}")
    return lacking.of_build(place, (), built.log)


@cache
def start(request: Request) -> Future[Program | Failure] | None:
    """Start a build in the background, or return None if its toolchain cannot work there."""
    in_background = toolchain_for(request.backend).in_background(request.backend)
    return _BUILDERS.submit(_built, request) if in_background else None


def program(request: Request) -> Program:
    """The built request. This waits for it, or builds it now, and raises its `Failure`."""
    started = start(request)
    built = started.result() if started else _built(request)
    if isinstance(built, Failure):
        raise built.detached()
    return built
