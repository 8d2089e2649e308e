"""How often `check` gives each small library in libraries/ its label, on real threads.

The folder is the label. A faulty library counts only if the report gives its reason.
"""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from atomicbench import Sweep
from atomicbench.results.doubts import doubt_of
from atomicbench.results.run import Result
from benchmarks.tools import HERE, Row, finished

COPIES = 10  # of each library, each of which is loaded and checked by itself


class Library(NamedTuple):
    path: Path
    label: str
    options: dict[str, str]  # of `check`
    says: str  # words that a note must have


def read_libraries() -> list[Library]:
    """parts.hpp describes their first lines."""
    libraries = []
    for path in sorted(HERE.glob("libraries/*/*.hpp")):
        first, _, third = path.read_text().splitlines()[:3]
        words = shlex.split(first.removeprefix("//"))
        options = dict(zip((flag[2:] for flag in words[::2]), words[1::2], strict=True))
        libraries.append(Library(path, path.parent.name, options, third.partition("Says: ")[2]))
    return libraries


def _outcome(library: Library, results: Sequence[Result]) -> str:
    statuses = {result.status for result in results}
    is_said = any(library.says in note for result in results for note in result.notes)
    if statuses == {"wrong"} and library.label == "faulty" and is_said:
        return "as labelled"
    if statuses != {"ok"}:
        return "failed otherwise"
    if any(doubt_of(result) for result in results):
        return "unchecked"
    if library.label == "sound" or (library.label == "doubtful" and is_said):
        return "as labelled"
    return "missed"


def rows() -> Iterator[Row]:
    for library in read_libraries():
        sweep = Sweep(device="cpu", backends=[library.path] * COPIES, **library.options)
        by_case = [case.results for case in finished("check", sweep).cases]
        outcomes = [_outcome(library, results) for results in zip(*by_case, strict=True)]
        kinds = "as labelled", "missed", "unchecked", "failed otherwise"
        counts = {kind: str(outcomes.count(kind)) for kind in kinds}
        yield {"library": library.path.stem, "label": library.label} | counts
