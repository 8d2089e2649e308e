"""Whose step the worker is in, and when it must be over.

It is shared memory, because a message for every sample would wake the supervisor while threads
are being timed.
"""

import mmap
import struct
import time
from pathlib import Path

_LAYOUT = struct.Struct("qdd")


class Pulse:
    def __init__(self, folder: Path) -> None:
        with (folder / "pulse").open("a+b") as file:
            if not file.tell():
                file.write(bytes(_LAYOUT.size))
                file.flush()
            self._memory = mmap.mmap(file.fileno(), _LAYOUT.size)

    def write(self, entry: int | None, allowed_s: float) -> None:
        self._memory[:] = _LAYOUT.pack(-1 if entry is None else entry, allowed_s, time.time())

    def read(self) -> tuple[int | None, float, float]:
        """The entry, the time that it is allowed, and a stamp that changes with every step."""
        entry, allowed_s, stamp = _LAYOUT.unpack(self._memory[:])
        return None if entry < 0 else entry, allowed_s, stamp
