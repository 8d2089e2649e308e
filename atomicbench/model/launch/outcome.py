"""What a simulation found, as facts. The words are the command's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, NamedTuple

from numpy.typing import NDArray

from atomicbench.model.events import Event
from atomicbench.model.launch.description import Mismatch, Size


class FaultCode(StrEnum):
    DATA_RACE = auto()  # two sites, the earlier one first
    READ_ONLY_LOAD = auto()  # a write, and then an `ld.global.nc` of it, which may never see it
    MISSING_FENCE = (
        auto()
    )  # it changed a result. The sites are a write and the read that missed it.
    UNSET_SHARED_MEMORY = auto()  # the site reads it before any write, and that changes the result
    UNEXPECTED_RESULT = auto()  # it has a mismatch, and no site
    NEVER_ENDS = auto()  # where one thread waits, and another that waits elsewhere if there is one
    OUT_OF_BOUNDS = auto()  # the location is by the nearest array, if any is near
    ILLEGAL = auto()  # such as a misaligned access. `reason` says what.
    STOPPED = auto()  # by a failed assert or a trap. `reason` says which.


class NoteCode(StrEnum):
    DEPENDS_ON_SCHEDULE = auto()  # the location is the first element that does
    ROUNDING_DEPENDS_ON_SCHEDULE = auto()  # likewise, but only in the last digits of floats
    SAME_VALUE_STORES = auto()  # two stores of one value race
    UNORDERED_VOLATILE = auto()  # nothing orders two accesses, and a volatile one is no wait
    READ_DECIDES_ON_CAS = (
        auto()
    )  # a plain read races with an atomic, and a CAS follows only at times
    MIXED_SIZE_ATOMICS = auto()  # unordered atomics overlap in part, for which PTX promises nothing
    NEEDS_ALL_BLOCKS_AT_ONCE = auto()  # the site waits for a later block


class FixCode(StrEnum):
    ADD_FENCE = auto()  # of `scope`, between `after` and `before`
    ADD_BARRIER = auto()  # between `after` and `before`
    ADD_WARP_BARRIER = auto()  # likewise, in code that the other warps of the block skip
    WIDEN_SCOPE = auto()  # `after` is an atomic or a fence of block scope, and needs device scope
    USE_ATOMIC = auto()  # `after` is a plain access that must be atomic
    WAIT_ATOMICALLY = auto()  # `after` is the plain load of a wait, which is made only once
    USE_ORDINARY_LOAD = auto()  # `after` is the `ld.global.nc`
    SEPARATE = auto()  # nothing passes between the two threads: they need own places or launches


class LimitCode(StrEnum):
    INSTRUCTION = auto()  # the model lacks one that was reached. `reason` names it.
    THREADS = auto()
    MEMORY = auto()  # in bytes
    STEPS = auto()
    INSTRUCTIONS = auto()


class Site(NamedTuple):
    """One thread at one instruction. The event has the opcode, the source lines and the scope."""

    event: Event
    block: Size
    thread: Size


@dataclass(frozen=True)
class MemoryPlace:
    """A place in memory."""

    space: str  # "global", "shared" or "local"
    name: str  # of the array, or of the variable as PTX has it. Empty if it has none.
    array: int | None  # its number in `KernelLaunch.arrays`, if it is one of those
    offset: int  # in bytes, which may be outside it. The whole address if nothing is near.
    element_bytes: int  # an array's own, or else the size of the access
    size_bytes: int  # of the array or variable. 0 if nothing is near.

    @property
    def index(self) -> int:
        return self.offset // self.element_bytes


class Fix(NamedTuple):
    code: FixCode
    after: Event
    before: Event | None = None
    scope: str | None = None


class Schedule(NamedTuple):
    number: int  # from 0
    order: str  # "forward", "reverse", "stalling", "alternating" or "random"
    is_hostile: bool  # whether reads are as stale, and atomics as late, as PTX allows


@dataclass(frozen=True)
class LaunchFault:
    """One for each distinct fault, however many threads have it."""

    code: FaultCode
    schedule: Schedule  # the first that showed it
    launch: int = 0  # from 0
    sites: Sequence[Site] = ()
    location: MemoryPlace | None = None
    fixes: Sequence[Fix] = ()  # all are needed. There are none if we cannot tell.
    mismatch: Mismatch | None = None  # for MISSING_FENCE, `expected` may be a plain run's result
    reason: str = ""


@dataclass(frozen=True)
class LaunchNote:
    code: NoteCode
    sites: Sequence[Site] = ()
    location: MemoryPlace | None = None


@dataclass(frozen=True)
class ReachedLimit:
    """Why the simulation stopped short."""

    code: LimitCode
    allowed: int = 0
    needed: int | None = None  # if that is known, or can be told from the first blocks
    site: Site | None = None
    reason: str = ""


@dataclass(frozen=True)
class Simulation:
    faults: Sequence[LaunchFault]
    notes: Sequence[LaunchNote]
    limit: ReachedLimit | None
    arrays: Sequence[NDArray[Any]]  # as the plainest run left them, even if it stopped early
    variables: Mapping[str, bytes]  # the `__device__` ones, likewise, by their names in PTX
    schedules: Sequence[Schedule]  # those that were run
    steps: int  # in all of them together
    is_determinate: bool = False  # whether the first has proved that every schedule does the same

    @property
    def status(self) -> str:
        if self.faults:
            return "wrong"
        return "unknown" if self.limit else "ok"
