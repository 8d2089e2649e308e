"""The parts of a cubin, which is an ELF file of NVIDIA's machine code."""

import struct
from typing import NamedTuple

_REGISTER_COUNT = 0x2F  # an attribute in the section .nv.info


class Section(NamedTuple):
    data: bytes
    info: int  # of a function's section: its symbol's number, and in older files its registers

    @property
    def symbol_number(self) -> int:
        return self.info & 0xFFFFFF


def sections(cubin: bytes) -> dict[str, Section]:
    """All of a cubin's sections, by name."""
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


def functions(all_sections: dict[str, Section]) -> dict[str, Section]:
    """The sections that hold instructions, by their functions' symbols."""
    return {
        name.removeprefix(".text."): section
        for name, section in all_sections.items()
        if name.startswith(".text.")
    }


def registers(function: Section, attributes: Section) -> int | None:
    """How many registers a function takes. `attributes` is the section `.nv.info`."""
    attribute = struct.pack("<BBHI", 4, _REGISTER_COUNT, 8, function.symbol_number)
    _, found, rest = attributes.data.partition(attribute)
    if found:
        return int.from_bytes(rest[:4], "little")
    return function.info >> 24 or None
