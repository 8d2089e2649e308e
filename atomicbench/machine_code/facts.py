"""Facts about the atomics in a timed kernel's main loop. What the code cannot show is None."""

import hashlib
from collections import Counter
from collections.abc import Iterable

from atomicbench.machine_code.flow import Listing
from atomicbench.machine_code.instruction import Atomic, Instruction
from atomicbench.results.records import CodeFacts
from atomicbench.workload.operations import Operation
from atomicbench.workload.work import Shape


def facts_of(
    listing: Listing,
    op: Operation,
    baseline: Listing | None = None,
    indexed: bool = False,
) -> CodeFacts:
    """What the loop does for `op`, and whether the rest of it is the same as in `baseline`.

    `indexed` says that our loop loads each slot's index from an array.
    """
    atomics = [instruction.atomic for instruction in listing.loop if instruction.atomic]
    accesses = [] if atomics else _accesses(listing, op, indexed)
    atomics += accesses
    return CodeFacts(
        instruction=joined(atomic.name for atomic in atomics),
        mechanism=_mechanism(listing, op, accesses),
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
    return facts_of(listing, shape.op, indexed=shape.indexed).mechanism in ("lock", None)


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


def _mechanism(listing: Listing, op: Operation, accesses: list[Atomic]) -> str | None:
    """That of the whole call: the worst of its atomics', or else whether they can do `op`."""
    mechanisms = {construct.mechanism for construct in listing.constructs}
    if "lock" in mechanisms:
        return "lock"
    if None in mechanisms or listing.call.polls:
        return None
    if "cas-loop" in mechanisms:
        return "cas-loop"
    kinds = {instruction.atomic.kind for instruction in listing.loop if instruction.atomic}
    if kinds & {*op.natively}:
        return "native"
    if _calls_out(listing.loop) or len(accesses) > 1:
        return None
    if accesses:
        return "native"
    if op.is_one_way and kinds and (op.only_reads or "exchange" in kinds):
        return "rmw"
    return "other" if kinds else "not-atomic"


def why_unknown(listing: Listing) -> str:
    """The cause of a mechanism of None."""
    for construct in listing.constructs:
        if construct.mechanism is None and construct.note:
            return construct.note
    if listing.call.polls:
        return "it waits for another thread, but not as a lock of a known form does"
    if _calls_out(listing.loop):
        return "it calls code that was not read"
    return "it has several loads or stores"


def _calls_out(instructions: Iterable[Instruction]) -> bool:
    return any(instruction.callee is not None for instruction in instructions)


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
    live = listing.instructions
    if _calls_out(live) or any(instruction.uses_data for instruction in live):
        return None
    return digest_of(instruction.text for instruction in live)


def digest_of(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]


def _opcodes(listing: Listing) -> Counter[str]:
    return Counter(instruction.family for instruction in listing.loop if not instruction.atomic)
