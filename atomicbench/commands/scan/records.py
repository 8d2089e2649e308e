"""What a scan finds. `saved.py` puts it into the JSON shape that all commands share."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import PurePath

from atomicbench.readers.names import template_of
from atomicbench.results.hints import Hint

MAX_NAME_CHARACTERS = 56


@dataclass(frozen=True, kw_only=True)
class ScannedAtomic:
    """One atomic of the source, for one architecture. What the code does not show is None."""

    file: str
    arch: str
    kernel: str  # demangled, with its types
    symbol: str
    language: str
    source: str | None  # the file that `line` is in
    line: int | None
    instruction: str | None
    mechanism: str | None
    scope: str | None
    fences: str | None
    memory: str | None
    op: str | None
    element: str | None
    copies: int  # in the machine code, as when a loop is unrolled or a function inlined twice
    notes: tuple[str, ...]
    hints: tuple[Hint, ...]

    @property
    def short_name(self) -> str:
        """Its kernel's name with no types, which a template's instances share."""
        name = template_of(self.kernel)
        if len(name) <= MAX_NAME_CHARACTERS:
            return name
        ending = name[-MAX_NAME_CHARACTERS:]
        return f"…{ending[ending.index('::') :]}" if "::" in ending else f"…{ending}"

    @property
    def place(self) -> str:
        """Such as `reduce.cu:14`, or nothing."""
        return "" if self.line is None else f"{PurePath(self.source or '').name}:{self.line}"

    @property
    def has_block_scope(self) -> bool:
        """Whether any of its instructions has. A lock has several."""
        return "block" in (self.scope or "").split(" + ")

    @property
    def label(self) -> str:
        return f"{self.short_name} ({self.place})" if self.place else self.short_name


@dataclass(frozen=True)
class Scanned:
    """One file's code for one architecture."""

    file: str = ""
    arch: str = ""
    kernels: int = 0
    names: list[str] | None = None  # of those kernels, with no types
    fenced: list[str] | None = None  # the names of those that have a fence


@dataclass(frozen=True)
class Unread:
    """A file, or one kernel in it, that may be GPU code and was not read."""

    file: str = ""
    reason: str = "it was not read"
    code: str = "not-read"
    cure: str = ""
    kernel: str | None = None


class Unreadable(Exception):
    """Why the file in hand cannot be read. It becomes an `Unread`, and the scan goes on."""

    def __init__(self, code: str, reason: str, cure: str) -> None:
        super().__init__(code, reason, cure)
        self.code, self.reason, self.cure = code, reason, cure

    def of(self, file: str, kernel: str | None = None) -> Unread:
        return Unread(file, self.reason, self.code, self.cure, kernel)


def damaged() -> Unreadable:
    return Unreadable("damaged", "it is damaged or cut short", "build or download it again")


class Skip(StrEnum):
    """Why a file needs no reading."""

    NO_GPU_CODE = "no-gpu-code"
    DUPLICATE = "duplicate"  # it is a link to, or another name of, something that has its own entry
    INCLUDED = "included"  # a header whose code is in the kernels that were compiled
    EXCLUDED = "excluded"  # by --exclude
    OTHER_KERNELS = "other-kernels"  # than those that --kernel asks for


@dataclass(frozen=True)
class Skipped:
    file: str = ""
    code: str = ""  # a `Skip`


@dataclass(frozen=True)
class Inventory:
    """Each file that a scan met is in `scanned`, `unread` or `skipped`."""

    atomics: list[ScannedAtomic]
    scanned: list[Scanned]
    unread: list[Unread]
    skipped: list[Skipped]
    unmatched_globs: list[str]  # the globs of --kernel that no kernel matches
    complete: bool = True

    @property
    def has_gaps(self) -> bool:
        return bool(self.unread or self.unmatched_globs)

    @property
    def archs(self) -> list[str]:
        return list(dict.fromkeys(one.arch for one in self.scanned))

    @property
    def kernel_names(self) -> set[str]:
        """Of all that were read, with or without atomics. Empty if a saved scan lacks them."""
        return {str(name) for one in self.scanned for name in one.names or ()}
