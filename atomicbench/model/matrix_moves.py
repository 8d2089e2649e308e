"""Translates `ldmatrix` and `stmatrix`, with which Triton moves tensors between threads.

A matrix has 8 rows of 8 halves in shared memory. Each row's address comes from one lane, and each
lane holds two halves of each matrix. So the lanes meet to learn the addresses, and then make plain
accesses.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

from atomicbench.errors import Unknown
from atomicbench.model.events import UNDEFINED, Access, Meeting, Operands
from atomicbench.model.translation import PtxInstruction, members

_WHOLE_WARP = 0xFFFF_FFFF
_ROWS = 8


def translate(instruction: PtxInstruction) -> None:
    is_load = instruction.name == "ldmatrix"
    first, second = instruction.expect_operands(2)
    registers, place = (members(first), second) if is_load else (members(second), first)
    for modifier in ("sync", "aligned", "m8n8", f"x{len(registers)}"):
        instruction.take_one(modifier)
    if instruction.type != "b16":
        raise Unknown("its type")
    is_transposed = bool(instruction.take("trans"))
    space = instruction.take("shared", "shared::cta") and "shared"
    row = instruction.keep(instruction.generic_address(place, space))
    size = 2 if is_transposed else 4  # a lane's two halves are neighbours, unless it is transposed
    facts: dict[str, Any] = {"size": size, "space": space, "scope": None, "reads": is_load}

    for matrix, register in enumerate(registers):
        parts = []
        for part in range(4 // size):
            answer = partial(_address, matrix, part if is_transposed else None)
            address = instruction.ask(
                Meeting,
                [str(_WHOLE_WARP), row],
                is_of_block=False,
                orders_memory=False,
                answer=answer,
            )
            if is_load:
                parts.append(
                    f"{instruction.ask(Access, [address], write=None, **facts)} << {16 * part}"
                )
            else:
                value = (
                    f"{instruction.bits(register, 'b32')} >> {16 * part} & {(1 << 8 * size) - 1}"
                )
                instruction.ask(Access, [address, value], write=_stored, **facts)
        if is_load:
            instruction.set(register, " | ".join(parts))


def _address(matrix: int, half: int | None, lane: int, brought: Mapping[int, Operands]) -> int:
    """Of the lane's pair, or in a transposed matrix, of one half of it."""
    row, column = lane // 4, 2 * (lane % 4)
    if half is not None:
        row, column = column + half, row
    owner = _ROWS * matrix + row
    return brought[owner][1] + 2 * column if owner in brought else UNDEFINED


def _stored(old: int, address: int, value: int) -> int:
    return value
