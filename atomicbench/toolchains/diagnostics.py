"""Reading a C++ or CUDA compiler's log."""

import codecs
import re
from contextlib import suppress
from pathlib import Path

from atomicbench.errors import Failure, Unsupported
from atomicbench.toolchains import missing_types
from atomicbench.toolchains.interface import LOOPS
from atomicbench.workload.work import Shape

MAX_ERRORS, MAX_LINES = 3, 20
BYTE_ORDER_MARK = "\ufeff"
_ERROR = re.compile(r"\b(error|fatal)\b *:", re.IGNORECASE)
# A message starts with its place, or with no indent. The indented lines below it quote the source.
_MESSAGE = re.compile(r"^\S.*(?:\n[ \t].*)*", re.MULTILINE)
_NOT_THE_USERS = re.compile(
    rf"{re.escape(str(LOOPS))}|<stdin>|kernel\.cu|/usr/|/site-packages/|/cuda[^/]*/(bin|include)/"
)
_MISSING = re.compile(r'open source file "(.+?)"|error: \'?(\S+?)(?:: No such file|\' file not)')
_C_HEADERS = r"(assert|ctype|errno|f?float|inttypes|limits|math|std[a-z]+|string|time)\.h"


class Misfit(Failure):
    """It reads like a type that the function does not take. It is one if another type builds."""


def failure(log: str, command: str, shape: Shape | None = None, nvrtc: bool = False) -> Failure:
    """Turn a failed build's log into a `Failure` whose message is the first error and its cure."""
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = [*filter(_ERROR.search, lines)]
    first = (errors or lines or ["the compiler failed with no message"])[0]
    if shape and "ATOMICBENCH_UNSUPPORTED" in first:
        return Unsupported.for_type(shape.op.function, shape.element.name)
    here, cure = f"{Path.cwd()}/", ""
    if missing := _MISSING.search(first):
        is_standard = re.fullmatch(rf"\w+|{_C_HEADERS}", missing[1] or missing[2])
        if nvrtc and is_standard:
            cure = "; NVRTC has no standard headers, so add --compiler nvcc"
        else:
            cure = "; add its folder with --include"
    elif _is_in_utf_16(first):
        cure = "; that file is UTF-16, which compilers refuse, so save it as UTF-8"
    elif nvrtc and "unrecognized token" in first and not log.isascii():
        cure = "; NVRTC takes only ASCII outside comments and strings, so add --compiler nvcc"
        if BYTE_ORDER_MARK in log:
            cure = "; save that file as UTF-8 with no byte-order mark, or add --compiler nvcc"
    shown = [line.replace(here, "")[:300] for line in _lines_that_matter(log)]
    is_misfit = shape and missing_types.is_about_the_type(first, log, shape.element)
    first = first.replace(here, "")[:500]
    place = first.partition(": ")[0]
    return (Misfit if is_misfit else Failure)(first + cure).of_build(
        place, shown, f"{command}\n{log}"
    )


def _is_in_utf_16(error: str) -> bool:
    """Whether the file that this line of a log names is in UTF-16, as PowerShell writes it."""
    name = re.split(r"[:(]\d", error)[0]
    with suppress(OSError, ValueError), open(name, "rb") as file:
        return file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return False


def _lines_that_matter(log: str) -> list[str]:
    """The first errors, and whatever leads to them from the user's files."""
    kept: list[str] = []
    errors, in_warning = 0, False
    for message in _MESSAGE.findall(log):
        head, *quoted = message.splitlines()
        is_error = bool(_ERROR.search(head)) and "ATOMICBENCH_UNSUPPORTED" not in head
        if is_error:
            errors += 1
        in_warning = "warning" in head or (in_warning and "note:" in head)
        if errors > MAX_ERRORS:
            break
        has_place = re.search(r"[:(]\d+", head)
        is_in_users_file = has_place and not _NOT_THE_USERS.search(head.split(": ")[0])
        is_first_error = is_error and errors == 1
        if is_first_error or (is_in_users_file and (is_error or not in_warning)):
            kept += [head, *(line for line in quoted if not _NOT_THE_USERS.search(line))]
    return kept[:MAX_LINES]
