"""Which operation a GPU's CAS loop performs, if it is one that has a name.

A hint tells the user to replace the loop, so this matches only what it knows in full. An opcode
or a modifier that is not listed here means no match.
"""

from atomicbench.machine_code.classifier.cas_loop import CasLoop, Update
from atomicbench.machine_code.classifier.extremes import extreme_of
from atomicbench.machine_code.classifier.narrow_adds import narrow_add_of
from atomicbench.machine_code.instruction import Instruction, registers_in
from atomicbench.machine_code.sass_parser import word_of

_SUMS = ("IADD3", "IADD", "VIADD", "IADD32I", "FADD", "DADD", "HADD2")
_PRODUCTS = ("FFMA", "DFMA", "HFMA2", "IMAD")  # a × b + c
# These leave a sum a plain one. Others saturate, round another way, or split the word into lanes.
_PLAIN = {"FTZ", "RN", "IADD", "U32", "WIDE", "64", "X", "BF16_V2", "MMA"}
_PLAIN_IN_LEA = {"HI", "X", "SX32"}
# These only move a half about within its word.
_SHUFFLES = ("PRMT", "LOP3", "SHF", "MOV", "ISETP", "F2F", "F2FP", "SEL", "FSEL")
_TRUTH_TABLES = (0xF0, 0xCC, 0xAA)  # of the three operands of LOP3


def update_of(loop: CasLoop) -> Update | None:
    """None unless the loop does just what one instruction could do, or adds to part of a word."""
    is_on_gpu = bool(loop.graph[loop.cas].stem)
    if not is_on_gpu or loop.words > 2:
        return None
    if part := _half_add(loop) or narrow_add_of(loop):
        return part
    if not loop.does_nothing_else():
        return None
    if loop.tests:
        return extreme_of(loop)
    stored = [word_of(loop.stored, word) for word in range(loop.words)]
    if all(loop.values.is_fixed(loop.cas, operand, loop.loop) for operand in stored):
        return Update("exchange", f"int{32 * loop.words}")
    return _combination(loop) or extreme_of(loop)


def _combination(loop: CasLoop) -> Update | None:
    """An add, a sub, an and, an or or an xor."""
    at = loop.maker()
    op = None if at is None else _combining_op(loop, at, word=0)
    if at is None or op is None:
        return None
    instruction = loop.graph[at]
    if instruction.words != loop.words and not _goes_on_in_high_word(loop, at, op):
        return None
    if instruction.stem.startswith("H"):
        return Update(op, f"{_half_type([instruction])}x2")
    floats = {"F": "float32", "D": "float64"}
    return Update(op, floats.get(instruction.stem[0], f"int{32 * loop.words}"))


def _old_operand(loop: CasLoop, at: int, word: int) -> int | None:
    """Which source is that word of the old value, if all the others are the same on every turn."""
    sources = loop.graph[at].sources
    changing = [
        position
        for position, source in enumerate(sources)
        if "P" not in source and not loop.values.is_fixed(at, source, loop.loop)  # a carry may
    ]
    is_old = len(changing) == 1 and loop.is_old(at, sources[changing[0]], word)
    return changing[0] if is_old and not loop.graph[at].guard else None


def _combining_op(loop: CasLoop, at: int, word: int) -> str | None:
    instruction, position = loop.graph[at], _old_operand(loop, at, word)
    if position is None:
        return None
    sources, modifiers = instruction.sources, {*instruction.modifiers}
    if instruction.stem == "LOP3":
        return _bitwise_op(instruction, position)
    if instruction.stem in _PRODUCTS:
        is_times_one = position == 0 and sources[1] in ("1", "0x1")
        is_addend = position == len([source for source in sources if "P" not in source]) - 1
        adds_exactly = is_addend and _has_exact_product(instruction)
        is_sum = (is_times_one or adds_exactly) and modifiers <= _PLAIN
    elif instruction.stem == "LEA":
        is_sum = position == 1 and modifiers <= _PLAIN_IN_LEA
    else:
        is_sum = instruction.stem in _SUMS and modifiers <= _PLAIN
    if not is_sum:
        return None
    return "sub" if any(source.startswith("-") for source in sources) else "add"


def _has_exact_product(instruction: Instruction) -> bool:
    """A fused multiply-add of floats does not round its product, as an atomic add would need."""
    return instruction.stem == "IMAD" or not {"1", "-1"}.isdisjoint(instruction.sources)


def _goes_on_in_high_word(loop: CasLoop, low: int, op: str) -> bool:
    """Whether a second node does the same to the high word. A sum must take the low one's carry."""
    high = loop.maker(word=1)
    if high is None or loop.graph[low].stem[0] in "FH":
        return False
    high_op = _combining_op(loop, high, word=1)
    if op not in ("add", "sub"):
        return high_op == op
    predicates = [name for name in loop.graph[high].reads if "P" in name]
    takes_carry = predicates and all(loop.values.writers(high, p) == {low} for p in predicates)
    return high_op in ("add", "sub") and "X" in loop.graph[high].modifiers and bool(takes_carry)


def _half_add(loop: CasLoop) -> Update | None:
    """An add to one 16-bit float, which is cut out of its word and put back."""
    graph, values, maker = loop.graph, loop.values, loop.maker()
    if loop.words > 1 or (maker is not None and graph[maker].stem.startswith("H")):
        return None
    # A 16-bit CAS is itself a loop, so the add may be in a loop around this one.
    around = [outer for outer in loop.region.loops_around(loop.cas) if outer >= loop.loop]
    for outer in around[:2]:
        steps = [
            graph[at]
            for at in values.inputs(loop.cas, registers_in(loop.stored), outer)
            if values.inputs(at, graph[at].reads, outer) & loop.slot_reads
        ]
        sums = [step for step in steps if not _only_moves_bits(step)]
        element = _half_type(steps)
        if element and len(sums) == 1 and sums[0].stem in ("HADD2", "HFMA2", "FADD", "FFMA"):
            is_product = sums[0].stem.endswith(("FMA", "FMA2")) and "-RZ" in sums[0].sources
            is_plain = {*sums[0].modifiers} <= _PLAIN
            return Update("add", element) if is_plain and not is_product else None
    return None


def _only_moves_bits(instruction: Instruction) -> bool:
    """Whether it shifts, masks or converts a value, with no arithmetic on it."""
    is_conversion = instruction.stem == "HADD2" and "F32" in instruction.modifiers
    is_shift = instruction.stem == "IMAD" and bool({"U32", "SHL", "MOV"} & {*instruction.modifiers})
    is_access = bool(instruction.atomic) or instruction.loads
    return instruction.stem in _SHUFFLES or is_conversion or is_shift or is_access


def _half_type(instructions: list[Instruction]) -> str | None:
    if any("BF16" in instruction.opcode for instruction in instructions):
        return "bfloat16"
    has_half = any(s.stem.startswith("H") or "F16" in s.opcode for s in instructions)
    return "float16" if has_half else None


def _bitwise_op(lop3: Instruction, position: int) -> str | None:
    """What LOP3's truth table does to the operand at `position`, whatever the others hold."""
    table = int(lop3.sources[3], 16)
    # The rows of the table in which the old bit is 0, and no operand that is RZ is 1.
    impossible = _TRUTH_TABLES[position]
    for source, rows in zip(lop3.sources, _TRUTH_TABLES, strict=False):
        if source == "RZ":
            impossible |= rows
    old_bit = 4 >> position
    effects = {
        (table >> row & 1, table >> (row + old_bit) & 1)  # what becomes of a 0, and of a 1
        for row in range(8)
        if not impossible >> row & 1
    }
    names = {(0, 0): "and", (1, 1): "or", (1, 0): "xor"}
    changes = effects - {(0, 1)}
    return names[changes.pop()] if len(changes) == 1 else None
