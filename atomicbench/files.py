"""Reading the files that users give, and replacing the ones that we write."""

import codecs
import errno
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NoReturn, TextIO

from atomicbench.errors import UsageError

MAX_FILE_BYTES = 512 << 20
MIN_TEMPORARY_BYTES = 1 << 20  # no compiler can work in less
# A tool puts a slash for a name's last backslash. That slash is then inside a UTF-8 character.
_SPLIT_CHARACTER = re.compile(
    r"(\\3[0-7]{2}|\\3[4-7][0-7]\\2[0-7]{2}|\\36[0-7](?:\\2[0-7]{2}){2})/(?=2[0-7]{2})"
)


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """Read UTF-8, or UTF-16 as PowerShell writes it. Every line ending becomes a line feed."""
    try:
        too_large = path.stat().st_size > max_bytes
        with path.open("rb") as file:
            data = b"" if too_large else file.read(max_bytes + 1)  # a pipe has no size
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; check the path") from None
    if too_large or len(data) > max_bytes:
        raise UsageError(f"{path} is over the limit of {max_bytes >> 20} MiB; use a smaller file")
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not text at byte {error.start}; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def open_text(path: Path) -> TextIO:
    """For a file too large to hold as one string. A byte that is not text reads as U+FFFD."""
    with path.open("rb") as file:
        return path.open(encoding=_encoding(file.read(2)), errors="replace")


def _encoding(start: bytes) -> str:
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def is_stream(path: Path) -> bool:
    """Whether this is a pipe or a device, which is written to and never replaced."""
    return path.exists() and not path.is_file()


def replace(path: Path, data: bytes, wait: bool = True) -> None:
    """Write `path` so that a reader, a kill or a full disk finds the old file or the new.

    Without `wait`, a pipe that nobody reads is an error.
    """
    if is_stream(path):
        _write_to_stream(path, data, wait)
        return
    path = path.resolve()
    draft = path.with_name(f".atomicbench-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            with suppress(OSError):  # it is new, or the file system has no modes
                shutil.copymode(path, draft)
            file.write(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def holds_data(path: Path) -> bool:
    """Whether replacing this would lose something."""
    return path.is_file() and path.stat().st_size > 0


def refuse_and_write_beside(path: Path, data: bytes, flag: str) -> NoReturn:
    """For an output whose name was taken during the run. Neither that file nor ours is lost."""
    names = (path.with_stem(f"{path.stem}_{number}") for number in count(2))
    free = next(name for name in names if not os.path.lexists(name))
    replace(free, data)
    raise UsageError(f"{flag}: {path} appeared during the run and was kept; ours is in {free}")


def _write_to_stream(path: Path, data: bytes, wait: bool) -> None:
    flags = os.O_WRONLY if wait else os.O_WRONLY | os.O_NONBLOCK
    # A buffered file would block again as Ctrl-C closes it.
    with open(os.open(path, flags), "wb", buffering=0) as stream:
        os.set_blocking(stream.fileno(), True)
        rest = memoryview(data)
        while rest:
            written = stream.write(rest)
            rest = rest[written:]


def require_writable(path: Path, flag: str, taken: Iterable[str | None] = ()) -> None:
    """Refuse an output that cannot be written, or that is among the command's `taken` files."""
    try:
        with suppress(FileNotFoundError):
            path.stat()
    except OSError as error:
        raise UsageError(
            f"{flag}: cannot use {path}: {error.strerror}; name another file"
        ) from None
    folder = path.resolve().parent if path.is_symlink() and not path.exists() else path.parent
    if path.is_dir():
        raise UsageError(f"{flag}: {path} is a folder; name a file")
    if not folder.is_dir():
        raise UsageError(f"{flag}: the folder {folder} does not exist; create it first")
    if not os.access(path if path.exists() else folder, os.W_OK):
        raise UsageError(f"{flag}: {path} is not writable; choose another place")
    others = {os.path.realpath(name) for name in taken if name}
    if not is_stream(path) and os.path.realpath(path) in others:
        raise UsageError(f"{flag}: {path} is already used by this command; name another file")


def require_temporary_room(error: object) -> None:
    """Raise `UsageError` if a full disk explains this exception, or this log of a failed tool.

    Call it before blaming a user's file for anything that writes temporary files.
    """
    folder = Path(tempfile.gettempdir())
    says_full = any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))
    if says_full or shutil.disk_usage(folder).free < MIN_TEMPORARY_BYTES:
        while folder.name.startswith("atomicbench-"):  # ours, and gone when the user looks
            folder = folder.parent
        raise UsageError(
            f"the disk for temporary files is full ({folder}); free some space there, or set "
            "TMPDIR to another folder"
        ) from None


def unescaped_name(written: str) -> str:
    """A file's name as PTX or nvdisasm writes it, with octal escapes for bytes outside ASCII."""
    whole = _SPLIT_CHARACTER.sub(r"\1\\", written).encode()
    raw = re.sub(rb"\\([0-3][0-7]{2})", lambda octal: bytes([int(octal[1], 8)]), whole)
    return raw.decode(errors="replace")
