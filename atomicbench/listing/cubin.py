"""The parts of a cubin, which is an ELF file of NVIDIA's machine code."""

import struct
from typing import NamedTuple

_REGISTER_COUNT = 0x2F  # an attribute in the section .nv.info


class Section(NamedTuple):
    data: bytes
    info: int  # of a function's section: its symbol's number, and in older files its registers


def sections(cubin: bytes) -> dict[str, Section]:
    """By name. A function's instructions are in `.text.` followed by its symbol."""
    (table,) = struct.unpack_from("<Q", cubin, 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", cubin, 0x3A)
    # Each is the name's offset, the data's offset and size, and the info.
    headers = [
        struct.unpack_from("<I20xQQ4xI", cubin, table + i * entry_size) for i in range(count)
    ]
    _, names, _, _ = headers[names_index]
    found = {}
    for name_offset, offset, size, info in headers:
        start = names + name_offset
        name = cubin[start : cubin.index(0, start)].decode(errors="replace")
        found[name] = Section(cubin[offset : offset + size], info)
    return found


def registers(function: Section, attributes: Section) -> int | None:
    """How many registers a function takes. `attributes` is the section `.nv.info`."""
    symbol = function.info & 0xFFFFFF
    _, found, rest = attributes.data.partition(struct.pack("<BBHI", 4, _REGISTER_COUNT, 8, symbol))
    if found:
        return int.from_bytes(rest[:4], "little")
    return function.info >> 24 or None
