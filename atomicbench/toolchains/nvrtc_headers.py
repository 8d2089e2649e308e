"""The headers that NVRTC may read. It cannot list them, so we follow the #include lines.

Conditions are not evaluated, so the list has every header that NVRTC reads, and may have more.
"""

import codecs
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from atomicbench.options.backends import HEADER_SUFFIXES, Backend, read_source
from atomicbench.toolchains.interface import Sources

_INCLUDE = re.compile(
    r'^[ \t]*#[ \t]*include(?P<next>_next)?[ \t]*(?:(?P<quote>[<"])(?P<name>[^>"\n]+)|\w)',
    re.MULTILINE,
)
_LONE_CR = re.compile(r"\r(?!\r?\n)")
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


def as_plain_text(text: str, arguments: Sequence[str]) -> tuple[str, dict[str, str]]:
    """`text`, and headers by name, with which NVRTC reads the user's files as nvcc does.

    NVRTC refuses a file that starts with a UTF-8 byte-order mark. It ends no line at a lone CR, so
    one comment can silently swallow a whole file. It gets the text of such a file from us. It looks
    our texts up by the name in the #include line, which two files may share. So each line that
    leads to such a file is given the whole path, and the file that has that line comes from us too.
    """
    flags = "\n".join(arguments)
    folders = [Path(name).resolve() for name in _FOLDER_FLAG.findall(flags)]
    unit = Path.cwd() / "<kernel>"  # stands for `text`

    @cache  # a library's headers include each other thousands of times
    def find(name: str, *beside: Path) -> Path | None:
        return next(iter(_existing(name, [*beside, *folders])), None)

    def target(line: re.Match[str], includer: Path) -> Path | None:
        if line["next"] or not line["name"]:
            return None
        return find(line["name"], includer.parent) if line["quote"] == '"' else find(line["name"])

    pre_included = {
        name: path
        for name in _FILE_FLAG.findall(flags)
        for path in _existing(name, [unit.parent, *folders])[:1]
    }
    texts, replaced = {unit: text}, set[Path]()
    includes: dict[Path, set[Path]] = {}
    pending = {unit, *pre_included.values()}
    while pending:
        path = pending.pop()
        if path != unit:
            data = path.read_bytes()
            texts[path], lone_crs = _LONE_CR.subn("\n", data.decode("utf-8-sig", "surrogateescape"))
            is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            if data.startswith(codecs.BOM_UTF8) or (lone_crs and not is_utf_16):
                replaced.add(path)
        lines = _INCLUDE.finditer(texts[path])
        includes[path] = {found for line in lines if (found := target(line, path))}
        pending |= includes[path] - includes.keys()

    while includers := {path for path in includes if includes[path] & replaced} - replaced:
        replaced |= includers

    def with_whole_paths(path: Path) -> str:
        def whole(line: re.Match[str]) -> str:
            found = target(line, path)
            if found not in replaced:
                return line[0]
            return f"#include {line['quote']}{found}"  # the line's closing quote follows

        return _INCLUDE.sub(whole, texts[path])

    headers = {
        name: f'#include "{path}"\n' for name, path in pre_included.items() if path in replaced
    }
    headers |= {str(path): with_whole_paths(path) for path in replaced - {unit}}
    return with_whole_paths(unit), headers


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
