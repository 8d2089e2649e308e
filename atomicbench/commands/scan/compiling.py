"""Compiling the inputs of a scan that come as source: CUDA C++, and Python."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from atomicbench.commands.scan.gathered import Gathered
from atomicbench.commands.scan.records import Unread
from atomicbench.errors import Failure, UsageError, one_line
from atomicbench.machine_code.hints.compiled import CUDA
from atomicbench.readers import python_kernels, sources
from atomicbench.readers.names import is_wanted
from atomicbench.readers.python_compilers import Kernel
from atomicbench.toolchains import helper_process


class _Compiled(NamedTuple):
    cubins: list[tuple[str, str, bytes]]  # each with its language and architecture
    failures: list[str]


def gather_source(name: str, gathered: Gathered) -> None:
    path = Path(name).resolve()
    compiler, arguments, notes = gathered.scan.compilation_of(name)
    for arch in gathered.source_archs:
        try:
            binary = sources.cubin_of_file(compiler, path, arch, arguments, gathered.new_folder())
        except Failure as failure:
            raise UsageError(f"{name} does not compile for {arch}: {failure}") from None
        gathered.add(name, arch, binary, CUDA)
    gathered.notes += [*notes, f"CUDA C++ was compiled with {sources.version(compiler)}."]


def gather_python(name: str, gathered: Gathered) -> None:
    """Run a Python file in a process of its own, and compile the kernels that it defines."""
    asked = Path(name).resolve(), gathered.source_archs, gathered.scan.kernel
    try:
        _add(name, helper_process.call_once(_compile_file, *asked), gathered)
    except Failure as failure:
        raise UsageError(f"{name}: {failure}") from None


def gather_object(name: str, holder: object, gathered: Gathered) -> None:
    """Compile a kernel, or those in a module, a class, a list or a dictionary."""
    _add(name, _compile([holder], gathered.source_archs, gathered.scan.kernel), gathered)


def _add(name: str, compiled: _Compiled, gathered: Gathered) -> None:
    for language, arch, binary in compiled.cubins:
        gathered.add(name, arch, binary, language)
    gathered.unread += [Unread(name, reason) for reason in compiled.failures]


def _compile_file(path: Path, archs: Sequence[str], globs: Sequence[str]) -> _Compiled:
    return _compile(python_kernels.run_file(path, archs[0]), archs, globs, path)


def _compile(
    holders: Iterable[object], archs: Sequence[str], globs: Sequence[str], file: Path | None = None
) -> _Compiled:
    kernels = [kernel for _, kernel in python_kernels.kernels_in(holders, file)]
    compiled = _Compiled([], [])
    for kernel in _to_compile(kernels, globs):
        if kernel.compile is None:
            compiled.failures.append(f"{kernel.name} {kernel.lacks}")
            continue
        for arch in archs:
            try:
                compiled.cubins.extend((kernel.language, arch, c) for c in kernel.compile(arch))
            except Exception as error:  # each compiler has errors of its own
                said = str(error) if isinstance(error, Failure) else one_line(error)
                compiled.failures.append(f"{kernel.name} does not compile for {arch}: {said}")
    return compiled


def _to_compile(kernels: list[Kernel], globs: Sequence[str]) -> Iterator[Kernel]:
    """A function needs no signature if another one calls it, or gives it one."""
    accounted_for = {name for kernel in kernels for name in kernel.calls}
    accounted_for |= {kernel.name for kernel in kernels if kernel.compile}
    for kernel in kernels:
        if kernel.compile or (kernel.name not in accounted_for and is_wanted(kernel.name, globs)):
            yield kernel
