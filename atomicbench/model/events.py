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
    # From the old value and the operands, the new value. A CAS that fails gives None.
    write: Callable[..., int | None] | None
    acquires: bool = False
    releases: bool = False
    returns: bool = True  # a `red` reads but returns nothing, so no later fence acquires from it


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
    """

    is_of_block: bool
    orders_memory: bool
    answer: Callable[[int, Mapping[int, Operands]], int]  # for a lane, from each lane's operands


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class ActiveMask(Event):
    """It is answered with the lanes of the warp that have come to this instruction by now."""


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Stop(Event):
    """The thread ends here. With a reason, the kernel has failed."""

    reason: str = ""


def require_in_mask(thread: int, opcode: str, mask: int) -> None:
    if not mask >> thread % WARP & 1:
        raise Fault(f"lane {thread % WARP} runs {opcode} with the mask {mask:#x}, which lacks it")
