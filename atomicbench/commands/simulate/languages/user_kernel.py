"""What each language tells the command of a kernel."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from atomicbench import files
from atomicbench.commands.simulate.options import Size
from atomicbench.errors import Failure, UsageError
from atomicbench.model.ptx_text import Function, Module, Statement

PTX = "ptx"  # the language of a .ptx file. The others are those of the hints.
MAX_NAMED = 12  # kernels in a message
T = TypeVar("T")


class BadArguments(Exception):
    """The arguments do not suit the kernel. The command adds its parameters, and a way to start."""


class Parameter(NamedTuple):
    name: str  # empty if the source is not at hand
    declared: str  # as the source has it
    example: str  # an --arg that suits it, with {n} for the number of threads
    is_optional: bool = False


@dataclass(frozen=True)
class Executable:
    """A kernel that is ready to launch with its arguments."""

    ptx: str
    symbol: str
    arguments: Sequence[bytes]  # one for each of the PTX's parameters
    compiler: str
    shared_bytes: int = 0  # dynamic shared memory that the compiler asks for
    texts: Mapping[str, str] = field(default_factory=dict)  # of source that is in no file, by name
    notes: Sequence[str] = ()

    @cached_property
    def entry(self) -> Function:
        function = Module(self.ptx).function(self.symbol, is_to_run=False)
        assert function, "the symbol is one of the module's own"
        return function

    @property
    def own_file(self) -> str:
        """The file that the kernel is written in, as the PTX names it."""
        places = (one.source for one in self.entry.body if isinstance(one, Statement))
        return next((place[-1].file for place in places if place), "")

    @property
    def arch(self) -> str | None:
        target = re.search(r"\.target\s+(\w+)", self.ptx)
        return target[1] if target else None

    def text_of(self, file: str) -> str:
        """Of a file that the PTX names. Empty if it is not at hand."""
        for name, text in self.texts.items():
            if file.endswith(name):  # a compiler may put a folder before the name
                return text
        try:
            return files.read_text(Path(file)) if Path(file).is_file() else ""
        except UsageError:  # it is in some old encoding, which a compiler takes in comments
            return Path(file).read_text(errors="replace")


@dataclass(frozen=True)
class UserKernel:
    name: str
    language: str
    parameters: Sequence[Parameter]
    # From the arguments, with a `Pointer` for each array, and the block's size.
    compile: Callable[[Sequence[Any], Size], Executable]  # it may raise `BadArguments`
    block_size: Size = (32, 1, 1)  # to suggest
    allows: Callable[[Size], bool] = lambda block: True  # whether it can have this block size


def guessed_example(name: str, source: str) -> str:
    """For a parameter of a Python kernel, which has no type: an array, unless used as a number."""
    as_array = rf"\b{name}[\[.]|(atomic\w*(\.\w+)?|load|store|len)\(\s*{name}\b"
    as_number = rf"\b{name}\s*[-+*/%<>]|([-+*/%<>=]|\bif|range\(.*)\s*\b{name}\b"
    is_array = "ptr" in name or re.search(as_array, source) or not re.search(as_number, source)
    return "int32:{n}" if is_array else "{n}"


def bad_argument(parameters: Sequence[Parameter], at: int, problem: object) -> BadArguments:
    name = parameters[at].name
    return BadArguments(
        f"argument {at} ({name}): {problem}" if name else f"argument {at}: {problem}"
    )


def choose(wanted: Sequence[T], names: Iterable[str], asked: str | None) -> T:
    """The one kernel that is wanted. `names` are those of all in the file."""
    if len(wanted) == 1:
        return wanted[0]
    listed = list(names)
    choices = ", ".join(listed[:MAX_NAMED]) + (", …" if listed[MAX_NAMED:] else "")
    problem = "it has several kernels"
    if asked:
        problem = f"{'several kernels are' if wanted else 'no kernel is'} named {asked}"
    raise Failure(f"{problem}; give --kernel, or name= in Python, one of {choices}")
