"""What a device offers to the measuring code. It allocates, launches and times."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from atomicbench.results.records import DeviceFacts
from atomicbench.workload.work import CopySplit, Launch, Shape, Work

MAX_LAUNCH_OPS = 1 << 31  # GPU loops count in 32 bits; a longer pass is cut into slices


@dataclass(frozen=True)
class Pace:
    """How long samples should be on a device."""

    shortest_s: float  # whole passes are repeated to last this long
    longest_s: float  # a longer pass is cut into slices
    min_launches: int
    pairs: int = 1  # samples of each backend in a visit, where the budget has room for them
    gap_s: float = 0  # from one of a case's visits to the next, at least


class Timing(NamedTuple):
    seconds: float
    doubt: str = ""  # why the sample should be taken again
    clocks_mhz: tuple[int, int] | None = None  # a GPU's cores and memory, as it ended


class Counts(NamedTuple):
    operations: int
    changed: int


class Race(NamedTuple):
    """How threads are made to collide on one slot."""

    threads: int
    turns: int  # calls by each thread
    wanted: int  # races with collisions that it takes to call a backend atomic


class LaunchLimits(NamedTuple):
    """The sizes of launch that suit some work."""

    fill: int  # operations that give every thread something to do
    most: int
    rivals: int | None  # threads that run at once, where that is bounded
    unfilled: str  # what to say of a launch under `fill`, with a place for the {cause}


class Device(Hashable, Protocol):
    kind: str
    arch: str
    pace: Pace
    code_copies: int  # how many places a kernel takes turns to run from
    caches_without_atomics: Sequence[str]
    default_n: int
    default_budget_s: float
    clock: Callable[[], float]  # the host's, for budgets and timeouts

    def describe(self) -> DeviceFacts: ...

    def warm_up(self) -> None:
        """Launch something, which proves that the device works."""

    def caches(self) -> dict[str, int]:
        """Bytes in each level, nearest first."""

    def free_bytes(self) -> int: ...

    def load(self, kernel: Any) -> Any:
        """A toolchain's kernel, made ready for `run`."""

    def room_for(self, kernel: Any, work: Work) -> int | None:
        """The blocks of it that run at once, if its registers or its memory make that fewer."""

    def launch_limits(self, work: Work) -> LaunchLimits: ...

    def split(self, work: Work, size: int) -> CopySplit: ...

    def run(self, kernel: Any, work: Work, launches: Sequence[Launch]) -> Timing:
        """Reset the slots and the counts, then time the launches together."""

    def slots(self) -> NDArray[Any]:
        """The bit patterns that the last `run` left, a row for each copy of the array."""

    def counts(self) -> Counts:
        """What the last `run` of a counting kernel found."""

    def race(self) -> Race | None:
        """None if threads cannot run at once."""

    def forces_retries(self) -> bool:
        """Whether a race now defeats one call's CAS several times."""

    def record(
        self, kernel: Any, slots: NDArray[Any], tape: NDArray[Any], shape: Shape, loads: bool
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Play a tape of shape (races, threads, turns, 4), and return the slots and the tape."""

    def blocks(self, work: Work, size: int) -> int | None:
        """The grid of a launch, where there is one."""

    def move(self) -> None:
        """Put the slots and the threads somewhere else, where their place is known to matter."""

    def pause(self, seconds: float) -> None: ...

    def watch(self) -> Callable[[], list[str]]:
        """Start looking for disturbances. The function that is returned names them."""

    def rest(self) -> None:
        """Stop using processor time until the next `run`."""
