"""The typed parts of a run. Their keys lie in a result's `extra`, or in the run's `context`.

Those stay plain dictionaries, which programs may read and change, and which keep unknown keys.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, NamedTuple, TypeVar, cast, get_args, get_origin, get_type_hints

R = TypeVar("R")
UNKNOWN = "unknown"


@dataclass(frozen=True)
class CodeFacts:
    """What a result's timed loop compiles to. docs/format.md explains each key of every record."""

    instruction: str | None
    mechanism: str | None
    scope: str | None
    fences: str | None
    atomics: int | None
    early_exit: bool | None
    registers: int | None
    loop_length: int | None
    code_digest: str | None
    same_loop: bool | None
    c_type: str | None = None
    libcudacxx: str | None = None  # the version of libcu++'s headers, if it includes them
    listing: list[str] | None = None


@dataclass(frozen=True)
class CallFacts:
    """What one call of the backend's function compiles to, for the gate on code."""

    atomics_per_call: int | None = None  # the most that a call issues without a retry
    repeats_atomic: bool | None = None  # whether a native atomic is in an inner loop
    type_mismatch: str | None = None  # such as "compares as unsigned"
    # In an integer min or max, the loop's comparisons that are signed as the element is, and not.
    same_sign_comparisons: int | None = None
    other_sign_comparisons: int | None = None
    lock_orders: list[str] | None = None  # which of acquire and release a lock has
    other_spelling: str | None = None  # the mechanism and atomics of `long`, if they differ


@dataclass(frozen=True)
class CheckFacts:
    special_values: dict[str, str] | None = None


@dataclass(frozen=True)
class BackendFacts:
    baseline: str | None = None  # the backend that it is set against, if that is not the first
    not_compared: str | None = None  # why its two sides are not the two versions of --against
    diagnostics: list[str] | None = None  # of a failed build
    error_place: str | None = None  # the file and line of its first error
    missing_function: str | None = None  # that the file lacks for this type


@dataclass(frozen=True)
class StrategyFacts:
    settings: dict[str, int | str] | None = None
    atomics_issued: int | None = None  # in one job; a library's are unknown
    source: list[str] | None = None


@dataclass(frozen=True)
class KeyFacts:
    distinct: int | None
    hottest_share: float | None
    mean_run: float | None
    warp_collisions: float | None  # the share of keys that repeat one in their group of 32
    dtype: str | None = None  # the type of integer that they were timed in


@dataclass(frozen=True)
class AdviceFacts:
    """What `advise` records of a whole case."""

    keys: KeyFacts | None = None
    ceiling: float | None = None  # nanoseconds to read a key and its value


@dataclass(frozen=True)
class ByteCounts:
    read: float
    written: float
    modify_written: float
    atomic_modify_written: float
    traffic: float
    touched: float
    arrays: dict[str, dict[str, int]] | None
    fits: str | None
    estimate: bool | None


@dataclass(frozen=True)
class LaunchFacts:
    iterations: int | None = None
    launch_operations: int | None = None
    launch_bound: bool | None = None
    blocks: int | None = None
    bytes: ByteCounts | None = None
    rate: float | None = None
    rate_unit: str | None = None
    visits: list[int] | None = None  # of each sample
    paddings: int | None = None  # sample i ran a loop with i mod this many idle instructions
    timing_doubts: list[str] | None = None  # a code for each note that doubts its time
    sm_clock_mhz: list[int] | None = None  # the lowest and the highest
    memory_clock_mhz: list[int] | None = None


@dataclass(frozen=True, kw_only=True)
class DeviceFacts:
    kind: str | None
    name: str | None = None
    arch: str | None = None
    sms: int | None = None
    cores: int | None = None
    driver: str | None = None
    cuda: str | None = None
    pinned: bool | None = None
    monitored: bool | None = None
    cautions: list[str] | None = None
    caches: dict[str, int] | None = None
    assumed_caches: list[str] | None = None
    max_block_size: int | None = None
    max_shared_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class GpuFacts(DeviceFacts):
    driver: str | None = field()  # null where NVML cannot be read


@dataclass(frozen=True)
class BuildFacts:
    file: str | None = None
    include: Sequence[str] | None = None
    define: Sequence[str] | None = None
    flags: Sequence[str] | None = None
    compiler: str | None = None
    digest: str | None = None
    headers_digest: str | None = None  # of all that it includes or imports, or UNKNOWN
    commit: str | None = None
    dirty: bool | None = None


@dataclass(frozen=True)
class IndexFacts:
    digest: str | None = None
    indices: int | None = None
    notes: list[str] | None = None


@dataclass(frozen=True)
class Context:
    date: str | None = None
    device: DeviceFacts | None = None
    system: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    backends: dict[str, BuildFacts] = field(default_factory=dict)
    command: str | None = None
    index_files: dict[str, IndexFacts] | None = None


@dataclass(frozen=True)
class ResultGaps:
    """What a saved result does not establish. upgrade.py says which files have each gap."""

    lacks_fences: bool = False  # whether nobody looked for them
    could_have_been: tuple[str, ...] = ()  # mechanisms that were not told from the one it names
    may_exit_early: bool = False  # whether it has a CAS loop whose exits were not read
    winner_floor: float = 0  # the difference that a winner needs, whatever the threshold is


@dataclass(frozen=True)
class RunGaps:
    """The same for a whole run."""

    lacks_provenance: bool = False  # whether commits, headers and index files went unrecorded
    changed_harmlessly: tuple[str, ...] = ()  # backends whose files may differ today, in --resume
    caution: str = ""  # on how far its timings can be trusted


def keys_of(record: Any) -> Any:
    """A record as the plain values of its JSON. A None is left out where it is the default."""
    if isinstance(record, dict):
        return {key: keys_of(value) for key, value in record.items()}
    if not is_dataclass(record):
        return record
    keys = {}
    for spec in fields(record):
        value = getattr(record, spec.name)
        if value is not None or spec.default is not None:
            keys[spec.name] = keys_of(value)
    return keys


class _Field(NamedTuple):
    name: str
    hint: Any  # its annotation, without the `| None`
    json_types: tuple[type, ...]  # what its value may be in parsed JSON
    is_required: bool


@cache
def _fields_of(kind: Any) -> list[_Field]:
    hints, found = get_type_hints(kind), []
    for spec in fields(kind):
        hint = hints[spec.name]
        if isinstance(hint, UnionType):
            hint = get_args(hint)[0]
        plain = dict if is_dataclass(hint) else get_origin(hint) or hint
        json_types = (int, float) if plain is float else (plain,)
        is_required = spec.default is MISSING and spec.default_factory is MISSING
        found.append(_Field(spec.name, hint, json_types, is_required))
    return found


def read(kind: type[R], keys: Mapping[str, Any]) -> R:
    """Make a record from parsed JSON. A value of the wrong type counts as missing."""
    found: dict[str, Any] = {}
    for name, hint, json_types, is_required in _fields_of(cast(Any, kind)):
        value = keys.get(name)
        if isinstance(value, json_types):
            found[name] = _nested(hint, value) if isinstance(value, dict) else value
        elif is_required:
            found[name] = None
    return kind(**found)


def _nested(hint: Any, keys: dict[str, Any]) -> Any:
    """Read a JSON object as a record, as a dictionary of records, or as it is."""
    if not get_args(hint):
        return read(hint, keys)
    value_hint = get_args(hint)[-1]
    if not is_dataclass(value_hint):
        return keys
    return {key: _nested(value_hint, one) for key, one in keys.items() if isinstance(one, dict)}


def misfits(kind: type, keys: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The keys whose values have the wrong type, each with the right one."""
    for spec in _fields_of(kind):
        value = keys.get(spec.name)
        if value is not None and not isinstance(value, spec.json_types):
            yield spec.name, spec.json_types[-1].__name__
