"""The architectures for which the user's code must be checked, since it may differ on them."""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from atomicbench.options.backends import Backend, read_source
from atomicbench.toolchains import nvrtc_headers

OLDEST = 750  # as __CUDA_ARCH__ has it

Test = Callable[[int], bool]  # of __CUDA_ARCH__

_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")
_ALIAS = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t(]+__CUDA_ARCH__[ \t)]*$", re.MULTILINE)
_TARGET = re.compile(r"\b(?:NV_PROVIDES_SM_|NV_IS_EXACTLY_SM_|__CUDA_ARCH_FEAT_SM)(\d+)")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def beside(default: str, backends: Sequence[Backend]) -> list[str]:
    """For the user's C++: the oldest, and one for each way through it that the default skips."""
    from atomicbench.toolchains import nvrtc

    users = [one for one in backends if one.has_users_code and one.language == "c++"]
    if not users:
        return []
    known = [arch for arch in nvrtc.architectures() if _number(arch) >= OLDEST]
    source = "\n".join(text for backend in users for text in _texts(backend))
    return [arch for arch in told_apart(source, known, default) if arch != default]


def told_apart(source: str, known: Sequence[str], default: str) -> list[str]:
    """The oldest, and one of each set of architectures that this C++ treats alike."""
    by_age = sorted(known, key=_number)
    if (tests := _tests(source)) is None:
        return by_age
    ways: dict[tuple[bool, ...], str] = {}
    for arch in (default, *by_age):
        ways.setdefault(tuple(test(_number(arch)) for test in tests), arch)
    return sorted({by_age[0], *ways.values()}, key=_number)


def _number(arch: str) -> int:
    return 10 * int(arch.removeprefix("sm_"))


def _texts(backend: Backend) -> Iterator[str]:
    yield from backend.build.arguments
    yield from map(read_source, nvrtc_headers.reachable(backend, toolkit=[]).files)


def _tests(source: str) -> list[Test] | None:
    """None if it makes any other use of the architecture than to compare it with a number."""
    code = _COMMENT.sub(" ", source).replace("\\\n", " ")
    name = rf"\b(?:{'|'.join(['__CUDA_ARCH__', *_ALIAS.findall(code)])})\b"
    code = _ALIAS.sub("", code)
    # These only tell device code from host code.
    code = re.sub(rf"\b(?:defined|ifdef|ifndef|undef)[ \t(]*{name}", "", code)
    code = re.sub(rf"#[ \t]*define[ \t]+{name}[ \t(]+0\b", "", code)

    tests: list[Test] = []
    for number in _TARGET.findall(code):
        tests += [partial(_holds, sign, 10 * int(number)) for sign in ("==", ">=")]
    whole_comparison = (
        rf"(?:\bif|\belif|\(|&&|\|\|)\s*{name}\s*([<>]=?|[=!]=)\s*(\d+)[UL]*(?=[ \t]*(?:[)&|?]|$))"
    )
    comparisons = re.findall(whole_comparison, code, re.MULTILINE)
    if len(comparisons) < len(re.findall(name, code)):
        return None
    return tests + [partial(_holds, sign, int(number)) for sign, number in comparisons]


def _holds(sign: str, number: int, arch: int) -> bool:
    return bool(_COMPARISONS[sign](arch, number))
