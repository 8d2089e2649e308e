"""Finding the indices in a text file or a CSV. `csv` and NumPy do the parsing."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from atomicbench import files, units
from atomicbench.errors import UsageError

_MISSING = re.compile(r"#?n/?[adv]|nan|null|none|-?inf|#(div/0|name|null|num|ref|value)[!?]", re.I)
_WORD = re.compile(r"#|\b[^\W\d]|\d-\d\d-")  # or a date
_END_COMMENT = re.compile(r'(?<=[\d ]) *#([^,;\t"]*| [^\d"][^"]*)$')
Row = tuple[int, list[str]]  # the number of its line, and its cells


def pick(column: str | None, names: Sequence[str]) -> int:
    """The position of the column that has this name or this position."""
    for choices in ([name.lower() for name in names], [str(at) for at in range(len(names))]):
        if column and column.lower() in choices:
            return choices.index(column.lower())
    listed = ", ".join(name[:40] or str(at) for at, name in enumerate(names[:12]))
    problem = f"there is no column {column!r}" if column else "it is a table, or has decimal commas"
    raise UsageError(f"{problem}; give --column one of {listed}, or all")


def read(path: Path, column: str | None, skip: int, notes: list[str]) -> Any:
    """The numbers in the chosen column. The file's layout is taken from its first 1,000 lines."""
    start = list(islice((pair for pair in _lines(path, skip) if pair[1] != "#"), 1000))
    mark = max("\t;, ", key=lambda mark: _table_rows([line[:999] for _, line in start], mark))
    rows, header = _sample(start, mark), list[str]()
    if not rows or (len(rows) == 1 and not _values(rows[0][1])):  # at most a header
        return []
    if length := _heading_length(rows, column):
        (skip, header), rows = rows[length - 1], rows[length:]
        notes.append(f"the heading ends at line {skip}, with {mark.join(header)[:40]!r}")
    (line, first), (_, last) = rows[0], rows[-1]
    if not skip and first in (["0"], ["0", "1"]):
        notes.append(f"if line {line} is the header that pandas writes, add --skip-lines {line}")
    names = header if len(header) == len(first) or _has_name(header, column) else [""] * len(first)
    filled = [at for at, cell in enumerate(first) if cell]
    if column == "all" or (len(rows) == 1 and names is not header and not column):
        columns = list(range(filled[-1] + 1))
        return _load(_lines(path, skip), line, mark, len(columns), columns, notes)
    columns = sorted(_values(first[: len(names)]) | _values(last[: len(names)])) or [0]
    if header[:1] == [""] and len(columns) > 1:
        del columns[0]  # pandas' row labels
    at = pick(column, names) if column or len(columns) > 1 else columns[0]
    if len(filled) > 1:
        notes.append(f"column {names[at] or at}")
    chosen = "".join(f" {cells[at]} " for _, cells in rows if at < len(cells))
    if re.search(r" \d+ ", chosen) and (dotted := re.search(r" [1-9]\d?\d?\.000 ", chosen)):
        raise UsageError(f"it has{dotted[0]}among whole numbers; use no thousands separator")
    with suppress(ValueError):  # then the slower way finds the line, or reads it after all
        return _load_plain(path, line, mark, len(names), at)
    return _load(_lines(path, skip), line, mark, len(names), [at], notes)


def _lines(path: Path, skip: int) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers. A `# ` comment is cut to its `#`."""
    with files.open_text(path) as file:
        for number, line in islice(enumerate(file, 1), skip, None):
            text = line.strip(" \n").replace("−", "-")
            if "#" in text:
                text = "#" if text.split()[0] == "#" else _END_COMMENT.sub("", text)
            if text.strip(" \t,;") and not text.startswith("```"):  # a fence, copied from Markdown
                yield number, text


def _cells(line: str, mark: str) -> list[str]:
    return [c.strip() for c in next(csv.reader([line], delimiter=mark, skipinitialspace=True))]


def _table_rows(lines: Sequence[str], mark: str) -> int:
    """The most rows of one width that hold a number. The right delimiter gives the most."""
    rows = (_cells(line, mark) for line in lines)
    widths = Counter(len(r) for r in rows if any(re.fullmatch(r"[-+\d.eE]+", cell) for cell in r))
    return max(widths.values(), default=0)


def _values(cells: Sequence[str]) -> set[int]:
    """The positions of the cells that are meant as numbers, even bad ones such as 0x1f or N/A."""
    wordless = {at for at, c in enumerate(cells) if re.search(r"\d", c) and not _WORD.search(c)}
    return wordless | {at for at, cell in enumerate(cells) if _MISSING.fullmatch(cell)}


def _has_name(cells: Sequence[str], column: str | None) -> bool:
    return bool(column and not column.isdigit() and column.lower() in map(str.lower, cells))


def _sample(lines: Sequence[tuple[int, str]], mark: str) -> list[Row]:
    """A line that starts with `#` is a row, as `#ff0000,5` is, if it is as wide as the others."""
    rows = [(number, cells) for number, line in lines if any(cells := _cells(line, mark))]
    hashed = {n for n, cells in rows if cells[0].startswith("#") and not _MISSING.match(cells[0])}
    widths = {len(cells) for number, cells in rows if number not in hashed and _values(cells)}
    return [(n, cells) for n, cells in rows if n not in hashed or widths <= {len(cells)} - {1}]


def _heading_length(rows: Sequence[Row], column: str | None) -> int:
    """How many rows are titles and header. The last row shows where data has its numbers."""
    width, numeric, length, has_header = len(rows[-1][1]), _values(rows[-1][1]), 0, False
    chosen = {int(column)} if column and column.isdecimal() else numeric
    for count, ((line, cells), (next_line, _)) in enumerate(pairwise(rows), 1):
        if _has_name(cells, column) or (width > 1 and cells == ["", *map(str, range(width - 1))]):
            return count
        values = _values(cells)
        if numeric <= values and (len(cells) == width or (len(cells) < width and 0 in values)):
            break
        is_title = (len(cells) != width or next_line > line + 1) and _WORD.search(" ".join(cells))
        if is_title or (all(cells) and not values) or not (has_header or chosen & values):
            length, has_header = count, not is_title and all(cell[:1].isalpha() for cell in cells)
    return length


def _load_plain(path: Path, first: int, mark: str, width: int, at: int) -> Any:
    """NumPy reads a file with no comments or quotes by itself, several times sooner."""
    cells = [(str(cell), "f8" if cell == at else "U0") for cell in range(width)]
    with files.open_text(path) as file:
        if any("#" in part or '"' in part for part in iter(lambda: file.read(1 << 20), "")):
            raise ValueError
        file.seek(0)
        return np.loadtxt(file, cells, None, mark.strip(" ") or None, skiprows=first - 1)[str(at)]


def _load(
    lines: Iterator[tuple[int, str]],
    first: int,
    mark: str,
    width: int,
    at: list[int],
    notes: list[str],
) -> Any:
    """The columns `at` of a table that is `width` cells wide and begins at line `first`."""
    delimiter, number, text, rows, comments = mark.strip(" ") or None, 0, "", 0, 0

    def data() -> Iterator[str]:
        nonlocal number, text, rows, comments
        for number, text in lines:
            may_be_comment = text[0] == "#" and not _MISSING.fullmatch(text)
            if number < first or (may_be_comment and (mark not in text or 0 in at)):
                comments += 1
                continue
            if '"' in text:
                text = text.replace(f'{mark} "', f'{mark}"')
            elif text.count(mark) >= width and text.rstrip(" \t,;").split(delimiter)[width:]:
                raise ValueError
            rows += 1
            yield text

    try:
        table = np.loadtxt(data(), float, None, delimiter, usecols=at, ndmin=2, quotechar='"')
    except ValueError:
        fix = "write one whole number, with no decimal comma or thousands separator"
        raise UsageError(f"line {number} is {text[:60]!r}; {fix}, or give --skip-lines") from None
    if comments:
        notes.append(f"passed over {units.plural(comments, 'line')} of comment")
    if rows > len(table):
        notes.append(f"took {units.plural(rows - len(table), 'line')} as the rest of a quoted cell")
    return table
