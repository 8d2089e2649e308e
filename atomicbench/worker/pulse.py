"""A heartbeat in shared memory, so that the supervisor can blame a hang on one backend.

A message for every sample would wake the supervisor while threads are being timed.
"""

import mmap
import os
import struct
import time
from pathlib import Path
from typing import NamedTuple

from atomicbench.worker.job import Key

# The fields of an `Announcement`, with its key spread out.
_LAYOUT = struct.Struct("qq4096sdd?200s")
_NOBODY = Key(-1, -1, "")


class Announcement(NamedTuple):
    """What the worker last said that it was about to do. See `Observer.step`."""

    key: Key | None
    allowed_s: float
    stamp: float  # it changes with every step
    may_narrow: bool
    doing: str


class Pulse:
    def __init__(self, folder: Path) -> None:
        with (folder / "pulse").open("a+b") as file:
            if not file.tell():
                file.write(bytes(_LAYOUT.size))
                file.flush()
            self._memory = mmap.mmap(file.fileno(), _LAYOUT.size)

    def write(
        self, key: Key | None, allowed_s: float, doing: str = "", may_narrow: bool = False
    ) -> None:
        group, case, backend = key or _NOBODY
        self._memory[:] = _LAYOUT.pack(
            group, case, os.fsencode(backend), allowed_s, time.time(), may_narrow, doing.encode()
        )

    def read(self) -> Announcement:
        group, case, backend, allowed_s, stamp, may_narrow, doing = _LAYOUT.unpack(self._memory[:])
        key = Key(group, case, os.fsdecode(backend.rstrip(b"\0")))
        text = doing.rstrip(b"\0").decode(errors="replace")
        return Announcement(None if key == _NOBODY else key, allowed_s, stamp, may_narrow, text)
