"""Compiled code kept on disk between runs. A cache that cannot be used only costs time."""

import hashlib
import os
import pickle
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, cast

from atomicbench.files import replace

T = TypeVar("T")
_DIGEST_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    if named := os.environ.get("ATOMICBENCH_CACHE"):
        return Path(named)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "atomicbench")


def stamp(paths: Iterable[str | Path]) -> str:
    """A digest for a cache key. It changes when one of these files, or any below them, does."""
    found = []
    pending = [str(path) for path in paths]
    while pending:
        path = pending.pop()
        with suppress(OSError):  # a broken link
            facts = os.stat(path)
            if stat.S_ISDIR(facts.st_mode):
                pending += (f"{path}/{name}" for name in os.listdir(path) if name != "__pycache__")
            else:
                found.append((path, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns))
    return hashlib.sha256(repr(sorted(found)).encode()).hexdigest()


def cached(key: object, make: Callable[[], T]) -> T:
    """Return what `make()` gave earlier for this key, or else call it and keep its result.

    `repr(key)` must hold everything that affects the result.
    """
    path = folder() / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.pickle"
    with suppress(OSError):
        entry = path.read_bytes()
        digest, data = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
        if digest == hashlib.sha256(data).digest():  # never load damaged machine code
            return cast(T, pickle.loads(data))
    made = make()
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        data = pickle.dumps(made)
        replace(path, hashlib.sha256(data).digest() + data)
    return made
