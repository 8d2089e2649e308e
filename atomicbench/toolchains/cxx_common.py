"""What every C++ and CUDA build has in common: its source, and running the compiler."""

import hashlib
import os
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

from atomicbench import files
from atomicbench.cache import stamp
from atomicbench.errors import Failure, Unsupported, UsageError
from atomicbench.options.backends import Backend
from atomicbench.results.records import BuildFacts
from atomicbench.toolchains.diagnostics import failure
from atomicbench.toolchains.interface import TIMED, HostKernel, Kernel, Program, Request
from atomicbench.toolchains.loops import macros
from atomicbench.workload.work import Shape

Built = tuple[bytes, Mapping[str, Kernel]]  # a binary, and the kernels in it
_FACTS = re.compile(rb"<atomicbench ([01])([01])>")  # see step.hpp
_LIBRARY = re.compile(rb"<atomicbench libcu\+\+ (\d+)(\d{3})(\d{3})>")
# The values of std::memory_order, of GCC's __ATOMIC_ names, and of cuda::thread_scope.
_ORDERS = {"relaxed": 0, "acquire": 2, "release": 3, "acq_rel": 4, "seq_cst": 5}
_SCOPES = {"system": 0, "device": 1, "block": 2}


def compiler_facts(backend: Backend, compiler: str) -> BuildFacts:
    own = backend.build
    return BuildFacts(include=own.include, define=own.define, flags=own.flags, compiler=compiler)


def _spellings(shape: Shape) -> list[str]:
    """The element's C names, with the one that was asked for first."""
    return sorted(shape.element.c_names, key=lambda name: name != shape.c_type)


def build_program(request: Request, compile: Callable[[Request], Built]) -> Program:
    """Build for the element's C name that was asked for, or for its other one if that fails.

    A 64-bit integer has two: `long long` and `long`. If neither was asked for and the backend takes
    both, the program keeps the other's timed kernel too, so that a difference can be reported.
    """
    shape, backend = request.shape, request.backend
    first, *others = _spellings(shape)
    try:
        program = _build_as(first, request, compile)
    except Failure as failed:  # a template takes any type, but its body may not
        if not others or isinstance(failed, Unsupported):
            raise
        try:
            program = _build_as(others[0], request, compile)
        except Failure:
            raise failed from None
    if shape.c_type:
        note = f"compiled for {program.c_type}"
        if program.c_type != first:
            note += f", since it does not take {first}"
        return replace(program, notes=(note,))
    # A test holds our own files to the same code for both names.
    if others and request.respells and program.c_type == first and backend.has_users_code:
        with suppress(Failure):
            other = _build_as(others[0], request, compile)
            if other.c_type != first:
                return replace(program, respelt=other.kernels[TIMED])
    return program


def _build_as(c_type: str, request: Request, compile: Callable[[Request], Built]) -> Program:
    """step.hpp takes the other C name if the backend lacks this one, and the binary says which."""
    shape = replace(request.shape, c_type=c_type)
    binary, kernels = compile(replace(request, shape=shape))
    is_offered, returns = (flag == b"1" for flag in next(_FACTS.finditer(binary)).groups())
    library = _LIBRARY.search(binary)
    return Program(
        kernels,
        returns=returns,
        c_type=c_type if is_offered else _spellings(shape)[-1],
        libcudacxx=".".join(str(int(part)) for part in library.groups()) if library else None,
        unit_digest=_unit_digest(request.backend, binary, next(iter(kernels.values()))),
    )


def _unit_digest(backend: Backend, binary: bytes, kernel: Kernel) -> str | None:
    if not backend.build.is_cacheable:
        return None
    if not isinstance(kernel, HostKernel):
        return hashlib.sha256(binary).hexdigest()[:16]
    checkout = backend.compared_commit
    assembly = checkout.without_folders(kernel.assembly) if checkout else kernel.assembly
    return hashlib.sha256(assembly.encode()).hexdigest()[:16]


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
    """A kernel's whole source: the backend's file, the macros for this case, and our loop."""
    lines = macros.definitions(shape, _spellings(shape))
    return preamble(backend, shape) + "\n".join([*lines, f'#include "{loop}"', ""])


def shell_command(command: Sequence[str], text: str) -> str:
    """A command and its input, as a shell takes them."""
    return shlex.join(command) + (f" <<'END'\n{text}END" if text else "")


def require_plain_for_nvcc(arguments: Sequence[str]) -> None:
    """nvcc hands its options to a shell. It escapes no backtick, and no `$` in a macro."""
    for argument in arguments:
        if "`" in argument or (argument.startswith("-D") and "$" in argument):
            raise Failure(
                f"nvcc would let a shell expand {argument}; rename the folder, or put the macro "
                "in a header"
            )


def run_compiler(
    command: Sequence[str], text: str = "", shape: Shape | None = None, folder: Path | None = None
) -> str:
    """Give it `text` as input, and return its output. `shape` is only for a failure's message.

    Its temporary files go into `folder`, if given. An interrupt kills it before it removes them.
    """
    environment = os.environ | {"TMPDIR": str(folder)} if folder else None
    done = subprocess.run(
        command, input=text, env=environment, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        files.require_temporary_room(done.stderr)
        raise failure(done.stderr or done.stdout, shell_command(command, text), shape)
    return done.stdout


def files_in_rule(rule: str) -> frozenset[Path]:
    """The files in a Makefile rule, as a compiler writes it for -MD."""
    words = re.findall(r"(?:\\[ #]|[^\s\\])+", rule.partition(": ")[2])
    paths = (Path(re.sub(r"\\(?=[ #])|\$(?=\$)", "", word)) for word in words)
    return frozenset(path.resolve() for path in paths if path.is_file())


def without_worker_folder(key: object) -> str:
    """A cache key without the worker's folder, which holds --against's files and always differs."""
    return repr(key).replace(tempfile.gettempdir(), "")


def compiler_stamp(program: Sequence[str]) -> str:
    """For a cache key: the state of the compiler's files, which can change under one version."""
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
