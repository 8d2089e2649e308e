"""Recognising a file that was made from one of the repository's: installed, generated or built."""

import os
import re
from functools import cache
from pathlib import Path

from atomicbench.options.backends import (
    CODE_SUFFIXES,
    COMPILED_SUFFIXES,
    HEADER_SUFFIXES,
    PYTHON_SUFFIXES,
    read_source,
)
from atomicbench.repository.checkout import ChangedFile, Checkout

_TEMPLATE_SUFFIXES = (".in", ".cmake", ".cmakein", ".j2", ".jinja", ".tmpl")

# How much of a changed file's code another file must hold to count as its copy.
_SHARE_UNDER_ITS_NAME = 0.3  # as an earlier release of it does
_SHARE_UNDER_ANY_NAME = 0.75  # as a library's single-header form does
_CHARACTERS_UNDER_ANY_NAME = 80
_SHORTEST_TELLING_LINE = 16  # shorter ones, such as `return old;`, are in any library

# Comments, and the lines that only name other files. Unrelated files share those.
_NOT_CODE = re.compile(
    r"/\*.*?\*/|//[^\n]*|^[ \t]*(#(?![ \t]*(define|if|elif)\b)|import |from )[^\n]*",
    re.DOTALL | re.MULTILINE,
)
_ATOMICS = re.compile(
    r"(atomic|Atomic|__sync_|Interlocked|fetch_?(add|sub|and|or|xor|min|max)|exchange|cmpxchg)"
    r"[\w.]*\s*[(<]|\b(pthread_)?mutex|\basm\b.*\b(lock|atom|red)\b"
)
_DEPENDENCY_FOLDERS = ("_deps", "vcpkg_installed", "site-packages", "node_modules")
_OF_A_PROJECT = re.compile(r"\.git$|LICEN[CS]E|COPYING|conda-meta|pyvenv\.cfg")
_SOURCE_NAME = re.compile(rb"(?<![\w.+-])[\w.+-]{1,80}\.(?:c|cc|cpp|cxx|cu|pyx|py)(?!\w)")


def is_exact_copy(path: Path, changed: ChangedFile) -> bool:
    """Whether it has the very bytes of either version, and they are more than a comment."""
    return any(
        _size(path) == _size(version)
        and path.read_bytes() == version.read_bytes()
        and _NOT_CODE.sub("", read_source(path)).strip()
        for version in _versions(changed)
    )


def is_near_copy(path: Path, changed: ChangedFile, checkout: Checkout) -> bool:
    """Whether it is another release of the changed file, or was generated from it."""
    name = _without_template_suffix(changed.name)
    if path.name == name.name:
        if _installed_name(path) == _installed_name(name):
            return True
        if name != changed.name and checkout.is_ignored(path):
            return True
        return any(share >= _SHARE_UNDER_ITS_NAME for share, _ in _overlaps(path, changed))
    if name.suffix not in CODE_SUFFIXES:
        return False
    if (name.suffix in PYTHON_SUFFIXES) != (path.suffix in PYTHON_SUFFIXES):
        return False
    return any(
        share >= _SHARE_UNDER_ANY_NAME and characters >= _CHARACTERS_UNDER_ANY_NAME
        for share, characters in _overlaps(path, changed)
    )


def is_built_from(binary: Path, changed: ChangedFile, checkout: Checkout) -> bool:
    """Whether a library or an archive was made from the changed file.

    It names its source files but not their headers, so a header counts for any of the repository's.
    """
    names = _source_names(binary)
    if changed.name.suffix in HEADER_SUFFIXES:
        return not names.isdisjoint(_compiled_names(checkout))
    return changed.name.name in names


def has_atomics(path: Path) -> bool:
    """Whether a source file calls or defines atomics or locks, and does not only configure them."""
    is_source = path.suffix in (*CODE_SUFFIXES, "")
    return is_source and bool(_ATOMICS.search(_NOT_CODE.sub("", read_source(path))))


def is_a_dependency(path: Path, checkout: Checkout) -> bool:
    """Whether a file that git ignores was fetched or installed, and so was not generated here."""
    return any(
        folder.name in _DEPENDENCY_FOLDERS or any(map(_OF_A_PROJECT.match, os.listdir(folder)))
        for folder in filter(checkout.is_ignored, path.parents)
    )


def _versions(changed: ChangedFile) -> list[Path]:
    return [version for version in (changed.old, changed.new) if version]


def _without_template_suffix(name: Path) -> Path:
    """`config.h` for `config.h.in`."""
    return name.with_suffix("") if name.suffix in _TEMPLATE_SUFFIXES else name


def _installed_name(path: Path) -> tuple[str, ...]:
    """What follows `include/` for a header, and what follows the import root for a module."""
    roots = ["include", "cccl"]  # the CUDA toolkit has libcu++ in include/cccl
    if path.suffix in PYTHON_SUFFIXES:
        roots = ["site-packages", "dist-packages", "src", "python"]
    starts = [at + 1 for at, part in enumerate(path.parts) if part in roots]
    return path.parts[max(starts, default=0) :]


def _overlaps(path: Path, changed: ChangedFile) -> list[tuple[float, int]]:
    """For each version, how much of its code the file holds: as a share, and in characters."""
    found = []
    for lines in filter(None, map(_telling_lines, _versions(changed))):
        shared = sum(map(len, lines & _telling_lines(path)))
        found.append((shared / sum(map(len, lines)), shared))
    return found


@cache
def _size(path: Path) -> int:
    return path.stat().st_size


@cache
def _telling_lines(path: Path) -> frozenset[str]:
    lines = ("".join(line.split()) for line in _NOT_CODE.sub("", read_source(path)).splitlines())
    return frozenset(line for line in lines if len(line) >= _SHORTEST_TELLING_LINE)


@cache
def _source_names(binary: Path) -> frozenset[str]:
    return frozenset(name.decode() for name in _SOURCE_NAME.findall(binary.read_bytes()))


@cache
def _compiled_names(checkout: Checkout) -> frozenset[str]:
    return frozenset(path.name for path in checkout.tracked if path.suffix in COMPILED_SUFFIXES)
