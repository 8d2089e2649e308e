"""The description of an inspection."""

from collections.abc import Sequence
from dataclasses import dataclass

from atomicbench.options import parsers
from atomicbench.options.settings import axis, option
from atomicbench.options.sweep import Sweep, parse_arch


@dataclass(frozen=True, kw_only=True)
class Inspection(Sweep):
    arch: Sequence[str] | None = axis(
        None, parse_arch, "GPU architectures, sm_75 to sm_120. [default: the GPU's, or sm_90]"
    )
    listing: bool = option(False, parsers.boolean, "", "Print the loops side by side.")
