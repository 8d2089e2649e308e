"""Building a backend as its project builds its own files, from a `compile_commands.json`."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from atomicbench.errors import UsageError
from atomicbench.files import read_text
from atomicbench.options.backends import HOST_SWITCHES, NVCC_SWITCHES, Backend

# The options that take a value, under the name by which we know each.
_SPELLINGS = {
    "-I": ("-I", "-isystem", "-iquote", "-idirafter", "--include-path", "--system-include"),
    "-D": ("-D", "--define-macro"),
    "-U": ("-U", "--undefine-macro"),
    "-std": ("-std", "--std"),
    "-include": ("-include", "--pre-include"),
    "-ccbin": ("-ccbin", "--compiler-bindir"),
    "@": ("@", "--options-file", "-optf"),
}
_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_JOINED = re.compile(r"(-[IDU]|-isystem|-iquote|-idirafter|@)=?(.+)|(-[\w-]+)=(.*)", re.DOTALL)
# These only name the command's own input and output, so nobody misses them.
_ABOUT_FILES = re.compile(r"-c|-x|-o|-M\w*|-forward-unknown-to-host-compiler")
_HANDS_ON = re.compile(r"-X\w+|--\w+-options")  # its value is another program's flag
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"]+)', re.MULTILINE)
_OLDER_THAN_OUR_LOOPS = re.compile(r"\+\+(98|03|0x|11|1y|14)$")
_OTHER_LANGUAGES = (".c", ".f", ".f90", ".F90", ".S")


@dataclass(frozen=True)
class _Option:
    name: str
    value: str
    text: str  # as the command has it


@dataclass(frozen=True)
class _Entry:
    file: Path
    folder: Path  # that its paths are relative to
    nvcc: str | None  # its compiler, if that is nvcc
    options: list[_Option] = field(default_factory=list)

    def values(self, name: str) -> list[str]:
        return [option.value for option in self.options if option.name == name]

    def path(self, value: str) -> str:
        """Links stay as they are, since --against follows them as each side has them."""
        joined = self.folder.absolute() / value
        return str(joined.resolve() if ".." in joined.parts else joined)

    @property
    def include(self) -> list[str]:
        return list(dict.fromkeys(map(self.path, self.values("-I"))))


def apply(path: Path, backend: Backend) -> tuple[Backend, str]:
    """The backend with the options of one entry, and a note on what was taken and left out.

    One entry is taken whole, since a mix of several is a build that nobody has.
    """
    entry, own = _best_entry(_entries(path), backend), backend.build
    note = f"{backend.label} has the includes, defines and standard of {entry.file.name}"

    flags: list[str] = []
    standards = entry.values("-std")
    if standards and not any(re.match("--?std[= ]?(?!lib)", flag) for flag in own.flags):
        standard = _OLDER_THAN_OUR_LOOPS.sub("++17", standards[-1])
        if standard != standards[-1]:
            note += f", but {standard}, which the timed loop needs"
        if backend.device == "cuda":
            standard = standard.replace("gnu", "c")
        flags.append(f"-std={standard}")
    note += "."

    compiler = own.compiler
    if entry.nvcc and backend.device == "cuda" and not compiler:
        compiler = next(filter(shutil.which, (entry.nvcc, "nvcc")), None)
        if compiler:
            note += " It is built with nvcc, as that file is."
        else:
            note += " That file is built with nvcc, which was not found, so this has NVRTC."

    defines, undefined = _macros(entry, own.define)
    flags += [f"-U{name}" for name in undefined]
    taken, left_out = _other_flags(entry, backend.device, compiler)
    if left_out:
        note += f" Left out: {' '.join(left_out)}; add any that it needs to --flags."
    build = replace(
        own,
        include=(*own.include, *entry.include),
        define=(*defines, *own.define),
        flags=(*flags, *taken, *own.flags),
        compiler=compiler,
    )
    return replace(backend, build=build), note


def _best_entry(entries: list[_Entry], backend: Backend) -> _Entry:
    """The backend's own, or else the one whose folders hold most of what the backend includes."""
    wanted = _INCLUDE.findall(backend.text)

    def fitness(entry: _Entry) -> tuple[bool, int, bool]:
        folders = entry.include
        found = sum(any(Path(folder, name).exists() for folder in folders) for name in wanted)
        is_cuda = entry.file.suffix == ".cu" or entry.nvcc is not None
        return entry.file == backend.path, found, is_cuda == (backend.device == "cuda")

    return max(entries, key=fitness)


def _macros(entry: _Entry, users: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The entry's definitions, and the names that it undefines. The user's --define wins."""
    last = {o.value.partition("=")[0]: o for o in entry.options if o.name in ("-D", "-U")}
    for define in users:
        last.pop(define.partition("=")[0], None)
    defined = [option.value for option in last.values() if option.name == "-D"]
    return defined, [option.value for option in last.values() if option.name == "-U"]


def _other_flags(entry: _Entry, device: str, compiler: str | None) -> tuple[list[str], list[str]]:
    """Those that decide how its headers read and that our compiler takes, and all the rest.

    The rest tune or report. A backend with them would not be built as its rivals are.
    """
    has_nvcc = device == "cuda" and compiler not in (None, "nvrtc")
    switches: tuple[str, ...] = ()
    if device == "cpu":
        switches = HOST_SWITCHES
    elif has_nvcc:
        switches = NVCC_SWITCHES
    taken, left_out = [], []
    for option in entry.options:
        if option.name in ("-I", "-D", "-U", "-std") or _ABOUT_FILES.fullmatch(option.name):
            continue
        if option.name in switches:
            taken.append(option.name)
        elif option.name == "-include" and "cmake_pch" not in option.value:
            is_file = os.path.isfile(entry.path(option.value))  # or else it is in an include folder
            taken += ["-include", entry.path(option.value) if is_file else option.value]
        elif option.name == "-ccbin" and has_nvcc and shutil.which(option.value):
            taken.append(f"-ccbin={option.value}")
        else:
            left_out.append(option.text)
    return taken, list(dict.fromkeys(left_out))


def _entries(path: Path) -> list[_Entry]:
    path = path / "compile_commands.json" if path.is_dir() else path
    text = read_text(path)
    try:
        entries = [_entry(path.parent, entry) for entry in json.loads(text)]
    except UsageError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        entries = []
    if in_cxx := [entry for entry in entries if entry.file.suffix not in _OTHER_LANGUAGES]:
        return in_cxx
    raise UsageError(
        f"--compile-commands: {path} is no JSON list of C++ or CUDA commands; write it with "
        "`cmake -DCMAKE_EXPORT_COMPILE_COMMANDS=ON`, in a project that compiles a file"
    )


def _entry(beside: Path, entry: Any) -> _Entry:
    folder = beside / entry["directory"]
    words = entry.get("arguments") or shlex.split(entry["command"].strip())
    programs = words[:2]  # the first may be a launcher, such as ccache
    return _Entry(
        file=(folder / entry["file"]).resolve(),
        folder=folder,
        nvcc=next((word for word in programs if Path(word).name == "nvcc"), None),
        options=list(_options(words, folder)),
    )


def _options(words: list[str], folder: Path) -> Iterator[_Option]:
    """A command's options, with those of any file of options that it names in their place."""
    pending = words[::-1]
    while pending:
        word = pending.pop()
        if not word.startswith(("-", "@")):  # the compiler, or the source file
            continue
        spelling, value, text = word, "", word
        if joined := _JOINED.fullmatch(word):
            spelling, value = joined[1] or joined[3], joined[2] or joined[4]
        elif pending and _takes_next_word(word, pending[-1]):
            value = pending.pop()
            text = f"{word} {value}"
        name = _NAMES.get(spelling, spelling)
        if name == "@" and (folder / value).is_file():  # CMake keeps nvcc's includes in one
            yield from _options(shlex.split(read_text(folder / value)), folder)
        else:
            yield _Option(name, value, text)


def _takes_next_word(option: str, following: str) -> bool:
    if option in _NAMES or _HANDS_ON.fullmatch(option):
        return True
    is_source_file = re.search(r"\.(c|cc|cpp|cxx|cu|h|hpp|cuh)$", following)
    return not (following.startswith(("-", "@")) or is_source_file)
