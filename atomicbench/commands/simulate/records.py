"""The typed parts of a simulation's saved run. docs/format.md explains each key."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from atomicbench.results import records
from atomicbench.results.run import Result, Run

R = TypeVar("R")


@dataclass(frozen=True)
class LineFacts:
    file: str = ""
    line: int = 0
    text: str = ""
    called_at: int = 0  # the kernel's own line, if this one is in a function that it calls


@dataclass(frozen=True)
class SiteFacts:
    """One thread at one instruction."""

    action: str = ""  # read, write, atomic, wait or other
    instruction: str = ""
    block: list[int] | None = None
    thread: list[int] | None = None
    source: LineFacts | None = None


@dataclass(frozen=True)
class PlaceFacts:
    """A place in memory."""

    space: str = ""
    name: str = ""
    argument: int | None = None
    index: list[int] | None = None  # in an array or variable; it may lie outside
    elements: int = 0  # that the array or variable has
    address: int | None = None  # if it is near none


@dataclass(frozen=True)
class FixFacts:
    code: str = ""
    scope: str | None = None
    after: LineFacts | None = None
    before: LineFacts | None = None


@dataclass(frozen=True)
class MismatchFacts:
    place: PlaceFacts | None = None  # the first that differs. A user's own test names none.
    found: str = ""
    expected: str = ""
    elements: int = 0  # how many differ


@dataclass(frozen=True)
class Remark:
    """A fault, a caution that is no fault, or the limit that stopped the simulation."""

    code: str = ""
    sites: Sequence[SiteFacts] = ()
    place: PlaceFacts | None = None
    fixes: Sequence[FixFacts] = ()
    mismatch: MismatchFacts | None = None
    reason: str | None = None
    schedule: int | None = None  # the first that showed a fault, from 0
    allowed: int | None = None  # of a limit
    needed: int | None = None


@dataclass(frozen=True)
class ArgumentFacts:
    name: str = ""
    given: str = ""
    left: str | None = None  # by the plainest schedule, if it changed the array


@dataclass(frozen=True)
class SimulatedFacts:
    """What was run. It lies under the run's `simulated`."""

    kernel: str = ""
    file: str = ""  # that has the kernel's own lines
    blocks: int = 0
    block_threads: int = 0
    schedules: int = 0
    steps: int = 0
    is_determinate: bool = False  # whether every schedule was proved to do the same
    has_expectation: bool = False
    arguments: Sequence[ArgumentFacts] = ()


def keys_of(record: Any) -> Any:
    """As `records.keys_of`, with the records in a record's lists too."""
    keys = records.keys_of(record)
    lists = {key: value for key, value in keys.items() if isinstance(value, list | tuple)}
    return keys | {key: [*map(records.keys_of, value)] for key, value in lists.items()}


def _listed(keys: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    found = keys.get(key)
    return [one for one in found if isinstance(one, dict)] if isinstance(found, list) else []


def _read_all(kind: type[R], keys: Mapping[str, Any], key: str) -> list[R]:
    return [records.read(kind, one) for one in _listed(keys, key)]


def remarks_of(result: Result, key: str) -> list[Remark]:
    """`key` is `faults`, `cautions` or `limits`."""
    return [
        replace(
            records.read(Remark, one),
            sites=_read_all(SiteFacts, one, "sites"),
            fixes=_read_all(FixFacts, one, "fixes"),
        )
        for one in _listed(result.extra, key)
    ]


def simulated_in(run: Run) -> SimulatedFacts:
    keys = run.extra.get("simulated")
    keys = keys if isinstance(keys, dict) else {}
    arguments = _read_all(ArgumentFacts, keys, "arguments")
    return replace(records.read(SimulatedFacts, keys), arguments=arguments)
