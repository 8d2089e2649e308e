"""What a sweep, an inspection or a probe found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

MAX_CASES = 50_000

# What an axis means when it is missing from a case's params. These belong to format version 1.
DEFAULT_PARAMS = {
    "block_size": 256,
    "array_size": 100,
    "threads": 1,
    "pattern": "cyclic",
    "result": "unused",
    "operand": "moving",
    "memory": "global",
    "grid": "resident",
}
# A size that was asked for by name (`L2`) is the same case whatever it comes to on a machine.
NAMED_SIZES = {"array_size": "array", "working_set_bytes": "level"}

Key = tuple[tuple[str, Any], ...]


@dataclass
class Result:
    """One backend in one case. `extra` holds the other keys of its JSON, known or not."""

    backend: str
    status: str = "ok"
    notes: list[str] = field(default_factory=list)
    metric: str | None = None
    value: float | None = None
    unit: str | None = None
    better: str | None = None
    samples: list[float] = field(default_factory=list)
    operations: int | None = None
    changed: float | None = None
    ratio: float | None = None
    interval: list[float] | None = None
    verdict: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return self.status in ("wrong", "error")


@dataclass
class Case:
    params: dict[str, Any]
    results: list[Result]
    extra: dict[str, Any] = field(default_factory=dict)

    def result(self, backend: str) -> Result | None:
        return next((result for result in self.results if result.backend == backend), None)


def named(params: Mapping[str, Any]) -> dict[str, Any]:
    """`params` with each size under the name that it was asked for by, if it has one."""
    plain = dict(params)
    for size, name in NAMED_SIZES.items():
        if name in plain:
            plain[size] = plain.pop(name)
    return plain


def case_key(params: Mapping[str, Any]) -> Key:
    """Equal for the same case in any run."""
    return tuple(sorted((DEFAULT_PARAMS | named(params)).items()))


@dataclass(repr=False)
class Run:
    """The same as the JSON file. In a notebook it displays as its table."""

    kind: str
    options: dict[str, Any]
    context: dict[str, Any]
    cases: list[Case] = field(default_factory=list)
    complete: bool = False
    extra: dict[str, Any] = field(default_factory=dict)

    def results(self) -> Iterator[Result]:
        return (result for case in self.cases for result in case.results)

    def __repr__(self) -> str:
        return f"<Run: {self.kind}, {len(self.cases)} cases>"

    def _repr_markdown_(self) -> str:
        from atomicbench.report import render

        return render(self)


def backends_in(run: Run) -> list[str]:
    return list(dict.fromkeys(result.backend for result in run.results()))


def device_of(run: Run) -> dict[str, Any]:
    return dict(run.context.get("device", {}))


def times_of(result: Result) -> list[float]:
    """Samples as times, in whatever unit. A rate is turned over."""
    if result.better == "higher":
        return [1 / sample if sample else 0 for sample in result.samples]
    return result.samples
