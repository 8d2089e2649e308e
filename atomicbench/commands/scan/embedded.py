"""Finding the fatbins, cubins and PTX within any file, by their own first bytes.

cuobjdump sees only what nvcc put in its usual sections, and says the same of a damaged file as of
one with no GPU code. So we search for ourselves, a chunk at a time, and give it only what we found.
"""

import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

from atomicbench.commands.scan import elf
from atomicbench.commands.scan.records import damaged

CHUNK_BYTES = 4 << 20
FATBIN_MAGIC = b"\x50\xed\x55\xba"
PTX_PART, CUBIN_PART = 1, 2  # the kinds of a fatbin's parts that have instructions

_FATBIN_START = FATBIN_MAGIC + b"\x01\x00\x10\x00"  # version 1, with a header of 16 bytes
_FATBIN_HEADER = struct.Struct("<8xQ")  # the size of its parts
# Its kind, its version, the sizes of its header and its data, and its size unpacked or else 0.
_PART_HEADER = struct.Struct("<HHIQ40xQ")
_PART_VERSION = 0x101
_PTX_WORD = b".version "
_PTX_START = re.compile(rb"\.version \d+\.\d+\s+(//.*\s+)?\.target\s+sm_\d+")
_LINKED, _RELOCATABLE, _HIP = ".nv_fatbin", "__nv_relfatbin", ".hip_fatbin"  # sections
_HEAD_BYTES = 256


class Part(NamedTuple):
    kind: int
    unpacked_bytes: int


class Fatbin(NamedTuple):
    """The code of one compiled file, with a part for each architecture."""

    span: range
    parts: list[Part]


@dataclass
class Embedded:
    fatbins: list[Fatbin] = field(default_factory=list)
    cubins: list[range] = field(default_factory=list)
    ptx: list[range] = field(default_factory=list)
    has_amd_code: bool = False


def search(file: BinaryIO) -> Embedded:
    """Raises `Unreadable` if the file, or any GPU code in it, is damaged."""
    head, size = os.pread(file.fileno(), _HEAD_BYTES, 0), elf.size_of(file)
    sections = {_LINKED: range(size)} if head.startswith(FATBIN_MAGIC) else {}
    if elf.machine_of(head) not in (None, elf.NVIDIA):
        sections, needed = elf.layout_at(file, 0)
        if needed > size:
            raise damaged()

    found, position = Embedded(has_amd_code=_HIP in sections), 0
    while position < size:
        chunk_start, chunk = position, os.pread(file.fileno(), CHUNK_BYTES + _HEAD_BYTES, position)
        for offset in sorted(_candidates(chunk)):
            if chunk_start + offset >= position:  # else it is within what was last found
                head = chunk[offset : offset + _HEAD_BYTES]
                position = _take(file, chunk_start + offset, head, found)
        position = max(position, chunk_start + CHUNK_BYTES)

    for name in sections.keys() & {_LINKED, _RELOCATABLE}:
        _require_only_fatbins(file, sections[name], found.fatbins)
    if _LINKED in sections:  # it was linked from the relocatable code, which is never run
        unlinked = sections.get(_RELOCATABLE, range(0))
        found.fatbins = [one for one in found.fatbins if one.span.start not in unlinked]
    return found


def _candidates(chunk: bytes) -> Iterator[int]:
    for magic in (_FATBIN_START, elf.MAGIC, _PTX_WORD):
        offset = chunk.find(magic)
        while 0 <= offset < CHUNK_BYTES:
            yield offset
            offset = chunk.find(magic, offset + 1)


def _take(file: BinaryIO, start: int, head: bytes, found: Embedded) -> int:
    """Add the GPU code that begins at `start`, if any does. Returns where it ends."""
    end = start
    if head.startswith(_FATBIN_START):
        if fatbin := _fatbin_at(file, start, head):
            found.fatbins.append(fatbin)
            end = fatbin.span.stop
    elif elf.machine_of(head) == elf.NVIDIA:
        end += elf.layout_at(file, start).size
        if end > elf.size_of(file) + 1:  # CuPy's cache drops a cubin's last byte, which is 0
            raise damaged()
        found.cubins.append(range(start, end))
    elif elf.machine_of(head) == elf.AMD:
        found.has_amd_code = True
    elif _PTX_START.match(head):
        end = _end_of_text(file, start)
        found.ptx.append(range(start, end))
    return end


def _fatbin_at(file: BinaryIO, start: int, head: bytes) -> Fatbin | None:
    """None if no part follows, as in a program that only knows what a fatbin starts with."""
    (size,) = _FATBIN_HEADER.unpack_from(head.ljust(_FATBIN_HEADER.size, b"\xff"))
    first_version = head[_FATBIN_HEADER.size + 2 : _FATBIN_HEADER.size + 4]
    if size and int.from_bytes(first_version, "little") != _PART_VERSION:
        return None
    position, parts = start + _FATBIN_HEADER.size, []
    end = position + size
    while position < end:
        header = _PART_HEADER.unpack(elf.read_at(file, position, _PART_HEADER.size))
        kind, _, header_bytes, data_bytes, unpacked_bytes = header
        if header_bytes < _PART_HEADER.size:
            raise damaged()
        parts.append(Part(kind, max(data_bytes, unpacked_bytes)))
        position += header_bytes + data_bytes
    if position != end or end > elf.size_of(file):
        raise damaged()
    return Fatbin(range(start, end), parts)


def chunks_of(file: BinaryIO, span: range) -> Iterator[bytes]:
    for start in span[::CHUNK_BYTES]:
        yield os.pread(file.fileno(), min(CHUNK_BYTES, span.stop - start), start)


def _end_of_text(file: BinaryIO, start: int) -> int:
    end = start
    for chunk in chunks_of(file, range(start, elf.size_of(file))):
        if 0 in chunk:
            return end + chunk.index(0)
        end += len(chunk)
    return end


def _require_only_fatbins(file: BinaryIO, section: range, fatbins: list[Fatbin]) -> None:
    """Anything but padding between them is a fatbin that we did not recognise."""
    spans = [fatbin.span for fatbin in fatbins if fatbin.span.start in section]
    gap_starts = [section.start, *(span.stop for span in spans)]
    gap_stops = [*(span.start for span in spans), section.stop]
    for gap in map(range, gap_starts, gap_stops):
        if any(chunk.strip(b"\0") for chunk in chunks_of(file, gap)):
            raise damaged()
