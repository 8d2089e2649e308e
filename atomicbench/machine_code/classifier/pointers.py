"""What an atomic's pointer starts from, and so which memory it is in."""

import re

from atomicbench.machine_code.instruction import Instruction, registers_in
from atomicbench.machine_code.sass_parser import word_of
from atomicbench.machine_code.values import Origin, Values

# The operands that hold the high half of shared memory's generic address.
_SHARED_WINDOW = {"SR_SWINHI", "c[0x0][0x1c]"}
_HIGH_HALF_SUMS = ("IADD3", "UIADD3", "IADD", "IMAD", "UIMAD", "LEA", "ULEA", "VIADD", "SEL")
_LOADED = "a pointer that was loaded from global memory"


def bases(values: Values, at: int) -> frozenset[str]:
    """What an access's pointer starts from, such as a kernel's argument. It may be unknown.

    Only the high half of the address is followed, since an index hardly touches that.
    """
    found: set[str] = set()
    seen: set[Origin] = set()
    pending: list[Origin] = []
    for register in registers_in(values.graph[at].address):
        pending += values.origins(at, word_of(register, 1))
    while pending:
        origin = pending.pop()
        if origin in seen:
            continue
        seen.add(origin)
        if isinstance(origin, str):
            if origin.startswith(("c[", "32@")):
                found.add(origin)
            continue
        instruction = values.graph[origin.at]
        if instruction.stem in ("S2R", "S2UR") and instruction.sources[0] in _SHARED_WINDOW:
            found.add(instruction.sources[0])
        elif instruction.stem in ("LDG", "LDC") and origin.word > 0:
            found.add(_LOADED)
        elif instruction.stem in _HIGH_HALF_SUMS:
            for operand in _summands(instruction):
                pending += values.origins(origin.at, word_of(operand, max(origin.word, 0)))
    return frozenset(found)


def is_one_argument(starts: frozenset[str]) -> bool:
    """Whether a pointer's `bases` name just one array."""
    return len(starts) == 1 and _LOADED not in starts


def memory(values: Values, at: int) -> str | None:
    """Which memory an atomic is on: `global` or `shared`. None if its pointer is unknown."""
    stem = values.graph[at].stem
    if stem in ("ATOMS", "REDAS"):
        return "shared"
    if stem != "ATOM":
        return "shared" if values.graph[at].opcode.startswith("UBLKRED.S") else "global"
    starts = bases(values, at)
    if starts & _SHARED_WINDOW:
        return "shared"
    return "global" if starts else None


def _summands(instruction: Instruction) -> list[str]:
    """The operands of a sum that can be a pointer: neither a factor, nor shifted, nor a carry."""
    operands = [operand for operand in instruction.sources if not re.fullmatch(r"!?U?P.", operand)]
    if instruction.stem in ("IMAD", "UIMAD") and operands[1] != "0x1":
        return operands[2:3]
    if instruction.stem in ("LEA", "ULEA"):
        return operands[1:2]
    return operands
