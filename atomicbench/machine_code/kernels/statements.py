"""One SASS instruction as text, and the registers that it reads and writes."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from atomicbench.machine_code import sass
from atomicbench.machine_code.flow import Atomic

_REGISTER = re.compile(r"\bU?[RP]\d+\b")
_PREDICATE = re.compile(r"U?P[\dT]")
_NOTE = re.compile(r'\(\*".*?"\*\)')  # nvdisasm's remark on an instruction
_STACK = re.compile(r"\[R1(?:\+(-?0x[0-9a-f]+))?\]")
_CONSTANT = re.compile(r"(c\[\w+\])\[(0x[0-9a-f]+|RZ|URZ)\]")
_LOADS = ("LD", "LDG", "LDS", "LDL")
_STORES = ("ST", "STG", "STS")
_WRITE_NOTHING = ("BRA", "BRX", "BRXU", "CALL", "RET", "BAR", "WARPSYNC", "NANOSLEEP")
_MOVES = ("MOV", "UMOV", "R2UR", "LDC", "ULDC", "LDCU")
_ALL_PREDICATES = tuple(f"P{number}" for number in range(7))
STACK = "stack"  # how the name of a place on the stack starts. We treat it as a register.


@dataclass(frozen=True)
class Statement:
    guard: str  # the predicate that it runs under, such as `!P0`, or nothing
    opcode: str  # such as `ATOMG.E.CAS.64`
    operands: tuple[str, ...]

    @cached_property
    def stem(self) -> str:
        return self.opcode.partition(".")[0]

    @cached_property
    def modifiers(self) -> tuple[str, ...]:
        return tuple(self.opcode.split(".")[1:])

    @cached_property
    def atomic(self) -> Atomic | None:
        return sass.atomic_of(self.opcode)

    @property
    def loads(self) -> bool:
        return self.stem in _LOADS and self._stack_offset is None

    @property
    def stores(self) -> bool:
        return self.stem in _STORES

    @property
    def is_strong(self) -> bool:
        """Whether it is an atomic or volatile access, which other threads' writes can affect."""
        return bool(self.atomic) or "STRONG" in self.modifiers

    @cached_property
    def address(self) -> str:
        """What is in the brackets of its memory operand, such as `R4.64+0x10`, or nothing."""
        found = (o for o in self.operands if o.startswith(("[", "desc[")))
        return next(found, "").rpartition("[")[2].rstrip("]")

    @cached_property
    def words(self) -> int:
        """How many 32-bit registers its result, or the value that it stores, takes."""
        types = [m for m in self.modifiers if re.fullmatch(r"(B?F|[SU])\d+", m)]
        if "128" in self.modifiers:
            return 4
        if self.stem in ("F2F", "F2I", "I2F"):  # the result's type is the first of its family
            families = "SU" if self.stem == "F2I" else "FB"
            types = [name for name in types if name[0] in families][:1]
        elif self.stem in ("SHF", "USHF"):  # it gives one half of a 64-bit shift
            return 1
        is_double = self.stem in ("DADD", "DMUL", "DFMA") or self.opcode == "CS2R"
        is_wide = {"64", "WIDE"} & {*self.modifiers} or any(t.endswith("64") for t in types)
        return 2 if is_double or is_wide else 1

    @cached_property
    def _results(self) -> int:
        """How many of its first operands it writes."""
        operands = self.operands
        if self.stem in _WRITE_NOTHING or not operands or "[" in operands[0]:
            return 0
        count = _leading_predicates(operands)
        if count and (self.stem.endswith(("SETP", "SETP2", "PLOP3")) or self.stem == "FCHK"):
            return count
        if count:  # then comes a register, unless it has none
            has_register = count < len(operands) and "[" not in operands[count]
            return count + 1 if has_register else count
        return 1 + _leading_predicates(operands[1:-1])  # a sum's carries follow its register

    @property
    def sources(self) -> tuple[str, ...]:
        """The operands that it reads."""
        return self.operands[self._results :]

    @cached_property
    def _stack_offset(self) -> int | None:
        if self.stem not in ("LDL", "STL") or {"U8", "S8", "U16", "S16"} & {*self.modifiers}:
            return None
        place = _STACK.search(" ".join(self.operands))
        return int(place[1] or "0", 16) if place else None

    @cached_property
    def writes(self) -> dict[str, int]:
        """Each register that it writes, with which 32-bit word of the result that gets."""
        if self.stem == "STL" and self._stack_offset is not None:
            return {f"{STACK}{self._stack_offset + 4 * w}": w for w in range(self.words)}
        if self.stem == "R2P":
            return dict.fromkeys(_ALL_PREDICATES, 0)
        written: dict[str, int] = {}
        for operand in self.operands[: self._results]:
            for register in registers_in(operand):
                words = 1 if "P" in register else self.words
                written |= {word_of(register, word): word for word in range(words)}
        return written

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """The registers that it reads, its guard included. A wide value is named by its first."""
        if self.stem == "LDL" and self._stack_offset is not None:
            return (f"{STACK}{self._stack_offset}", *registers_in(self.guard))
        named = registers_in(" ".join([self.guard, *self.sources]))
        return (*named, *_ALL_PREDICATES) if self.stem == "P2R" else named

    def copied(self, word: int) -> str | None:
        """The operand that this word of its result is a plain copy of, if it is a copy."""
        if self._stack_offset is not None:
            from_stack = f"{STACK}{self._stack_offset + 4 * word}"
            return from_stack if self.stem == "LDL" else word_of(self.sources[-1], word)
        sources = self.sources
        if self.stem == "CS2R" and sources == ("SRZ",):
            return "RZ"
        is_move = self.stem in _MOVES and len(sources) == 1
        is_spelt_as_product = self.stem == "IMAD" and sources[:2] == ("RZ", "RZ")
        if not (is_move or (is_spelt_as_product and len(sources) == 3)):
            return None
        source = sources[-1]
        is_plain = _REGISTER.fullmatch(source) or not registers_in(source)
        return word_of(source, word) if is_plain else None


def _leading_predicates(operands: tuple[str, ...]) -> int:
    """An instruction writes two predicates at most."""
    count = 0
    while count < min(2, len(operands)) and _PREDICATE.fullmatch(operands[count]):
        count += 1
    return count


@lru_cache(maxsize=4096)
def registers_in(text: str) -> tuple[str, ...]:
    return tuple(_REGISTER.findall(text))


def word_of(operand: str, word: int) -> str:
    """The operand that holds a later 32-bit word of a wide value: R5 is word 1 of R4."""
    if not word:
        return operand
    if register := re.fullmatch(r"(U?R)(\d+)", operand):
        return f"{register[1]}{int(register[2]) + word}"
    if constant := _CONSTANT.fullmatch(operand):
        offset = int(constant[2], 16) if constant[2].startswith("0x") else 0
        return f"{constant[1]}[{offset + 4 * word:#x}]"
    return operand


@lru_cache(maxsize=1 << 15)  # unrolled loops and a template's instances repeat their lines
def parse(text: str) -> Statement:
    """From text such as `@P0 IADD3 R4, R2.reuse, 0x1, RZ`."""
    guard = ""
    if text.startswith("@"):
        guard, text = text[1:].split(maxsplit=1)
    if "BRANCH_TARGETS" not in text:
        text = _NOTE.sub("", text)
    opcode, _, rest = text.replace(".reuse", "").partition(" ")
    operands = tuple(operand.strip() for operand in rest.split(", ") if operand.strip())
    return Statement(guard, opcode, operands)
