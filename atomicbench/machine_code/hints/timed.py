"""What the hint rules may know about a backend's function, from our timed loop around it."""

from atomicbench.machine_code.flow import Listing
from atomicbench.machine_code.hints.compiled import CUDA, TRITON, CompiledAtomic
from atomicbench.machine_code.one_call import writes_only_its_slot
from atomicbench.results.records import CodeFacts
from atomicbench.workload.work import Shape

_FLOAT_SUMS = ("FADD", "FFMA", "DADD", "DFMA", "HADD2", "HFMA2")
_NOT_TO_NEAREST = {"RM", "RP", "RZ", "SAT"}


def compiled_atomic(
    language: str, arch: str, shape: Shape, listing: Listing, facts: CodeFacts
) -> CompiledAtomic:
    """The function's name tells its operation, but neither its rounding nor what a NaN does."""
    sums = (instruction for instruction in listing.retried if instruction.stem in _FLOAT_SUMS)
    rounds_its_own_way = any(_NOT_TO_NEAREST & {*instruction.modifiers} for instruction in sums)
    extremes = {construct.update and construct.update.extreme for construct in listing.constructs}
    extreme = extremes.pop() if len(extremes) == 1 else None
    return CompiledAtomic(
        language=language,
        arch=arch,
        op=None if rounds_its_own_way else shape.op.name,
        element=shape.element.name,
        memory="shared" if shape.shared else "global",
        instruction=facts.instruction,
        mechanism=facts.mechanism,
        scope=facts.scope,
        fences=facts.fences,
        extreme=extreme if extreme and extreme.op == shape.op.name else None,
        may_order_other_data=not (
            _has_default_order(language, facts) and writes_only_its_slot(listing)
        ),
        is_ordered_itself=any(i.orders for i in listing.loop if i.atomic),
        asked_order=shape.order,
        asked_scope=shape.scope,
    )


def _has_default_order(language: str, facts: CodeFacts) -> bool:
    """Any other fence was put there for the function's callers, whose code we do not see."""
    fences = facts.fences or ""
    if language == TRITON:  # acq_rel
        return "MEMBAR" in fences and "CCTL" in fences
    is_from_libcudacxx = language == CUDA and (facts.instruction or "").startswith("ATOM.")
    return is_from_libcudacxx and "MEMBAR.SC" in fences
