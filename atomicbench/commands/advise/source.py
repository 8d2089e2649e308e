"""A strategy as source that stands alone: a frame for the type and the operation, then its file.

The templates are in `sources/`, in a folder for each language. Nothing here compiles or runs them.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template
from textwrap import fill, indent

from atomicbench.commands.advise import arithmetic, atomics
from atomicbench.commands.advise.options import CUDA, CXX, NUMBA_CPU, NUMBA_GPU, PYTHON_LANGUAGES
from atomicbench.workload.elements import Element
from atomicbench.workload.reductions import REDUCTIONS, Reduction

SOURCES = Path(__file__).with_name("sources")
VECTOR_BYTES = 16  # the most that a GPU thread loads at once
_ENDINGS = {CXX: ".hpp", CUDA: ".cuh", NUMBA_CPU: ".py.in", NUMBA_GPU: ".py.in"}
# In Numba on the CPU, the templates that a strategy needs beside its own. The atomic is chosen by
# the type and the operation.
_NEEDS = {
    "direct": ("atomic", "prepare"),
    "runs": ("atomic", "prepare"),
    "replicated": ("atomic", "scratch", "merge"),
    "private": ("scratch", "merge"),
    "sort": ("scratch",),
}


@dataclass(frozen=True)
class Signature:
    """What an emitted `scatter` takes and does. The numbers of keys and slots are not fixed."""

    element: Element
    op: str
    width: int  # the values that each key has
    key_dtype: str  # NumPy's name for the type that the keys are timed in
    key_dtypes: tuple[str, ...]  # those that an emitted Python file accepts

    @property
    def reduction(self) -> Reduction:
        return REDUCTIONS[self.op]

    @property
    def keeps_nans(self) -> bool:
        return arithmetic.has_nans_to_keep(self.element, self.reduction)

    @property
    def pack_size(self) -> int:
        """How many values of a row one CUDA C++ thread takes, as a vector."""
        return math.gcd(self.width, VECTOR_BYTES // self.element.size)

    @property
    def cxx_key_type(self) -> str:
        sizes = {"8": "char", "16": "short", "32": "int", "64": "long long"}
        unsigned, _, bits = self.key_dtype.partition("int")
        return f"{'unsigned' if unsigned else 'signed'} {sizes[bits]}"


def filled(language: str, name: str, **values: object) -> str:
    """The template of this name, with `values` in place of its $names."""
    text = (SOURCES / language / f"{name}{_ENDINGS[language]}").read_text()
    return Template(text).substitute(values)


def comment(language: str, text: str) -> str:
    mark = "# " if language in PYTHON_LANGUAGES else "// "
    lines = fill(text, 100, initial_indent=mark, subsequent_indent=mark, break_on_hyphens=False)
    return f"{lines}\n"


def in_cxx(
    language: str,
    strategy: str,
    signature: Signature,
    constants: Mapping[str, int],
    count: str = "",
) -> str:
    """C++ or CUDA C++, less the launcher. `count` is a statement to put before each atomic."""
    element, reduction = signature.element, signature.reduction
    atomic = atomics.in_cxx if language == CXX else atomics.in_cuda
    expressions = arithmetic.in_cxx if language == CXX else arithmetic.in_cuda
    return filled(
        language,
        "frame",
        type=element.c_names[0],
        width=signature.width,
        identity=_cxx_identity(language, signature),
        constants="".join(f"constexpr unsigned {k} = {v};\n" for k, v in constants.items()),
        **expressions(element, reduction)._asdict(),
        atomic=indent(atomic(element, reduction, count), "  "),
        pack_size=signature.pack_size,
        vector_atomic=atomics.on_cuda_vector(element, reduction, signature.pack_size, count),
        keeps_nans=str(signature.keeps_nans).lower(),
        keep_nans_kernel=filled(CUDA, "keep_nans")
        if language == CUDA and signature.keeps_nans
        else "",
        strategy=filled(language, strategy),
    )


def in_numba_on_gpu(
    strategy: str, signature: Signature, constants: Mapping[str, int], count: str = ""
) -> str:
    """All but the launcher. `count` is a statement to put before each atomic."""
    element, reduction = signature.element, signature.reduction
    frame = filled(
        NUMBA_GPU,
        "frame",
        bits=8 * element.size,
        **arithmetic.in_numba(element, reduction)._asdict(),
        atomic=indent(atomics.in_numba_cuda(element, reduction, count), "    "),
    )
    start = python_start(NUMBA_GPU, filled(NUMBA_GPU, "imports"), signature, constants)
    needed = [filled(NUMBA_GPU, "keep_nans")] if signature.keeps_nans else []
    return joined(start, frame, *needed, filled(NUMBA_GPU, strategy))


def in_numba_on_cpu(
    strategy: str, signature: Signature, constants: Mapping[str, int], threads: int
) -> str:
    element, reduction = signature.element, signature.reduction
    frame = filled(
        NUMBA_CPU,
        "frame",
        **arithmetic.in_numba(element, reduction)._asdict(),
        vector_operation=indent(arithmetic.on_llvm_vectors(element, signature.op), " " * 12),
    )
    needed = []
    for name in _NEEDS.get(strategy, ()):
        if name != "atomic":
            needed.append(filled(NUMBA_CPU, name))
        elif atomics.is_native_on_cpu(element, reduction):
            needed.append(filled(NUMBA_CPU, "native_atomic", merge=reduction.merge))
        else:
            unchanged = "new == old or " if reduction.orders else ""
            needed.append(filled(NUMBA_CPU, "cas_atomic", unchanged=unchanged))
    imports = filled(NUMBA_CPU, "imports")
    start = python_start(NUMBA_CPU, imports, signature, {"threads": threads, **constants})
    return joined(start, frame, *needed, filled(NUMBA_CPU, strategy))


def python_start(
    language: str, imports: str, signature: Signature, constants: Mapping[str, int]
) -> str:
    """How a Python file begins: imports, constants, and `scatter` with its checks.

    `scatter` ends in a call of `checked_scatter`, which the rest of the file defines.
    """
    identity = signature.reduction.identity(signature.element)
    definitions = {
        "T": f"np.{signature.element.name}",
        "KEY_TYPES": f"[{', '.join(f'np.{name}' for name in signature.key_dtypes)}]",
        "WIDTH": signature.width,
        "IDENTITY": f"T({identity})".replace("inf", "np.inf"),
        **{name.upper(): value for name, value in constants.items()},
    }
    lines = "".join(f"{name} = {value}\n" for name, value in definitions.items())
    scatter = filled(language, "scatter", op=signature.op)
    return joined(f"{imports}\n{lines}", scatter, (SOURCES / "checks.py.in").read_text())


def joined(*parts: str) -> str:
    """Parts of a Python file, with two blank lines between them."""
    return "\n\n".join(parts)


def _cxx_identity(language: str, signature: Signature) -> str:
    number = signature.reduction.identity(signature.element)
    if number == 0:
        return "0"
    if not math.isinf(number):
        return f"T({int(number) & signature.element.mask:#x}u)"
    on_cpu = language == CXX
    infinity = "std::numeric_limits<T>::infinity()" if on_cpu else "__int_as_float(0x7F800000)"
    return infinity if number > 0 else f"-{infinity}"
