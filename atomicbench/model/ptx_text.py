"""Reads the text of a PTX module into functions, statements and variables."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from atomicbench.errors import Unknown
from atomicbench.files import unescaped_name

_NAME = r"[A-Za-z_$%][\w$]*"
_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_INLINE_ASM = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
_FILE = re.compile(r'\.file\s+(\d+)\s+"([^"]*)"[^\n]*')
_LINKAGE = r"(?:\.(?:visible|extern|weak|common)\s+)*"
_TOP_LEVEL = re.compile(
    rf"""\s*(?:
        \.(?:version|target|address_size|file)\b[^\n]*
      | \.section\b[^}}]*\}}
      | \.(?:pragma|alias)\b[^;]*;
      | {_LINKAGE} \.(?P<kind>entry|func) \s* (?:\((?P<results>[^)]*)\))? \s* (?P<name>{_NAME}) \s*
        (?:\((?P<parameters>[^)]*)\))? (?P<directives>[^{{;]*) (?P<end>[{{;])
      | (?P<variable>{_LINKAGE} \.(?:global|const|shared)\b [^;]*);
    )""",
    re.VERBOSE,
)
_IN_BODY = re.compile(
    rf"\s*(?:(?P<brace>[{{}}])|(?P<label>{_NAME})\s*:(?!:)|(?P<loc>\.loc\s[^\n]*)|(?P<text>[^;]*);)"
)
_DECLARATION = re.compile(
    rf"(?P<linkage>{_LINKAGE})\.(?P<space>reg|param|local|shared|global|const)\s*"
    r"(?:\.align (?P<align>\d+) )?\.(?P<type>\w+)"
    r"(?: \.ptr(?: ?\.(?:global|shared|const))?(?: ?\.align \d+)?)? "
    r"(?P<names>[^=]+?)(?: ?= ?(?P<initial>.*))?"
)
_DECLARED_NAME = re.compile(rf"({_NAME})(?: ?<(\d+)>|\[(\d*)\])?")
_INSTRUCTION = re.compile(rf"(?:@ ?(!? ?{_NAME}) )?([a-z][\w.:]*) ?(.*)")
_POSITION = re.compile(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)\s+(\d+)")
_HARMLESS_DIRECTIVES = re.compile(r"(\.(maxntid|reqntid|minnctapersm|maxnreg|noreturn)[\s\d,]*)*")
_TYPE = re.compile(r"(?:[subf]|bf)(8|16|32|64|128)(x2)?")
_OWN_FILE = 0  # compilers number the source files from 1


class SourceLine(NamedTuple):
    file: str
    line: int


Source = tuple[SourceLine, ...]  # a line, and then each line that it was inlined at


@dataclass(frozen=True, eq=False)
class Variable:
    """Anything that is declared: a register, a parameter or some memory."""

    name: str
    space: str
    type: str
    count: int | None = 1  # None for shared memory whose size the launch gives
    align: int = 1
    initial: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return width_of(self.type) * (self.count or 0)


@dataclass(eq=False)
class Scope:
    """What is declared between a pair of braces."""

    parent: "Scope | None" = None
    variables: dict[str, Variable] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)

    def variable(self, name: str) -> Variable | None:
        found = self.variables.get(name)
        return self.parent.variable(name) if found is None and self.parent else found

    def label(self, name: str) -> "Label":
        if name in self.labels:
            return Label(self, name)
        if self.parent is None:
            raise Unknown(f"the label {name}")
        return self.parent.label(name)


class Label(NamedTuple):
    scope: Scope
    name: str


class Statement(NamedTuple):
    guard: str | None  # such as `%p1` or `!%p1`
    opcode: str
    operands: list[str]  # with no spaces in them
    scope: Scope
    source: Source


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    results: list[Variable]
    parameters: list[Variable]
    directives: str
    body: list[Statement | Label]


def width_of(type_name: str) -> int:
    """Bits in a type such as `u32` or `f16x2`."""
    if type_name == "pred":
        return 1
    if not (match := _TYPE.fullmatch(type_name)):
        raise Unknown(f"the type .{type_name}")
    return 2 * int(match[1]) if match[2] else int(match[1])


def is_type(word: str) -> bool:
    return word == "pred" or bool(_TYPE.fullmatch(word))


def with_own_lines(ptx: str, file: str) -> str:
    """If the PTX names no source lines, each statement's source becomes its line in `file`."""
    return ptx if _POSITION.search(ptx) else f'{ptx}\n.file {_OWN_FILE} "{file}"\n'


class Module:
    """A function's body is read when it is first asked for, so unused code costs nothing."""

    def __init__(self, ptx: str) -> None:
        # Triton's LLVM counts the lines of inline assembly as if they were lines of the source.
        text = _INLINE_ASM.sub(lambda match: re.sub(r"\.loc\s[^\n]*", "", match[0]), ptx)
        text = _COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
        self._text = text = text.rstrip("\0 \t\n")
        self._files = {int(number): unescaped_name(name) for number, name in _FILE.findall(text)}
        self.scope = Scope()
        self._heads: dict[str, re.Match[str]] = {}
        at = 0
        while at < len(text):
            if not (piece := _TOP_LEVEL.match(text, at)):
                raise Unknown(f"the directive {text[at:].split(maxsplit=1)[0][:60]}")
            at = piece.end()
            if piece["variable"]:
                with suppress(Unknown):  # such as a texture; then any use of it is unknown
                    _declare(self.scope, piece["variable"].replace(".attribute(.managed)", ""))
            elif piece["end"] == "{":
                self._heads[piece["name"]] = piece
                at = _end_of_block(text, at)

    @property
    def kernels(self) -> list[str]:
        return [name for name, head in self._heads.items() if head["kind"] == "entry"]

    def function(self, name: str, is_to_run: bool = True) -> Function | None:
        """None if the module only declares it. To be run, it must have only known directives."""
        if not (head := self._heads.get(name)):
            return None
        directives = _spaced(head["directives"])
        if is_to_run and not _HARMLESS_DIRECTIVES.fullmatch(directives):
            raise Unknown(f"the directive {directives}")
        scope = Scope(self.scope)
        results, parameters = (
            [_declare(scope, one)[0] for one in (head[part] or "").split(",") if one.strip()]
            for part in ("results", "parameters")
        )
        return Function(name, results, parameters, directives, self._body(head.end(), scope))

    def _body(self, at: int, outside: Scope) -> list[Statement | Label]:
        body: list[Statement | Label] = []
        scope, source = Scope(outside), Source()
        sources: dict[tuple[str, ...], Source] = {}  # by file, line and column
        own_file, line_number = self._files.get(_OWN_FILE), self._text.count("\n", 0, at) + 1
        while scope is not outside:
            if not (piece := _IN_BODY.match(self._text, at)):
                raise Unknown(f"the text {_spaced(self._text[at : at + 60])}")
            at, text = piece.end(), _spaced(piece["text"] or "")
            if own_file:
                line_number += piece[0].count("\n")
                source = (SourceLine(own_file, line_number),)
            if piece["brace"] == "{":
                scope = Scope(scope)
            elif piece["brace"]:
                scope = scope.parent or outside
            elif piece["label"]:
                scope.labels.add(piece["label"])
                body.append(Label(scope, piece["label"]))
            elif piece["loc"]:
                own, *callers = _POSITION.findall(piece["loc"])
                source = (SourceLine(self._files.get(int(own[0]), ""), int(own[1])),)
                for caller in callers:
                    line = SourceLine(self._files.get(int(caller[0]), ""), int(caller[1]))
                    source += sources.get(caller, (line,))
                sources[own] = source
            elif text.startswith(".branchtargets"):
                body.append(Statement(None, ".branchtargets", _operands(text[14:]), scope, source))
            elif text.startswith("."):
                if not text.startswith((".pragma", ".callprototype", ".calltargets")):
                    _declare(scope, text)
            elif instruction := _INSTRUCTION.fullmatch(text):
                guard, opcode, rest = instruction.groups()
                guard = guard and guard.replace(" ", "")
                body.append(Statement(guard, opcode, _operands(rest), scope, source))
            elif text:
                raise Unknown(f"the statement {text}")
        return body


def _spaced(text: str) -> str:
    return " ".join(text.split())


def _operands(text: str) -> list[str]:
    return re.findall(r"\{.*?\}|\(.*?\)|\[.*?\]|[^,]+", text.replace(" ", ""))


def _end_of_block(text: str, at: int) -> int:
    depth = 1
    for brace in re.compile(r"[{}]").finditer(text, at):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    raise Unknown("a function with no end")


def _declare(scope: Scope, text: str) -> list[Variable]:
    if not (match := _DECLARATION.fullmatch(text := _spaced(text))):
        raise Unknown(f"the declaration {text[:80]}")
    initial = tuple(re.findall(r"[^{},\s]+", match["initial"] or ""))
    align = int(match["align"] or max(1, width_of(match["type"]) // 8))
    declared = []
    for one in match["names"].split(","):
        if not (named := _DECLARED_NAME.fullmatch(one.strip())):
            raise Unknown(f"the declaration {text[:80]}")
        name, registers, length = named.groups()
        if "extern" in match["linkage"] and match["space"] != "shared":
            continue  # it is defined in code that we lack, so any use of it is unknown
        count = 1 if length is None else int(length or len(initial)) or None
        names = [f"{name}{number}" for number in range(int(registers))] if registers else [name]
        declared += [
            Variable(n, match["space"], match["type"], count, align, initial) for n in names
        ]
    scope.variables |= {variable.name: variable for variable in declared}
    return declared
