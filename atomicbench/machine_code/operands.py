"""What a CPU's instruction reads and writes, whichever instruction set it is from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from atomicbench.machine_code.instruction import FRAME, frame_place

FLAGS = "P0"


@dataclass(frozen=True, kw_only=True)
class Operands:
    """In the notation of `instruction.py`."""

    results: tuple[str, ...] = ()  # the registers that it writes
    values: tuple[str, ...] = ()  # the registers and numbers that it works on
    is_move: bool = False  # whether each result is a copy of the value at the same place
    total: str = ""
    address: str = ""  # empty for a place in the frame, which counts as a register
    loads: bool = False
    stores: bool = False
    stored: str = ""
    expected: str = ""


def of_atomic(results: Iterable[str], address: str, stored: str, expected: str) -> Operands:
    return Operands(
        results=tuple(results),
        values=(stored, expected),
        address=address,
        stored=stored,
        expected=expected,
    )


def register(number: int, is_preserved: bool) -> str:
    """A function gives a preserved register back as it found it, so it belongs to the frame."""
    return f"{FRAME}_saved{number}" if is_preserved else f"R{number}"


def constant(text: str) -> str:
    """A number, or a symbol's address with any offset, as the terms of a sum."""
    terms = []
    for term in re.findall(r"[+-]?[^+-]+", text.replace(" ", "")):
        term = term.removeprefix("+")
        if re.fullmatch(r"-?(0x[0-9a-fA-F]+|0|[1-9]\d*)", term):
            terms.append(hex(int(term, 0)))
        else:  # nothing in a symbol's name may look like a register or a scale
            terms.append(f"@{term.encode().hex()}")
    return "+".join(terms)


def in_frame(address: str, bases: dict[str, str]) -> str | None:
    """The place in the frame that an address names. The registers in `bases` point there."""
    terms = address.split("+")
    offsets = [int(term, 16) for term in terms if term.startswith(("0x", "-0x"))]
    if terms[0] in bases and len(offsets) == len(terms) - 1:
        return frame_place(bases[terms[0]], sum(offsets))
    return None


def split_operands(text: str) -> list[str]:
    """At the commas that are outside any brackets."""
    return [part.strip() for part in re.split(r",(?![^(\[{]*[)\]}])", text) if part.strip()]
