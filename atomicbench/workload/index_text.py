"""Finding the indices in a text file or a CSV. `csv` and NumPy do the parsing."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from atomicbench import units
from atomicbench.errors import UsageError
from atomicbench.files import read_text
from atomicbench.workload.work import MAX_SLOTS

FIX = f"an index is a whole number from 0 to {MAX_SLOTS - 1}, or -1 for padding"
MAX_HEADING_LINES = 20
_NUMBER = re.compile(r"[-+]?[0-9]+\.?[0-9]*([eE][-+]?[0-9]+)?")
_FAILED_FORMULA = r'#(?:[A-Z¡¿/0]+[!?]|N/?[ADV])(?![^,;\t"\n ])'
_COMMENT = re.compile(rf'(?=#)(?<![^\W\d])(?<!")(?!{_FAILED_FORMULA})#.*')
# A cell that stands where a number should, and so is never taken for a heading.
_VALUE = re.compile(rf"[-+]?[0-9][0-9\s.,'eE+-]*|{_FAILED_FORMULA}|(?i:nan|n/?a|null|none|-?inf)|")


class _Row(NamedTuple):
    line: int
    cells: list[str]


def pick(path: Path, column: str | None, names: Sequence[str]) -> int:
    """The position of the column with that name or that position."""
    for choices in ([name.lower() for name in names], [*map(str, range(len(names)))]):
        if column and column.lower() in choices:
            return choices.index(column.lower())
    listed = ", ".join(name or str(at) for at, name in enumerate(names[:12]))
    problem = f"has no column {column!r}" if column else "is a table"
    raise UsageError(f"{path} {problem}; give --column one of {listed}, or all to go row by row")


def read(path: Path, column: str | None, skip: int | None, notes: list[str]) -> NDArray[Any]:
    text = read_text(path).replace("−", "-")
    text = _COMMENT.sub("", text) if "#" in text else text
    if skip:
        text = "\n" * skip + "".join(text.split("\n", skip)[skip:])
    start = text.rfind("\n", 0, len(text.rstrip(",;\t \n"))) + 1  # a spreadsheet leaves blank rows
    last_line = text[start:].partition("\n")[0].rstrip()
    delimiter = next((d for d in "\t;," if d in re.sub('"[^"]*"', "", last_line)), " ")
    try:
        rows = _rows(text, delimiter)
        last = next(_rows(last_line, delimiter), _Row(0, [""])).cells
        header, first = _heading(rows, last, skip, notes)
        if first is None:
            return np.empty(0)
        if not column and len(last) == 1 and (plain := _plain(text, first)) is not None:
            return plain
        return _cells(path, [first, *rows], header, delimiter, column, notes)
    except csv.Error as error:
        raise UsageError(f"{path} is no table ({error}); write one index per line") from None


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    """Those that hold something. `""` is how pandas writes a missing value."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        found = [cell.strip() for cell in cells]
        if any(found) or (cells == [""] and delimiter == " " and '""' in text):
            yield _Row(
                reader.line_num, [*filter(None, found)] or [""] if delimiter == " " else found
            )


def _heading(
    rows: Iterator[_Row], last: list[str], skip: int | None, notes: list[str]
) -> tuple[list[str], _Row | None]:
    """Pass the titles and the header: rows with words where the last row has numbers."""
    numeric = [at for at, cell in enumerate(last) if cell and _VALUE.fullmatch(cell)] or [0]
    passed: list[_Row] = []
    for row in rows:
        cells = [row.cells[at] for at in numeric if at < len(row.cells)]
        titled = len(row.cells) != len(last) and any(re.match(r"[^\W\d]{2}", c) for c in row.cells)
        of_pandas = not passed and row.cells == ["", *map(str, range(len(last) - 1))] != [""]
        worded = not all(map(_VALUE.fullmatch, cells))
        worded |= not any(cells) and any(map(str.isalpha, "".join(row.cells)))
        if len(passed) == MAX_HEADING_LINES or not (worded or titled or of_pandas):
            break
        passed.append(row)
    else:
        return [], passed[0] if passed else None  # which is then refused by its line
    if passed:
        notes.append(
            f"{units.plural(len(passed), 'line')} of heading, up to line {passed[-1].line}"
        )
    elif skip is None and row.cells == [*map(str, range(len(last)))] and len(last) < 3:
        notes.append(
            f"line {row.line} was read as data; if it is the header that pandas writes, add "
            f"--skip-lines {row.line}"
        )
    return passed[-1].cells if passed and len(passed[-1].cells) == len(last) else [], row


def _plain(text: str, first: _Row) -> NDArray[Any] | None:
    """The usual file, of one whole number on each line, is read quickly."""
    body = text.split("\n", first.line - 1)[-1].rstrip()
    with suppress(ValueError, OverflowError):
        if "." not in body:
            values = np.loadtxt(io.StringIO(body), np.int64, comments=None, ndmin=2)
            return values if values.shape[1] == 1 else None
    return None


def _cells(
    path: Path,
    rows: list[_Row],
    header: list[str],
    delimiter: str,
    column: str | None,
    notes: list[str],
) -> NDArray[Any]:
    if len(rows) == 1 and not header and not column:
        line, cells = rows[0]
        written = delimiter.join(cells)
        if re.fullmatch(r"\d{1,3}(,\d{3}|(,\d{3})*,0\d\d(,\d{3})*)", written):
            raise _bad_cell(path, line, written)
        rows = [_Row(line, [cell]) for cell in (cells if cells[-1] else cells[:-1])]
    width = len(header or rows[0].cells)
    filled = [at for at in range(width) if any(any(row.cells[at : at + 1]) for row in rows)]
    for line, cells in rows:
        if any(cells[width:]) or len(cells) <= max(filled, default=0):
            raise UsageError(
                f"{path}: line {line} has {units.plural(len(cells), 'value')} and the first has "
                f"{width}; write one per line, with no decimal commas or thousands separators"
            )
    chosen = filled if column == "all" else [_choose(path, rows, header, filled, column)]
    if len(filled) > 1 and column != "all":
        notes.append(f"column {(header and header[chosen[0]]) or chosen[0]}")
    found = [(line, "".join(cells[at : at + 1])) for line, cells in rows for at in chosen]
    some_whole = any("." not in cell for _, cell in found)
    for line, cell in found:
        if not _NUMBER.fullmatch(cell) or (some_whole and re.fullmatch(r"[1-9]\d?\d?\.000", cell)):
            raise _bad_cell(path, line, cell)
    return np.array([cell for _, cell in found], np.float64)


def _choose(
    path: Path, rows: list[_Row], header: list[str], filled: list[int], column: str | None
) -> int:
    names = header or [""] * len(rows[0].cells)
    if column:
        return pick(path, column, names)
    numbered = header[:1] == [""]  # pandas' row labels
    ends = (rows[0].cells, rows[-1].cells)
    numeric = [at for at in filled[numbered:] if any(_VALUE.fullmatch(row[at]) for row in ends)]
    if len(numeric) == 1 or len(filled) < 2:
        return next(chain(numeric, filled, [0]))
    if not header and len(names) == 2:
        raise UsageError(
            f"{path} is a table of two columns from line {rows[0].line}, or has decimal commas; "
            "give --column 0, 1 or all"
        )
    return pick(path, None, names)


def _bad_cell(path: Path, line: int, cell: str) -> UsageError:
    cause = ""
    if cell.startswith("#"):
        cause = ", a spreadsheet's error"
    elif re.fullmatch(r"[0-9]+([,.'\s][0-9]+)+", cell):
        cause = ", which may be a decimal mark or a thousands separator"
    found = f"{cell[:40]!r}{cause}" if cell else "an empty cell"
    return UsageError(f"{path}: line {line} has {found}; {FIX}")
