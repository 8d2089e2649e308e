"""The text of each hint. None states a speed-up, since reading code measures nothing."""

from atomicbench.machine_code.hints.compiled import (
    CUDA,
    HOST_CXX,
    HOST_NUMBA,
    MIN_OR_MAX,
    MLIR,
    NUMBA,
    TRITON,
    CompiledAtomic,
    capability,
)

_INTEGER_FORM = (
    "That orders a NaN by its sign bit, above +∞ or below −∞, so a NaN can win; and −0.0 is "
    "below 0.0."
)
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


def _call(language: str, op: str, element: str | None) -> str | None:
    """The call that does `op` with no loop. None if the language has none."""
    name = "add" if op in _ADDED else op
    operands = "expected, value" if op == "cas" else _ADDED.get(op, "value")
    if language == HOST_CXX:
        builtin = "__atomic_fetch_add" if name == "add" else "__atomic_exchange_n"
        return f"{builtin}(slot, {operands}, __ATOMIC_RELAXED)"
    if language == HOST_NUMBA:
        rmw = {"exchange": "xchg", "inc": "add", "dec": "sub"}.get(op, op)
        return f'builder.atomic_rmw("{rmw}", slot, value, "monotonic")'
    spelt = _NAMES[name].get(NUMBA if language == MLIR else language)
    if spelt is None:
        return None
    if language == TRITON:
        if op == "sub" and "float" in str(element):
            operands = "value * -1"  # its `-value` is `0 - value`, which loses the sign of a zero
        return f'tl.atomic_{spelt}(slot, {operands}, sem="relaxed")'
    if language == CUDA:
        # Only min and max have an overload for every 64-bit integer.
        needs_cast = element in ("int64", "uint64") and name not in ("min", "max")
        slot = "(unsigned long long*)slot" if needs_cast else "slot"
        return f"atomic{spelt}({slot}, {operands})"
    return f"cuda.atomic.{spelt}(array, index, {operands})"


def native_exists(atomic: CompiledAtomic) -> str | None:
    language, op = atomic.language, str(atomic.op)
    if atomic.is_float and atomic.is_min_or_max:
        return f"This CAS loop can be an integer atomic. {_on_bits(language)} {_INTEGER_FORM}"
    if language == MLIR and op == "cas":
        return "numba-cuda-mlir makes a loop of a CAS. In numba-cuda it is one instruction."
    if language == MLIR and op in ("inc-wrap", "dec-wrap"):
        return "numba-cuda-mlir makes a loop of this. In numba-cuda it is one instruction."
    ops = ["min", "max"] if op == MIN_OR_MAX else [op]
    calls = [f"`{call}`" for name in ops if (call := _call(language, name, atomic.element))]
    if not calls:
        return None
    text = f"One instruction does what this CAS loop does: use {' or '.join(calls)}"
    if atomic.is_float and op not in _ADDED and language != TRITON:
        return f"{text}, on the bits as integers."
    if atomic.element == "float32" and op in _ADDED:
        return f"{text}. In float32 it flushes subnormal numbers to zero."
    if atomic.element in ("float16x2", "bfloat16x2"):
        return f"{text}, on a pair. It is atomic only half by half."
    return f"{text}."


def _on_bits(language: str) -> str:
    if language == TRITON:
        return "`tl.atomic_min` and `tl.atomic_max` work on a float's bits."
    maximum, minimum = "`atomicMax` on the bits", "`atomicMin`"
    if language != CUDA:
        maximum, minimum = "`cuda.atomic.max` on a view of the bits", "`cuda.atomic.min`"
    return (
        f"For max, use {maximum} as signed integers if the value's sign bit is clear, and "
        f"{minimum} on them as unsigned if it is set. For min, swap the two."
    )


def strong_order(atomic: CompiledAtomic) -> str:
    fix = {
        CUDA: "pass `cuda::memory_order_relaxed`, or remove the `__threadfence()` beside it",
        TRITON: 'pass `sem="relaxed"`',
        HOST_CXX: "use `std::memory_order_relaxed`, and remove any fence beside it",
        HOST_NUMBA: 'use the ordering `"monotonic"`, and remove any fence beside it',
    }.get(atomic.language, "use a plain `cuda.atomic` call, with no `cuda.threadfence()` beside it")
    return (
        f"This atomic comes with fences. If no other data is published through it, {fix}. "
        "That is safe for a sum or a count that is read only after all the threads have ended."
    )


def _device_scope(language: str) -> str:
    return {
        CUDA: "use `cuda::thread_scope_device`, or a plain call such as `atomicAdd`",
        TRITON: 'pass `scope="gpu"`',
    }.get(language, "use inline PTX with `.gpu` scope, since `cuda.atomic` takes no scope")


def wide_scope(atomic: CompiledAtomic) -> str:
    return (
        "This atomic has system scope. If neither the host nor another GPU uses the slot while "
        f"the kernel runs, {_device_scope(atomic.language)}."
    )


def block_scope(atomic: CompiledAtomic) -> str:
    return (
        "This atomic has block scope on global memory, so it is not atomic between blocks. "
        f"Unless one block owns the slot, {_device_scope(atomic.language)}."
    )


def pack_halves(atomic: CompiledAtomic) -> str:
    pair = "__half2" if atomic.element == "float16" else "__nv_bfloat162"
    fix = {
        CUDA: f"Add two aligned neighbours at once, with `atomicAdd` on a `{pair}`.",
        TRITON: "Add contiguous, aligned rows where you can: Triton packs those into a native add.",
    }.get(atomic.language, "Numba has no pairs, so keep the sum in float32.")
    text = f"An add to a single half is a CAS loop. {fix}"
    if atomic.element == "bfloat16" and capability(atomic.arch) < 90:
        return f"{text} Before sm_90, a pair of bfloat16 is still a loop."
    return text
