"""The description of a scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from atomicbench.machine_code.hints.rules import RULE_NAMES
from atomicbench.options import parsers
from atomicbench.options.settings import option
from atomicbench.readers.options import SourceOptions, parse_arch


def _rules(value: Any) -> tuple[str, ...]:
    names = parsers.axis(parsers.choice([*RULE_NAMES, "all"]))(value)
    return RULE_NAMES if "all" in names else tuple(names)


@dataclass(frozen=True, kw_only=True)
class Scan(SourceOptions):
    """Which kernels to read, and how to compile those that come as source."""

    arch: Sequence[str] | None = option(
        None,
        parsers.axis(parse_arch),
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
