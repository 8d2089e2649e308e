"""The headers that NVRTC may read. It cannot list them, so we follow the #include lines.

Conditions are not evaluated, so the list has every header that NVRTC reads, and may have more.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from atomicbench.options.backends import Backend, read_source
from atomicbench.toolchains.copies import HEADER_SUFFIXES
from atomicbench.toolchains.interface import Sources

_INCLUDE = re.compile(
    r'^[ \t]*#[ \t]*include(?P<next>_next)?[ \t]*(?:(?P<quote>[<"])(?P<name>[^>"\n]+)|\w)',
    re.MULTILINE,
)
_FOLDER_FLAG = re.compile(r"^(?:-I|--include-path)[=\n]?(.+)", re.MULTILINE)
_FILE_FLAG = re.compile(r"^(?:-include|--pre-include)[=\n](.+)", re.MULTILINE)


def reachable(backend: Backend, toolkit: Sequence[Path]) -> Sources:
    """`toolkit` are the folders that are searched after the user's."""
    flags = "\n".join(backend.build.arguments)
    folders = [Path(name).resolve() for name in _FOLDER_FLAG.findall(flags)]
    pending = [backend.path]
    for name in _FILE_FLAG.findall(flags):
        pending += _existing(name, [Path.cwd(), *folders])[:1]
    found: set[Path] = set()
    while pending:
        path = pending.pop()
        if path not in found:
            found.add(path)
            pending += _included_by(path, folders, toolkit)
    bundled = {path for path in found if _is_under(path, toolkit) and not _is_under(path, folders)}
    return Sources(frozenset(found - bundled), bundled=frozenset(bundled))


def _included_by(path: Path, folders: Sequence[Path], toolkit: Sequence[Path]) -> Iterator[Path]:
    for line in _INCLUDE.finditer(read_source(path)):
        if line["name"]:
            beside = [path.parent] if line["quote"] == '"' else []
            matches = _existing(line["name"], [*beside, *folders, *toolkit])
            yield from matches if line["next"] else matches[:1]
        elif not _is_under(path, toolkit):  # a macro names it, so it could be any
            for folder in (path.parent, *folders):
                headers = (file for file in folder.rglob("*") if file.suffix in HEADER_SUFFIXES)
                yield from (file.resolve() for file in headers if file.is_file())


def _existing(name: str, folders: Sequence[Path]) -> list[Path]:
    paths = [Path(name)] if Path(name).is_absolute() else [folder / name for folder in folders]
    return [path.resolve() for path in paths if path.is_file()]


def _is_under(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
