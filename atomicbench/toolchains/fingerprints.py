"""Telling whether a function changed, from the compiler's text: host assembly or PTX.

A fingerprint covers all the code and data that the function reaches in its unit, and no name that
the unit defines. Equal fingerprints mean equal code. Unequal ones may still hide equal code.
"""

import hashlib
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

_NAME = re.compile(r"[A-Za-z_.$][\w.$]*")
_COMMENT = re.compile(r"(//|#\s|#$).*", re.MULTILINE)
_LABEL = re.compile(rf"^[ \t]*({_NAME.pattern}):", re.MULTILINE)
_ALIAS = re.compile(r"^\s*\.set\s+([^,\s]+)\s*,(.*)", re.MULTILINE)
_END_OF_FUNCTION = re.compile(r"^\s*\.(cfi_endproc|size)\b", re.MULTILINE)
# These place or describe code, and are none themselves.
_DESCRIPTION = re.compile(
    r"\.(loc|file|cfi_\w+|p2align|align|globl|weak\w*|type|size|section|text|data|bss|hidden"
    r"|ident|local|comm|set|addrsig\w*)\s"
)
_PTX_TOP_LEVEL = re.compile(
    r"^(?=\.(?:visible|weak|extern|func|entry|global|const|shared|file|section)\b)", re.MULTILINE
)
# The first word that is no directive, number or list of returned values.
_PTX_DEFINED = re.compile(r"(?:\.\w+|\d+|\([^()]*\)+|\s)*([\w$]+)")
_PTX_NUMBERED = re.compile(r"\$L\w+|\w+_param_\d+|__local_depot\d+")


class Reach(NamedTuple):
    fingerprint: str
    names: set[str]  # of all that it reaches


def host_blocks(assembly: str) -> dict[str, str]:
    """What follows each label. Code that runs on into the next label ends with that one's name."""
    text = _COMMENT.sub("", assembly).replace("_atomicbench_", "atomicbench_")  # as macOS has it
    _, *parts = _LABEL.split(text)
    blocks = dict(_ALIAS.findall(text))
    for (label, body), (following, _) in pairwise(
        [*zip(parts[::2], parts[1::2], strict=True), ("", "")]
    ):
        own, *after_the_end = _END_OF_FUNCTION.split(body, maxsplit=1)
        lines = _code_lines(own)
        is_data = bool(lines) and all(line.startswith(".") for line in lines)
        blocks[label] = "\n".join(lines if after_the_end or is_data else [*lines, following])
    return blocks


def ptx_blocks(ptx: str) -> dict[str, str]:
    """Each function and variable. A definition comes after its declaration, and replaces it."""
    blocks = {}
    for statement in _PTX_TOP_LEVEL.split(_COMMENT.sub("", ptx)):
        if not statement.startswith(".extern") and (defined := _PTX_DEFINED.match(statement)):
            lines = (line.strip() for line in statement.splitlines())
            blocks[defined[1]] = "\n".join(line for line in lines if not line.startswith(".loc\t"))
    return blocks


def _code_lines(text: str) -> list[str]:
    lines = (line.strip() for line in text.splitlines())
    return [line for line in lines if line and not _DESCRIPTION.match(f"{line} ")]


def reach(blocks: Mapping[str, str], entry: str) -> Reach:
    """Follow the names from `entry`, and number each by the order in which it is met."""
    assert entry in blocks, f"the compiler's output has no {entry}"
    numbers = {entry: 0}
    pending = [entry]

    def renamed(found: re.Match[str]) -> str:
        name = found[0]
        if name not in blocks and not _PTX_NUMBERED.fullmatch(name):
            return name
        if name not in numbers:
            numbers[name] = len(numbers)
            pending.append(name)
        return f"<{numbers[name]}>"

    digest = hashlib.sha256()
    while pending:
        digest.update(_NAME.sub(renamed, blocks.get(pending.pop(), "")).encode() + b"\0")
    return Reach(digest.hexdigest(), set(numbers))
