"""C++ on the CPU, through the system's compiler."""

import hashlib
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from atomicbench.cache import cached
from atomicbench.errors import UsageError
from atomicbench.options.backends import Backend
from atomicbench.results.records import BuildFacts
from atomicbench.toolchains import cxx_common, host_padding, scenario_kernel, shared_library
from atomicbench.toolchains.cxx_common import compiler_stamp, find_compiler, run_compiler
from atomicbench.toolchains.host_target import processor
from atomicbench.toolchains.interface import (
    LOOPS,
    HostKernel,
    Program,
    Request,
    Sources,
    own_sources,
)
from atomicbench.workload.work import Shape

LOOP = LOOPS / "host_loop.hpp"
GET_A_COMPILER = (
    "no C++ compiler was found; install one (sudo apt install g++, sudo dnf install gcc-c++ "
    "or xcode-select --install) or name it with --compiler"
)
# Strict aliasing is off because float atomics work on the slot's bits.
FLAGS = (
    "-std=c++20",
    "-O2",
    "-march=native" if platform.machine() == "x86_64" else "-mcpu=native",
    "-fno-unroll-loops",
    "-fno-strict-aliasing",
    "-fPIC",
)
_EXPORTS = "{ global: atomicbench_*; local: *; };"


@cache
def default_compiler() -> str | None:
    return os.environ.get("CXX") or next(filter(shutil.which, ("g++", "clang++", "c++")), None)


def _compiler(name: str | None) -> tuple[tuple[str, ...], str]:
    name = name or default_compiler()
    if name is None:
        raise UsageError(GET_A_COMPILER)
    return find_compiler(name)


def version_of(compiler: str | None) -> str:
    return f"{_compiler(compiler)[1]} {' '.join(FLAGS)}"


def in_background(backend: Backend) -> bool:
    return True


def compiler_facts(backend: Backend) -> BuildFacts:
    return cxx_common.compiler_facts(backend, version_of(backend.build.compiler))


def sources(backend: Backend, arch: str, text: str) -> Sources:
    program, own = _compiler(backend.build.compiler)[0], backend.build.arguments
    # Warnings are off, since -Werror could object to a function that only a kernel calls.
    check = ["-fsyntax-only", "-w", "-MD", "-MF", "-"]
    rule = run_compiler([*program, *FLAGS, *own, *check, "-x", "c++", "-"], text)
    linked = _linked_libraries(program, own) if backend.compared_commit else frozenset()
    return Sources(cxx_common.files_in_rule(rule), linked=linked)


def assembly(backend: Backend, arch: str, text: str) -> str:
    command = [*_compiler(backend.build.compiler)[0], *FLAGS, *backend.build.arguments]
    return run_compiler([*command, "-fno-lto", "-w", "-S", "-o", "-", "-x", "c++", "-"], text)


def _linked_libraries(program: Sequence[str], own: Sequence[str]) -> frozenset[Path]:
    """The files that the linker takes for the user's `-lname`, `name.a` and the like."""
    flags = " ".join(own)
    names = re.findall(r"(?<!\w)-l[ :]?([\w.+-]+)|([\w.+-]+)\.(?:a|o|so|dylib)\b", flags)
    stems = {_library_stem("".join(name)) for name in names}
    if not stems:
        return frozenset()
    with tempfile.TemporaryDirectory() as folder:
        empty = Path(folder, "empty.s")
        empty.touch()
        trace = run_compiler([*program, "-shared", "-Wl,-t", "-o", f"{folder}/a", str(empty), *own])
    paths = (Path(line) for line in trace.splitlines())
    return frozenset(p.resolve() for p in paths if _library_stem(p.name) in stems and p.is_file())


def _library_stem(name: str) -> str:
    return name.removeprefix("lib").partition(".")[0]


def build(request: Request) -> Program:
    return cxx_common.build_program(request, _compile)


def _compile(request: Request) -> cxx_common.Built:
    backend, own = request.backend, request.backend.build
    text = cxx_common.source(backend, request.shape, LOOP)
    text += scenario_kernel.cxx_source(request.callees)
    start = cxx_common.preamble(backend, request.shape)
    assembly, binary = library(
        text,
        compiler=own.compiler,
        own=own.arguments,
        shape=request.shape,
        cacheable=own.is_cacheable,
        headers=_headers_digest(backend, start) if own.is_cacheable else None,
    )
    load = partial(shared_library.load_functions, binary, may_link=not own.is_cacheable)
    return binary, {entry: HostKernel(assembly, entry, load) for entry in request.entries}


@cache
def _headers_digest(backend: Backend, preamble: str) -> str:
    """For a cache key. After its preamble, a kernel includes only our own files."""
    if not backend.has_includes:
        return ""
    command = [*_compiler(backend.build.compiler)[0], *FLAGS, *backend.build.arguments]
    whole = run_compiler([*command, "-E", "-dD", "-x", "c++", "-"], preamble)
    return hashlib.sha256(cxx_common.without_worker_folder(whole).encode()).hexdigest()


def library(
    text: str,
    compiler: str | None = None,
    own: Sequence[str] = (),
    shape: Shape | None = None,
    cacheable: bool = True,
    headers: str | None = None,
) -> tuple[str, bytes]:
    """Compile `text`. Returns its assembly, and the shared library that was assembled from that.

    `own` are further flags. `headers` stands for the user's files that `text` includes, and is
    empty if there are none. Without it, `text` is preprocessed to make the cache key.
    """
    program, version = _compiler(compiler)
    command = [*program, *FLAGS, *own, "-fno-lto"]  # or the assembly would hold no instructions

    inputs = version, compiler_stamp(program), processor(), own_sources()

    def link(assembly: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            unit, library = Path(folder, "kernel.s"), Path(folder, "kernel.so")
            unit.write_text(host_padding.with_padded_copies(assembly))
            private = _exporting_only_kernels(Path(folder))
            run_compiler([*program, "-shared", private, "-o", str(library), str(unit), *own])
            return library.read_bytes()

    def make() -> tuple[str, bytes]:
        assembly = run_compiler([*command, "-S", "-o", "-", "-x", "c++", "-"], text, shape)
        # The two sides of --against differ in their folders, and most often in nothing else.
        key = assembly, program, [flag for flag in own if not flag.startswith("-I")], inputs
        binary = cached(key, partial(link, assembly)) if cacheable else link(assembly)
        return host_padding.without_mark(assembly), binary

    if not cacheable:
        return make()
    if headers is None:  # the preprocessed text stands for them, wherever they are
        headers = run_compiler([*command, "-E", "-x", "c++", "-"], text, shape)
    return cached(cxx_common.without_worker_folder((text, headers, command, inputs)), make)


def _exporting_only_kernels(folder: Path) -> str:
    """The linker flag that exports our kernels and nothing else.

    The loader merges exported inline and static data, so one backend would use another's.
    """
    if platform.system() == "Darwin":
        return "-Wl,-exported_symbol,_atomicbench_*"
    (folder / "exports").write_text(_EXPORTS)
    return f"-Wl,--version-script={folder / 'exports'}"
