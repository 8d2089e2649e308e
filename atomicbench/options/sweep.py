"""The description of a sweep."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar

from atomicbench.errors import UsageError, nearest
from atomicbench.options import compile_commands, parsers
from atomicbench.options.backends import NAMES, Backend, Build, find_backends
from atomicbench.options.settings import Axis, Settings, UnaskedList, axis, option
from atomicbench.options.spellings import op_parser, split_types, type_parser
from atomicbench.workload.elements import DEFAULT_TYPES, ELEMENTS
from atomicbench.workload.operations import DEFAULT_OPS, OPERATIONS, ORDERS, SCOPES

PATTERNS = ("cyclic", "random", "runs", "zipf", "strided")


def _backend(value: Any) -> str:
    name = parsers.path(value)
    return name.lower() if name.lower() in NAMES else name


def _pattern(value: Any) -> str:
    name = parsers.path(value)
    if name.lower() in PATTERNS:
        return name.lower()
    if not Path(name).is_file():
        raise UsageError(
            f"{name!r} is no file and not one of {', '.join(PATTERNS)}; "
            + ("check the path" if "." in name else f"did you mean {nearest(name, PATTERNS)}?")
        )
    return name


def _folder(value: Any) -> str:
    if not Path(name := parsers.path(value)).is_dir():
        raise UsageError(f"there is no folder {name}; check the path")
    return name


def _define(value: Any) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?(=.*)?", define := parsers.text(value)):
        raise UsageError(f"{value!r} is no definition; write NAME or NAME=VALUE")
    return define


@dataclass(frozen=True, kw_only=True)
class Sweep(Settings):
    """What to measure. Each field is the flag of that name, and also takes what the flag takes.

    >>> Sweep(n=1e7, types="int32", block_size="64..256").block_size
    (64, 128, 256)
    """

    # fmt: off
    n: Sequence[int] | None = axis(
        None, parsers.count(), "Operations in a pass. [default: 1e9 on a GPU, 1e7 on the CPU]",
        doubling=True, heading="N",
    )
    block_size: Sequence[int] = axis(
        (256,), parsers.count(2**30),
        "Threads per block; on the CPU, operations dealt to a thread at a time.",
        doubling=True, version_1=256, work=lambda size: {"block_size": size}, together=True,
    )
    types: Sequence[str] = axis(
        UnaskedList(DEFAULT_TYPES), type_parser(ELEMENTS),
        f"Also {', '.join(name for name, e in ELEMENTS.items() if e.is_narrow)}. "
        f"On a GPU also {', '.join(name for name, e in ELEMENTS.items() if e.is_half)}. "
        "A gate adds those whose code changed.",
        param="type", shape=lambda name: {"element": ELEMENTS[name]},
    )
    ops: Sequence[str] = axis(
        UnaskedList(DEFAULT_OPS), op_parser(OPERATIONS),
        f"Also {', '.join(op for op in OPERATIONS if op not in DEFAULT_OPS)}; or all. "
        "`check` and a gate add those that your file defines.",
        param="op", shape=lambda name: {"op": OPERATIONS[name]},
    )
    backends: Sequence[str] | None = option(
        None,
        parsers.axis(_backend, repeats=True),
        "LIST",
        "Names or files; the first is the baseline. GPU: numba, cupy, numba-native, libcu++, "
        "triton, numba-mlir. CPU: numba, cxx, std. [default: the first two]",
        many=True,
        is_path=True,
    )
    array_size: Sequence[int | str] | None = axis(
        None, parsers.array_size, "Slots, bytes (64MiB), L1, L2, L3 or memory. [default: 100]",
        doubling=True, heading="array", version_1=100,
    )
    pattern: Sequence[str] = axis(
        ("cyclic",), _pattern, f"{', '.join(PATTERNS)}, or a file of indices.",
        is_path=True, version_1="cyclic", shape=lambda name: {"indexed": name != "cyclic"},
    )
    request_size: Sequence[int] | None = axis(
        None, parsers.nbytes, "For strided: consecutive bytes touched. [default: one slot]",
        doubling=True,
    )
    stride: Sequence[int] | None = axis(
        None, parsers.count(), "For strided: requests from one start to the next. [default: 2]",
        doubling=True,
    )
    result: Sequence[str] = axis(
        ("unused",), parsers.choice(("unused", "used")), "Whether the old value is unused or used.",
        version_1="unused", shape=lambda word: {"used": word == "used"},
    )
    operand: Sequence[str] = axis(
        ("moving",), parsers.choice(("moving", "constant")),
        "moving or constant, for min, max and exchange.",
        version_1="moving", work=lambda word: {"moving": word == "moving"},
    )
    memory: Sequence[str] = axis(
        ("global",), parsers.choice(("global", "shared")), "GPU only: global or shared.",
        version_1="global", device="cuda", shape=lambda word: {"shared": word == "shared"},
    )
    grid: Sequence[str] = axis(
        ("resident",), parsers.choice(("resident", "full")),
        "GPU only: resident, or full for one operation per thread.",
        version_1="resident", device="cuda", work=lambda word: {"full_grid": word == "full"},
    )
    order: Sequence[str] | None = axis(
        None, parsers.choice(ORDERS), f"{', '.join(ORDERS)}. [default: as each backend is written]",
        shape=lambda name: {"order": name}, together=True,
    )
    scope: Sequence[str] | None = axis(
        None, parsers.choice(SCOPES, {"gpu": "device"}),
        f"GPU only: {', '.join(SCOPES)}. [default: as each backend is written]",
        device="cuda", shape=lambda name: {"scope": name}, together=True,
    )
    # fmt: on
    column: str | None = option(
        None,
        lambda value: parsers.text(str(value)),
        "NAME",
        "For an index file: a column's name, its position from 0, or all; or an array in a .npz.",
    )
    row: int | None = option(
        None,
        parsers.count(least=0),
        "NUMBER",
        "For a NumPy index file: the row to take, from 0, as in an edge list of 2 × E.",
    )
    skip_lines: int | None = option(
        None,
        parsers.count(10**6, least=0),
        "COUNT",
        "For an index file: the lines above its data. [default: those with words]",
    )
    against: str | None = option(
        None,
        parsers.line,
        "REF",
        "Build each backend file from this git commit too, as its baseline.",
    )
    fail_above: str | None = option(
        None,
        parsers.percent,
        "PERCENT",
        "Exit 1 unless every backend is shown to be right, to have no costlier atomics than its "
        "baseline, and to be no slower than this.",
    )
    include: Sequence[str] = option(
        (), parsers.repeated(_folder), "DIR", "A folder of headers.", many=True, is_path=True
    )
    define: Sequence[str] = option(
        (), parsers.repeated(_define), "NAME=VALUE", "A macro for C++ backends.", many=True
    )
    flags: Sequence[str] = option(
        (), parsers.flags, "TEXT", "More flags for the C++ compiler.", adds_up=True
    )
    compiler: str | None = option(
        None,
        parsers.path,
        "NAME",
        "Such as nvcc or clang++. [default: NVRTC, or g++]",
        is_path=True,
    )
    compile_commands: str | None = option(
        None,
        parsers.path,
        "FILE",
        "Take includes, defines and the standard from CMake's compile_commands.json.",
        is_path=True,
    )
    # A config file's [backend.NAME] tables: file, include, define, flags and compiler, by name.
    backend: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # The C spellings that `types` was given in, which itself keeps only NumPy's names.
    c_types: Sequence[str] = ()
    # What a gate covers beyond `types`: pairs of a type or its C name, and an operation.
    # None unless it looked for them.
    added_cases: Sequence[tuple[str, str]] | None = None

    _ALL_OPS: ClassVar[tuple[str, ...]] = tuple(OPERATIONS)  # what `--ops all` stands for

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.stride or self.request_size) and "strided" not in self.pattern:
            raise UsageError("--stride and --request-size shape one pattern; add --pattern strided")
        for_a_file = self.column or self.skip_lines or self.row is not None
        if for_a_file and {*self.pattern} <= {*PATTERNS}:
            raise UsageError(
                "--column, --row and --skip-lines are for an index file; add --pattern FILE"
            )
        tables = {name: _table(name, table) for name, table in self.backend.items()}
        object.__setattr__(self, "backend", tables)
        if not isinstance(self.ops, UnaskedList):
            ops = (op for word in self.ops for op in (self._ALL_OPS if word == "all" else [word]))
            object.__setattr__(self, "ops", tuple(dict.fromkeys(ops)))
        types, c_types = split_types(self.types, self.c_types)
        if not isinstance(self.types, UnaskedList):
            object.__setattr__(self, "types", types)
        object.__setattr__(self, "c_types", c_types)


# By option name, in the order of a case's params: what is measured, then the settings.
AXES: dict[str, Axis] = {
    spec.name: replace(declared, param=declared.param or spec.name)
    for spec in sorted(fields(Sweep), key=lambda spec: hasattr(Settings, spec.name))
    if (declared := spec.metadata.get("axis"))
}


def parse_arch(value: Any) -> str:
    arch = parsers.matching(r"(sm_?)?[0-9]{1,2}\.?[0-9]", "an architecture such as sm_90")(value)
    return "sm_" + re.sub(r"\D", "", arch)


def backends_of(sweep: Sweep, device: str, notes: list[str]) -> list[Backend]:
    """The sweep's backends, ready to build. This may add to `notes`."""
    common = Build(
        include=tuple(sweep.include),
        define=tuple(sweep.define),
        flags=tuple(sweep.flags),
        compiler=sweep.compiler,
    )
    tables = {name: Build(**table) for name, table in sweep.backend.items()}
    by_lower_case = {name.lower(): name for name in tables}
    names = [
        name if name in tables else by_lower_case.get(name.lower(), name)
        for name in sweep.backends or ()
    ]
    backends = find_backends(names, device, common, tables)
    for at, backend in enumerate(backends):
        if sweep.compile_commands and not backend.is_built_in and backend.language == "c++":
            backends[at], note = compile_commands.apply(Path(sweep.compile_commands), backend)
            notes.append(note)
    return backends


def inputs_of(settings: Settings) -> list[str | None]:
    """The files that the options name."""
    if not isinstance(settings, Sweep):
        return []
    names = [*(settings.backends or ()), *settings.pattern, settings.compile_commands]
    names += [table.get("file", name) for name, table in settings.backend.items()]
    return [name for name in names if name and os.path.isfile(name)]


_TABLE_KEYS = ("file", "include", "define", "flags", "compiler")


def _table(name: str, table: Mapping[str, Any]) -> dict[str, Any]:
    """Parse a [backend.NAME] table's values as the flags of the same names are parsed."""
    try:
        if unknown := [key for key in table if key not in _TABLE_KEYS]:
            key = unknown[0]
            raise UsageError(f"unknown key {key!r}; did you mean {nearest(key, _TABLE_KEYS)}?")
        parsed = Sweep(**{key: value for key, value in table.items() if key != "file"})
        return {
            key: _backend(value) if key == "file" else getattr(parsed, key)
            for key, value in table.items()
        }
    except UsageError as error:
        raise UsageError(f"[backend.{name}]: {error}") from None
