"""Writing markdown, so that no text from a user or a file can become markup."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

Row = Mapping[str, str]  # cells by heading
Group = tuple[float, Sequence[Row]]  # how much some rows matter, and the rows, which stay together

LONG_ROWS = 40  # the default sweep's 36 are shown whole
FAILURE_WEIGHT = 1000  # in a long table, a failure leads every difference
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# No markup, mention, link or emoji can be made of these.
_PLAIN = re.compile(r"[^\W_]([^\W_]|(?<=[^\W_])_(?=[^\W_])|[ ,;.()/%+×=–→'?-]|:(?= ))*")
# GitHub links GH-12 to an issue, and seven or more hexadecimal digits to a commit.
_LINK_OR_LIST = re.compile(r"www\.|^\d+[.)] |\bGH-\d|\b(?=\d*[a-f])[0-9a-f]{7,40}\b", re.IGNORECASE)


def printable(value: object) -> str:
    """The value's text with line breaks and control characters escaped."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def _fence(text: str, least: int) -> str:
    """A run of backticks longer than any in the text."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(least, longest + 1)


def code(value: object) -> str:
    text = printable(value)
    fence = _fence(text, least=1)
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def plain(value: object) -> str:
    """The value's text as it is if markdown would leave it alone, and otherwise as code."""
    return _plain(str(value))


@lru_cache(maxsize=4096)  # a long table repeats its few labels
def _plain(value: str) -> str:
    text = printable(value)
    safe = _PLAIN.fullmatch(text) and not _LINK_OR_LIST.search(text)
    return text if safe or not text else code(text)


def block(text: str, language: str = "text") -> str:
    fence = _fence(text, least=3)
    lines = "\n".join(map(printable, text.split("\n")))
    return f"{fence}{language}\n{lines}\n{fence}"


def table(rows: Sequence[Row]) -> str:
    """The columns are the rows' keys, in order of appearance. An empty column is dropped."""
    from tabulate import tabulate  # slow to import, and --help does not need it

    headers = list(dict.fromkeys(header for row in rows for header in row))
    headers = [header for header in headers if any(row.get(header) for row in rows)]
    cells = [[row.get(header, "").replace("|", r"\|") for header in headers] for row in rows]
    numeric = [
        all(re.fullmatch(r"[\d,.%]*|[\d,.]+ [\w/]+", cell) for cell in column)
        for column in zip(*cells, strict=True)
    ]
    return tabulate(
        cells,
        [header.replace("|", r"\|") for header in headers],
        tablefmt="pipe",
        disable_numparse=True,  # or 12.10 becomes 12.1
        colalign=["right" if right else "left" for right in numeric],
    )


def folded(summary: str, body: str) -> str:
    return f"<details>\n<summary>{summary}</summary>\n\n{body}\n\n</details>"


def leading_table(groups: Sequence[Group]) -> str:
    """One table, or if that would be long, the weightiest groups and then the rest folded."""
    if sum(len(rows) for _, rows in groups) <= LONG_ROWS:
        return table([row for _, rows in groups for row in rows])
    leaders = _weightiest(groups)
    leading: list[Row] = []
    rest: list[Row] = []
    rest_has_differences = False
    for at, (weight, rows) in enumerate(groups):
        if at in leaders:
            leading += rows
        else:
            rest += rows
            rest_has_differences |= weight > 0
    summary = f"{'The other' if leading else 'All'} {len(rest):,} rows"
    if rest_has_differences:
        summary += ", with smaller differences among them"
    return paragraphs([leading and table(leading), rest and folded(summary, table(rest))])


def _weightiest(groups: Sequence[Group]) -> set[int]:
    """The positions of the groups with the most weight that fit in LONG_ROWS rows."""
    chosen: set[int] = set()
    room = LONG_ROWS
    for at in sorted(range(len(groups)), key=lambda at: -groups[at][0]):
        weight, rows = groups[at]
        room -= len(rows)
        if weight <= 0 or (room < 0 and chosen):
            break
        chosen.add(at)
    return chosen


def paragraphs(parts: Iterable[object]) -> str:
    """The parts that are not empty, with a blank line between them."""
    return "\n\n".join(str(part) for part in parts if part)


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines if line)


class Footnotes:
    """Each distinct note gets a number, so that a table stays narrow."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def mark(self, notes: Iterable[str]) -> str:
        """Remember the notes, and return what stands for them in a cell, such as `[1, 3]`."""
        numbers = {self._numbers.setdefault(note, len(self._numbers) + 1) for note in notes}
        return f"[{', '.join(map(str, sorted(numbers)))}]" if numbers else ""

    def __str__(self) -> str:
        text = "\n".join(f"{number}. {note}" for note, number in self._numbers.items())
        return folded("Notes", text) if len(self._numbers) > LONG_ROWS else text
