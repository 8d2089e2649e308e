"""The layout of an ELF file, from its tables alone, so that a large one is never read whole."""

import os
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

from atomicbench.commands.scan.records import damaged

MAGIC = b"\x7fELF\x02\x01"  # 64-bit and little-endian, as all that CUDA supports is
NVIDIA, AMD = 190, 224  # values of `machine`
_HEADER = struct.Struct("<18xH12xQQ6xHHHHH")
_SECTION = struct.Struct("<II16xQQI20x")  # its name, type, offset, size and link
_TYPES_WITH_BYTES = (1, 2, 3)  # program data, symbols and strings
_IN_FIRST_SECTION = 0xFFFF  # stands for an index that is too large for the header
_MAX_TABLE_BYTES = 256 << 20


class ElfLayout(NamedTuple):
    sections: dict[str, range]  # by name, where each has its bytes
    size: int  # that the file must have


class Functions(NamedTuple):
    symbols: frozenset[str]
    kernels: frozenset[str]  # those of the symbols that the host can launch


def read_at(file: BinaryIO, start: int, size: int) -> bytes:
    """Raises `Unreadable` unless the file has all these bytes."""
    if size > _MAX_TABLE_BYTES or start + size > size_of(file):
        raise damaged()
    return os.pread(file.fileno(), size, start)


def size_of(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def machine_of(head: bytes) -> int | None:
    """The processor of the ELF file that starts with these bytes, if one does."""
    return int.from_bytes(head[18:20], "little") if head.startswith(MAGIC) else None


def layout_at(file: BinaryIO, start: int) -> ElfLayout:
    """Of the ELF file that begins at `start`. Its offsets count from there."""
    header = _HEADER.unpack(read_at(file, start, _HEADER.size))
    _, segments_at, table_at, segment_size, segments, _, count, names_index = header
    size = segments_at + segments * segment_size
    if not table_at:
        return ElfLayout({}, size)
    *_, large_count, large_index = _SECTION.unpack(read_at(file, start + table_at, _SECTION.size))
    count = count or large_count
    names_index = large_index if names_index == _IN_FIRST_SECTION else names_index
    table = list(_SECTION.iter_unpack(read_at(file, start + table_at, count * _SECTION.size)))
    if names_index >= count:
        raise damaged()
    _, _, names_at, names_size, _ = table[names_index]
    names = read_at(file, start + names_at, names_size)
    size = max(size, table_at + count * _SECTION.size)
    sections = {}
    for name_at, kind, offset, length, _ in table:
        if kind in _TYPES_WITH_BYTES:
            name = names[name_at : names.find(0, name_at)].decode(errors="replace")
            sections[name] = range(offset, offset + length)
            size = max(size, offset + length)
    return ElfLayout(sections, size)


def functions_in(cubin: Path) -> Functions:
    with cubin.open("rb") as file:
        sections = layout_at(file, 0).sections
    symbols = {name.removeprefix(".text.") for name in sections if name.startswith(".text.")}
    # Only a kernel has a bank of arguments.
    kernels = {symbol for symbol in symbols if f".nv.constant0.{symbol}" in sections}
    return Functions(frozenset(symbols), frozenset(kernels))
