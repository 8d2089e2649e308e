"""The description of a simulation."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from math import prod
from typing import Any

from atomicbench.errors import UsageError
from atomicbench.options import parsers
from atomicbench.options.settings import Options, flag, option
from atomicbench.readers.options import SourceOptions, parse_arch

Size = tuple[int, int, int]  # x, y and z

# The most that any GPU allows.
MAX_GRID, MAX_BLOCK = (2**31 - 1, 65_535, 65_535), (1024, 1024, 64)
MAX_BLOCK_THREADS = 1024
MAX_SHARED_BYTES = 227 << 10


def spelt_size(size: Sequence[int]) -> str:
    """`4x2` for (4, 2, 1)."""
    return re.sub(r"(x1)+$", "", "x".join(map(str, size)))


def _size(most: Size) -> Callable[[Any], Size]:
    def parse(value: Any) -> Size:
        parts = re.split(r"[x×,]", value.lower()) if isinstance(value, str) else value
        parts = list(parts) if isinstance(parts, list | tuple) else [parts]
        if not 1 <= len(parts) <= 3:
            raise UsageError(f"{value!r} has {len(parts)} dimensions; write 2, 4x2 or 4x2x2")
        x, y, z = (parsers.count(m)(p) for m, p in zip(most, [*parts, 1, 1], strict=False))
        return x, y, z

    return parse


def _block_size(value: Any) -> Size:
    size = _size(MAX_BLOCK)(value)
    if prod(size) > MAX_BLOCK_THREADS:
        raise UsageError(
            f"{spelt_size(size)} is {prod(size):,} threads; a block has at most {MAX_BLOCK_THREADS}"
        )
    return size


def _shared_bytes(value: Any) -> int:
    size = 0 if str(value).strip() == "0" else parsers.nbytes(value)
    if size > MAX_SHARED_BYTES:
        raise UsageError(f"no GPU gives a block {value}; the most is {MAX_SHARED_BYTES >> 10}KiB")
    return size


@dataclass(frozen=True, kw_only=True)
class _LaunchOptions(Options):
    kernel: str | None = option(
        None, parsers.line, "NAME", "Which kernel, if the file has several, or `sum<float>`."
    )
    grid: tuple[int, int, int] | None = option(
        None, _size(MAX_GRID), "SIZE", "Blocks: 2, 4x2 or 4x2x2."
    )
    block_size: tuple[int, int, int] | None = option(
        None, _block_size, "SIZE", "Threads in a block, likewise."
    )
    arg: Sequence[str] = option(
        (),
        parsers.repeated(parsers.line),
        "VALUE",
        "One for each parameter, in order: a number; int32:64, zeros; int32:64=-1, filled; "
        "int32=1,2,3; or a .npy file.",
        many=True,
    )
    expect: Sequence[str] = option(
        (),
        parsers.repeated(parsers.line),
        "N=VALUES",
        "What argument N, counted from 0, must hold at the end: 3=1,2 or 3=file.npy.",
        many=True,
    )
    launches: int = option(
        1, parsers.count(100), "COUNT", "Launch this many times on the same memory."
    )
    shared_bytes: int = option(0, _shared_bytes, "BYTES", "Dynamic shared memory.")
    schedules: int | None = option(
        None,
        parsers.count(10_000),
        "COUNT",
        "How many whole runs to make. By default 12, more for a tiny launch, and one if that "
        "proves that all are alike.",
    )
    seed: int = option(0, parsers.count(2**63, least=0), "NUMBER", "For the random schedules.")
    arch: str = option("sm_90", parse_arch, "NAME", "The GPU architecture to compile for.")


@dataclass(frozen=True, kw_only=True)
class Simulate(SourceOptions, _LaunchOptions):
    """A launch, and how to compile its kernel. In this order, the help lists the launch first."""


def command_line(file: str, settings: Simulate) -> str:
    words = ["atomicbench", "simulate", file]
    for spec in fields(settings):
        value = getattr(settings, spec.name)
        if value == spec.default:
            continue
        if spec.name == "flags":
            words.append(f"--flags={shlex.join(value)}")
        elif spec.name in ("grid", "block_size"):
            words += [flag(spec.name), spelt_size(value)]
        else:
            for item in value if isinstance(value, tuple) else [value]:
                words += [flag(spec.name), str(item)]
    return shlex.join(words)
