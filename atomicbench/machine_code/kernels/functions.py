"""The functions of a cubin, from nvdisasm's text."""

import re
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from atomicbench.errors import Failure
from atomicbench.machine_code import cubin, sass
from atomicbench.machine_code.kernels.statements import Statement, parse, registers_in

_SECTION_START = "\t.section\t.text."
_PLACE = re.compile(r'//## File "(.*?)", line (\d+)')
_FUNCTION = re.compile(r"\.type\s+(\S+),@function")
_BATCH_BYTES = 1 << 20  # of machine code. nvdisasm needs about a hundred times as much.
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
    """The text of a kernel or of a separately compiled function, and of those that lie in it."""

    symbol: str
    text: str


def disassembled(path: Path, functions: Mapping[str, cubin.Section]) -> Iterator[Section]:
    """Some of a cubin's functions. They are taken a few at a time, which bounds the memory."""
    batch: dict[str, int] = {}
    size = 0
    for position, (symbol, function) in enumerate(functions.items(), 1):
        batch[symbol] = function.symbol_number
        size += len(function.data)
        if size > _BATCH_BYTES or position == len(functions):
            yield from _disassemble(path, batch)
            batch, size = {}, 0


def _disassemble(path: Path, numbers: Mapping[str, int]) -> list[Section]:
    options = ["--print-code", "--print-line-info-inline"]
    options += ["--cuda-function-index", ",".join(map(str, numbers.values()))]
    command = [sass.find_nvdisasm(), *options, str(path)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    texts = {text.partition(",")[0]: text for text in done.stdout.split(_SECTION_START)[1:]}
    if done.returncode or not texts.keys() >= numbers.keys():
        said = " ".join(done.stderr.split()).replace(str(path), "it")
        raise Failure(said[:300] or f"nvdisasm ended with status {done.returncode}")
    return [Section(symbol, texts[symbol]) for symbol in numbers]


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
