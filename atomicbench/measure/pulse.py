"""Whose step the worker is in, and when it must be over.

It is shared memory, because a message for every sample would wake the supervisor while threads
are being timed.
"""

import mmap
import struct
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

_LAYOUT = struct.Struct("qdd?200s")


class Step(NamedTuple):
    entry: int | None
    allowed_s: float
    stamp: float  # it changes with every step
    may_narrow: bool  # whether another try could tell more exactly what went wrong
    doing: str


class Fault(NamedTuple):
    reason: str
    may_narrow: bool = False


Faults = Mapping[int, Fault]  # the entries that took a worker down


class Pulse:
    def __init__(self, folder: Path) -> None:
        with (folder / "pulse").open("a+b") as file:
            if not file.tell():
                file.write(bytes(_LAYOUT.size))
                file.flush()
            self._memory = mmap.mmap(file.fileno(), _LAYOUT.size)

    def write(
        self, entry: int | None, allowed_s: float, doing: str = "", may_narrow: bool = False
    ) -> None:
        number = -1 if entry is None else entry
        self._memory[:] = _LAYOUT.pack(number, allowed_s, time.time(), may_narrow, doing.encode())

    def read(self) -> Step:
        entry, allowed_s, stamp, may_narrow, doing = _LAYOUT.unpack(self._memory[:])
        text = doing.partition(b"\0")[0].decode(errors="replace")
        return Step(None if entry < 0 else entry, allowed_s, stamp, may_narrow, text)
