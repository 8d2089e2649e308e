"""Building C++ for the host with the system's compiler."""

import os
import platform
import shutil
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from atomicbench.devices.cpu.native import NativeCode, cached_code
from atomicbench.devices.cxx_source import compiler_stamp, find_compiler, run_compiler
from atomicbench.devices.interface import Shape
from atomicbench.errors import UsageError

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


def describe(compiler: str | None) -> str:
    return f"{_compiler(compiler)[1]} {' '.join(FLAGS)}"


def build(
    text: str,
    compiler: str | None = None,
    own: Sequence[str] = (),
    shape: Shape | None = None,
    cacheable: bool = True,
    headers: Sequence[Path] | None = None,
) -> NativeCode:
    """A shared library, assembled from the very assembly that is returned with it.

    `headers` are all that `text` includes, if that is known. It saves a run of the compiler.
    """
    program, version = _compiler(compiler)
    command = [*program, *FLAGS, *own, "-fno-lto"]  # or the assembly would hold no instructions

    def make() -> NativeCode:
        assembly = run_compiler([*command, "-S", "-o", "-", "-x", "c++", "-"], text, shape)
        with tempfile.TemporaryDirectory() as folder:
            unit, library = Path(folder, "kernel.s"), Path(folder, "kernel.so")
            unit.write_text(assembly)
            private = _exporting_only_kernels(Path(folder))
            run_compiler([*program, "-shared", private, "-o", str(library), str(unit), *own])
            return NativeCode(assembly, library.read_bytes())

    if not cacheable:
        return make()
    if headers is None:  # the preprocessed text stands for them, wherever they are
        whole = run_compiler([*command, "-E", "-x", "c++", "-"], text, shape)
    else:
        whole = repr([text, *(header.read_bytes() for header in headers)])
    return cached_code((whole, command, version, compiler_stamp(program), _EXPORTS), make)


def _exporting_only_kernels(folder: Path) -> str:
    """The loader merges exported inline and static data, so one backend would use another's."""
    if platform.system() == "Darwin":
        return "-Wl,-exported_symbol,_atomicbench_*"
    (folder / "exports").write_text(_EXPORTS)
    return f"-Wl,--version-script={folder / 'exports'}"
