"""The functions of a cubin, from nvdisasm's text."""

import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from atomicbench.errors import Failure
from atomicbench.files import unescaped_name
from atomicbench.machine_code import cubin, sass
from atomicbench.machine_code.graph import FileAndLine, Routine
from atomicbench.machine_code.sass_parser import parse

_SECTION_START = "\t.section\t.text."
_PLACE = re.compile(r'//## File "(.*?)", line (\d+)')
_FUNCTION = re.compile(r"\.type\s+(\S+),@function")
_BATCH_BYTES = 1 << 20  # of machine code. nvdisasm needs about a hundred times as much.


class SectionText(NamedTuple):
    """The text of a kernel or of a separately compiled function, and of those that lie in it."""

    symbol: str
    text: str


def disassembled(path: Path, functions: Mapping[str, cubin.Section]) -> Iterator[SectionText]:
    """Some of a cubin's functions. They are taken a few at a time, which bounds the memory."""
    batch: dict[str, int] = {}
    size = 0
    for position, (symbol, function) in enumerate(functions.items(), 1):
        batch[symbol] = function.symbol_number
        size += len(function.data)
        if size > _BATCH_BYTES or position == len(functions):
            yield from _disassemble(path, batch)
            batch, size = {}, 0


def _disassemble(path: Path, numbers: Mapping[str, int]) -> list[SectionText]:
    options = ["--print-code", "--print-line-info-inline"]
    options += ["--cuda-function-index", ",".join(map(str, numbers.values()))]
    command = [sass.find_nvdisasm(), *options, str(path)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    texts = {text.partition(",")[0]: text for text in done.stdout.split(_SECTION_START)[1:]}
    if done.returncode or not texts.keys() >= numbers.keys():
        said = " ".join(done.stderr.split()).replace(str(path), "it")
        raise Failure(said[:300] or f"nvdisasm ended with status {done.returncode}")
    return [SectionText(symbol, texts[symbol]) for symbol in numbers]


def _file_name(text: str) -> str:
    return unescaped_name(text) if "\\" in text else text


def routines_in(section: SectionText) -> list[Routine]:
    """The section's own function, and then those that were compiled into it and not inlined."""
    routines = [Routine(section.symbol)]
    inner_symbols = set(_FUNCTION.findall(section.text)) - {section.symbol}
    places: tuple[FileAndLine, ...] = ()
    after_place = False
    for line in map(str.strip, section.text.splitlines()):
        routine = routines[-1]
        place = _PLACE.match(line)
        if place:  # several in a row are one chain of inlined calls
            earlier = places if after_place else ()
            places = (*earlier, FileAndLine(_file_name(place[1]), int(place[2])))
        elif line.startswith("/*"):
            routine.instructions.append(parse(line.partition("*/")[2].strip(" \t;")))
            routine.places.append(places)
        elif line.endswith(":") and line[:-1] in inner_symbols:
            routines.append(Routine(line[:-1]))
            places = ()
        elif line.endswith(":"):
            routine.labels[line[:-1]] = len(routine.instructions)
        after_place = bool(place)
    return [sass.without_fallbacks(routine) for routine in routines]
