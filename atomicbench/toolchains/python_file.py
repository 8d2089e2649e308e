"""A backend's Python file: running it, and turning its compiler's errors into a row's status."""

import importlib.util
import io
import linecache
import os
import re
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout, suppress
from dataclasses import fields, replace
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

from atomicbench import files
from atomicbench.cache import cached, stamp
from atomicbench.errors import Failure, Unsupported, one_line
from atomicbench.options.backends import Backend, read_source
from atomicbench.toolchains import helper_process
from atomicbench.toolchains.extras import files_stamp
from atomicbench.toolchains.interface import Program, Request, own_sources
from atomicbench.toolchains.python_imports import own_imports, user_files
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.work import Shape

# What Numba, and then Triton, say of a type that a function does not take.
_MISFIT = re.compile(
    "No implementation of function|atomic_\\w+ (not supported for|does not support)"
)


def build_for_gpu(
    request: Request, build: Callable[[Request], Program], inputs: Callable[[], object]
) -> Program:
    """Call `build`: for a built-in backend in a helper process, cached until `inputs()` changes."""
    if not request.backend.is_built_in:  # we cannot know what a user's file imports, or does then
        return build(request)
    asked = [getattr(request, spec.name) for spec in fields(request) if spec.name != "backend"]
    key = request.backend.path.name, asked, inputs()
    return cached(key, partial(helper_process.call, build, request))


def compile_backend(backend: Backend, shape: Shape, build: Callable[[Shape], Program]) -> Program:
    """Call `build(shape)` among the backend's own modules. Any error becomes a `Failure`."""
    with own_imports(backend), _without_numbas_cache(backend):
        return _compile(backend, shape, build)


def _without_numbas_cache(backend: Backend) -> AbstractContextManager[object]:
    """Hide Numba's disk cache, which misses an edit to a function that a cached one calls."""
    if backend.is_built_in or backend.device != "cpu":
        return nullcontext()
    from unittest.mock import patch  # slow to import, and a cached kernel does not need it

    return patch("numba.core.config.CACHE_DIR", os.path.join(tempfile.gettempdir(), "numba"))


def wants_integer_view(backend: Backend, shape: Shape) -> bool:
    """Whether the file asks to be given this operation's floats as integers of their size."""
    declared = backend.declares("integer-view", shape.op.name, shape.element.name)
    return shape.element.kind == "float" and declared is not None


def function_of(backend: Backend, shape: Shape) -> Any:
    """The file's function for this operation, type, order and scope. Raises `Unsupported`."""
    module, op, function = run_file(backend.path), shape.op, None
    asked = ", ".join(filter(None, (shape.order, shape.scope)))
    # Not in a user's file, where `import *` would let it hide the user's own functions.
    if backend.is_built_in and hasattr(module, "make_for_type"):
        function = module.make_for_type(op.name, shape.element.name, shape.order, shape.scope)
    if function is None and asked:
        function = module.make_atomic(op.name, shape.order, shape.scope)
    elif function is None:
        function = getattr(module, op.function, None)
    if function is None:
        lacking = f"{op.function} for {asked}" if asked else op.function
        raise Unsupported(f"the file has no {lacking}")
    return function


def imported_files(backend: Backend) -> list[Path]:
    """The files of the user's own modules that the backend imports. This runs its file."""
    with redirect_stdout(io.StringIO()), own_imports(backend):
        run_file(backend.path)
        return user_files()


def has_an_operation(backend: Backend) -> bool:
    """Whether it has any of the atomic_ functions. This runs the file."""
    with redirect_stdout(io.StringIO()), own_imports(backend):
        module = run_file(backend.path)
        return any(hasattr(module, op.function) for op in OPERATIONS.values())


def offered(backend: Backend, shapes: Sequence[Shape]) -> set[Shape]:
    """The shapes whose operation it has a function for. This runs the file."""
    with redirect_stdout(io.StringIO()), own_imports(backend):
        module = run_file(backend.path)
        found = {shape for shape in shapes if hasattr(module, shape.op.function)}
        for shape in shapes:
            with suppress(Exception):  # `make_atomic` may raise anything for a name that it lacks
                function_of(backend, shape)
                found.add(shape)
        return found


def _compile(backend: Backend, shape: Shape, build: Callable[[Shape], Program]) -> Program:
    """Build for the element, or for integers of its size if the file asks for an integer view."""
    element, op = shape.element, shape.op
    try:
        if wants_integer_view(backend, shape):
            viewed = build(replace(shape, element=element.bits))
            return replace(viewed, notes=("works on an integer view of the floats",))
        return build(shape)
    except Failure:
        raise
    except Exception as error:
        files.require_temporary_room(error)
        if _MISFIT.search(str(error)) and _builds_for_another_type(backend, shape, build):
            raise Unsupported(f"the file's {op.function} does not take {element.name}") from None
        raise _failure(backend.path, error) from None


@cache
def numba_inputs() -> object:
    """For a cache key: what any of our own Numba kernels is made from."""
    return (
        own_sources(),
        files_stamp("numba"),
        stamp([".numba_config.yaml"]),
        [version(name) for name in ("numba", "llvmlite")],
        sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_")),
    )


def _builds_for_another_type(
    backend: Backend, shape: Shape, build: Callable[[Shape], object]
) -> bool:
    """If it does, the function only lacks this type. If not, it has a mistake."""

    def builds(other: Shape) -> bool:
        try:
            build(other)
        except Exception:
            return False
        return True

    others = [replace(shape, element=ELEMENTS[name]) for name in ("uint32", "float32", "uint64")]
    known = backend.state.builds_at_all
    if others[0] not in known:
        known[others[0]] = any(map(builds, others))
    return known[others[0]]


def _failure(path: Path, error: BaseException) -> Failure:
    """An error from running or compiling a backend, as one line that names its place."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))  # without Numba's colours
    lines = [line for line in text.splitlines() if line.strip() and "Failed in " not in line]
    message = " ".join(" ".join(lines).split("File ")[0].split("During:")[0].split())
    number = _line_of(error, text, path)
    where = f"{path.name}:{number}" if number else path.name
    said = f"{where}: {type(error).__name__}: {message[:300]}" if message else one_line(error)
    diagnostics = [said]
    if number:
        diagnostics.append(f"{number:>5} | {linecache.getline(str(path), number).rstrip()}")
    return Failure(said).of_build(where, diagnostics, "".join(traceback.format_exception(error)))


def _line_of(error: BaseException, text: str, path: Path) -> int | None:
    """The number of the line in `path` that the error is about."""
    if named := re.findall(rf'{re.escape(path.name)}(?:", line | \(|, line )(\d+)', text):
        return int(named[-1])
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename == str(path):
            return frame.lineno
    if undefined := re.search(r"name '(\w+)' is not defined", text):  # Numba gives it no place
        for number, line in enumerate(read_source(path).splitlines(), 1):
            if re.search(rf"\b{undefined[1]}\b", line):
                return number
    return None


def generated(text: str, names: dict[str, Any]) -> dict[str, Any]:
    """Run `text` with `names` as globals, and return those. Compilers can then read its source."""
    file = f"<atomicbench {hash(text)}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    defined = {"__name__": __name__, **names}
    exec(compile(text, file, "exec"), defined)
    return defined


@cache
def run_file(path: Path) -> ModuleType:
    """Run a backend's file as Python runs a script: it can import the files beside it."""
    loader = SourceFileLoader(f"backend_{abs(hash(path))}", str(path))  # whatever its ending's case
    spec = importlib.util.spec_from_file_location(loader.name, path, loader=loader)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))  # never a stale .pyc
    except (Exception, SystemExit) as error:
        raise _failure(path, error) from None
    finally:
        sys.path.remove(str(path.parent))
    return module
