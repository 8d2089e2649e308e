"""The description of a scan."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from atomicbench.machine_code.hints.rules import RULE_NAMES
from atomicbench.options import parsers
from atomicbench.options.backends import Build
from atomicbench.options.settings import Options, option
from atomicbench.options.sweep import Sweep


def _arch(value: Any) -> str:
    parse = parsers.matching(r"(sm_?)?[0-9]{1,2}\.?[0-9][af]?", "an architecture such as sm_90")
    return "sm_" + re.sub(r"^sm_?|\.", "", parse(value))


def _rules(value: Any) -> tuple[str, ...]:
    names = parsers.axis(parsers.choice([*RULE_NAMES, "all"]))(value)
    return RULE_NAMES if "all" in names else tuple(names)


def _as_in_sweep(name: str, **changes: str) -> Any:
    (spec,) = (spec for spec in fields(Sweep) if spec.name == name)
    return field(default=spec.default, metadata={**spec.metadata, **changes})


@dataclass(frozen=True, kw_only=True)
class Scan(Options):
    """Which kernels to read, and how to compile those that come as source."""

    arch: Sequence[str] | None = option(
        None,
        parsers.axis(_arch),
        "LIST",
        "GPU architectures. [default: all that a binary has; for source, the GPU's, or sm_90]",
        many=True,
    )
    kernel: Sequence[str] = option(
        (), parsers.repeated(parsers.line), "GLOB", "Only kernels of this name.", many=True
    )
    fail_on: Sequence[str] | None = option(
        None,
        _rules,
        "LIST",
        f"Exit 1 on a hint of these rules: {', '.join(RULE_NAMES)}, or all.",
        many=True,
    )
    include: Sequence[str] = _as_in_sweep("include")
    define: Sequence[str] = _as_in_sweep("define", help="A macro for CUDA C++.")
    flags: Sequence[str] = _as_in_sweep("flags")
    compiler: str | None = _as_in_sweep(
        "compiler", help="nvcc, its path, or nvrtc. [default: nvcc if it is installed]"
    )
    compile_commands: str | None = _as_in_sweep("compile_commands")

    @property
    def build(self) -> Build:
        return Build("", tuple(self.include), tuple(self.define), tuple(self.flags), self.compiler)
