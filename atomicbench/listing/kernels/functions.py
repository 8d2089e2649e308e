"""The functions of a cubin, from nvdisasm's text."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from atomicbench.errors import Failure
from atomicbench.listing import sass
from atomicbench.listing.kernels.statements import Statement, parse, registers_in

_SECTION_START = "\t.section\t.text."
_ATOMIC = re.compile(rf" (?:{'|'.join(sass.ATOMICS)})\.")
_PLACE = re.compile(r'//## File "(.*?)", line (\d+)')
_FUNCTION = re.compile(r"\.type\s+(\S+),@function")
_CHUNK_CHARACTERS = 1 << 20
_NOTHING = parse("NOP")


class Place(NamedTuple):
    file: str
    line: int


@dataclass
class Function:
    symbol: str
    statements: list[Statement] = field(default_factory=list)
    # For each statement: its source line, and then those of the calls that it was inlined at.
    places: list[tuple[Place, ...]] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    has_fallback: set[int] = field(default_factory=set)  # see `_drop_fallbacks`


class Section(NamedTuple):
    """A kernel or a separately compiled function, with the functions that lie inside it."""

    symbol: str
    text: str

    @property
    def is_kernel(self) -> bool:
        return "STO_CUDA_ENTRY" in self.text

    @property
    def has_atomics(self) -> bool:
        return bool(_ATOMIC.search(self.text))

    @property
    def calls_other_sections(self) -> bool:
        return " CALL.ABS" in self.text


def sections_of(cubin: Path) -> Iterator[Section]:
    """Disassemble a cubin. Only one section's text is held at a time."""
    command = [sass.find_nvdisasm(), "--print-code", "--print-line-info-inline", str(cubin)]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, errors="replace"
        ) as process,
    ):
        assert process.stdout
        unfinished = ""
        while chunk := process.stdout.read(_CHUNK_CHARACTERS):
            *finished, unfinished = (unfinished + chunk).split(_SECTION_START)
            yield from _sections(finished)
        if process.wait():
            log.seek(0)
            said = " ".join(log.read().split()).replace(str(cubin), "it")
            raise Failure(said[:300] or f"nvdisasm ended with status {process.returncode}")
        yield from _sections([unfinished])


def _sections(texts: list[str]) -> Iterator[Section]:
    for text in texts:
        symbol, found, _ = text.partition(',"ax"')
        if found:  # the text before the first section has none
            yield Section(symbol, text)


def functions_in(section: Section) -> list[Function]:
    """The section's own function, and then those that were compiled into it and not inlined."""
    functions = [Function(section.symbol)]
    inner_symbols = set(_FUNCTION.findall(section.text)) - {section.symbol}
    places: tuple[Place, ...] = ()
    after_place = False
    for line in map(str.strip, section.text.splitlines()):
        function = functions[-1]
        place = _PLACE.match(line)
        if place:  # several in a row are one chain of inlined calls
            earlier = places if after_place else ()
            places = (*earlier, Place(place[1], int(place[2])))
        elif line.startswith("/*"):
            function.statements.append(parse(line.partition("*/")[2].strip(" \t;")))
            function.places.append(places)
        elif line.endswith(":") and line[:-1] in inner_symbols:
            functions.append(Function(line[:-1]))
            places = ()
        elif line.endswith(":"):
            function.labels[line[:-1]] = len(function.statements)
        after_place = bool(place)
    for function in functions:
        _drop_fallbacks(function)
    return functions


def _drop_fallbacks(function: Function) -> None:
    """Cut off the code that ptxas puts after an atomic whose address could be in any memory.

    The atomic sets a predicate if it did the work, which in global memory it always does. So the
    statements that follow are rewritten for a true predicate.
    """
    statements = function.statements
    for at, atomic in enumerate(statements):
        if atomic.stem != "ATOM" or atomic.operands[0] == "PT":
            continue
        done = atomic.operands[0]
        function.has_fallback.add(at)
        for later in range(at + 1, len(statements)):
            statement = statements[later]
            if statement.guard == f"!{done}":
                statements[later] = _NOTHING
            elif statement.guard == done:
                statements[later] = replace(statement, guard="")
                if statement.stem in ("BRA", "EXIT", "RET"):
                    break
            elif done in registers_in(" ".join(statement.operands)) or statement.stem == "EXIT":
                break
