"""A user's own indices, from NumPy's files or from text."""

import csv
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
from atomicbench.workload.work import MAX_SLOTS

PADDING = -1
_NUMPY_ENDINGS = (".npy", ".npz")
_FIX = f"an index is a whole number from 0 to {MAX_SLOTS - 1}, or {PADDING} for padding"


class IndexFile(NamedTuple):
    indices: NDArray[np.uint32]  # with no padding
    notes: list[str]  # on how it was read
    entries: NDArray[Any]  # the indices with their padding
    dtype: str | None  # NumPy's name for the type of integer in the file, if the file says


@cache
def read_indices(
    path: Path, column: str | None = None, skip_lines: int | None = None, row: int | None = None
) -> IndexFile:
    notes: list[str] = []
    try:
        if path.suffix.lower() in _NUMPY_ENDINGS:
            found = _read_numpy(path, column, row, notes)
        elif row is not None:
            raise UsageError("--row is for a .npy or .npz; in text, choose with --column")
        else:
            _require_small(path.stat().st_size)
            found = index_text.read(path, column, skip_lines or 0, notes)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except (csv.Error, UnicodeError) as error:
        raise UsageError(f"{path} is no table ({error}); write one index per line") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; check the path") from None
    values = np.asarray(found, np.float64).ravel()
    valid = (values >= PADDING) & (values < MAX_SLOTS) & (values == np.floor(values))
    if not valid.all():
        position = int(valid.argmin())
        raise UsageError(f"{path}: entry {position + 1} is {values[position]:.15g}; {_FIX}")
    indices = values[values != PADDING].astype(np.uint32)
    if not len(indices):
        raise UsageError(f"{path} holds no indices; write one per line")
    if dropped := len(values) - len(indices):
        notes.append(f"dropped {units.plural(dropped, 'value')} of {PADDING} as padding")
    has_integer_type = path.suffix.lower() in _NUMPY_ENDINGS and found.dtype.kind in "iu"
    dtype = found.dtype.name if has_integer_type else None
    entries = values.astype(np.int32) if dropped else indices
    return IndexFile(indices, notes, entries, dtype)


def _read_numpy(path: Path, column: str | None, row: int | None, notes: list[str]) -> Any:
    try:
        values = np.load(path, mmap_mode="r")
        if isinstance(values, np.lib.npyio.NpzFile):
            with values as archive:
                values, column = _member(archive, column, notes)
    except UsageError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise UsageError("it is no array of numbers; write it with numpy.save") from None
    if values.dtype.kind not in "iuf":
        raise UsageError(f"it holds {values.dtype} values; {_FIX}")
    _require_small(values.nbytes)
    if values.size != max(values.shape, default=1):
        how = (
            ", read row by row; --row or --column takes one"
            if row is None and column in (None, "all")
            else ""
        )
        notes.append(f"an array of {' × '.join(map(str, values.shape))}{how}")
    table = values.reshape(-1, values.shape[-1] if values.ndim > 1 and values.size else 1)
    if row is not None:
        rows = table if values.ndim > 1 else table.T
        if column or row >= len(rows):
            raise UsageError(f"give --row one from 0 to {len(rows) - 1}, and choose no column")
        notes.append(f"row {row}")
        return rows[row]
    if column in (None, "all"):
        return values
    notes.append(f"column {column}")
    return table[:, index_text.pick(column, [""] * table.shape[1])]


def _member(archive: Any, column: str | None, notes: list[str]) -> tuple[NDArray[Any], str | None]:
    """`column` is an array's name, or `NAME:COLUMN`. Returns the array and its column."""
    names = archive.files
    name, _, within = (column, "", "") if column in names else (column or "").partition(":")
    if name not in names and len(names) == 1 and not within:
        name, within = names[0], name
    if name not in names:
        raise UsageError(f"it holds the arrays {', '.join(names)}; pick one with --column NAME")
    _require_small(sum(m.file_size for m in archive.zip.filelist if m.filename[:-4] == name))
    notes.append(f"the array {name}")
    return np.asarray(archive[name]), within or None


def _require_small(nbytes: int) -> None:
    if nbytes > MAX_FILE_BYTES:
        raise UsageError(f"it is over {MAX_FILE_BYTES >> 20} MiB; use fewer indices")
