"""What a kernel's loop says of its atomics. What the instructions alone cannot show is None."""

import hashlib
from collections import Counter
from collections.abc import Iterable

from atomicbench.listing.flow import Atomic, Listing
from atomicbench.results.records import CodeFacts
from atomicbench.workload.operations import Operation


def facts_of(
    listing: Listing, op: Operation, baseline: Listing | None = None, indexed: bool = False
) -> CodeFacts:
    atomics = [instruction.atomic for instruction in listing.loop if instruction.atomic]
    accesses = [] if atomics else _accesses(listing, op, indexed)
    atomics += accesses
    return CodeFacts(
        instruction=_joined(atomic.name for atomic in atomics),
        mechanism=_mechanism(listing, op, accesses),
        scope=_joined(atomic.scope for atomic in atomics),
        fences=_joined(instruction.fence for instruction in listing.loop),
        atomics=len(atomics),
        early_exit=listing.exits_early,
        registers=listing.registers,
        loop_length=len(listing.loop),
        code_digest=_digest(listing),
        same_loop=_opcodes(listing) == _opcodes(baseline) if baseline else None,
    )


def _joined(names: Iterable[str | None]) -> str | None:
    return " + ".join(dict.fromkeys(filter(None, names))) or None


def _accesses(listing: Listing, op: Operation, indexed: bool) -> list[Atomic]:
    """Those that do a load or a store. On the host, the load of an index looks the same."""
    found = [i.access for i in listing.loop if i.access and i.access.kind in op.natively]
    return found[indexed and op.only_reads and not any(access.scope for access in found) :]


def _mechanism(listing: Listing, op: Operation, accesses: list[Atomic]) -> str | None:
    kinds, retried = (
        {instruction.atomic.kind for instruction in part if instruction.atomic}
        for part in (listing.loop, listing.retried)
    )
    if _is_lock(listing, kinds, retried, own_stores=op.operands.walks_bits):
        return "lock"
    if retried & {"cas", "reserved"}:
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


def _is_lock(listing: Listing, kinds: set[str], retried: set[str], own_stores: int) -> bool:
    """It waits, and then changes the slot with a plain store, or with an atomic of another kind."""
    loop, swaps = listing.loop, {"cas", "reserved"}
    if any(instruction.locks for instruction in loop):
        return True
    if not (kinds and listing.retried):
        return False
    if sum(instruction.stores for instruction in loop) <= own_stores:
        return "exchange" in retried and bool(kinds - retried)
    # A CAS loop can store through a pointer too: it hands back what it found. It releases nothing.
    return bool(kinds - swaps) or any(instruction.stores_constant for instruction in loop)


def has_block_scope_on_global(listing: Listing) -> bool:
    """For a kernel whose slots are in global memory. ATOMS is on a block's own."""
    atomics = filter(None, (i.atomic or i.access for i in listing.loop))
    return any(a.scope == "block" and not a.name.startswith("ATOMS") for a in atomics)


def can_have_order(listing: Listing, op: Operation, order: str) -> bool:
    """Whether the loop has instructions of the kinds that it takes. Their places are not read."""
    own = (
        i
        for i in listing.loop
        if not (op.is_one_way and i.access and i.access.kind not in op.natively)
    )
    needed = {"relaxed": set(), "acq_rel": {"acquire", "release"}}.get(order, {order})
    return needed <= {given for instruction in own for given in instruction.orders}


def _digest(listing: Listing) -> str | None:
    live = [listing.instructions[at] for at in sorted(listing.reached([0], "calls", "fallback"))]
    if any(instruction.uses_data or instruction.calls_out for instruction in live):
        return None
    return digest_of(instruction.text for instruction in live)


def digest_of(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]


def _opcodes(listing: Listing) -> Counter[str]:
    return Counter(instruction.opcode for instruction in listing.loop if not instruction.atomic)
