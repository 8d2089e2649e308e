"""The operands of an AArch64 instruction."""

import re

from atomicbench.machine_code.operands import (
    FLAGS,
    Operands,
    constant,
    in_frame,
    of_atomic,
    register,
    split_operands,
)

_VECTORS = 100  # the number of the first
_STACK_POINTER = "R31"
_FRAME_BASES = {_STACK_POINTER: "sp", register(29, is_preserved=True): "fp"}
ARGUMENTS = tuple(f"R{number}" for number in range(8))
RESULTS = ("R0", "R1", f"R{_VECTORS}")
_NAMED_REGISTER = re.compile(r"\b([xw](\d+|zr)|sp|[bhsdqv]\d+)\b")
_ONLY_SETS_FLAGS = re.compile(r"f?c?cm[pn]e?|tst")
_SETS_FLAGS = re.compile(r"(add|sub|and|bic|neg|adc|sbc)s")
_READS_FLAGS = re.compile(r"f?cs(el|et|etm|inc|inv|neg)|cin[cv]|cneg|f?ccm[pn]e?|adcs?|sbcs?")
_MOVES = re.compile(r"f?mov|[su]xt[bhw]|adrp?")
_KEEPS_SOME_BITS = re.compile(r"movk|bfi|bfxil|ins")


def is_aarch64(operands: str) -> bool:
    return "%" not in operands and bool(_NAMED_REGISTER.search(operands))


def operands_of(opcode: str, text: str, is_atomic: bool) -> Operands:
    before, has_memory, inside = text.partition("[")
    if has_memory and before.rstrip().endswith(","):  # and not a vector's lane
        registers = [_operand(part) for part in split_operands(before)]
        address = _sum(split_operands(inside.partition("]")[0]))
        if is_atomic:
            return _atomic(opcode, registers, address)
        return _access(opcode, registers, address)

    parts = split_operands(text)
    places = [_operand(part) for part in parts]
    values, results = places[1:], places[:1]
    if _ONLY_SETS_FLAGS.fullmatch(opcode):
        values, results = places, [FLAGS]
    elif _KEEPS_SOME_BITS.fullmatch(opcode):
        values = places
    elif _SETS_FLAGS.fullmatch(opcode):
        results.append(FLAGS)
    if _READS_FLAGS.fullmatch(opcode):
        values = [*values, FLAGS]
    return Operands(
        results=tuple(results),
        values=tuple(values),
        is_move=bool(_MOVES.fullmatch(opcode)) and len(values) == 1,
        total=_sum(parts[1:]) if opcode == "add" else "",
    )


def _atomic(opcode: str, registers: list[str], address: str) -> Operands:
    expected, stored, results = "", registers[0], registers[1:]
    if opcode.startswith("cas"):  # a pair has two registers for each
        half = len(registers) // 2
        expected, stored, results = registers[0], registers[half], registers[:half]
    elif re.match("stl?x", opcode):  # the first tells whether it succeeded
        stored, results = registers[1], registers[:1]
    return of_atomic(results, address, stored, expected)


def _access(opcode: str, registers: list[str], address: str) -> Operands:
    is_store = opcode.startswith("st")
    if not (is_store or opcode.startswith("ld")):
        return Operands()
    if address.partition("+")[0] not in _FRAME_BASES:
        if is_store:
            stored = registers[0]
            return Operands(values=tuple(registers), address=address, stores=True, stored=stored)
        return Operands(results=tuple(registers), address=address, loads=True)
    # The second of a pair is taken to be 8 bytes on, as it is where registers are spilled.
    found = (in_frame(f"{address}+{8 * at:#x}", _FRAME_BASES) for at in range(len(registers)))
    places = tuple(filter(None, found))
    if is_store:
        return Operands(results=places, values=tuple(registers), is_move=True)
    return Operands(results=tuple(registers), values=places, is_move=True)


def _operand(text: str) -> str:
    if text in ("wzr", "xzr"):
        return "RZ"
    if text == "sp":
        return _STACK_POINTER
    if named := re.fullmatch(r"([xwbhsdqv])(\d+)(\..*)?", text):
        number = int(named[2])
        if named[1] in "xw":
            return register(number, is_preserved=19 <= number <= 29)
        return register(_VECTORS + number, is_preserved=8 <= number <= 15)
    return constant(text.removeprefix("#"))


def _sum(parts: list[str]) -> str:
    """From operands such as `x0`, `x1` and `lsl 2`, where the last scales the one before it."""
    terms: list[str] = []
    for part in parts:
        if scaled := re.fullmatch(r"(?:lsl|[su]xt[wx])(?: #?(\d+))?", part):
            if scaled[1] not in (None, "0"):
                terms[-1] += f".X{1 << int(scaled[1])}"
        else:
            terms.append(_operand(part))
    return "+".join(terms)
