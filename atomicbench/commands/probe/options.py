"""The description of a probe."""

from collections.abc import Sequence
from dataclasses import dataclass

from atomicbench.errors import UsageError
from atomicbench.options import parsers
from atomicbench.options.settings import Settings, axis, flag, option

# The options that each probe takes, beyond those that set how it is sampled.
TAKES = {
    "memory": ("sizes", "compiler"),
    "compute": ("threads", "compiler"),
    "chase": ("dataset_size", "request_size", "stride", "threads", "blocks", "compiler"),
    "alloc": ("sizes", "compiler"),
}


@dataclass(frozen=True, kw_only=True)
class Probe(Settings):
    probe: str = "memory"
    threads: Sequence[int | str] | None = axis(  # type: ignore[assignment]
        None,
        parsers.count_or_all(4096),
        "For compute and chase on the CPU. [default: 1,all]",
        doubling=True,
    )
    sizes: Sequence[str] | None = axis(
        None,
        parsers.size_or_level,
        "For memory and alloc: bytes or levels, such as 4KiB..64MiB for a curve. "
        "[default: each level; 1 byte to 2GiB]",
        doubling=True,
    )
    dataset_size: Sequence[str] | None = axis(
        None,
        parsers.size_or_level,
        "For chase: bytes or a level. [default: L2,memory]",
        doubling=True,
    )
    request_size: Sequence[int] | None = axis(
        None,
        parsers.nbytes,
        "For chase: consecutive bytes read at a time. [default: 64]",
        doubling=True,
    )
    stride: Sequence[int] | None = axis(
        None,
        parsers.count(least=0),
        "For chase: requests from one start to the next; 0 is random order. [default: 0]",
        doubling=True,
    )
    blocks: Sequence[int] | None = axis(
        None,
        parsers.count(2**20),
        "For chase on a GPU: resident blocks of 256 threads. [default: 1 to all, in steps of 4×]",
        doubling=True,
    )
    budget: float | None = option(
        0.3, parsers.seconds, "TIME", "After this, a case stops narrowing its interval."
    )
    timeout: float = option(4.0, parsers.positive_seconds, "TIME", "After this, a case stops.")
    compiler: str | None = option(
        None, parsers.path, "NAME", "The CPU's C++ compiler. [default: g++]", is_path=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "probe", parsers.choice(TAKES)(self.probe))
        others = {name for names in TAKES.values() for name in names} - set(TAKES[self.probe])
        for name in sorted(others):
            if getattr(self, name) is not None:
                raise UsageError(f"{flag(name)} does not apply to probe {self.probe}; drop it")
