"""Includes, defines and the language standard, from a `compile_commands.json`."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from atomicbench.errors import UsageError
from atomicbench.files import read_text
from atomicbench.options.backends import Backend

_OPTION = re.compile(r"(-I|-isystem|-iquote|--include-path|-D|--?std|--options-file|@)=?(.*)", re.S)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"]+)', re.MULTILINE)
_OLDER_THAN_OUR_LOOPS = re.compile(r"\+\+(98|03|0x|11|1y|14)$")


class _Entry(NamedTuple):
    file: Path
    include: list[str]
    define: list[str]
    standard: str | None


def apply(path: Path, backend: Backend) -> tuple[Backend, str]:
    """One entry is taken whole, since a mix of several is a build that nobody has. And a note."""
    wanted = _INCLUDE.findall(backend.path.read_text("utf-8", "replace"))

    def fitness(entry: _Entry) -> tuple[bool, int, bool]:
        found = sum(any(Path(f, name).exists() for f in entry.include) for name in wanted)
        for_device = (entry.file.suffix == ".cu") == (backend.device == "cuda")
        return entry.file == backend.path, found, for_device

    entry, own = max(_entries(path), key=fitness), backend.build
    note = f"{backend.label} has the includes, defines and standard of {entry.file.name}"
    flags = own.flags
    if entry.standard and not any(re.match("--?std", flag) for flag in flags):
        standard = _OLDER_THAN_OUR_LOOPS.sub("++17", entry.standard)
        note += f", but {standard}, which the timed loop needs" * (standard != entry.standard)
        flags = (
            f"-std={standard.replace('gnu', 'c') if backend.device == 'cuda' else standard}",
            *flags,
        )
    given = {define.partition("=")[0] for define in own.define}
    define = (*(d for d in entry.define if d.partition("=")[0] not in given), *own.define)
    build = replace(own, include=(*own.include, *entry.include), define=define, flags=flags)
    return replace(backend, build=build), f"{note}."


def _entries(path: Path) -> list[_Entry]:
    path = path / "compile_commands.json" if path.is_dir() else path
    text = read_text(path)
    try:
        entries = [_entry(path.parent, entry) for entry in json.loads(text)]
    except UsageError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        entries = []
    if in_cxx := [e for e in entries if e.file.suffix not in (".c", ".f", ".f90", ".F90", ".S")]:
        return in_cxx
    raise UsageError(
        f"--compile-commands: {path} is no JSON list of C++ or CUDA commands; write it with "
        "`cmake -DCMAKE_EXPORT_COMPILE_COMMANDS=ON`, in a project that compiles a file"
    )


def _entry(beside: Path, entry: Any) -> _Entry:
    folder = beside / entry["directory"]
    options = [*_options(entry.get("arguments") or shlex.split(entry["command"] + ""), folder)]
    standards = [value for name, value in options if name.endswith("std")]
    include = [value for name, value in options if name.startswith(("-I", "-i", "--include"))]
    return _Entry(
        (folder / entry["file"]).resolve(),
        [*dict.fromkeys(str((folder / value).resolve()) for value in include)],
        [value for name, value in options if name == "-D"],
        standards[-1] if standards else None,
    )


def _options(words: list[str], folder: Path) -> Iterator[tuple[str, str]]:
    rest = iter(words)
    for match in filter(None, map(_OPTION.fullmatch, rest)):
        name, value = match[1], match[2] or next(rest, "")
        if name not in ("--options-file", "@"):
            yield name, value
        elif (folder / value).is_file():  # CMake keeps nvcc's includes in one
            yield from _options(shlex.split(read_text(folder / value)), folder)
