"""Recognising a change to a switch: a macro that the headers test, and that the build sets."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from atomicbench.options.backends import COMPILED_SUFFIXES, HEADER_SUFFIXES, read_source
from atomicbench.repository.checkout import ChangedFile

_BUILD_FILE = re.compile(r"CMakeLists\.txt|CMakePresets\.json|.*\.cmake|Makefile|meson\.build")
_CONDITION = re.compile(
    r"(?:^[ \t]*#[ \t]*(?:if|ifdef|ifndef|elif)|\bif constexpr)\b(.*)", re.MULTILINE
)
_MACRO = re.compile(r"(?:-D|\b)([A-Z][A-Z0-9_]{2,})\b")
_COMMENT = re.compile(r"#(?!\s*(define|undef|cmakedefine))[^\n]*")


def edited(
    changes: Sequence[ChangedFile], headers: Iterable[Path], generated: Sequence[Path]
) -> str | None:
    """Say which switch of these headers the changes edit, if they edit one.

    A build file may set any. A script may set those of a `generated` header.
    """
    changes = [
        changed
        for changed in changes
        if _BUILD_FILE.fullmatch(changed.name.name)
        or (generated and changed.name.suffix not in COMPILED_SUFFIXES + HEADER_SUFFIXES)
    ]
    if not changes:
        return None
    tested = _macros(line for path in headers for line in _CONDITION.findall(read_source(path)))
    for changed in changes:
        old, new = _lines(changed.old), _lines(changed.new)
        if _BUILD_FILE.fullmatch(changed.name.name):
            if macros := tested & _macros(old ^ new):
                return f"the change edits {min(macros)} in {changed.name}"
        elif old != new:
            for header in generated:
                # In the script that writes the header, any line may decide a switch's value.
                is_its_writer = any(header.name in line for line in old | new)
                if is_its_writer and (macros := tested & _macros(old | new)):
                    return f"the change edits {changed.name}, which sets {min(macros)}"
                if macros := tested & _macros(old ^ new) & _macros([read_source(header)]):
                    return f"the change edits {min(macros)} in {changed.name}"
    return None


def _macros(lines: Iterable[str]) -> set[str]:
    return {macro for line in lines for macro in _MACRO.findall(line)}


def _lines(script: Path | None) -> set[str]:
    """Without their comments and their indentation."""
    lines = read_source(script).splitlines() if script else []
    return {_COMMENT.sub("", line).strip() for line in lines} - {""}
