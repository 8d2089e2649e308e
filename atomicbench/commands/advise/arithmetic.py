"""What `term` and `combine` return, for a type and an operation, in each language.

All give NumPy's results: a sum of integers wraps, and a NaN wins a min or a max. C++ and Numba both
assume that signed integers never overflow, so those are added as unsigned ones.
"""

from typing import NamedTuple

from atomicbench.workload.elements import Element
from atomicbench.workload.reductions import Reduction


class Arithmetic(NamedTuple):
    term: str  # an expression in `value`
    combined: str  # one in `a` and `b`


def has_nans_to_keep(element: Element, reduction: Reduction) -> bool:
    return element.is_float and reduction.orders


def in_cxx(element: Element, reduction: Reduction) -> Arithmetic:
    """Here a NaN in `b` loses, so that a min or a max is one instruction. The frame sees to it."""
    if reduction.orders:
        return Arithmetic("value", f"{_is_beyond(reduction)} ? b : a")
    return in_cuda(element, reduction)


def in_cuda(element: Element, reduction: Reduction) -> Arithmetic:
    if reduction.orders:
        return Arithmetic("value", f"{_takes_b(element, reduction, '||')} ? b : a")
    if element.kind == "int" and reduction.sums:
        unsigned = f"static_cast<{element.bits.c_names[0]}>"
        term = reduction.term.replace("-value", f"T(-{unsigned}(value))")
        return Arithmetic(term, f"T({unsigned}(a) + {unsigned}(b))")
    return Arithmetic(reduction.term, reduction.combined)


def in_numba(element: Element, reduction: Reduction) -> Arithmetic:
    if has_nans_to_keep(element, reduction):
        return Arithmetic("value", f"b if {_takes_b(element, reduction, 'or')} else a")
    if element.name == "int64" and reduction.sums:  # Numba widens a narrower type to this
        term = reduction.term.replace("-value", "-np.uint64(value)")
        return Arithmetic(term, "np.uint64(a) + np.uint64(b)")
    return Arithmetic(reduction.term, reduction.combined)


def on_llvm_vectors(element: Element, op: str) -> str:
    """Lines for llvmlite that apply the vector of values `b` to `a`, and call that `result`."""
    if op not in ("min", "max"):
        method = {"and": "and_", "or": "or_"}.get(op, op)
        return f"result = builder.{'f' if element.is_float else ''}{method}(a, b)"
    compare = {"float": "fcmp_ordered", "int": "icmp_signed", "uint": "icmp_unsigned"}[element.kind]
    lines = [f'takes_b = builder.{compare}("{"<" if op == "min" else ">"}", b, a)']
    if element.is_float:
        lines.append('takes_b = builder.or_(takes_b, builder.fcmp_unordered("uno", b, b))')
    return "\n".join([*lines, "result = builder.select(takes_b, b, a)"])


def _takes_b(element: Element, reduction: Reduction, either: str) -> str:
    """When `b` wins a min or a max. A NaN in `a` stays, since nothing compares as beyond it."""
    is_beyond = _is_beyond(reduction)
    return f"{is_beyond} {either} b != b" if element.is_float else is_beyond


def _is_beyond(reduction: Reduction) -> str:
    return f"b {'<' if reduction.merge == 'min' else '>'} a"
