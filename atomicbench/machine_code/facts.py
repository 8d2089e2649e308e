"""Facts about the atomics in a timed kernel's main loop. What the code cannot show is None."""

import hashlib
from collections import Counter
from collections.abc import Iterable

from atomicbench.machine_code.flow import Atomic, Instruction, Listing
from atomicbench.results.records import CodeFacts
from atomicbench.workload.operations import Operation
from atomicbench.workload.work import Shape

_SWAPS = {"cas", "reserved"}  # the kinds of atomic that can fail, and are then tried again


def facts_of(
    listing: Listing,
    op: Operation,
    baseline: Listing | None = None,
    indexed: bool = False,
    restarts: bool = False,
) -> CodeFacts:
    """What the loop does for `op`, and whether the rest of it is the same as in `baseline`.

    `indexed` says that our loop loads each slot's index from an array, and `restarts` that it
    stores a slot's starting value again from time to time.
    """
    own_stores = 1 if restarts or op.operands.walks_bits else 0
    atomics = [instruction.atomic for instruction in listing.loop if instruction.atomic]
    accesses = [] if atomics else _accesses(listing, op, indexed)
    atomics += accesses
    return CodeFacts(
        instruction=joined(atomic.name for atomic in atomics),
        mechanism=_mechanism(listing, op, accesses, own_stores),
        scope=joined(atomic.scope for atomic in atomics),
        fences=joined(instruction.fence for instruction in listing.loop),
        atomics=len(atomics),
        early_exit=listing.exits_early,
        registers=listing.registers,
        loop_length=len(listing.loop),
        code_digest=_digest(listing),
        same_loop=_opcodes(listing) == _opcodes(baseline) if baseline else None,
    )


def may_take_a_lock(listing: Listing, shape: Shape) -> bool:
    """Whether the code takes a lock, or is of a form that could hide one."""
    return facts_of(listing, shape.op, restarts=shape.restarts_ramp).mechanism in ("lock", None)


def joined(names: Iterable[str | None]) -> str | None:
    """The distinct names, in order, with a plus sign between them. None if there is no name."""
    return " + ".join(dict.fromkeys(filter(None, names))) or None


def _accesses(listing: Listing, op: Operation, indexed: bool) -> list[Atomic]:
    """The loads or stores that could be the operation, if that is a load or a store."""
    found = [i.access for i in listing.loop if i.access and i.access.kind in op.natively]
    on_host = not any(access.scope for access in found)
    if indexed and op.only_reads and on_host:  # there, the index's load looks like the slot's
        return found[1:]
    return found


def _kinds(instructions: Iterable[Instruction]) -> set[str]:
    return {instruction.atomic.kind for instruction in instructions if instruction.atomic}


def _mechanism(
    listing: Listing, op: Operation, accesses: list[Atomic], own_stores: int
) -> str | None:
    kinds = _kinds(listing.loop)
    if _is_lock(listing, own_stores):
        return "lock"
    if _kinds(listing.retried) & _SWAPS:
        return "cas-loop"
    if kinds & {*op.natively}:
        return "native"
    if any(instruction.calls_out for instruction in listing.loop) or len(accesses) > 1:
        return None
    if accesses:
        return "native"
    if op.is_one_way and kinds and (op.only_reads or "exchange" in kinds):
        return "rmw"
    return "other" if kinds else "not-atomic"


def _is_lock(listing: Listing, own_stores: int) -> bool:
    """Whether the loop waits, and then changes the slot by a store or by another kind of atomic.

    `own_stores` is the number of stores that belong to our loop, and not to the backend.
    """
    loop, kinds, retried = listing.loop, _kinds(listing.loop), _kinds(listing.retried)
    if any(instruction.locks for instruction in loop):
        return True
    if not (kinds and listing.retried):
        return False
    if sum(instruction.stores for instruction in loop) <= own_stores:
        return "exchange" in retried and bool(kinds - retried)
    # A CAS loop may store too, to hand back the value that it found. But it releases nothing.
    return bool(kinds - _SWAPS) or any(instruction.stores_constant for instruction in loop)


def has_block_scope_on_global(listing: Listing) -> bool:
    """Whether a kernel whose slots are in global memory has an atomic of block scope there.

    ATOMS works on shared memory, where block scope is right.
    """
    atomics = filter(None, (i.atomic or i.access for i in listing.loop))
    return any(a.scope == "block" and not a.name.startswith("ATOMS") for a in atomics)


def surely_has_block_scope_on_global(listing: Listing, op: Operation) -> bool:
    """Whether that block scope is on the slot, whatever path a call takes.

    Beside a wider atomic it may be harmless: a first guess for a CAS, or a generic atomic on a
    path that only a pointer to shared memory takes. ATOMG and REDG are never on such a path.
    """
    if facts_of(listing, op).scope == "block":
        return has_block_scope_on_global(listing)
    atomics = filter(None, (instruction.atomic for instruction in listing.loop))
    return any(a.scope == "block" and a.name.startswith(("ATOMG", "REDG")) for a in atomics)


def can_have_order(listing: Listing, op: Operation, order: str) -> bool:
    """Whether the loop has the kinds of instruction that `order` needs, wherever they stand."""
    provided: set[str] = set()
    for instruction in listing.loop:
        access = instruction.access
        is_unrelated = op.is_one_way and access and access.kind not in op.natively
        if not is_unrelated:
            provided.update(instruction.orders)
    needed = {"relaxed": set(), "acq_rel": {"acquire", "release"}}.get(order, {order})
    return needed <= provided


def _digest(listing: Listing) -> str | None:
    """Equal for identical kernels. None if the instructions are not all that decides the result."""
    live = [listing.instructions[at] for at in sorted(listing.reached([0], "calls", "fallback"))]
    if any(instruction.uses_data or instruction.calls_out for instruction in live):
        return None
    return digest_of(instruction.text for instruction in live)


def digest_of(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]


def _opcodes(listing: Listing) -> Counter[str]:
    return Counter(instruction.opcode for instruction in listing.loop if not instruction.atomic)
