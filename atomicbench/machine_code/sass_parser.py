"""One line of SASS, the machine code of NVIDIA's GPUs, as an `Instruction`."""

import re
from functools import lru_cache

from atomicbench.machine_code.instruction import (
    REGISTER,
    Atomic,
    Instruction,
    frame_place,
    registers_in,
)

_UNSCOPED = ("UBLKRED", "REDAS", "UTMAREDG", "SURED", "SUATOM")  # they need not show a scope
ATOMICS = ("RED", "REDG", "ATOM", "ATOMG", "ATOMS", *_UNSCOPED)
_SCOPES = {"SYS": "system", "GPU": "device", "CTA": "block", "SM": "block"}
_NOT_THE_OPERATION = {"E", "STRONG", "FTZ", "RN", *_SCOPES}
_KINDS = {"CAS": "cas", "CAST": "cas", "EXCH": "exchange", "POPC": "add"}
_KINDS |= {word: word.lower() for word in ("ADD", "MIN", "MAX", "INC", "DEC", "AND", "OR", "XOR")}
_LOADS = ("LD", "LDG", "LDS", "LDL")
_STORES = ("ST", "STG", "STS")
_FENCES = ("MEMBAR", "FENCE", "CCTL", "BAR")  # ERRBAR and CGAERRBAR only come with a MEMBAR
_JUMPS = ("BRA", "BRX", "BRXU", "JMP", "JMX")
_ENDS = ("EXIT", "RET", "BPT", "KILL")
_WRITE_NOTHING = ("BRA", "BRX", "BRXU", "CALL", "RET", "EXIT", "BAR", "WARPSYNC", "NANOSLEEP")
_MOVES = ("MOV", "UMOV", "R2UR", "LDC", "ULDC", "LDCU")
_SUMS = ("IADD3", "UIADD3", "IADD", "VIADD")
_ALL_PREDICATES = tuple(f"P{number}" for number in range(7))
_ARGUMENTS = tuple(f"R{number}" for number in range(4, 12))  # results start at R4 too
# ptxas spells one integer add in any of these ways, to spread the work over its pipelines.
_INTEGER_ADD = re.compile(r"(VIADD|IADD3?|LEA|MOV|IMAD)(\.(IADD|MOV|SHL|X|U32))*")
_PREDICATE = re.compile(r"U?P[\dT]")
_NOTE = re.compile(r'\(\*".*?"\*\)')  # nvdisasm's remark on an instruction
_STACK = re.compile(r"\[R1(?:\+(-?0x[0-9a-f]+))?\]")
_CONSTANT = re.compile(r"(c\[\w+\])\[(0x[0-9a-f]+)\]")
_USER_BANK = re.compile(r"\bc\[0x0*[1-9a-f]")  # bank 0 has only the launch's own arguments
_LABEL = re.compile(r"\.L_\w+")
_CALLEE = re.compile(r"`\((.+)\)")


@lru_cache(maxsize=1 << 15)  # unrolled loops and a template's instances repeat their lines
def parse(text: str) -> Instruction:
    """From text such as `@P0 IADD3 R4, R2.reuse, 0x1, RZ`."""
    guard, opcode, operands = _parts(text)
    stem, *others = opcode.split(".")
    modifiers = tuple(others)
    words = _words(stem, modifiers)
    count = _result_count(stem, operands)
    sources = operands[count:]
    writes = _written(stem, operands[:count], words)
    reads = registers_in(" ".join([guard, *sources]))
    copies = _copies(stem, sources, words)
    loads = stem in _LOADS
    if frame := _frame_words(stem, modifiers, operands, words):
        loads = False
        if stem == "LDL":
            reads, copies = (frame[0], *registers_in(guard)), frame
        else:
            writes = {place: word for word, place in enumerate(frame)}
            copies = tuple(word_of(sources[-1], word) for word in range(words))
    elif stem == "P2R":
        reads += _ALL_PREDICATES

    targets = tuple(_LABEL.findall(text)) if stem in (*_JUMPS, "CALL") else ()
    callee = None
    if stem == "CALL" and not targets:  # ptxas also uses a call to a label, as a far jump
        named = _CALLEE.fullmatch(" ".join(operands))
        callee = named[1] if named else ""
        reads, writes = (*reads, *_ARGUMENTS), {"R4": 0, "R5": 1}
    has_condition = (stem == "BRA" and len(operands) > 1) or (stem == "EXIT" and bool(operands))
    leaves = stem in _JUMPS or stem in _ENDS or bool(targets)

    atomic = atomic_of(opcode)
    is_strong = bool(atomic) or "STRONG" in modifiers
    access = access_of(opcode) if is_strong and stem in (*_LOADS, *_STORES) else None
    writes_memory = bool(atomic) or stem in _STORES
    return Instruction(
        text=text,
        opcode=opcode,
        family="add" if _INTEGER_ADD.fullmatch(opcode) else opcode,
        stem=stem,
        modifiers=modifiers,
        guard=guard,
        goes_on=not leaves or bool(guard) or has_condition,
        targets=targets,
        callee=callee,
        returns=stem == "RET",
        exits=stem == "EXIT",
        aborts=stem in ("BPT", "KILL"),
        sources=sources,
        reads=reads,
        flows_from=() if loads or atomic else reads,
        writes=writes,
        words=words,
        copies=copies,
        total=_total(stem, sources),
        is_repeatable=not (is_strong or "CLOCK" in text or "TIMER" in text or stem == "CALL"),
        address=_address(operands),
        loads=loads,
        stores=stem in _STORES,
        stored=sources[-1] if writes_memory and sources else "",
        expected=sources[-2] if atomic and atomic.kind == "cas" else "",
        is_strong=is_strong,
        atomic=atomic,
        access=access,
        fence=opcode if stem in _FENCES else None,
        orders=_orders(opcode, atomic or access),
        uses_data=bool(_USER_BANK.search(text)),
    )


def _parts(text: str) -> tuple[str, str, tuple[str, ...]]:
    """The guard, the opcode and the operands."""
    guard = ""
    if text.startswith("@"):
        guard, text = text[1:].split(maxsplit=1)
    if "BRANCH_TARGETS" not in text:
        text = _NOTE.sub("", text)
    opcode, _, rest = text.replace(".reuse", "").partition(" ")
    return guard, opcode, tuple(part.strip() for part in rest.split(", ") if part.strip())


def _words(stem: str, modifiers: tuple[str, ...]) -> int:
    types = [m for m in modifiers if re.fullmatch(r"(B?F|[SU])\d+", m)]
    if "128" in modifiers:
        return 4
    if stem in ("F2F", "F2I", "I2F"):  # the result's type is the first of its family
        families = "SU" if stem == "F2I" else "FB"
        types = [name for name in types if name[0] in families][:1]
    elif stem in ("SHF", "USHF"):  # it gives one half of a 64-bit shift
        return 1
    is_double = stem in ("DADD", "DMUL", "DFMA") or (stem == "CS2R" and not modifiers)
    is_wide = {"64", "WIDE"} & {*modifiers} or any(name.endswith("64") for name in types)
    return 2 if is_double or is_wide else 1


def _result_count(stem: str, operands: tuple[str, ...]) -> int:
    """How many of its first operands an instruction writes."""
    if stem in _WRITE_NOTHING or not operands or "[" in operands[0]:
        return 0
    count = _leading_predicates(operands)
    if count and (stem.endswith(("SETP", "SETP2", "PLOP3")) or stem == "FCHK"):
        return count
    if count:  # then comes a register, unless it has none
        has_register = count < len(operands) and "[" not in operands[count]
        return count + 1 if has_register else count
    return 1 + _leading_predicates(operands[1:-1])  # a sum's carries follow its register


def _leading_predicates(operands: tuple[str, ...]) -> int:
    """An instruction writes two predicates at most."""
    count = 0
    while count < min(2, len(operands)) and _PREDICATE.fullmatch(operands[count]):
        count += 1
    return count


def _written(stem: str, results: tuple[str, ...], words: int) -> dict[str, int]:
    """The word of a predicate is its place among the results, so that no two are confused."""
    if stem == "R2P":
        return dict.fromkeys(_ALL_PREDICATES, 0)
    written: dict[str, int] = {}
    for place, operand in enumerate(results):
        for register in registers_in(operand):
            if "P" in register:
                written[register] = predicate_word(place)
            else:
                written |= {word_of(register, word): word for word in range(words)}
    return written


def predicate_word(place: int) -> int:
    """The number that stands for a predicate result, where a register's has its word."""
    return -1 - place


def _copies(stem: str, sources: tuple[str, ...], words: int) -> tuple[str, ...]:
    if stem == "CS2R" and sources == ("SRZ",):
        return ("RZ",) * words
    is_move = stem in _MOVES and len(sources) == 1
    is_spelt_as_product = stem == "IMAD" and sources[:2] == ("RZ", "RZ") and len(sources) == 3
    if not (is_move or is_spelt_as_product):
        return ()
    source = re.sub(r"\[U?RZ\]", "[0x0]", sources[-1])
    is_plain = REGISTER.fullmatch(source) or not registers_in(source)
    return tuple(word_of(source, word) for word in range(words)) if is_plain else ()


def _frame_words(
    stem: str, modifiers: tuple[str, ...], operands: tuple[str, ...], words: int
) -> tuple[str, ...]:
    """The places on the stack that it loads or stores whole."""
    if stem not in ("LDL", "STL") or {"U8", "S8", "U16", "S16"} & {*modifiers}:
        return ()
    if not (place := _STACK.search(" ".join(operands))):
        return ()
    return tuple(frame_place("R1", int(place[1] or "0", 16) + 4 * word) for word in range(words))


def _total(stem: str, sources: tuple[str, ...]) -> str:
    summands = [source for source in sources if source not in ("RZ", "URZ")]
    has_offset = stem in _SUMS and len(summands) == 2 and summands[1].startswith(("0x", "-0x"))
    return "+".join(summands) if has_offset and summands[0][0] not in "-~" else ""


def _address(operands: tuple[str, ...]) -> str:
    found = (operand for operand in operands if operand.startswith(("[", "desc[")))
    return next(found, "").rpartition("[")[2].rstrip("]")


def word_of(operand: str, word: int) -> str:
    """The operand that holds a later 32-bit word of a wide value: R5 is word 1 of R4."""
    if not word:
        return operand
    if register := re.fullmatch(r"(U?R)(\d+)", operand):
        return f"{register[1]}{int(register[2]) + word}"
    if constant := _CONSTANT.fullmatch(operand):
        return f"{constant[1]}[{int(constant[2], 16) + 4 * word:#x}]"
    return operand


def _name(opcode: str) -> str:
    """An opcode without its scope, and without the modifiers that every atomic has."""
    return ".".join(part for part in opcode.split(".") if part not in _NOT_THE_OPERATION)


def _scope(opcode: str) -> str | None:
    return next((_SCOPES[part] for part in opcode.split(".") if part in _SCOPES), None)


def atomic_of(opcode: str) -> Atomic | None:
    """What an opcode such as `REDG.E.ADD.STRONG.GPU` does, if it is a read-modify-write."""
    stem, *modifiers = opcode.split(".")
    if stem not in ATOMICS:
        return None
    kind = next((_KINDS[modifier] for modifier in modifiers if modifier in _KINDS), "")
    scope = _scope(opcode)
    if scope is None and stem not in _UNSCOPED:
        scope = "block"
    return Atomic(kind, _name(opcode), scope)


def access_of(opcode: str) -> Atomic:
    """A load or a store, taken as an atomic one."""
    kind = "load" if opcode.startswith("LD") else "store"
    return Atomic(kind, _name(opcode), _scope(opcode) or "block")


def _orders(opcode: str, access: Atomic | None) -> tuple[str, ...]:
    orders = []
    # A block shares its L1 cache, so within one there is nothing to invalidate.
    if opcode.partition(".")[0] == "CCTL" or (access and access.scope == "block"):
        orders.append("acquire")
    if opcode.startswith("MEMBAR"):
        orders.append("release")
    if opcode.startswith("MEMBAR.SC"):
        orders.append("seq_cst")
    return tuple(orders)
