"""The lines of an assembly file that become machine code, and the labels between them."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

LOOP_MARK = ".p2align 6"  # our main loops follow an alignment to 64 bytes
_MAX_REPEATED = 20_000  # lines. A longer `.rept` stays as it is written.
_LABEL = re.compile(r'("[^"]+"|[\w.$]+):\s*')
_SYMBOL = re.compile(r"[A-Za-z_.][\w.$]*|\b\d+[bf]\b")
_COMMENT = re.compile(r"(^\s*#|\s#+(\s|$)|//|\s;\s+[;=%]).*")
# These directives put no bytes among the instructions. Any other one may.
_DESCRIPTIONS = re.compile(
    r"\.(cfi_\w+|loc\w*|loh|file|ident|type|size|globa?l|weak\w*|hidden|protected|internal|l?comm"
    r"|private_extern|addrsig\w*|arch\w*|cpu|\w+_syntax|tlsdesccall|build_version|prefalign)\b"
)
_ALIGNMENT = re.compile(r"\.(p2|b)?align[wl]?\b")
_NOP = re.compile(r"nop[wlq]?\b|\.nops?\b")


@dataclass
class Assembly:
    lines: list[str] = field(default_factory=list)  # instructions, and directives that make bytes
    labels: dict[str, list[int]] = field(default_factory=dict)  # a numeric one can recur
    macros: set[str] = field(default_factory=set)

    def targets(self, operands: str, at: int) -> list[int]:
        """The positions of the labels that the line at `at` names."""
        found = []
        for symbol in _SYMBOL.findall(operands):
            if symbol[0].isdigit():  # `1b` and `1f`: the nearest `1:` backwards or forwards
                places = self.labels.get(symbol[:-1], [])
                before, after = [p for p in places if p <= at], [p for p in places if p > at]
                found += before[-1:] if symbol[-1] == "b" else after[:1]
            else:
                found += self.labels.get(symbol, [])
        return [place for place in found if place < len(self.lines)]

    def depends_on_definitions(self, line: str) -> bool:
        """Whether the line's bytes come from a macro or a symbol, so that its text hides them."""
        name, _, operands = line.partition(" ")
        if name.startswith("."):
            return bool(re.search(r"(?<!\w)[A-Za-z_.]", operands))
        return name in self.macros

    def without(self, dropped: Collection[int]) -> "Assembly":
        lines: list[str] = []
        moved_to = []
        for at, line in enumerate(self.lines):
            moved_to.append(len(lines))
            if at not in dropped:
                lines.append(line)
        moved_to.append(len(lines))
        labels = {name: [moved_to[at] for at in places] for name, places in self.labels.items()}
        return Assembly(lines, labels, self.macros)


def is_alignment(line: str) -> bool:
    return bool(_ALIGNMENT.match(line))


def is_padding(line: str) -> bool:
    return is_alignment(line) or bool(_NOP.match(line))


def split(text: str) -> Assembly:
    assembly, prefix = Assembly(), ""
    sections = [True]  # for each section that has been pushed, whether it holds code
    was_in_code = True
    for statement in _repeated(_statements(text)):
        while label := _LABEL.match(statement):
            if sections[-1]:
                assembly.labels.setdefault(label[1].strip('"'), []).append(len(assembly.lines))
            statement = statement[label.end() :]
        name, _, operands = statement.partition(" ")
        if name in (".text", ".data", ".bss", ".section"):
            was_in_code, sections[-1] = sections[-1], "text" in statement
        elif name == ".previous":
            was_in_code, sections[-1] = sections[-1], was_in_code
        elif name == ".pushsection":
            sections.append("text" in statement)
        elif name == ".popsection" and len(sections) > 1:
            sections.pop()
        elif name == ".macro":
            assembly.macros.add(re.split("[ ,]", operands)[0])
        elif statement == "lock":
            prefix = "lock "
        elif statement and sections[-1] and not _DESCRIPTIONS.match(statement):
            is_mark = statement.startswith(f"{LOOP_MARK}, 0x")  # LLVM adds the byte to fill with
            assembly.lines.append(LOOP_MARK if is_mark else prefix + statement)
            prefix = ""
    return assembly


def _statements(text: str) -> Iterator[str]:
    for line in text.splitlines():
        for statement in _COMMENT.sub("", line).split(";"):
            yield " ".join(statement.split())


def _repeated(statements: Iterable[str]) -> list[str]:
    """With each `.rept` block written out, as the assembler would. GCC leaves that to it."""
    done: list[str] = []
    starts = []  # of the blocks that are open
    for statement in statements:
        if statement.startswith((".rept", ".irp")):
            starts.append(len(done))
        done.append(statement)
        if statement == ".endr" and starts:
            start = starts.pop()
            count, body = re.fullmatch(r"\.rept (0|[1-9]\d*)", done[start]), done[start + 1 : -1]
            if count and int(count[1]) * len(body) <= _MAX_REPEATED:
                done[start:] = body * int(count[1])
    return done
