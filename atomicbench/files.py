"""Reading the files that users give, and replacing the ones that we write."""

import codecs
import os
import uuid
from pathlib import Path

from atomicbench.errors import UsageError

MAX_FILE_BYTES = 512 << 20


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """UTF-8, or UTF-16 with a byte-order mark as PowerShell writes it; lines end in LF."""
    try:
        too_large = path.stat().st_size > max_bytes
        with path.open("rb") as file:
            data = b"" if too_large else file.read(max_bytes + 1)  # a pipe has no size
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; check the path") from None
    if too_large or len(data) > max_bytes:
        raise UsageError(f"{path} is over the limit of {max_bytes >> 20} MiB; use a smaller file")
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not text at byte {error.start}; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def replace(path: Path, data: bytes) -> None:
    """Write `path` so that a reader, a kill or a full disk finds the old file or the new."""
    if path.exists() and not path.is_file():  # /dev/null or a pipe must not be replaced
        path.write_bytes(data)
        return
    path = path.resolve()
    draft = path.with_name(f".atomicbench-{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def require_writable(path: Path, flag: str) -> None:
    if path.is_dir():
        raise UsageError(f"{flag}: {path} is a folder; name a file")
    if not path.parent.is_dir():
        raise UsageError(f"{flag}: the folder {path.parent} does not exist; create it first")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"{flag}: {path} is not writable; choose another place")
