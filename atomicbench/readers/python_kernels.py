"""Compiling the Numba, CuPy and Triton kernels that a Python file or object holds, with no GPU."""

import os
import runpy
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from atomicbench.commands.scan.records import Unread
from atomicbench.errors import Failure, UsageError, one_line
from atomicbench.readers import python_compilers
from atomicbench.readers.code import Gathered
from atomicbench.readers.names import is_wanted
from atomicbench.readers.python_compilers import Kernel
from atomicbench.toolchains import helper_process

# Each of these would put an interpreter in the place of a kernel.
_SIMULATORS = ("NUMBA_ENABLE_CUDASIM", "NUMBA_DISABLE_JIT", "TRITON_INTERPRET")


class _Compiled(NamedTuple):
    cubins: list[tuple[str, str, bytes]]  # each with its language and architecture
    failures: list[str]


def gather_file(name: str, gathered: Gathered) -> None:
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
    for name in _SIMULATORS:
        os.environ.pop(name, None)
    sys.argv, sys.dont_write_bytecode = [str(path)], True
    sys.path.insert(0, str(path.parent))
    try:
        with _numba_without_a_gpu(archs[0]):  # it compiles as soon as it is given a signature
            defined = runpy.run_path(str(path), run_name=path.stem)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f" at line {lines[-1]}" if lines else ""
        raise Failure(
            f"running it failed{where} ({one_line(error)}); mend that, or if it needs a GPU, "
            'move it under `if __name__ == "__main__":`'
        ) from None
    # A module that the file imports is a library, and not the user's own code.
    own = [value for value in defined.values() if not isinstance(value, ModuleType)]
    return _compile(own, archs, globs, path)


def _numba_without_a_gpu(arch: str) -> Any:
    if not find_spec("numba_cuda"):
        return nullcontext()
    from atomicbench.toolchains import cuda_numba

    return cuda_numba.offline(arch.rstrip("af"))


def _compile(
    holders: Iterable[object], archs: Sequence[str], globs: Sequence[str], file: Path | None = None
) -> _Compiled:
    found = {id(value): value for holder in holders for value in (holder, *_held_by(holder))}
    kernels = [k for value in found.values() if (k := python_compilers.kernel_of(value, file))]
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


def _held_by(holder: object) -> Iterable[object]:
    if isinstance(holder, ModuleType | type):
        return [*vars(holder).values()]
    if isinstance(holder, dict):
        return [*holder.values()]
    return holder if isinstance(holder, list | tuple) else []


def _to_compile(kernels: list[Kernel], globs: Sequence[str]) -> Iterator[Kernel]:
    """A function needs no signature if another one calls it, or gives it one."""
    accounted_for = {name for kernel in kernels for name in kernel.calls}
    accounted_for |= {kernel.name for kernel in kernels if kernel.compile}
    for kernel in kernels:
        if kernel.compile or (kernel.name not in accounted_for and is_wanted(kernel.name, globs)):
            yield kernel
