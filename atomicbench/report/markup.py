"""Text from users stays text, and tables stay tables."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

Row = Mapping[str, str]

LONG_ROWS = 40  # the default sweep's 36 are shown whole
FAILURE_WEIGHT = 1000  # in a long table, a failure leads every difference
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# No markup, mention, link or emoji can be made of these.
_PLAIN = re.compile(r"[^\W_]([^\W_]|(?<=[^\W_])_(?=[^\W_])|[ ,;.()/%+×=–→'?-]|:(?= ))*")
# GitHub links GH-12 to an issue, and seven or more hexadecimal digits to a commit.
_LINK_OR_LIST = re.compile(r"www\.|^\d+[.)] |\bGH-\d|\b(?=\d*[a-f])[0-9a-f]{7,40}\b", re.IGNORECASE)


def printable(value: object) -> str:
    """On one line, with nothing that a terminal would obey."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def code(value: object) -> str:
    text = printable(value)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def plain(value: object) -> str:
    """As it is where that is safe in markdown, and otherwise as code."""
    return _plain(str(value))


@lru_cache(maxsize=4096)  # a long table repeats its few labels
def _plain(value: str) -> str:
    text = printable(value)
    safe = _PLAIN.fullmatch(text) and not _LINK_OR_LIST.search(text)
    return text if safe or not text else code(text)


def block(text: str, language: str = "text") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    lines = "\n".join(map(printable, text.split("\n")))
    return f"{fence}{language}\n{lines}\n{fence}"


def table(rows: Sequence[Row]) -> str:
    """Columns are the rows' keys, in order of appearance. An empty one is dropped."""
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


def leading_table(groups: Sequence[tuple[float, Sequence[Row]]]) -> str:
    """Groups of rows, each with how much it matters. If long, those that matter most lead."""
    if sum(len(rows) for _, rows in groups) <= LONG_ROWS:
        return table([row for _, rows in groups for row in rows])
    lead: set[int] = set()
    room = LONG_ROWS
    for at in sorted(range(len(groups)), key=lambda at: -groups[at][0]):
        room -= len(groups[at][1])
        if groups[at][0] <= 0 or (room < 0 and lead):
            break
        lead.add(at)
    first, rest = (
        [row for at, (_, rows) in enumerate(groups) if (at in lead) == leads for row in rows]
        for leads in (True, False)
    )
    more = any(weight > 0 for at, (weight, _) in enumerate(groups) if at not in lead)
    summary = f"{'The other' if first else 'All'} {len(rest):,} rows"
    summary += ", with smaller differences among them" if more else ""
    return paragraphs([first and table(first), rest and folded(summary, table(rest))])


def paragraphs(parts: Iterable[object]) -> str:
    return "\n\n".join(str(part) for part in parts if part)


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines if line)


class Footnotes:
    """Each distinct note gets a number, so that a table stays narrow."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def mark(self, notes: Iterable[str]) -> str:
        numbers = {self._numbers.setdefault(note, len(self._numbers) + 1) for note in notes}
        return f"[{', '.join(map(str, sorted(numbers)))}]" if numbers else ""

    def __str__(self) -> str:
        text = "\n".join(f"{number}. {note}" for note, number in self._numbers.items())
        return folded("Notes", text) if len(self._numbers) > LONG_ROWS else text
