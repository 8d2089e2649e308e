"""What the gate reads in a kernel besides its mechanism: counts, types, and a lock's fences."""

import re

from atomicbench.machine_code.flow import Listing
from atomicbench.machine_code.instruction import Atomic
from atomicbench.machine_code.one_call import atomics_per_turn, lock_orders
from atomicbench.results.records import CallFacts
from atomicbench.units import ceil_div
from atomicbench.workload.elements import Element
from atomicbench.workload.operations import Operation
from atomicbench.workload.work import Shape

# Each as x86-64, AArch64 and a GPU spell it.
_SIGNED_COMPARISON = re.compile(
    r"^(j|cmov|set)n?[gl]e?[wlq]? |^(b\.?|cs.*, |ccmp.*, )(ge|gt|le|lt)\b|^(ld|st)?sm(ax|in)"
    r"|\b(ISETP\.[GL][ET]|V?IMNMX)(?!\S*\.U\d\d)|\.M(AX|IN)\.S\d\d"
)
_UNSIGNED_COMPARISON = re.compile(
    r"^(j|cmov|set)n?[abc]e?[wlq]? |^(b\.?|cs.*, |ccmp.*, )(hi|hs|lo|ls|cc|cs)\b|^(ld|st)?um(ax|in)"
    r"|\b(ISETP\.[GL][ET]|V?IMNMX)\S*\.U\d\d|\.M(AX|IN)(?!\.(S|B?F)\d\d)"
)
_SIGNED_ATOMIC = re.compile(r"\.S\d\d|^(ld|st)sm")
_FLOAT_ATOMIC = re.compile(r"\.B?F\d\d|^(ld|st)f")
_X86_SIZE = re.compile(r"(?:add|sub|and|or|inc|dec|xchg)([bwlq])$")
_X86_BYTES = {"b": 1, "w": 2, "l": 4, "q": 8}


def call_facts(listing: Listing, mechanism: str | None, shape: Shape) -> CallFacts:
    op, element = shape.op, shape.element
    atomics = atomics_per_turn(listing)
    if atomics and shape.undoes:  # then each turn of our loop makes two calls
        atomics = ceil_div(atomics, 2)
    fitting = unfitting = None
    if _is_min_or_max(op) and element.kind in ("int", "uint"):
        signed = sum(bool(_SIGNED_COMPARISON.search(i.text)) for i in listing.loop)
        unsigned = sum(bool(_UNSIGNED_COMPARISON.search(i.text)) for i in listing.loop)
        fitting, unfitting = (signed, unsigned) if element.kind == "int" else (unsigned, signed)
    repeats = mechanism == "native" and any(instruction.atomic for instruction in listing.retried)
    return CallFacts(
        atomics_per_call=atomics,
        repeats_atomic=repeats or None,
        type_mismatch=_type_mismatch(listing, mechanism, op, element),
        same_sign_comparisons=fitting,
        other_sign_comparisons=unfitting,
        lock_orders=lock_orders(listing) if mechanism == "lock" else None,
    )


def _is_min_or_max(op: Operation) -> bool:
    return op.name in ("min", "max")


def _type_mismatch(
    listing: Listing, mechanism: str | None, op: Operation, element: Element
) -> str | None:
    """Why its atomics cannot do this operation on this type, where their names show that."""
    atomics = [instruction.atomic for instruction in listing.loop if instruction.atomic]
    if mechanism == "native":
        atomics = [atomic for atomic in atomics if atomic.kind in op.natively]
    if not atomics or mechanism not in ("native", "rmw", "cas-loop"):
        return None
    sizes = [_bytes(atomic) for atomic in atomics]
    if all(size and size < element.size for size in sizes):
        return "is narrower than the slot"
    if mechanism != "native":
        return None
    if all(size and size > max(element.size, 4) for size in sizes) and not element.is_half:
        return "is wider than the slot"

    on_floats = {bool(_FLOAT_ATOMIC.search(atomic.name)) for atomic in atomics}
    is_integer = element.kind in ("int", "uint")
    if is_integer and on_floats == {True}:
        return "works on floats"
    if not is_integer and on_floats == {False} and {a.kind for a in atomics} == {"add"}:
        return "adds integers"
    if is_integer and _is_min_or_max(op) and all(atomic.kind != op.name for atomic in atomics):
        return f"is no {op.name}"
    if _is_min_or_max(op) and on_floats == {False}:
        return _sign_mismatch(atomics, element)
    return None


def _sign_mismatch(atomics: list[Atomic], element: Element) -> str | None:
    signed = {bool(_SIGNED_ATOMIC.search(atomic.name)) for atomic in atomics}
    if element.kind == "int" and True not in signed:
        return "compares as unsigned"
    if element.kind == "uint" and False not in signed:
        return "compares as signed"
    # A float's bits are in order as signed integers above zero, and as unsigned ones below it.
    if element.kind == "float" and len(signed) == 1:
        return "orders floats of one sign only"
    return None


def _bytes(atomic: Atomic) -> int | None:
    """How wide it is. AArch64 says so in its operands, which are not read."""
    if atomic.name.startswith(("ATOM", "RED")):
        return 8 if re.search(r"64|128|x[48]", atomic.name) else 4
    suffix = _X86_SIZE.search(atomic.name) if atomic.name.startswith(("lock", "xchg")) else None
    return _X86_BYTES[suffix[1]] if suffix else None
