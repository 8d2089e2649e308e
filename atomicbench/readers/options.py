"""The options with which a user's CUDA C++ is compiled."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from atomicbench.options import compile_commands, parsers
from atomicbench.options.backends import Backend, Build
from atomicbench.options.settings import Options
from atomicbench.options.sweep import Sweep


def parse_arch(value: Any) -> str:
    """`sm_90`, from that or from `90` or `9.0`."""
    parse = parsers.matching(r"(sm_?)?[0-9]{1,2}\.?[0-9][af]?", "an architecture such as sm_90")
    return "sm_" + re.sub(r"^sm_?|\.", "", parse(value))


def _as_in_sweep(name: str, **changes: str) -> Any:
    (spec,) = (spec for spec in fields(Sweep) if spec.name == name)
    return field(default=spec.default, metadata={**spec.metadata, **changes})


class Compilation(NamedTuple):
    compiler: str  # nvrtc, or nvcc's command
    arguments: list[str]
    notes: list[str]  # for the report, on what --compile-commands gave


@dataclass(frozen=True, kw_only=True)
class SourceOptions(Options):
    """The base of the options of each command that compiles users' kernels."""

    include: Sequence[str] = _as_in_sweep("include")
    define: Sequence[str] = _as_in_sweep("define", help="A macro for CUDA C++.")
    flags: Sequence[str] = _as_in_sweep("flags")
    compiler: str | None = _as_in_sweep(
        "compiler", help="nvcc, its path, or nvrtc. [default: nvcc if it is installed]"
    )
    compile_commands: str | None = _as_in_sweep("compile_commands")

    def compilation_of(self, file: str) -> Compilation:
        """How to compile a file. nvcc comes first, since only it accepts a file's host code."""
        build = Build("", tuple(self.include), tuple(self.define), tuple(self.flags), self.compiler)
        notes = []
        if self.compile_commands:
            backend = Backend(file, Path(file).resolve(), build, "cuda")
            backend, note = compile_commands.apply(Path(self.compile_commands), backend)
            build, notes = backend.build, [note]
        compiler = build.compiler or ("nvcc" if shutil.which("nvcc") else "nvrtc")
        return Compilation(compiler, build.arguments, notes)
