"""What every C++ and CUDA build has in common: its source, and reading its errors."""

import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from atomicbench.cache import stamp
from atomicbench.errors import Failure, Unsupported, UsageError
from atomicbench.options.backends import Backend
from atomicbench.results.records import BuildFacts
from atomicbench.workload.operations import Successor
from atomicbench.workload.work import Shape


def describe(backend: Backend, compiler: str) -> BuildFacts:
    own = backend.build
    return BuildFacts(include=own.include, define=own.define, flags=own.flags, compiler=compiler)


def source(backend: Backend, shape: Shape, loop: Path) -> str:
    element, op = shape.element, shape.op
    switches = {name: value for name, value in vars(shape).items() if isinstance(value, bool)}
    switches |= {"successor": isinstance(op.operands, Successor), "overwrites": op.overwrites}
    defines = {
        "CALL": f"{op.function}({', '.join(['slot', *(f'U({name})' for name in op.takes)])})",
        "LEAVES": op.leaves,
        "TYPE": element.c_names[0],
        "OTHER_TYPE": element.c_names[-1],
        "BITS": element.bits.c_names[0],
        **{name.upper(): str(value).lower() for name, value in switches.items()},
    }
    lines = [f"#define ATOMICBENCH_{name} {value}" for name, value in defines.items()]
    return "\n".join([f'#include "{backend.path}"', *lines, f'#include "{loop}"', ""])


def failure(log: str, shape: Shape | None = None) -> Failure:
    """The compiler's first error, with its file and line."""
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"\b(error|fatal)\b *:", line, re.IGNORECASE)]
    first = (errors or lines or ["the compiler failed with no message"])[0]
    if shape and "ATOMICBENCH_UNSUPPORTED" in first:
        return Unsupported(f"the file has no {shape.op.function} for {shape.element.name}")
    return Failure(first.replace(f"{Path.cwd()}/", "")[:500])


def run_compiler(command: Sequence[str], text: str = "", shape: Shape | None = None) -> str:
    done = subprocess.run(command, input=text, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise failure(done.stderr + done.stdout, shape)
    return done.stdout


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
