"""Kernels' names: demangling them, and matching them with --kernel."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from importlib.util import find_spec

from atomicbench.commands.scan.records import template_of


@cache
def can_demangle() -> bool:
    return find_spec("pycxxfilt") is not None


@cache
def demangled(symbol: str) -> str:
    """The symbol itself if it is no C++ name. Numba's long tags are left out."""
    if not (symbol.startswith("_Z") and can_demangle()):
        return symbol
    from pycxxfilt import demangle

    try:
        return re.sub(r"\[abi:[^\]]*\]", "", demangle(symbol) or symbol)
    except ValueError:
        return symbol


def is_wanted(symbol: str, globs: Sequence[str]) -> bool:
    """A glob may match the symbol, the whole name, or the name without types or namespaces."""
    if not globs:
        return True
    name = demangled(symbol)
    template = template_of(name)
    forms = symbol, name, template, template.rpartition("::")[2]
    return any(form == glob or fnmatchcase(form, glob) for form in forms for glob in globs)
