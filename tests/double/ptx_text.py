"""Reads one kernel's PTX into statements. Any text that it does not know is refused."""

import re
from typing import NamedTuple

_LABEL = r"[\w$]+"
_PIECE = re.compile(rf"\s*(?:[{{}}]|(?P<label>{_LABEL}):(?!:)|\.loc\s.*|(?P<statement>[^;]+);)")
_PARAMETER = re.compile(
    r"\.param(?: \.align \d+)? \.[subf](\d+)(?: \.ptr(?: \.global)?(?: \.align \d+)?)? "
    r"([A-Za-z_$][\w$]*)(?:\[(\d+)\])?"
)
_INERT = re.compile(r'\.reg ?\.\w+ .*|\.pragma "nounroll"')
_INSTRUCTION = re.compile(r"(?:@(!?)(%?\w+) )?([a-z][\w.]*) ?(.*)")
_VALUE = r"%?[A-Za-z_$][\w$]*(?:\.x)?|-?\d+U?|0x[0-9A-Fa-f]+U?|0[fd][0-9A-F]+"
_OPERAND = re.compile(
    rf"(?:{_VALUE})(?:\|%?\w+)?|\{{(?:{_VALUE})(?:,(?:{_VALUE}))*\}}|\[(?:{_VALUE})(?:\+-?\d+)?\]"
)


class Unknown(NotImplementedError):
    pass


class Statement(NamedTuple):
    guard: str | None
    negated: bool
    opcode: str
    operands: list[str]


class Entry(NamedTuple):
    parameters: dict[str, int]  # bytes, by name
    threads: int | None  # the only block size that it may have
    shared_names: list[str]
    body: list[Statement | str]  # and labels


def read(ptx, name):
    ptx = re.sub(r"//.*", "", ptx)
    (text,) = (part for part in ptx.split(".entry ") if re.match(rf"{re.escape(name)}\s*\(", part))
    listed, directives, rest = re.match(r"[^(]*\((.*?)\)(.*?)\{(.*)", text, re.S).groups()
    parameters = {}
    for parameter in filter(None, map(_spaced, listed.split(","))):
        width, called, count = _whole(_PARAMETER, parameter).groups()
        parameters[called] = int(width) // 8 * int(count or 1)
    threads = _whole(re.compile(r"(?:\.reqntid (\d+)(?:, 1, 1)?)?"), _spaced(directives))[1]
    shared = re.findall(r"\.extern \.shared \.align \d+ \.\w+ (\w+)\[\]", ptx)
    return Entry(parameters, threads and int(threads), shared, [*_body(rest)])


def _spaced(text):
    return " ".join(text.split())


def _whole(pattern, text):
    if not (match := pattern.fullmatch(text)):
        raise Unknown(text)
    return match


def _body(text):
    depth, at, labels = 1, 0, set()
    while depth:
        if not (piece := _PIECE.match(text, at)):
            raise Unknown(text[at : at + 80])
        at, depth = piece.end(), depth + {"{": 1, "}": -1}.get(piece[0].strip(), 0)
        if piece["label"]:
            if piece["label"] in labels:
                raise Unknown(f"a second {piece['label']}")
            labels.add(piece["label"])
            yield piece["label"]
        elif (statement := _spaced(piece["statement"] or "")) and not _INERT.fullmatch(statement):
            yield _statement(statement)


def _statement(text):
    negated, guard, opcode, rest = _whole(_INSTRUCTION, text).groups()
    operands = re.findall(r"\{.*?\}|[^,]+", re.sub(r" ?([][{}+,|]) ?", r"\1", rest))
    return Statement(guard, bool(negated), opcode, [_whole(_OPERAND, one)[0] for one in operands])
