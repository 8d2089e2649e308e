"""Finding the Numba, CuPy and Triton kernels that a Python file or object holds, with no GPU."""

import os
import runpy
import sys
import traceback
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from atomicbench.errors import Failure, one_line
from atomicbench.readers.python_compilers import Kernel, kernel_of

# Each of these would put an interpreter in the place of a kernel.
_SIMULATORS = ("NUMBA_ENABLE_CUDASIM", "NUMBA_DISABLE_JIT", "TRITON_INTERPRET")


def run_file(path: Path, arch: str) -> list[object]:
    """Run a Python file, and return the values of its global names.

    This changes the process's path and environment, so call it in a helper process.
    """
    for name in _SIMULATORS:
        os.environ.pop(name, None)
    sys.argv, sys.dont_write_bytecode = [str(path)], True
    sys.path.insert(0, str(path.parent))
    try:
        with _numba_without_a_gpu(arch):  # it compiles as soon as it is given a signature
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
    return [value for value in defined.values() if not isinstance(value, ModuleType)]


def _numba_without_a_gpu(arch: str) -> AbstractContextManager[Any]:
    if not find_spec("numba_cuda"):
        return nullcontext()
    from atomicbench.toolchains import cuda_numba

    return cuda_numba.offline(arch.rstrip("af"))


def kernels_in(holders: Iterable[object], file: Path | None = None) -> list[tuple[object, Kernel]]:
    """Each kernel among these values or held by one. `file` is the one that was run."""
    found = {id(value): value for holder in holders for value in (holder, *_held_by(holder))}
    return [(value, kernel) for value in found.values() if (kernel := kernel_of(value, file))]


def _held_by(holder: object) -> Iterable[object]:
    if isinstance(holder, ModuleType | type):
        return [*vars(holder).values()]
    if isinstance(holder, dict):
        return [*holder.values()]
    return holder if isinstance(holder, list | tuple) else []
