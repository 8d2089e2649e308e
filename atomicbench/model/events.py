"""What a thread cannot do by itself. Its code stops at each of these, and waits for an answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from atomicbench.model.ptx_text import Source

WARP = 32
BLOCK, DEVICE = "block", "device"  # scopes. With one GPU and no host, system scope is device scope.
UNDEFINED = 0xCDCDCDCD_CDCDCDCD  # the bits of whatever nothing has set

Operands = tuple[int, ...]


class Fault(Exception):
    """The code did what no GPU allows, such as a misaligned access."""


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Event:
    opcode: str
    source: Source


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Access(Event):
    """Its operands are a generic address and then any values. It is answered with the old value."""

    size: int  # bytes
    space: str | None  # the only memory that the instruction can reach, if it names one
    scope: str | None  # None for a plain access, which PTX calls weak
    reads: bool
    # From the old value and the operands, the new value. A CAS that fails writes the old one back.
    write: Callable[..., int] | None
    acquires: bool = False
    releases: bool = False
    returns: bool = True  # a `red` reads but returns nothing, so no later fence acquires from it
    is_unused: bool = False  # nothing depends on its answer
    is_cas: bool = False
    is_exchange: bool = False  # what it writes does not depend on what it reads
    # For an integer atomic such as add, a name that all those have whose order makes no difference.
    commutes_as: str | None = None
    is_volatile: bool = False
    is_read_only: bool = False  # `ld.global.nc`, which need never see a write of the same launch
    # Each element of a vector, and each half of a pair, is an access. The first one has the size
    # of them all here, to which its address must be aligned.
    whole_size: int = 0
    is_vector: bool = False


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Fence(Event):
    scope: str
    acquires: bool
    releases: bool
    is_sequential: bool


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Meeting(Event):
    """Threads wait for each other, and each gets an answer from what all of them brought.

    In a warp the first operand is the mask of lanes. In a block it is the barrier's number.
    The second is the thread's value. A counted barrier has its count of threads as the third.
    """

    is_of_block: bool
    orders_memory: bool
    answer: Callable[[int, Mapping[int, Operands]], int]  # for a lane, from each lane's operands
    is_counted: bool = False
    waits: bool = True  # `bar.arrive` waits only for the rest of its warp


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class ActiveMask(Event):
    """It is answered with the lanes of the warp that have come to this instruction by now."""


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Stop(Event):
    """The thread ends here. With a reason, the kernel has failed."""

    reason: str = ""


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Unmodelled(Stop):
    """An instruction that the model lacks. The reason names it."""


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Endless(Stop):
    """The thread has come into a loop with no event, which it never leaves."""


def require_in_mask(thread: int, opcode: str, mask: int) -> None:
    if not mask >> thread % WARP & 1:
        raise Fault(f"lane {thread % WARP} runs {opcode} with the mask {mask:#x}, which lacks it")
