"""What a device offers to the measuring code. No backend times or checks anything."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from atomicbench.listing.analysis import Listing
from atomicbench.sweep.backends import Backend
from atomicbench.workload.tables import Element, Operation
from atomicbench.workload.work import Launch, Spread, Work

TIMED, LEDGER = "atomicbench_timed", "atomicbench_ledger"  # the names of the two kernels
MAX_LAUNCH_OPS = 1 << 31  # GPU loops count in 32 bits; a longer pass is cut into slices


@dataclass(frozen=True)
class Shape:
    """All that a kernel is compiled for. Sizes, strides and operands are run-time values."""

    element: Element
    op: Operation
    indexed: bool = False
    shared: bool = False
    used: bool = False


@dataclass(frozen=True)
class Pace:
    """How long samples should be on a device."""

    shortest_s: float  # whole passes are repeated to last this long
    longest_s: float  # a longer pass is cut into slices
    min_launches: int


class Timing(NamedTuple):
    seconds: float
    doubt: str = ""  # why the sample should be taken again


class Ledger(NamedTuple):
    bits_sum: int
    operations: int
    changed: int


class Room(NamedTuple):
    """The sizes of launch that suit some work."""

    fill: int  # operations that give every thread something to do
    most: int
    rivals: int | None  # threads that run at once, where that is bounded
    unfilled: str  # what to say of a launch under `fill`, with a place for the {cause}


class Reader(Protocol):
    """Compiles kernels and reads them, which takes no hardware."""

    def compilers(self, backends: Sequence[Backend]) -> dict[str, str]:
        """What builds each backend. Raises `UsageError` if that is missing."""

    def code(self, backend: Backend, shape: Shape) -> Any:
        """The timed kernel's code, in the form that `listings` takes."""

    def listings(self, codes: Sequence[Any]) -> list[Listing]:
        """Raises `UsageError` if there is no disassembler."""


class Device(Reader, Protocol):
    kind: str
    pace: Pace
    default_n: int
    default_budget_s: float

    def describe(self) -> dict[str, Any]:
        """The hardware, for a run's context."""

    def caches(self) -> dict[str, int]:
        """Bytes in each level, nearest first."""

    def free_bytes(self) -> int: ...

    def start_compiling(self, backend: Backend, shape: Shape) -> None:
        """`kernel` will be called for this before anything is timed."""

    def kernel(self, backend: Backend, shape: Shape, with_ledger: bool) -> Any:
        """Compile on first use. The result is for `run`."""

    def room(self, work: Work) -> Room: ...

    def spread(self, work: Work, size: int) -> Spread: ...

    def run(self, kernel: Any, work: Work, launches: Sequence[Launch]) -> Timing:
        """Reset the slots and the ledger, then time the launches together."""

    def slots(self) -> NDArray[Any]:
        """The bit patterns that the last `run` left, a row for each copy of the array."""

    def ledger(self) -> Ledger:
        """What the last `run` of a ledger kernel counted."""

    def contended(self, work: Work) -> tuple[Work, Launch, int] | None:
        """Work like `work` in which threads collide, a launch of it, and the tries needed."""

    def launch_facts(self, work: Work, size: int) -> dict[str, Any]:
        """What a result should record about launches of this size."""

    def watch(self) -> Callable[[], list[str]]:
        """Start looking for disturbances. The function that is returned names them."""

    def rest(self) -> None:
        """Stop using processor time until the next `run`."""
