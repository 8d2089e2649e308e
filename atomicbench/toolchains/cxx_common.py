"""What every C++ and CUDA build has in common: its source, and running the compiler."""

import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from atomicbench.cache import stamp
from atomicbench.errors import Failure, Unsupported, UsageError
from atomicbench.options.backends import Backend
from atomicbench.results.records import BuildFacts
from atomicbench.toolchains.diagnostics import failure
from atomicbench.toolchains.interface import TIMED, Kernel, Program, Request
from atomicbench.toolchains.loops import macros
from atomicbench.workload.work import Shape

Built = tuple[bytes, Mapping[str, Kernel]]  # a binary, and the kernels in it
_FACTS = re.compile(rb"<atomicbench ([01])([01])>")  # see step.hpp
_LIBRARY = re.compile(rb"<atomicbench libcu\+\+ (\d+)(\d{3})(\d{3})>")
# The values of std::memory_order, of GCC's __ATOMIC_ names, and of cuda::thread_scope.
_ORDERS = {"relaxed": 0, "acquire": 2, "release": 3, "acq_rel": 4, "seq_cst": 5}
_SCOPES = {"system": 0, "device": 1, "block": 2}


def describe(backend: Backend, compiler: str) -> BuildFacts:
    own = backend.build
    return BuildFacts(include=own.include, define=own.define, flags=own.flags, compiler=compiler)


def _spellings(shape: Shape) -> list[str]:
    return sorted(shape.element.c_names, key=lambda name: name != shape.c_type)


def build_program(request: Request, compile: Callable[[Request], Built]) -> Program:
    """For the C name that was asked for, or else for the element's other one."""
    shape, backend = request.shape, request.backend
    first, *others = _spellings(shape)

    def attempt(c_type: str) -> Program:
        spelt = replace(shape, c_type=c_type)
        binary, kernels = compile(replace(request, shape=spelt))
        offered, returns = next(_FACTS.finditer(binary)).groups()
        compiled = _spellings(spelt)[0 if offered == b"1" else -1]
        library = _LIBRARY.search(binary)
        version = ".".join(str(int(part)) for part in library.groups()) if library else None
        return Program(kernels, returns == b"1", c_type=compiled, libcudacxx=version)

    try:
        program = attempt(first)
    except Failure as failed:  # a template takes any type, but its body may not
        if not others or isinstance(failed, Unsupported):
            raise
        try:
            program = attempt(others[0])
        except Failure:
            raise failed from None
    if shape.c_type:
        instead = f", since it does not take {first}" * (program.c_type != first)
        return replace(program, notes=(f"compiled for {program.c_type}{instead}",))
    # A test holds our own files to the same code for both names.
    if others and program.c_type == first and (not backend.is_built_in or backend.build.include):
        with suppress(Failure):
            if (other := attempt(others[0])).c_type != first:
                return replace(program, respelt=other.kernels[TIMED])
    return program


def preamble(backend: Backend, shape: Shape | None = None) -> str:
    """A kernel's source as far as the backend's file. It alone decides which headers are read."""
    lines = []
    if shape and shape.order:
        lines.append(f"#define ATOMICBENCH_ORDER {_ORDERS[shape.order]}")
    if shape and shape.scope:
        lines.append(f"#define ATOMICBENCH_SCOPE {_SCOPES[shape.scope]}")
    if shape and shape.element.header:
        lines.append(f"#include <{shape.element.header}>")
    return "\n".join([*lines, f'#include "{backend.path}"', ""])


def source(backend: Backend, shape: Shape, loop: Path) -> str:
    lines = macros.definitions(shape, _spellings(shape))
    return preamble(backend, shape) + "\n".join([*lines, f'#include "{loop}"', ""])


def repeating(command: Sequence[str], text: str) -> str:
    """A command and its input, as a shell takes them."""
    return shlex.join(command) + (f" <<'END'\n{text}END" if text else "")


def run_compiler(command: Sequence[str], text: str = "", shape: Shape | None = None) -> str:
    done = subprocess.run(command, input=text, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise failure(done.stderr or done.stdout, repeating(command, text), shape)
    return done.stdout


def files_in_rule(rule: str) -> frozenset[Path]:
    """The files in a Makefile rule, as a compiler writes it for -MD."""
    words = re.findall(r"(?:\\[ #]|[^\s\\])+", rule.partition(": ")[2])
    paths = (Path(re.sub(r"\\(?=[ #])|\$(?=\$)", "", word)) for word in words)
    return frozenset(path.resolve() for path in paths if path.is_file())


def without_worker_folder(key: object) -> str:
    """For a key: a commit's files lie in the worker's folder, whose name changes with each run."""
    return repr(key).replace(tempfile.gettempdir(), "")


def compiler_stamp(program: Sequence[str]) -> str:
    """For a key: a compiler can be rebuilt, and a wrapper edited, under the same version."""
    return stamp(Path(path) for path in map(shutil.which, program) if path)


@cache
def find_compiler(name: str) -> tuple[tuple[str, ...], str]:
    """The command, which may have several words (`ccache g++`), and its version line."""
    command = (name,) if shutil.which(name) else tuple(shlex.split(name))
    try:
        lines = run_compiler([*command, "--version"]).splitlines()
    except (OSError, Failure):
        raise UsageError(f"--compiler: cannot run {name}; install it or give its path") from None
    versions = [line for line in lines if re.search(r"\d+\.\d+", line)]
    return command, versions[0] if versions else name
