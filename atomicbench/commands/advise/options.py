"""The description of a question for `advise`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

from atomicbench.errors import UsageError
from atomicbench.options import parsers
from atomicbench.options.settings import axis, flag, option
from atomicbench.options.spellings import op_parser, type_parser
from atomicbench.options.sweep import Sweep
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.reductions import REDUCTIONS

SORT, LIBRARY, TORCH = "sort", "library", "torch"
STRATEGIES = {  # by device, with the baseline first
    "cpu": ("direct", "runs", "private", "replicated", SORT, LIBRARY, TORCH),
    "cuda": ("direct", "runs", "warp", "private", "replicated", SORT, LIBRARY, TORCH),
}
# The languages of the strategies. Each is a folder in sources/.
CXX, CUDA, NUMBA_CPU, NUMBA_GPU = "cpu", "cuda", "numba_cpu", "numba"
PYTHON_LANGUAGES = (NUMBA_CPU, NUMBA_GPU)
_LANGUAGES = {  # by device, and then by a file's ending
    "cpu": {".hpp": CXX, ".h": CXX, ".cpp": CXX, ".cc": CXX, ".py": NUMBA_CPU},
    "cuda": {".cuh": CUDA, ".cu": CUDA, ".py": NUMBA_GPU},
}
MAX_WIDTH = 1 << 15  # a row must fit a thread's stack
# These are about one atomic, or about a backend's file.
NOT_TAKEN = (
    *("result", "operand", "memory", "grid", "order", "scope", "against", "fail_above"),
    *("include", "define", "flags", "compile_commands"),
)
_TYPES = [name for name, e in ELEMENTS.items() if not (e.is_half or e.is_narrow)]
_SWEEP = {spec.name: spec for spec in fields(Sweep)}


def _as_in_a_sweep(name: str, default: Any, help: str, **changes: Any) -> Any:
    """The sweep's option of this name, with another default and help."""
    return option(default, **{**_SWEEP[name].metadata, "help": help, **changes})


@dataclass(frozen=True, kw_only=True)
class Advice(Sweep):
    n: Sequence[int] | None = _as_in_a_sweep(
        "n", None, "Keys. [default: a file's; or 1e8 on a GPU and 1e7 on the CPU, over the width]"
    )
    width: Sequence[int] = axis(
        (1,), parsers.count(MAX_WIDTH), "The values that each key has, as a row.", doubling=True
    )
    block_size: Sequence[int] = _as_in_a_sweep(
        "block_size", (256, 1024), "GPU only: the block sizes to try."
    )
    types: Sequence[str] = _as_in_a_sweep(
        "types", ("float32",), "Of the values.", parse=parsers.axis(type_parser(_TYPES))
    )
    ops: Sequence[str] = _as_in_a_sweep(
        "ops",
        ("add",),
        f"{', '.join(REDUCTIONS)}, or all.",
        parse=parsers.axis(op_parser(REDUCTIONS)),
    )
    pattern: Sequence[str] = _as_in_a_sweep(
        "pattern", ("random",), _SWEEP["pattern"].metadata["help"]
    )
    threads: Sequence[int | str] = _as_in_a_sweep("threads", (), "CPU only. [default: all]")
    backends: Sequence[str] | None = axis(
        None,
        parsers.choice(STRATEGIES["cuda"]),
        f"The strategies to set against direct: {', '.join(STRATEGIES['cuda'][1:])}. "
        "[default: all]",
    )
    compiler: str | None = _as_in_a_sweep("compiler", None, "For C++ on the CPU. [default: g++]")
    timeout: float = _as_in_a_sweep("timeout", 300.0, "After this, a case stops.")
    emit: str | None = option(
        None,
        parsers.path,
        "FILE",
        "Write the winner's source: .py for Numba, .cuh for CUDA C++, or .hpp for C++ on the CPU.",
        is_path=True,
    )

    _ALL_OPS: ClassVar = tuple(REDUCTIONS)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in (*NOT_TAKEN, "backend"):
            if getattr(self, name) not in (_SWEEP[name].default, {}):
                raise UsageError(f"{flag(name)} does not apply to advise; drop it")
        if others := [op for op in self.ops if op not in REDUCTIONS]:
            raise UsageError(
                f"--ops: calls of {others[0]} cannot be combined; use {', '.join(REDUCTIONS)}"
            )
        if halves := [name for name in self.types if ELEMENTS[name].is_half]:
            raise UsageError(f"--types: sums of {halves[0]} are not exact; use float32")
        if narrow := [name for name in self.types if ELEMENTS[name].is_narrow]:
            raise UsageError(f"--types: advise has no strategies for {narrow[0]}; use int32")


@dataclass(frozen=True, kw_only=True)
class PythonAdvice(Advice):
    """A question from a Python program, which is answered in Numba unless it asks for C++."""


def language_of(advice: Advice, device: str) -> str:
    """The strategies are timed in the language that the winner is to be written in."""
    endings = _LANGUAGES[device]
    if advice.emit:
        if (ending := Path(advice.emit).suffix.lower()) not in endings:
            where = "the CPU" if device == "cpu" else "a GPU"
            raise UsageError(f"--emit: on {where}, end the name in one of {', '.join(endings)}")
        return endings[ending]
    if isinstance(advice, PythonAdvice) and not advice.compiler:
        return endings[".py"]
    return CXX if device == "cpu" else CUDA
