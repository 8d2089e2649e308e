"""What a command found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from atomicbench.options.sweep import AXES
from atomicbench.results import records

# What an axis means when it is missing from a case's params.
DEFAULT_PARAMS = {axis.param: axis.version_1 for axis in AXES.values() if axis.version_1}
# A size that was asked for by name (`L2`) is the same case whatever it comes to on a machine.
NAMED_SIZES = {"array_size": "array", "working_set_bytes": "level"}

Key = tuple[tuple[str, Any], ...]


@dataclass
class Result:
    """One backend in one case. `extra` holds the other keys of its JSON, known or not.

    The known ones are written and read as records: see `attach` and `code_of`.
    """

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
    # These two are worked out on loading, and are not saved. `inferred` has keys of the JSON.
    inferred: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    gaps: records.ResultGaps = field(default=records.ResultGaps(), compare=False, repr=False)

    @property
    def failed(self) -> bool:
        return self.status in ("wrong", "error", "unknown")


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
    """A key for a case that is the same in every run that has the case."""
    return tuple(sorted((DEFAULT_PARAMS | named(params)).items()))


@dataclass(repr=False)
class Run:
    """The same as the JSON file."""

    kind: str
    options: dict[str, Any]
    context: dict[str, Any]
    cases: list[Case] = field(default_factory=list)
    complete: bool = False
    extra: dict[str, Any] = field(default_factory=dict)
    gaps: records.RunGaps = field(default=records.RunGaps(), compare=False)  # it is not saved

    def results(self) -> Iterator[Result]:
        return (result for case in self.cases for result in case.results)

    def __repr__(self) -> str:
        return f"<Run: {self.kind}, {len(self.cases)} cases>"


def backends_in(run: Run) -> list[str]:
    return list(dict.fromkeys(result.backend for result in run.results()))


def context_of(run: Run) -> records.Context:
    return records.read(records.Context, run.context)


def device_of(run: Run) -> records.DeviceFacts:
    return records.read(records.DeviceFacts, run.context.get("device", {}))


def attach(result: Result, record: object) -> None:
    """Add a record's keys to the result. The functions below read them back."""
    result.extra |= records.keys_of(record)


def keys_in(result: Result) -> Mapping[str, Any]:
    """The keys of `extra`, with those that loading inferred."""
    return result.extra | result.inferred if result.inferred else result.extra


def code_of(result: Result) -> records.CodeFacts:
    return records.read(records.CodeFacts, result.extra)


def call_of(result: Result) -> records.CallFacts:
    return records.read(records.CallFacts, result.extra)


def checks_of(result: Result) -> records.CheckFacts:
    return records.read(records.CheckFacts, result.extra)


def backend_of(result: Result) -> records.BackendFacts:
    return records.read(records.BackendFacts, keys_in(result))


def strategy_of(result: Result) -> records.StrategyFacts:
    return records.read(records.StrategyFacts, result.extra)


def advice_of(case: Case) -> records.AdviceFacts:
    return records.read(records.AdviceFacts, case.extra)


def baseline_of(case: Case, result: Result) -> Result:
    """The result that this one is set against: its own baseline, or else the case's first."""
    label = result.extra.get("baseline")
    return (case.result(label) if label else None) or case.results[0]


def is_identical(result: Result, other: Result) -> bool:
    """Whether two results are known to have the same machine code."""
    digest = code_of(result).code_digest
    return result is not other and bool(digest) and digest == code_of(other).code_digest


def launch_of(result: Result) -> records.LaunchFacts:
    return records.read(records.LaunchFacts, result.extra)


def visits_of(result: Result) -> list[int] | None:
    """The visit that each sample was taken in, where the file says."""
    visits = launch_of(result).visits
    if not visits or len(visits) != len(result.samples):
        return None
    return visits if all(type(visit) is int for visit in visits) else None


def clocks_of(run: Run) -> dict[str, tuple[float, float]]:
    """The lowest and the highest of a GPU's clocks in MHz, by name."""
    if device_of(run).kind != "cuda":
        return {}
    launches = [launch_of(result) for result in run.results()]
    found: dict[str, tuple[float, float]] = {}
    for name, key in (("SM", "sm_clock_mhz"), ("memory", "memory_clock_mhz")):
        seen = [mhz for one in launches for mhz in getattr(one, key) or () if type(mhz) is int]
        if seen:
            found[name] = min(seen), max(seen)
    return found


def times_of(result: Result) -> list[float]:
    """The samples as times, in whatever unit. For a rate, that is each sample's reciprocal."""
    if result.better == "higher":
        return [1 / sample if sample else 0 for sample in result.samples]
    return result.samples
