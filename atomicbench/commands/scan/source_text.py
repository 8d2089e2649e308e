"""What a source file's text says of GPU code, for code that no compiler has shown us."""

import re
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from atomicbench.commands.scan.kinds import LEAVE_OUT
from atomicbench.commands.scan.records import Unreadable
from atomicbench.files import open_text
from atomicbench.readers.names import template_of

MAX_TEXT_BYTES = 16 << 20
_MAX_HEADING_CHARACTERS = 4000  # of a kernel, from `template` or `__global__` to its body
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|("(?:\\.|[^"\\\n])*+"?)', re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\n)*.*", re.MULTILINE)
_PARENTHESES = re.compile(r"\([^()]*\)")
_NAME_AND_PARAMETERS = re.compile(r"(?:\s|::)([A-Za-z_]\w*)\s*(?:<[^<>]*>\s*)?@[^@]*$")
_CUDA_ATOMIC = re.compile(
    r"\batomic(Add|Sub|Exch|Min|Max|Inc|Dec|CAS|And|Or|Xor)(_block|_system)?\s*\("
    r"|\b__nv_atomic_|\bcuda::(std::)?atomic|\b(atom|red)\.(global|shared|relaxed|acq|release|add)"
)
_PYTHON_KERNEL = re.compile(
    r"\b(RawKernel|RawModule|ElementwiseKernel|ReductionKernel|rawkernel|__global__)\b"
    r"|\b(cuda|triton|gluon)\.jit\b|target\s*=\s*\W{1,2}cuda|\.target\s+sm_"
)
_GPU_IMPORT = re.compile(r"\b(from|import)\s+(numba\b.*cuda|numba_cuda|triton)|import \(\s*cuda")


class Mentions(NamedTuple):
    path: Path
    kernels: list[str]  # the names of those that it defines
    templates: list[str]  # those of them that are templates
    has_atomics: bool


def read(path: Path) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        reason = f"it is source code over the limit of {MAX_TEXT_BYTES >> 20} MiB"
        raise Unreadable("too-large", reason, f"scan what is built from it, and {LEAVE_OUT}")
    with open_text(path) as file:
        return file.read()


def mentions_in(path: Path) -> Mentions:
    """Of a file of C++."""
    text = read(path)
    if not re.search(r"__global__|atom|red\.|\.target", text):  # as most are not, and it is quick
        return Mentions(path, [], [], has_atomics=False)
    text = _without_comments(text)
    defined = dict(kernels_defined_in(text))
    templates = [name for name, is_template in defined.items() if is_template]
    has_atomics = bool(_CUDA_ATOMIC.search(text) or re.search(r"\.target\s+sm_", text))
    has_atomics |= "__device__" in text and bool(re.search(r"\bfetch_\w+\(|compare_exchange", text))
    return Mentions(path.resolve(), list(defined), templates, has_atomics)


def is_for_amd(cxx: Path) -> bool:
    return bool(re.search(r'#\s*include\s*[<"]hip/', read(cxx)))


def _without_comments(text: str) -> str:
    return _COMMENT_OR_STRING.sub(lambda match: match[1] or " ", text)


def kernels_defined_in(cxx: str) -> Iterator[tuple[str, bool]]:
    """The name of each kernel that has a body, and whether it is a template."""
    text = _DIRECTIVE.sub("", _without_comments(cxx))
    for match in re.finditer(r"\b__global__\b", text):
        after = text[match.start() : match.start() + _MAX_HEADING_CHARACTERS]
        heading, brace, _ = after.partition("{")
        replaced = 1
        while replaced:  # each pair becomes an @, so the name is the word before the last of those
            heading, replaced = _PARENTHESES.subn("@", heading)
        if brace and ";" not in heading and (named := _NAME_AND_PARAMETERS.search(heading)):
            before = text[max(match.start() - _MAX_HEADING_CHARACTERS, 0) : match.start()]
            yield named[1], bool(re.search(r"\btemplate\s*<[^;{}]*$", before))


def is_among(name: str, symbols: Collection[str]) -> bool:
    """Whether a function of this name has one of these symbols, mangled or not."""
    return name in symbols or any(f"{len(name)}{name}" in symbol for symbol in symbols)


def may_be_wanted(name: str, globs: Sequence[str]) -> bool:
    """Whether --kernel could match a kernel of which we know neither namespace nor types."""
    if not name.isidentifier():  # it only describes some kernels, such as "a RawModule"
        return True
    bare_globs = [template_of(glob).rpartition("::")[2] for glob in globs]
    return not globs or any(fnmatchcase(name, glob) for glob in [*globs, *bare_globs])


def may_define_kernels(python: str) -> bool:
    return bool(_PYTHON_KERNEL.search(python) or ("jit" in python and _GPU_IMPORT.search(python)))
