"""Telling a template that does not take a type from one that has a mistake in it.

Either fails to compile only when it is instantiated. In doubt, this says that it is a mistake.
"""

import re
from pathlib import Path

from atomicbench.options.backends import read_source
from atomicbench.workload.elements import Element

_ASSERTION = re.compile(r"static.assert")
# What GCC, Clang and NVIDIA's compilers say when nothing has been written for an argument's type.
_NOT_FOR_THIS_TYPE = re.compile(
    r"no matching (member )?function|no instance of|more than one instance|is ambiguous"
    r"|deleted function|incomplete type|undefined template|no type named|has no member"
    r"|no member named|no match for .operator|no operator .* matches"
    r"|operand type .* is incompatible|address argument to atomic"
    r"|cannot convert .[^\n]*\*. to|cannot initialize a parameter|argument of type .* incompatible"
)
_WRONG_COUNT = re.compile(
    r"expects (at least )?\d+ argument|requires (at least |single )?(\d+ )?argument"
    r"|number of parameters does not match"
)
_WRONG_TYPE = re.compile(
    r"no known conversion|cannot convert|deduced conflicting|mismatched types|enable_if"
    r"|constraints not satisfied|requirement|could not match|does not match parameter"
    r"|substitut\w+ (explicit template arguments .* )?failed$|substitution failure",
    re.MULTILINE,
)
_PLACE = re.compile(r"(?P<file>.+?)[:(](?P<line>\d+)")
_NAMES_A_SMALL_TYPE = r"sizeof *\(\w+\) *(== *[12]|<=? *[24])|short|char|int8|int16|half|bfloat"


def is_about_the_type(first_error: str, log: str, element: Element) -> bool:
    """Whether the log is what a function gives for a type that its author did not provide for."""
    if _ASSERTION.search(first_error):
        return True
    if not _NOT_FOR_THIS_TYPE.search(first_error):
        return False
    if _WRONG_COUNT.search(log) and not _WRONG_TYPE.search(log):
        return False
    return not _is_in_a_branch_for(element, first_error)


def _is_in_a_branch_for(element: Element, error: str) -> bool:
    """Whether an `if constexpr` in the failing template may have been written for this type."""
    place = _PLACE.match(error)
    if not (place and Path(place["file"]).is_file()):
        return False
    lines = read_source(Path(place["file"])).splitlines()[: int(place["line"])]
    template = re.split(r"\btemplate *<", "\n".join(lines))[-1]
    condition = _NAMES_A_SMALL_TYPE if element.is_narrow or element.is_half else ""
    return bool(re.search(rf"\bif constexpr.*({condition})", template))
