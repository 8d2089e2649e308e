"""Telling from a function's bytes whether it has an atomic or a call, without disassembling it.

Disassembly is most of a scan's cost, and few kernels have atomics. An instruction's opcode is in
the same bits on every architecture, and nvdisasm is asked what each opcode that occurs is called.
"""

import threading
from collections import defaultdict
from collections.abc import Mapping

from atomicbench.errors import Failure, UsageError
from atomicbench.machine_code import sass
from atomicbench.machine_code.sass_parser import parse

Opcode = tuple[int, int]  # bits 0 to 11 of an instruction, and bit 91


class OpcodeNames:
    """What nvdisasm has called each opcode so far. Several threads may share it."""

    def __init__(self) -> None:
        self._stems: defaultdict[str, dict[Opcode, str]] = defaultdict(dict)  # by architecture
        self._learning = threading.Lock()

    def stems_in(self, functions: Mapping[str, bytes], arch: str) -> dict[str, set[str]]:
        """For each function's machine code, the names of its instructions, such as `ATOMG`."""
        samples = {symbol: _samples(code) for symbol, code in functions.items()}
        with self._learning:
            known = self._stems[arch]
            new = {k: v for found in samples.values() for k, v in found.items() if k not in known}
            if new:
                known.update(zip(new, _stems_of(list(new.values()), arch), strict=True))
        return {symbol: {known[opcode] for opcode in found} for symbol, found in samples.items()}


def _samples(code: bytes) -> dict[Opcode, bytes]:
    """One instruction with each opcode."""
    size = sass.INSTRUCTION_BYTES
    starts = range(0, len(code) - size + 1, size)
    # An opcode lies within these three bytes, and slices gather them far sooner than a loop.
    places = dict(zip(zip(code[::size], code[1::size], code[11::size]), starts))  # noqa: B905
    return {
        (first | (second & 0xF) << 8, twelfth & 8): code[start : start + size]
        for (first, second, twelfth), start in places.items()
    }


def _stems_of(instructions: list[bytes], arch: str) -> list[str]:
    try:
        lines = sass.lines_of(b"".join(instructions), arch)
    except UsageError as error:
        raise Failure(str(error)) from None
    starts = range(0, len(instructions) * sass.INSTRUCTION_BYTES, sass.INSTRUCTION_BYTES)
    if not lines.keys() >= {*starts}:
        raise Failure(f"nvdisasm does not know an instruction for {arch}; install a newer one")
    return [parse(lines[start].strip()).stem for start in starts]
