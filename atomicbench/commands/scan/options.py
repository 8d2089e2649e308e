"""The description of a scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from atomicbench.errors import UsageError
from atomicbench.machine_code.hints.rules import RULE_NAMES
from atomicbench.options import parsers
from atomicbench.options.settings import option
from atomicbench.readers.options import SourceOptions, parse_arch


def _rules(value: Any) -> tuple[str, ...]:
    names = parsers.axis(parsers.choice([*RULE_NAMES, "all"]))(value)
    return RULE_NAMES if "all" in names else tuple(names)


def _path_glob(value: Any) -> str:
    glob = parsers.line(value)
    if not PurePath(glob).parts:
        raise UsageError(f"{glob!r} names no file; give a name or a glob, such as '*.py'")
    return glob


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
    exclude: Sequence[str] = option(
        (),
        parsers.repeated(_path_glob),
        "GLOB",
        "Leave out the files, folders and archive members whose paths end like this.",
        many=True,
    )
    fail_on: Sequence[str] | None = option(
        None,
        _rules,
        "LIST",
        f"Exit 1 on a hint of these rules: {', '.join(RULE_NAMES)}, or all.",
        many=True,
    )

    def excludes(self, name: str, archive: str | None = None) -> bool:
        """A member of an archive is also left out with any folder that it has there."""
        if not self.exclude:
            return False
        paths = [PurePath(name)]
        if archive:
            paths += [folder for folder in paths[0].parents if folder.is_relative_to(archive)]
        return any(path.match(glob) for path in paths for glob in self.exclude)
