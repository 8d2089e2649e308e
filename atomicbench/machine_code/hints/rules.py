"""The one table of hint rules, for a sweep, `inspect`, `scan` and the toolchains page.

A fix keeps the code's results. Where the code does not show that, there is no hint.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from atomicbench.machine_code.classifier.cas_loop import MIN_OR_MAX
from atomicbench.machine_code.hints import fixes
from atomicbench.machine_code.hints.compiled import (
    CUDA,
    NUMBA,
    TRITON,
    CompiledAtomic,
)
from atomicbench.machine_code.sass import capability
from atomicbench.results.hints import Hint

_ADDS = {"add", "sub", "inc", "dec"}
_EXTREMES = {"min", "max", MIN_OR_MAX}
_SWAPS = {"exchange", "cas"}
_ON_INTEGERS = _ADDS | _EXTREMES | _SWAPS | {"and", "or", "xor"}
_WRAPS = {"inc-wrap", "dec-wrap"}
# The operations that a GPU does with no loop, by memory and element. Min and max on floats are
# the integer ones, on the bits.
_NATIVE_ON_GPU = {
    ("global", "int32"): _ON_INTEGERS,
    ("global", "uint32"): _ON_INTEGERS | _WRAPS,
    ("global", "int64"): _ON_INTEGERS,
    ("global", "uint64"): _ON_INTEGERS,
    ("global", "float32"): _ADDS | _EXTREMES | _SWAPS,
    ("global", "float64"): _ADDS | _EXTREMES | _SWAPS,
    ("global", "float16x2"): _ADDS,
    ("global", "bfloat16x2"): _ADDS,  # from sm_90 on
    ("shared", "int32"): _ON_INTEGERS,
    ("shared", "uint32"): _ON_INTEGERS | _WRAPS,
    ("shared", "int64"): _SWAPS,
    ("shared", "uint64"): _SWAPS,
    ("shared", "float32"): _EXTREMES | _SWAPS,
    ("shared", "float64"): _SWAPS,
}


def _native_exists(atomic: CompiledAtomic) -> bool:
    if atomic.mechanism != "cas-loop":
        return False
    if atomic.on_host:
        # A processor that loops on a store-conditional may have nothing better.
        has_cas = re.search("cas|cmpxchg", atomic.instruction or "")
        is_integer = "int" in (atomic.element or "")
        return bool(has_cas) and is_integer and atomic.op in _ADDS | {"exchange"}
    if _is_ordered_on_gpu(atomic):
        return False
    if atomic.element == "bfloat16x2" and capability(atomic.arch) < 90:
        return False
    return atomic.op in _NATIVE_ON_GPU.get((atomic.memory or "global", str(atomic.element)), ())


def _is_ordered_on_gpu(atomic: CompiledAtomic) -> bool:
    """The calls that we suggest on a GPU are relaxed, so they cannot replace such an atomic."""
    return atomic.has_fences or atomic.asked_order not in (None, "relaxed")


def _strong_order(atomic: CompiledAtomic) -> bool:
    is_update = atomic.mechanism in ("native", "cas-loop") and atomic.op not in ("load", "store")
    is_needed = atomic.may_order_other_data or atomic.asked_order not in (None, "relaxed")
    return is_update and atomic.has_fences and not is_needed


def _block_scope(atomic: CompiledAtomic) -> bool:
    return atomic.scope == "block" and atomic.memory == "global" and atomic.asked_scope != "block"


def _wide_scope(atomic: CompiledAtomic) -> bool:
    """Only where nobody chose the scope, since no code shows who else can reach the memory."""
    if not atomic.has_system_scope or atomic.memory == "shared" or atomic.asked_scope:
        return False
    if atomic.has_numbas_own_scope:
        return not atomic.has_fences and atomic.mechanism in ("native", "cas-loop")
    # With no arguments, libcu++ gives a generic atomic that is seq_cst at system scope.
    is_generic = (atomic.instruction or "").startswith("ATOM.")
    has_every_default = is_generic and "MEMBAR.SC.SYS" in (atomic.fences or "")
    return atomic.language == CUDA and has_every_default and _strong_order(atomic)


def _pack_halves(atomic: CompiledAtomic) -> bool:
    is_half_add = atomic.element in ("float16", "bfloat16") and atomic.op in _ADDS
    if not is_half_add or atomic.mechanism != "cas-loop" or atomic.memory == "shared":
        return False
    # CUDA's add on a pair is relaxed, and has device scope.
    return atomic.language != CUDA or not (_is_ordered_on_gpu(atomic) or atomic.has_system_scope)


def _narrow_add(atomic: CompiledAtomic) -> bool:
    is_narrow = atomic.element in ("int8", "uint8", "int16", "uint16")
    return (
        is_narrow and atomic.op in _ADDS and atomic.mechanism == "cas-loop" and not atomic.on_host
    )


def _case(atomic: CompiledAtomic) -> str:
    """The options of a sweep of this atomic's element and operation, or of the nearest one."""
    op = "min,max" if atomic.is_min_or_max else atomic.op or "add"
    element = atomic.element or "int32"
    if op.endswith("-wrap"):
        element = "uint32"
    elif "float16" in element:  # libcu++ has no arithmetic on halves
        element = "float32"
    return f"--types {element} --ops {op}"


def _to_time(options: str, remark: str = "") -> str:
    return f"To time both, run `atomicbench --device cuda {options}`{remark}."


def _sweep_loop(atomic: CompiledAtomic) -> str:
    if atomic.is_float and atomic.is_min_or_max:
        looping = "numba" if atomic.language == NUMBA else "cupy"
        memory = " --memory shared" if atomic.memory == "shared" else ""
        options = f"{_case(atomic)} --backends {looping},numba-native{memory}"
        return _to_time(options, ", in which `numba-native` has the integer atomics alone")
    if atomic.is_float and atomic.op in _ADDS:
        options = f"--types {atomic.element} --ops sub --backends numba,numba-native"
        return _to_time(options, ", in which Numba's sub is such a loop")
    op = "min,max" if atomic.is_min_or_max else atomic.op
    options = f"--types {atomic.element} --ops {op} --backends loop.cuh,cupy"
    return _to_time(options, ", with your loop in the file that `atomicbench init loop.cuh` writes")


def _sweep_orders(atomic: CompiledAtomic) -> str:
    backend = "triton" if atomic.language == TRITON else "libcu++"
    order = "seq_cst" if "MEMBAR.SC" in (atomic.fences or "") else "acq_rel"
    return _to_time(f"{_case(atomic)} --backends {backend} --order relaxed,{order}")


def _sweep_scopes(atomic: CompiledAtomic) -> str:
    other = "block" if atomic.scope == "block" else "system"
    return _to_time(f"{_case(atomic)} --backends libcu++ --scope device,{other}")


def _sweep_pairs(atomic: CompiledAtomic) -> str:
    return _to_time(f"--types {atomic.element},{atomic.element}x2 --ops add --backends cupy")


def _sweep_widths(atomic: CompiledAtomic) -> str:
    return _to_time(f"--types {atomic.element},int32 --ops add --backends cupy")


@dataclass(frozen=True)
class Rule:
    name: str
    applies: Callable[[CompiledAtomic], bool]
    fix: Callable[[CompiledAtomic], fixes.Remedy | None]  # None where the language has no fix
    sweep: Callable[[CompiledAtomic], str]


# Reports list hints in this order, so the one that can mean a wrong result is first.
RULES = (
    Rule("block-scope", _block_scope, fixes.block_scope, _sweep_scopes),
    Rule("native-exists", _native_exists, fixes.native_exists, _sweep_loop),
    Rule("pack-halves", _pack_halves, fixes.pack_halves, _sweep_pairs),
    Rule("narrow-add", _narrow_add, fixes.narrow_add, _sweep_widths),
    Rule("strong-order", _strong_order, fixes.strong_order, _sweep_orders),
    Rule("wide-scope", _wide_scope, fixes.wide_scope, _sweep_scopes),
)
RULE_NAMES = tuple(rule.name for rule in RULES)


def hints_for(atomic: CompiledAtomic, with_sweep: bool = False) -> list[Hint]:
    """`with_sweep` gives each hint a command that would measure it."""
    return [
        Hint(rule.name, fix.text, fix.code, rule.sweep(atomic) if with_sweep else None)
        for rule in RULES
        if rule.applies(atomic) and (fix := rule.fix(atomic))
    ]
