"""Kernels' names: demangling them, and matching them with --kernel."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from importlib.util import find_spec

_BRACKETED = re.compile(r"<[^<>()]*>|\([^()]*\)|\[abi:[^\]]*\]")


def can_demangle() -> bool:
    return find_spec("pycxxfilt") is not None


@lru_cache(maxsize=4096)
def demangled(symbol: str) -> str:
    """The symbol itself if it is no C++ name. Numba's long tags are left out."""
    if not (symbol.startswith("_Z") and can_demangle()):
        return symbol
    from pycxxfilt import demangle

    try:
        return re.sub(r"\[abi:[^\]]*\]", "", demangle(symbol) or symbol)
    except ValueError:
        return symbol


@lru_cache(maxsize=4096)
def template_of(kernel: str) -> str:
    """A demangled name without its types: `ns::sum` for `void ns::sum<float>(float*)`."""
    name, removed = kernel.replace("(anonymous namespace)::", ""), 1
    while removed:
        name, removed = _BRACKETED.subn("", name)
    return name.partition("<")[0].strip().rpartition(" ")[2] or kernel


def is_wanted(symbol: str, globs: Sequence[str]) -> bool:
    """A glob may match the symbol, the whole name, or the name without types or namespaces."""
    if not globs:
        return True
    name = demangled(symbol)
    template = template_of(name)
    forms = symbol, name, template, template.rpartition("::")[2]
    return any(form == glob or fnmatchcase(form, glob) for form in forms for glob in globs)
