"""A user's own indices, from a `.npy` or a text file."""

import io
import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from atomicbench.errors import UsageError
from atomicbench.files import MAX_FILE_BYTES, read_text
from atomicbench.workload.work import MAX_SLOTS

_FIX = f"an index is a whole number from 0 to {MAX_SLOTS - 1}"
_SEPARATORS = str.maketrans(',;\t"', "    ")


@cache
def load_indices(path: Path) -> NDArray[np.uint32]:
    values = _read_npy(path) if path.suffix.lower() == ".npy" else _read_lines(path)
    if values.size == 0:
        raise UsageError(f"{path} holds no indices; write one per line")
    if values.size != max(values.shape, default=1):
        raise UsageError(
            f"{path} is a table of shape {values.shape}; keep one column or one row of indices"
        )
    values = values.ravel()
    valid = (values >= 0) & (values < MAX_SLOTS)
    if values.dtype.kind == "f":
        valid &= values == np.floor(values)
    if not valid.all():
        position = int(valid.argmin())
        raise UsageError(f"{path}: entry {position + 1} is {values[position]:.15g}; {_FIX}")
    return values.astype(np.uint32)


def _read_npy(path: Path) -> NDArray[Any]:
    try:
        values: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError):
        raise UsageError(f"{path} is no .npy array of numbers; write it with numpy.save") from None
    if values.dtype.kind not in "iuf":
        raise UsageError(f"{path} holds {values.dtype} values; {_FIX}")
    if values.nbytes > MAX_FILE_BYTES:
        raise UsageError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB; use fewer indices")
    return values


def _read_lines(path: Path) -> NDArray[Any]:
    text = read_text(path).translate(_SEPARATORS)
    if not re.search(r"^ *[^\s#]", text, re.MULTILINE):
        return np.empty(0)
    try:
        return np.loadtxt(io.StringIO(text), ndmin=2)
    except ValueError:
        pass
    for number, line in enumerate(text.split("\n"), 1):
        words = line.partition("#")[0].split()
        for word in words:
            if not re.fullmatch(r"[-+]?[0-9]+\.?[0-9]*([eE][-+]?[0-9]+)?", word):
                raise UsageError(
                    f"{path}: line {number} has {word[:40]!r}; {_FIX}, and # starts a comment"
                )
        if len(words) > 1:
            raise UsageError(f"{path}: line {number} has {len(words)} values; write one per line")
    raise UsageError(f"{path} is no list of numbers; write one index per line")
