"""The machine code that a scan gathers from its inputs, before it reads any."""

import struct
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from atomicbench.commands.scan.options import Scan
from atomicbench.commands.scan.records import Unread
from atomicbench.errors import Failure
from atomicbench.machine_code import cubin

OLDEST = 75  # the first architecture that is read


@dataclass(frozen=True)
class Cubin:
    file: str  # what the report calls its origin
    arch: str
    path: Path
    symbols: frozenset[str]  # of its functions
    language: str | None = None  # that it was written in, if we compiled it from that


@dataclass
class Gathered:
    """What has been found so far, and what gathering needs."""

    scan: Scan
    folder: Path  # for temporary files
    source_archs: list[str]  # that source code is compiled for
    cubins: list[Cubin] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _numbers: "count[int]" = field(default_factory=count)

    def new_folder(self) -> Path:
        folder = self.folder / str(next(self._numbers))
        folder.mkdir()
        return folder

    def add(self, file: str, arch: str, binary: bytes, language: str | None = None) -> None:
        """Keep a cubin that we compiled."""
        path = self.new_folder() / "compiled.cubin"
        path.write_bytes(binary)
        self.cubins.append(Cubin(file, arch, path, symbols_in(binary), language))


def symbols_in(binary: bytes) -> frozenset[str]:
    try:
        return frozenset(cubin.functions(cubin.sections(binary)))
    except (struct.error, ValueError, IndexError):
        raise Failure("a cubin in it is damaged") from None
