"""A user's own indices, from NumPy's files or from text."""

import zipfile
import zlib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from atomicbench import units
from atomicbench.errors import UsageError
from atomicbench.files import MAX_FILE_BYTES
from atomicbench.workload import index_text
from atomicbench.workload.index_text import FIX, pick
from atomicbench.workload.work import MAX_SLOTS

PADDING = -1


class IndexFile(NamedTuple):
    indices: NDArray[np.uint32]
    notes: list[str]  # on how it was read


@cache
def read_indices(path: Path, column: str | None = None, skip_lines: int | None = None) -> IndexFile:
    notes: list[str] = []
    if path.suffix.lower() in (".npy", ".npz"):
        values = _read_numpy(path, column, notes)
    else:
        values = index_text.read(path, column, skip_lines, notes)
    values = values.ravel().astype(np.float64)
    valid = (values >= PADDING) & (values < MAX_SLOTS) & (values == np.floor(values))
    if not valid.all():
        position = int(valid.argmin())
        raise UsageError(f"{path}: entry {position + 1} is {values[position]:.15g}; {FIX}")
    indices = values[values != PADDING].astype(np.uint32)
    if not len(indices):
        raise UsageError(f"{path} holds no indices; write one per line")
    if dropped := len(values) - len(indices):
        notes.append(f"dropped {units.plural(dropped, 'value')} of {PADDING} as padding")
    return IndexFile(indices, notes)


def _read_numpy(path: Path, column: str | None, notes: list[str]) -> NDArray[Any]:
    try:
        values = np.load(path, mmap_mode="r")
        if isinstance(values, np.lib.npyio.NpzFile):
            with values as archive:
                values, column = _member(path, archive, column, notes)
    except UsageError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise UsageError(
            f"{path} is no {path.suffix} array of numbers; write it with numpy.save"
        ) from None
    if values.dtype.kind not in "iuf":
        raise UsageError(f"{path} holds {values.dtype} values; {FIX}")
    _require_small(path, values.nbytes)
    if column not in (None, "all"):
        values = values.reshape(-1, values.shape[-1] if values.ndim > 1 and values.size else 1)
        values = values[:, pick(path, column, [""] * values.shape[1])]
        notes.append(f"column {column}")
    elif values.size != max(values.shape, default=1):
        notes.append(f"an array of {' × '.join(map(str, values.shape))}, read row by row")
    return np.asarray(values)


def _member(
    path: Path, archive: Any, column: str | None, notes: list[str]
) -> tuple[NDArray[Any], str | None]:
    """`column` is an array's name, or `NAME:COLUMN`. Returns the array and its column."""
    names = archive.files
    name, _, within = (column, "", "") if column in names else (column or "").partition(":")
    if name not in names and len(names) == 1 and not within:
        name, within = names[0], name
    if name not in names:
        raise UsageError(f"{path} holds the arrays {', '.join(names)}; pick one with --column NAME")
    _require_small(path, sum(m.file_size for m in archive.zip.filelist if m.filename[:-4] == name))
    notes.append(f"the array {name}")
    return np.asarray(archive[name]), within or None


def _require_small(path: Path, nbytes: int) -> None:
    if nbytes > MAX_FILE_BYTES:
        raise UsageError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB; use fewer indices")
