"""The machine code that a scan gathers from its inputs, before it reads any."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from atomicbench.commands.scan import elf
from atomicbench.commands.scan.options import Scan
from atomicbench.commands.scan.records import Skip, Skipped, Unread, Unreadable
from atomicbench.commands.scan.source_text import Mentions

# What one file may unpack to, with all the archives and compressed fatbins within it.
MAX_RATIO, ALWAYS_ALLOWED_BYTES, MAX_UNPACKED_BYTES = 100, 256 << 20, 32 << 30


class Allowance:
    """How much more may be unpacked from one file."""

    def __init__(self, packed_bytes: int) -> None:
        self._limit = min(max(MAX_RATIO * packed_bytes, ALWAYS_ALLOWED_BYTES), MAX_UNPACKED_BYTES)
        self._taken = 0

    def take(self, size: int) -> None:
        if self._taken + size > self._limit:
            raise Unreadable(
                "too-large",
                f"it unpacks to over {(self._taken + size) >> 20:,} MiB, and the limit for a file "
                f"of its size is {self._limit >> 20:,} MiB",
                "unpack it yourself, and scan the files that you need",
            )
        self._taken += size


@dataclass(frozen=True)
class InputFile:
    """A file that the scan has met."""

    name: str  # what the report calls it
    path: Path  # where its bytes are
    allowance: Allowance
    depth: int = 0  # how many archives it lies within
    library: str | None = None  # the static library that it is an object of

    @property
    def file(self) -> str:
        """What its kernels are listed under. A library's objects repeat each other's templates."""
        return self.library or self.name


@dataclass(frozen=True)
class Cubin:
    file: str
    arch: str
    path: Path
    functions: elf.Functions
    language: str | None = None  # that it was written in, if we compiled it from that


@dataclass
class Gathered:
    """What has been found so far, and what gathering needs."""

    scan: Scan
    folder: Path  # for temporary files
    source_archs: list[str]  # that source code is compiled for
    say: Callable[[str], None]  # tells the user what is being done
    cubins: list[Cubin] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # C++ that was not compiled, by file. It is settled once we know what the other files include.
    headers: dict[str, Mentions] = field(default_factory=dict)
    # Of the input in hand: the architectures that its binaries have, and those of --arch that fit.
    offered_archs: set[str] = field(default_factory=set)
    served_archs: set[str] = field(default_factory=set)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def require_room(self, size: int) -> None:
        """For a program that might not say that it ran out of room."""
        if shutil.disk_usage(self.folder).free < size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def skip(self, file: str, why: Skip) -> None:
        self.skipped.append(Skipped(file, why.value))

    def add(self, file: str, arch: str, binary: bytes, language: str | None = None) -> Cubin:
        """Keep a cubin that we compiled."""
        path = self.new_folder() / "compiled.cubin"
        path.write_bytes(binary)
        cubin = Cubin(file, arch, path, elf.functions_in(path), language)
        if cubin.functions.symbols:
            self.cubins.append(cubin)
            self.served_archs.add(arch)
        return cubin
