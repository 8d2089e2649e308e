"""Code to paste in place of a CAS loop for a min or a max of floats.

Floats with a clear sign bit are in the order of signed integers, and those with a set one in the
reverse order of unsigned integers. A NaN has a place in that order too, so the code first does
with a NaN what the loop did. A slot can only turn from a NaN into a number once, or the other way
round, so that takes no loop.
"""

from atomicbench.machine_code.classifier.cas_loop import Extreme

# The type, its signed and unsigned integers, and CUDA's functions to and from the bits.
_CUDA_NAMES = {
    "float32": ("float", "int", "unsigned", "__float_as_int", "__int_as_float"),
    "float64": (
        "double",
        "long long",
        "unsigned long long",
        "__double_as_longlong",
        "__longlong_as_double",
    ),
}


def _stays(extreme: Extreme, either: str) -> str:
    """The test for a slot that is to be left as it is. `either` is the language's `or`."""
    beats = (">" if extreme.op == "max" else "<") + ("=" if extreme.keeps_ties else "")
    nans = {
        "number-wins": ["value != value"],
        "slot-stays": ["value != value", "old != old"],
        "nan-wins": ["old != old"],
    }
    return f" {either} ".join([*nans[str(extreme.nans)], f"old {beats} value"])


def _winning_nan(extreme: Extreme, width: int) -> str:
    """The bits of the NaN that is last in the order, as a signed integer."""
    return hex(2 ** (width - 1) - 1) if extreme.op == "max" else "-1"


def in_cuda(extreme: Extreme, element: str, suffix: str) -> str:
    """`suffix` gives the calls their scope."""
    real, signed, unsigned, to_bits, from_bits = _CUDA_NAMES[element]
    same, opposite = ("Max", "Min") if extreme.op == "max" else ("Min", "Max")
    bits = f"{to_bits}(value)"
    if extreme.nans == "nan-wins":
        bits = f"value != value ? {_winning_nan(extreme, int(element[-2:]))} : {bits}"
    lines = [
        f"__device__ inline {real} {extreme.op}_on_bits({real}* slot, {real} value) {{",
        f"  const {real} old = *(volatile {real}*)slot;",
        f"  if ({_stays(extreme, '||')}) return old;",
        f"  const {signed} bits = {bits};",
    ]
    if extreme.nans == "number-wins":
        swap = f"atomicCAS{suffix}(({unsigned}*)slot, seen, bits)"
        lines += [
            f"  const {unsigned} seen = {to_bits}(old);",
            f"  if (old != old && {swap} == seen) return old;",
        ]
    lines += [
        f"  if (bits >= 0) return {from_bits}(atomic{same}{suffix}(({signed}*)slot, bits));",
        f"  return {from_bits}(atomic{opposite}{suffix}(({unsigned}*)slot, bits));",
        "}",
    ]
    return "\n".join(lines)


def in_numba(extreme: Extreme, element: str) -> str:
    width = int(element[-2:])
    real, signed, unsigned = (f"np.{kind}{width}" for kind in ("float", "int", "uint"))
    same, opposite = ("max", "min") if extreme.op == "max" else ("min", "max")
    bits = f"{real}(value).view({signed})"
    if extreme.nans == "nan-wins":
        bits = f"{signed}({_winning_nan(extreme, width)}) if value != value else {bits}"
    lines = [
        "@cuda.jit(device=True)",
        f"def {extreme.op}_on_bits(array, index, value):",
        "    old = cuda.atomic.max(array, index, np.nan)  # with a NaN, this is an atomic load",
        f"    if {_stays(extreme, 'or')}:",
        "        return old",
        f"    bits, signed = {bits}, array.view({signed})",
    ]
    if extreme.nans == "number-wins":
        lines += [
            f"    seen = {real}(old).view({signed})",
            "    if old != old and cuda.atomic.cas(signed, index, seen, bits) == seen:",
            "        return old",
        ]
    lines += [
        "    if bits >= 0:",
        f"        return {signed}(cuda.atomic.{same}(signed, index, bits)).view({real})",
        f"    found = cuda.atomic.{opposite}(array.view({unsigned}), index, {unsigned}(bits))",
        f"    return {unsigned}(found).view({real})",
    ]
    return "\n".join(lines)
