"""A strategy as source that stands alone: a frame for the type and operation, then its file."""

import math
from collections.abc import Mapping
from pathlib import Path
from string import Template
from textwrap import fill, indent

from atomicbench.workload.elements import Element
from atomicbench.workload.reductions import Reduction

SOURCES = Path(__file__).with_name("sources")
_ENDINGS = {"cpu": ".hpp", "cuda": ".cuh", "numba": ".py.in"}

# The body of `atomic_combine`. A counting build has a statement in place of $count.
_CPU_NATIVE = "${count}__atomic_fetch_$merge(slot, value, __ATOMIC_RELAXED);"
_CPU_LOOP = """\
T old, next;
__atomic_load(slot, &old, __ATOMIC_RELAXED);
do {
  ${count}next = combine(old, value);
} while ($changes!__atomic_compare_exchange(slot, &old, &next, true, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED));"""
_CUDA_NATIVE = "${count}atomic$Merge($operands);"
_CUDA_ON_BITS = """\
// Floats are ordered as signed integers are, but in reverse if their sign bit is set.
${count}const $signed bits = $as_signed(value);
if (bits >= 0) atomic$Merge(reinterpret_cast<$signed*>(slot), bits);
else atomic$Opposite(reinterpret_cast<unsigned $signed*>(slot), bits);"""
_NUMBA_NATIVE = "${count}cuda.atomic.$method(array, index, value)"
_NUMBA_ON_BITS = """\
# Floats are ordered as signed integers are, but in reverse if their sign bit is set.
${count}bits = T(value).view(Bits)
if bits >= 0:
    cuda.atomic.$merge(array.view(Bits), index, bits)
else:
    cuda.atomic.$opposite(array.view(np.uint$width), index, np.uint$width(bits))"""


def filled(language: str, name: str, **values: object) -> str:
    text = (SOURCES / language / f"{name}{_ENDINGS[language]}").read_text()
    return Template(text).substitute(values)


def heading(language: str, text: str) -> str:
    mark = "# " if language == "numba" else "// "
    return (
        fill(text, 100, initial_indent=mark, subsequent_indent=mark, break_on_hyphens=False) + "\n"
    )


def kernels(
    language: str,
    strategy: str,
    element: Element,
    reduction: Reduction,
    constants: Mapping[str, int],
    count: str = "",
) -> str:
    """All that is timed. `count` is a statement to put before each atomic."""
    in_python, combined = language == "numba", reduction.combined
    if reduction.orders and not in_python:
        combined = f"b {'<' if reduction.merge == 'min' else '>'} a ? b : a"
    form = "{} = {}\n" if in_python else "constexpr unsigned {} = {};\n"
    lines = [form.format(*constant) for constant in constants.items()]
    return filled(
        language,
        "frame",
        type=element.name if in_python else element.c_names[0],
        constants="".join([_identity(language, element, reduction), *lines]),
        term=reduction.term,
        combined=combined,
        atomic=indent(_atomic(language, element, reduction, count), "    " if in_python else "  "),
        strategy=filled(language, strategy),
    )


def _identity(language: str, element: Element, reduction: Reduction) -> str:
    number = reduction.identity(element)
    sign = "-" * (number < 0)
    if language == "numba":
        value = f"{sign}np.inf" if math.isinf(number) else number
        return f"Bits = np.int{8 * element.size}\nidentity = T({value})\n"
    if not math.isinf(number):
        value = f"T({int(number) & element.mask:#x}u)" if number else "0"
    elif language == "cpu":
        value = f"{sign}std::numeric_limits<T>::infinity()"
    else:
        value = f"{sign}__int_as_float(0x7F800000)"
    if language == "cpu":
        return f"constexpr T identity = {value};\n"
    return f"__device__ inline T identity() {{ return {value}; }}\n"


def _atomic(language: str, element: Element, reduction: Reduction, count: str) -> str:
    merge, wide = reduction.merge, element.size == 8
    opposite = "max" if merge == "min" else "min"
    if language == "cpu":
        text = _CPU_LOOP if element.is_float or reduction.orders else _CPU_NATIVE
        if count and reduction.orders:
            count = f"if (combine(old, value) != old) {count}"
    elif element.is_float and reduction.orders:
        text = _CUDA_ON_BITS if language == "cuda" else _NUMBA_ON_BITS
    else:
        text = _CUDA_NATIVE if language == "cuda" else _NUMBA_NATIVE
    unsigned = "reinterpret_cast<unsigned long long*>(slot), value"  # CUDA has no other overload
    return Template(text).substitute(
        count=count and f"{count}\n",
        merge=merge,
        Merge=merge.title(),
        method=merge + "_" * (merge in ("and", "or")),
        opposite=opposite,
        Opposite=opposite.title(),
        changes="next != old &&\n         " * reduction.orders,
        operands=unsigned if element.name == "int64" and not reduction.orders else "slot, value",
        signed="long long" if wide else "int",
        as_signed="__double_as_longlong" if wide else "__float_as_int",
        width=8 * element.size,
    )
