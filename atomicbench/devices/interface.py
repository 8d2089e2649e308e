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
    min_launches: int  # in a sample
    pairs: int = 1  # samples of each backend in a visit, where the budget has room for them
    gap_s: float = 0  # from one of a case's visits to the next, at least


class Timing(NamedTuple):
    """How long one sample took."""

    seconds: float
    doubt: str = ""  # why the sample should be taken again
    clocks_mhz: tuple[int, int] | None = None  # a GPU's cores and memory, as it ended


class Counts(NamedTuple):
    """What a counting kernel found."""

    operations: int
    changed: int  # operations that changed their slot


class ContestSize(NamedTuple):
    """How threads are made to collide on one slot."""

    threads: int
    turns: int  # calls by each thread
    wanted: int  # contests with collisions that it takes to call a backend atomic


class LaunchLimits(NamedTuple):
    """How small and how large a launch of some work should be, in operations."""

    fill: int  # operations that give every thread something to do
    most: int  # that one launch can take
    rivals: int | None  # threads that run at once, where that is bounded
    unfilled: str  # what to say of a launch under `fill`, with a place for the {cause}


class Device(Hashable, Protocol):
    """Somewhere that kernels run. It knows nothing of what makes a result right or a time fair."""

    kind: str
    waited_for_retries_s: float  # by the checks, in all cases together, for `forces_retries`
    arch: str
    pace: Pace
    code_copies: int  # loaded copies of a kernel that visits use in turn, since addresses matter
    paddings: int  # versions of a timed loop, with 0, 1, 2, ... idle instructions in each turn
    caches_without_atomics: Sequence[str]  # the levels that an atomic passes by
    default_n: int
    default_budget_s: float
    clock: Callable[[], float]  # the host's, for budgets and timeouts

    def describe(self) -> DeviceFacts:
        """What a saved run records of the device."""

    def warm_up(self) -> None:
        """Launch something, which proves that the device works."""

    def caches(self) -> dict[str, int]:
        """The size in bytes of each cache level, by name, nearest first."""

    def free_bytes(self) -> int:
        """The memory that is left for slots."""

    def load(self, kernel: Any) -> Any:
        """Make a toolchain's kernel ready for `run` or `record`. Raises `Failure` if refused."""

    def load_timed(self, kernel: Any) -> Sequence[Any]:
        """Like `load`, for a timed loop. It gives the loop with each padding, from none upwards."""

    def room_for(self, kernel: Any, work: Work) -> int | None:
        """How many blocks of this kernel run at once, or None if it is the usual number.

        A kernel that needs many registers, or much shared memory, leaves room for fewer.
        """

    def launch_limits(self, work: Work) -> LaunchLimits:
        """The sizes of launch that this device can take and fill."""

    def split(self, work: Work, size: int) -> CopySplit:
        """How a launch of `size` operations is shared among the copies of the array."""

    def run(self, kernel: Any, work: Work, launches: Sequence[Launch]) -> Timing:
        """Reset the slots and the counts, then time the launches together."""

    def slots(self) -> NDArray[Any]:
        """The bit patterns that the last `run` left, a row for each copy of the array."""

    def counts(self) -> Counts:
        """What the last `run` of a counting kernel found."""

    def contest_size(self) -> ContestSize | None:
        """The size of contest that finds collisions here, or None if threads cannot run at once."""

    def forces_retries(self) -> bool:
        """Whether a contest can, at present, make one call's CAS fail several times in a row."""

    def record(
        self, kernel: Any, slots: NDArray[Any], tape: NDArray[Any], shape: Shape, loads: bool
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Make the calls on a tape. Returns the final slots, and the tape with what they returned.

        The tape has the shape (contests, threads, turns, 4); toolchains/interface.py names its four
        words. With `loads`, each call expects what it has just read from its slot.
        """

    def blocks(self, work: Work, size: int) -> int | None:
        """The number of blocks in a launch of `size` operations, or None on the CPU."""

    def move(self) -> None:
        """Put the slots and the threads somewhere else, where their place is known to matter."""

    def pause(self, seconds: float) -> None:
        """Leave the device idle for this long."""

    def watch(self) -> Callable[[], list[str]]:
        """Start looking for disturbances. The function that is returned names them."""

    def rest(self) -> None:
        """Stop using processor time until the next `run`."""
