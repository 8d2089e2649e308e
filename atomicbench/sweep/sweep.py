"""The description of a sweep."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from atomicbench.errors import UsageError, nearest
from atomicbench.sweep import values
from atomicbench.sweep.backends import NAMES, Backend, Build, find_backends
from atomicbench.sweep.options import Settings, axis, option
from atomicbench.workload.tables import ELEMENTS, OPERATIONS

PATTERNS = ("cyclic", "random", "runs", "zipf", "strided")
_TYPE_SPELLINGS = {
    spelling: element.name
    for element in ELEMENTS.values()
    for spelling in (*element.c_names, *element.aliases)
}
_OP_SPELLINGS = {alias: op.name for op in OPERATIONS.values() for alias in op.aliases}


def _backend(value: Any) -> str:
    name = values.path(value)
    return name.lower() if name.lower() in NAMES else name


def _pattern(value: Any) -> str:
    name = values.path(value)
    if name.lower() in PATTERNS:
        return name.lower()
    if not Path(name).is_file():
        raise UsageError(
            f"{name!r} is no file and not one of {', '.join(PATTERNS)}; "
            + ("check the path" if "." in name else f"did you mean {nearest(name, PATTERNS)}?")
        )
    return name


def _folder(value: Any) -> str:
    if not Path(name := values.path(value)).is_dir():
        raise UsageError(f"there is no folder {name}; check the path")
    return name


def _define(value: Any) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?(=.*)?", define := values.text(value)):
        raise UsageError(f"{value!r} is no definition; write NAME or NAME=VALUE")
    return define


@dataclass(frozen=True, kw_only=True)
class Sweep(Settings):
    """What to measure. Each field is the flag of that name, and also takes what the flag takes.

    >>> Sweep(n=1e7, types="int32", block_size="64..256").block_size
    (64, 128, 256)
    """

    n: Sequence[int] | None = axis(
        None, values.count(), "Operations in a pass. [default: 1e9 on a GPU, 1e7 on the CPU]", True
    )
    block_size: Sequence[int] = axis(
        (256,),
        values.count(2**30),
        "Threads per block; on the CPU, operations dealt to a thread at a time.",
        True,
    )
    types: Sequence[str] = axis(
        tuple(ELEMENTS), values.choice(ELEMENTS, _TYPE_SPELLINGS), "Element types."
    )
    ops: Sequence[str] = axis(
        tuple(OPERATIONS), values.choice(OPERATIONS, _OP_SPELLINGS), "Operations."
    )
    backends: Sequence[str] | None = option(
        None,
        values.axis(_backend, repeats=True),
        "LIST",
        "Names or files; the first is the baseline. GPU: numba, cupy, numba-native, libcu++. "
        "CPU: numba, cxx, std. [default: the first two]",
        many=True,
        is_path=True,
    )
    array_size: Sequence[int | str] | None = axis(
        None, values.array_size, "Slots, bytes (64MiB), L1, L2, L3 or memory. [default: 100]", True
    )
    pattern: Sequence[str] = axis(
        ("cyclic",), _pattern, f"{', '.join(PATTERNS)}, or a file of indices.", is_path=True
    )
    request_size: Sequence[int] | None = axis(
        None, values.nbytes, "For strided: consecutive bytes touched. [default: one slot]", True
    )
    stride: Sequence[int] | None = axis(
        None, values.count(), "For strided: requests from one start to the next. [default: 2]", True
    )
    result: Sequence[str] = axis(
        ("unused",), values.choice(("unused", "used")), "Whether the old value is unused or used."
    )
    operand: Sequence[str] = axis(
        ("moving",),
        values.choice(("moving", "constant")),
        "moving or constant, for min, max and exchange.",
    )
    memory: Sequence[str] = axis(
        ("global",), values.choice(("global", "shared")), "GPU only: global or shared."
    )
    grid: Sequence[str] = axis(
        ("resident",),
        values.choice(("resident", "full")),
        "GPU only: resident, or full for one operation per thread.",
    )
    include: Sequence[str] = option(
        (), values.repeated(_folder), "DIR", "A folder of headers.", many=True, is_path=True
    )
    define: Sequence[str] = option(
        (), values.repeated(_define), "NAME=VALUE", "A macro for C++ backends.", many=True
    )
    flags: Sequence[str] = option((), values.flags, "TEXT", "More flags for the C++ compiler.")
    compiler: str | None = option(
        None, values.path, "NAME", "Such as nvcc or clang++. [default: NVRTC, or g++]", is_path=True
    )
    # A config file's [backend.NAME] tables: file, include, define, flags and compiler, by name.
    backend: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.stride or self.request_size) and "strided" not in self.pattern:
            raise UsageError("--stride and --request-size shape one pattern; add --pattern strided")
        object.__setattr__(self, "backend", {k: _table(k, v) for k, v in self.backend.items()})


def _arch(value: Any) -> str:
    arch = values.matching(r"(sm_?)?[0-9]{1,2}\.?[0-9]", "an architecture such as sm_90")(value)
    return "sm_" + re.sub(r"\D", "", arch)


@dataclass(frozen=True, kw_only=True)
class Inspection(Sweep):
    arch: Sequence[str] | None = axis(
        None, _arch, "GPU architectures, sm_75 to sm_120. [default: the GPU's, or sm_90]"
    )
    listing: bool = option(False, values.boolean, "", "Print the loops side by side.")


def backends_of(sweep: Sweep, device: str) -> list[Backend]:
    common = Build(
        "", tuple(sweep.include), tuple(sweep.define), tuple(sweep.flags), sweep.compiler
    )
    tables = {name: Build(**table) for name, table in sweep.backend.items()}
    spelt = {name.lower(): name for name in tables}
    names = [
        name if name in tables else spelt.get(name.lower(), name) for name in sweep.backends or ()
    ]
    return find_backends(names, device, common, tables)


TABLE_KEYS = ("file", "include", "define", "flags", "compiler")


def _table(name: str, table: Mapping[str, Any]) -> dict[str, Any]:
    try:
        if unknown := [key for key in table if key not in TABLE_KEYS]:
            key = unknown[0]
            raise UsageError(f"unknown key {key!r}; did you mean {nearest(key, TABLE_KEYS)}?")
        parsed = Sweep(**{key: value for key, value in table.items() if key != "file"})
        return {
            key: _backend(value) if key == "file" else getattr(parsed, key)
            for key, value in table.items()
        }
    except UsageError as error:
        raise UsageError(f"[backend.{name}]: {error}") from None
