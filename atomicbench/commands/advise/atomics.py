"""The body of `atomic_combine`, for a type and an operation, in each language.

`count` is a statement that a counting build puts before each atomic. It is empty in any other.
"""

from string import Template

from atomicbench.workload.elements import Element
from atomicbench.workload.reductions import Reduction

_CXX_NATIVE = "${count}__atomic_fetch_$merge(slot, value, __ATOMIC_RELAXED);"
_CXX_LOOP = """\
T old, next;
__atomic_load(slot, &old, __ATOMIC_RELAXED);
do {
  ${early_exit}
  next = combine(old, value);
  ${count}
} while (!__atomic_compare_exchange(slot, &old, &next, true, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED));"""
_CUDA_NATIVE = "${count}atomic$Merge($operands);"
_CUDA_ON_BITS = """\
// Floats are ordered as signed integers are, but in reverse if their sign bit is set.
// A NaN is given the sign with which it wins.
${count}const $signed bits = value != value ? $nan : $as_signed(value);
if (bits >= 0) atomic$Merge(reinterpret_cast<$signed*>(slot), bits);
else atomic$Opposite(reinterpret_cast<unsigned $signed*>(slot), bits);"""
_CUDA_ON_VECTOR = """\
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
  ${count}atomicAdd(reinterpret_cast<float$size*>(slot), make_float$size($values));
#else
  $each_value
#endif"""
_CUDA_ON_EACH_VALUE = (
    "for (u32 k = 0; k < pack_size; ++k) atomic_combine(slot->at + k, pack.at[k]);"
)
_NUMBA_NATIVE = "${count}cuda.atomic.$method(array, index, value)"
_NUMBA_ON_BITS = """\
# Floats are ordered as signed integers are, but in reverse if their sign bit is set.
# A NaN is given the sign with which it wins.
${count}bits = Bits($nan) if value != value else T(value).view(Bits)
if bits >= 0:
    cuda.atomic.$merge(array.view(Bits), index, bits)
else:
    cuda.atomic.$opposite(array.view(np.uint$bits), index, np.uint$bits(bits))"""
_BEYOND = {"min": "<", "max": ">"}
_OPPOSITES = {"min": "max", "max": "min"}


def is_native_on_cpu(element: Element, reduction: Reduction) -> bool:
    """Whether one instruction does it. Otherwise it takes a compare-and-swap loop."""
    return not (element.is_float or reduction.orders)


def in_cxx(element: Element, reduction: Reduction, count: str) -> str:
    if is_native_on_cpu(element, reduction):
        return Template(_CXX_NATIVE).substitute(count=count, merge=reduction.merge)
    early_exit = f"if (!(value {_BEYOND[reduction.merge]} old)) return;" if reduction.orders else ""
    text = Template(_CXX_LOOP).substitute(count=count, early_exit=early_exit)
    return "\n".join(line for line in text.splitlines() if line.strip())


def in_cuda(element: Element, reduction: Reduction, count: str) -> str:
    merge = reduction.merge
    if element.is_float and reduction.orders:
        is_double = element.size == 8
        return Template(_CUDA_ON_BITS).substitute(
            count=count,
            Merge=merge.title(),
            Opposite=_OPPOSITES[merge].title(),
            nan=_winning_nan(element, reduction),
            signed="long long" if is_double else "int",
            as_signed="__double_as_longlong" if is_double else "__float_as_int",
        )
    operands = "slot, value"
    if element.name == "int64" and not reduction.orders:  # CUDA has only the unsigned overload
        operands = "reinterpret_cast<unsigned long long*>(slot), value"
    return Template(_CUDA_NATIVE).substitute(count=count, Merge=merge.title(), operands=operands)


def on_cuda_vector(element: Element, reduction: Reduction, size: int, count: str) -> str:
    """For a pack of `size` values. From sm_90 on, one atomic adds a vector of float32."""
    if not (element.name == "float32" and reduction.sums and size > 1):
        return f"  {_CUDA_ON_EACH_VALUE}"
    values = ", ".join(f"pack.at[{k}]" for k in range(size))
    return Template(_CUDA_ON_VECTOR).substitute(
        count=count, size=size, values=values, each_value=_CUDA_ON_EACH_VALUE
    )


def in_numba_cuda(element: Element, reduction: Reduction, count: str) -> str:
    merge, line = reduction.merge, f"{count}\n" if count else ""
    if element.is_float and reduction.orders:
        return Template(_NUMBA_ON_BITS).substitute(
            count=line,
            merge=merge,
            opposite=_OPPOSITES[merge],
            bits=8 * element.size,
            nan=_winning_nan(element, reduction),
        )
    method = {"and": "and_", "or": "or_"}.get(merge, merge)
    return Template(_NUMBA_NATIVE).substitute(count=line, method=method)


def _winning_nan(element: Element, reduction: Reduction) -> str:
    """The bits, as a signed integer, of the quiet NaN that lies beyond every other float."""
    return "-1" if reduction.merge == "min" else hex(element.mask >> 1)
