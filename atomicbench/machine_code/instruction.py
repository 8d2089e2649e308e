"""One machine instruction, in a form that is the same for every processor.

Operands are written as in SASS: `R4` is a register, `P0` a flag, `RZ` zero and `0x10` a number. An
address is a sum such as `R4+R2.X8+0x10`. A place in the function's own frame counts as a register,
whose name starts with `frame`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

FRAME = "frame"
REGISTER = re.compile(rf"\bU?[RP]\d+\b|\b{FRAME}_\w+")
SWAPS = ("cas", "reserved")  # the kinds of atomic that can fail, and are then tried again


class Atomic(NamedTuple):
    kind: str  # add, min, exchange, cas and so on; `reserved` is a store-conditional
    name: str
    scope: str | None = None  # only a GPU has scopes


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Instruction:
    text: str
    opcode: str  # such as `ATOMG.E.CAS.64` or `lock xaddl`
    family: str  # one name for the opcodes that do the same
    stem: str = ""  # a GPU's opcode has a stem and modifiers, with dots between them
    modifiers: tuple[str, ...] = ()
    guard: str = ""  # the predicate that it runs under, such as `!P0`

    # Where control goes from it.
    goes_on: bool = True  # whether the next instruction can follow
    targets: tuple[str, ...] = ()  # the labels that it can jump to
    callee: str | None = None  # the symbol that it calls; empty for a call through a pointer
    returns: bool = False  # whether it can leave its function
    exits: bool = False  # whether it can end the thread, from any function
    aborts: bool = False  # whether it can stop the program

    # How values pass through it.
    sources: tuple[str, ...] = ()  # the operands that it reads
    reads: tuple[str, ...] = ()  # the registers that it reads. A wide value is named by its first.
    flows_from: tuple[str, ...] = ()  # those of them that its result is worked out from
    writes: Mapping[str, int] = field(default_factory=dict)  # which word of the result each gets
    words: int = 1  # how many registers its result, or the value that it stores, takes
    copies: tuple[str, ...] = ()  # for each word of its result, the operand that it is a copy of
    total: str = ""  # its result, written as an address, if that is a sum
    is_repeatable: bool = True  # whether the same operands give the same result

    # What it does to memory, other than its function's frame.
    address: str = ""
    loads: bool = False
    stores: bool = False  # whether it is a store, and no atomic
    stored: str = ""  # the operand that it writes, or combines with the slot
    expected: str = ""  # the operand that a CAS compares with, if it has that in a register
    is_strong: bool = False  # whether it is known to be an atomic or a volatile access
    atomic: Atomic | None = None
    access: Atomic | None = None  # a load or a store that is atomic if its address is the slot's
    fence: str | None = None
    orders: tuple[str, ...] = ()  # which of acquire, release and seq_cst it can provide

    locks: bool = False  # whether it calls a library to take a lock
    uses_data: bool = False  # whether it reads a constant or a variable that is not in the code
    is_alignment: bool = False  # whether it only stands for padding that the assembler adds

    @property
    def writes_memory(self) -> bool:
        return self.stores or self.atomic is not None

    @property
    def reads_memory(self) -> bool:
        return self.loads or self.atomic is not None

    def idle(self) -> "Instruction":
        """An instruction with the same text, which does nothing."""
        return Instruction(text=self.text, opcode="", family=self.family)

    def as_jump(self) -> "Instruction":
        """A call whose function is at hand, so that the call itself changes no register."""
        guard = registers_in(self.guard)
        return replace(self, callee=None, sources=(), reads=guard, flows_from=guard, writes={})


@lru_cache(maxsize=4096)
def registers_in(text: str) -> tuple[str, ...]:
    return tuple(REGISTER.findall(text))


def frame_place(base: str, offset: int) -> str:
    return f"{FRAME}_{base}_{offset}".replace("-", "minus")
