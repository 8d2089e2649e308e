"""Finding the Numba, CuPy and Triton kernels that a Python file or object holds, with no GPU."""

import gc
import os
import runpy
import signal
import sys
import traceback
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from types import FrameType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from atomicbench.errors import Failure, one_line
from atomicbench.readers.python_compilers import PythonKernel, kernel_of

# Each of these would put an interpreter in the place of a kernel.
_SIMULATORS = ("NUMBA_ENABLE_CUDASIM", "NUMBA_DISABLE_JIT", "TRITON_INTERPRET")
# Their own jitted functions, such as Triton's `sum`, are nobody's kernels.
_COMPILERS = ("numba", "numba_cuda", "numba_cuda_mlir", "triton", "cupy", "cupyx")
MAX_RUN_SECONDS = 120  # enough to import a large framework from a cold disk


class _TookTooLong(BaseException):
    """No `except Exception` in the user's file can swallow this."""


def run_file(path: Path, arch: str) -> list[object]:
    """Run a Python file, and return the values of its global names.

    This changes the process's path and environment, so call it in a helper process.
    """
    for name in _SIMULATORS:
        os.environ.pop(name, None)
    sys.argv, sys.dont_write_bytecode = [str(path)], True
    sys.path.insert(0, str(path.parent))
    try:
        # Numba compiles as soon as it is given a signature.
        with _numba_without_a_gpu(arch), _time_limit():
            defined = runpy.run_path(str(path), run_name=path.stem)
    except (Exception, SystemExit, _TookTooLong) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f" at line {lines[-1]}" if lines else ""
        if isinstance(error, _TookTooLong):
            raise Failure(
                f"it was still running{where} after {MAX_RUN_SECONDS} s; move its work under "
                '`if __name__ == "__main__":`'
            ) from None
        raise Failure(
            f"running it failed{where} ({one_line(error)}); mend that, or if it needs a GPU, "
            'move it under `if __name__ == "__main__":`'
        ) from None
    return [
        value
        for name, value in defined.items()
        if name != "__builtins__" and (not _is_module(value) or _lies_beside(value, path))
    ]


@contextmanager
def _time_limit() -> Iterator[None]:
    """It raises inside the user's code, so the traceback has the line that does not end."""

    def stop(*_: object) -> None:
        raise _TookTooLong

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, MAX_RUN_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _numba_without_a_gpu(arch: str) -> AbstractContextManager[Any]:
    if not find_spec("numba_cuda"):
        return nullcontext()
    from atomicbench.toolchains import cuda_numba

    return cuda_numba.offline(arch.rstrip("af"))


def kernels_in(
    holders: Iterable[object], file: Path | None = None
) -> list[tuple[object, PythonKernel]]:
    """Each kernel among these values, or held by one at any depth. `file` is the one that was run.

    The search goes through containers, objects, classes and closures. It enters a module only if
    that is among `holders`, is a submodule of one, or lies beside `file`. Others are libraries.
    """
    pending = deque(holders)
    packages = [holder.__name__ for holder in pending if isinstance(holder, ModuleType)]

    def is_users_own(module: Any) -> bool:
        name = f"{vars(module).get('__name__')}."
        is_given = any(name.startswith(f"{package}.") for package in packages)
        return is_given or (file is not None and _lies_beside(module, file))

    found, seen = [], {}  # the values in `seen` stay alive, so that no id is used again
    while pending:
        value = pending.popleft()
        if id(value) in seen or (_is_module(value) and not is_users_own(value)):
            continue
        seen[id(value)] = value
        kernel = kernel_of(value, file)
        if kernel is None:
            pending += _held_by(value)
        elif kernel.compile or _package_of(kernel.function) not in _COMPILERS:
            found.append((value, kernel))
    return found


def _is_module(value: object) -> bool:
    """`isinstance` would ask a lazy proxy for its class, which can run any code."""
    return issubclass(type(value), ModuleType)


def _lies_beside(module: Any, file: Path) -> bool:
    """Whether it is in the file's folder or below, and in no environment of packages there."""
    names = vars(module)
    places = [names["__file__"]] if names.get("__file__") else names.get("__path__", [])
    return any(
        place.is_relative_to(file.parent)
        and not {"site-packages", "dist-packages"} & {*place.relative_to(file.parent).parts}
        for place in (Path(place).resolve() for place in places)
    )


def _package_of(function_or_class: Any) -> str:
    return str(getattr(function_or_class, "__module__", "")).partition(".")[0]


def _held_by(holder: Any) -> list[object]:
    """What it refers to, but for numbers and strings, and for the globals of other modules."""
    kind = type(holder)
    if kind is FunctionType:
        held = [holder.__closure__, holder.__defaults__, holder.__kwdefaults__, vars(holder)]
    elif _is_module(holder):
        held = [value for name, value in vars(holder).items() if name != "__builtins__"]
    elif issubclass(kind, np.ndarray):  # it shows the collector nothing
        held = list(holder.flat) if holder.dtype == object else []
    elif _is_compiled_by_numba(holder):  # the rest of it leads to all of the compiler's state
        held = [holder.py_func]
    elif _leads_into_a_library(holder):
        held = []
    else:
        held = gc.get_referents(holder)
        if kind in (list, tuple):  # the collector goes through these backwards
            held.reverse()
    return [value for value in held if type(value) not in (int, float, str, bytes, NoneType)]


def _is_compiled_by_numba(holder: Any) -> bool:
    """Whether it is such as a device function, or a function for the CPU."""
    is_numbas = _package_of(type(holder)) in ("numba", "numba_cuda")
    return is_numbas and "py_func" in getattr(holder, "__dict__", ())


def _leads_into_a_library(holder: Any) -> bool:
    """Whether it is a frame, a module's globals as Cython holds them, or a compiler's class."""
    kind = type(holder)
    if issubclass(kind, type):
        return _package_of(holder) in _COMPILERS
    return kind is FrameType or (kind is dict and "__spec__" in holder)
