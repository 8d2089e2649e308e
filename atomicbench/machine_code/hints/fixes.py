"""The fix of each hint. None states a speed-up, since reading code measures nothing."""

from typing import NamedTuple

from atomicbench.machine_code.hints import float_extremes
from atomicbench.machine_code.hints.compiled import (
    CUDA,
    HOST_CXX,
    MLIR,
    NUMBA,
    TRITON,
    CompiledAtomic,
)
from atomicbench.machine_code.sass import capability

# The operations that are an add, each with its operand.
_ADDED = {"add": "value", "sub": "-value", "inc": "1", "dec": "-1"}
# What each language calls the other operations.
_NAMES = {
    "min": {CUDA: "Min", NUMBA: "min", TRITON: "min"},
    "max": {CUDA: "Max", NUMBA: "max", TRITON: "max"},
    "exchange": {CUDA: "Exch", NUMBA: "exch", TRITON: "xchg"},
    "cas": {CUDA: "CAS", NUMBA: "cas", TRITON: "cas"},
    "inc-wrap": {CUDA: "Inc", NUMBA: "inc"},
    "dec-wrap": {CUDA: "Dec", NUMBA: "dec"},
    "and": {CUDA: "And", NUMBA: "and_", TRITON: "and"},
    "or": {CUDA: "Or", NUMBA: "or_", TRITON: "or"},
    "xor": {CUDA: "Xor", NUMBA: "xor", TRITON: "xor"},
    "add": {CUDA: "Add", NUMBA: "add", TRITON: "add"},
}
_C_INTEGERS = {
    "int32": "int",
    "uint32": "unsigned",
    "int64": "long long",
    "uint64": "unsigned long long",
}
# A float32 of this size absorbs any subnormal number, and no sum with it is subnormal.
LEAST_SAFE_ADDEND = 1e-30
_NANS = {
    "number-wins": "ignores a NaN operand, and replaces a NaN in the slot",
    "slot-stays": "ignores a NaN operand, and leaves a NaN in the slot",
    "nan-wins": "lets a NaN win",
}


class Remedy(NamedTuple):
    text: str
    code: str | None = None  # to paste


def native_exists(atomic: CompiledAtomic) -> Remedy | None:
    language, op, element = atomic.language, str(atomic.op), str(atomic.element)
    if atomic.is_float and atomic.is_min_or_max:
        return _on_bits(atomic)
    if language == MLIR and op == "cas":
        return Remedy("numba-cuda-mlir makes a loop of a CAS. In numba-cuda it is one instruction.")
    if language == MLIR and op in ("inc-wrap", "dec-wrap"):
        return Remedy("numba-cuda-mlir makes a loop of this. In numba-cuda it is one instruction.")
    if atomic.extreme:
        op = atomic.extreme.op
        element = f"u{element.removeprefix('u')}" if atomic.extreme.is_unsigned else element
    call = _host_call(atomic, op) if atomic.on_host else _gpu_call(atomic, op, element)
    if call is None:
        return None
    text = f"One instruction does what this CAS loop does: use `{call}`"
    if atomic.is_float and op not in _ADDED and language != TRITON:
        return Remedy(f"{text}, on the bits as integers.")
    if element == "float32" and op in ("add", "sub"):
        return Remedy(
            f"{text} for a value of magnitude {LEAST_SAFE_ADDEND:g} or more. Keep the loop for "
            "smaller ones, since that instruction flushes subnormal numbers to zero."
        )
    if element in ("float16x2", "bfloat16x2"):
        return Remedy(f"{text}, on a pair. It is atomic only half by half.")
    return Remedy(f"{text}.")


def _host_call(atomic: CompiledAtomic, op: str) -> str:
    """On x86-64 all orders look alike, so only the strongest is sure to keep the loop's."""
    order = atomic.asked_order or ("seq_cst" if atomic.is_ordered_itself else "relaxed")
    name = {"inc": "add", "dec": "sub"}.get(op, op)
    takes_value = name == op
    if atomic.language == HOST_CXX:
        builtin = "__atomic_exchange_n" if op == "exchange" else f"__atomic_fetch_{name}"
        return f"{builtin}(slot, {'value' if takes_value else 1}, __ATOMIC_{order.upper()})"
    operand = "value" if takes_value else "slot.type.pointee(1)"
    name, order = name.replace("exchange", "xchg"), order.replace("relaxed", "monotonic")
    return f'builder.atomic_rmw("{name}", slot, {operand}, "{order}")'


def _gpu_call(atomic: CompiledAtomic, op: str, element: str) -> str | None:
    """The call that does `op` with no loop, and in the loop's scope. None if there is none."""
    language, name = atomic.language, "add" if op in _ADDED else op
    operands = "expected, value" if op == "cas" else _ADDED.get(op, "value")
    spelt = _NAMES.get(name, {}).get(NUMBA if language == MLIR else language)
    if spelt is None:
        return None
    if language == TRITON:
        if op == "sub" and "float" in element:
            operands = "value * -1"  # its `-value` is `0 - value`, which loses the sign of a zero
        scope = ', scope="sys"' if atomic.has_system_scope else ""
        return f'tl.atomic_{spelt}(slot, {operands}, sem="relaxed"{scope})'
    if language == CUDA:
        return _cuda_call(atomic, spelt, element, operands)
    if language == MLIR and atomic.is_min_or_max and element.startswith("u"):
        return None  # it would compare them as signed
    return (
        f"cuda.atomic.{spelt}(array, index, {operands})" if _numba_has_its_scope(atomic) else None
    )


def _cuda_call(atomic: CompiledAtomic, spelt: str, element: str, operands: str) -> str | None:
    slot = "slot"
    if atomic.is_min_or_max:  # the cast gives the sign, and int64_t may be no `long long`
        slot = f"({_C_INTEGERS[element]}*)slot"
    elif element in ("int64", "uint64"):
        slot = "(unsigned long long*)slot"
        operands = operands.replace("-value", "0ull - value")
    elif element in _C_INTEGERS:
        operands = operands.replace("-value", "0u - value")  # the lowest `int` has no negation
    if atomic.has_system_scope and element.endswith("x2"):
        return None
    return f"atomic{spelt}{_cuda_suffix(atomic)}({slot}, {operands})"


def _cuda_suffix(atomic: CompiledAtomic) -> str:
    return "_system" if atomic.has_system_scope else ""


def _numba_has_its_scope(atomic: CompiledAtomic) -> bool:
    is_asked = atomic.asked_scope == "system"
    return not atomic.has_system_scope or (atomic.has_numbas_own_scope and not is_asked)


def _on_bits(atomic: CompiledAtomic) -> Remedy | None:
    """numba-cuda-mlir has no unsigned min or max, and Triton's own calls let some NaNs win."""
    extreme, element = atomic.extreme, str(atomic.element)
    if extreme is None or extreme.nans is None:
        return None
    if atomic.language == CUDA:
        code = float_extremes.in_cuda(extreme, element, _cuda_suffix(atomic))
    elif atomic.language == NUMBA and _numba_has_its_scope(atomic):
        code = float_extremes.in_numba(extreme, element)
    else:
        return None
    text = (
        "Integer atomics on the bits do what this CAS loop does. In its place, call "
        f"`{extreme.op}_on_bits`. Like the loop, it {_NANS[extreme.nans]}."
    )
    return Remedy(text, code)


def strong_order(atomic: CompiledAtomic) -> Remedy:
    fix = {
        CUDA: "Pass `cuda::memory_order_relaxed`, or remove the `__threadfence()` beside it",
        TRITON: 'Pass `sem="relaxed"`',
    }.get(atomic.language, "Use a plain `cuda.atomic` call, with no `cuda.threadfence()` beside it")
    return Remedy(f"This atomic comes with fences, and has no other data to order here. {fix}.")


def _device_scope(language: str) -> str:
    return {
        CUDA: "use `cuda::thread_scope_device`, or a plain call such as `atomicAdd`",
        TRITON: 'pass `scope="gpu"`',
    }.get(language, "use inline PTX with `.gpu` scope, since `cuda.atomic` takes no scope")


def wide_scope(atomic: CompiledAtomic) -> Remedy:
    return Remedy(
        "This atomic has system scope by its library's default, which serves the host and other "
        f"GPUs. For the threads of one GPU, {_device_scope(atomic.language)}."
    )


def block_scope(atomic: CompiledAtomic) -> Remedy:
    return Remedy(
        "This atomic has block scope on global memory, so it is not atomic between blocks. "
        f"To make it so, {_device_scope(atomic.language)}."
    )


def pack_halves(atomic: CompiledAtomic) -> Remedy:
    pair = "__half2" if atomic.element == "float16" else "__nv_bfloat162"
    fix = {
        CUDA: f"Add two aligned neighbours at once, with `atomicAdd` on a `{pair}`.",
        TRITON: "Add contiguous, aligned rows where you can: Triton packs those into a native add.",
    }.get(atomic.language, "Numba has no pairs, so keep the sum in float32.")
    text = f"An add to a single half is a CAS loop. {fix}"
    if atomic.element == "bfloat16" and capability(atomic.arch) < 90:
        return Remedy(f"{text} Before sm_90, a pair of bfloat16 is still a loop.")
    return Remedy(text)


def narrow_add(atomic: CompiledAtomic) -> Remedy:
    return Remedy(
        "An add to an 8- or 16-bit integer is a CAS loop on its whole word, so neighbours contend "
        "too. Add into 32-bit integers, which takes one instruction. Cast each sum back when you "
        "read it, and it wraps to the same value."
    )
