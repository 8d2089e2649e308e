"""Triton's kernels. They are specialised for their arguments, as at a real launch."""

import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from atomicbench.commands.simulate.languages.packing import is_number
from atomicbench.commands.simulate.languages.user_kernel import (
    BadArguments,
    Executable,
    Parameter,
    UserKernel,
    bad_argument,
    guessed_example,
)
from atomicbench.commands.simulate.options import Simulate, Size
from atomicbench.commands.simulate.placement import Pointer
from atomicbench.commands.simulate.values import as_type, dtype_of
from atomicbench.errors import Failure, UsageError, one_line
from atomicbench.machine_code.hints.compiled import TRITON
from atomicbench.model.events import WARP
from atomicbench.model.ptx_text import Module
from atomicbench.readers.python_compilers import triton_compiled, triton_function

_TYPES = {  # Triton's names, by NumPy's
    **{f"int{width}": f"i{width}" for width in (8, 16, 32, 64)},
    **{f"uint{width}": f"u{width}" for width in (8, 16, 32, 64)},
    **{f"float{width}": f"fp{width}" for width in (16, 32, 64)},
    "bfloat16": "bf16",
    "bool": "u1",
}
_NUMPY_TYPES = {own: name for name, own in _TYPES.items()} | {"i1": "bool"}
_ALIGNMENT = 16  # Triton compiles anew for pointers and integers that are multiples of this


def of_kernel(wrapped: Any, settings: Simulate) -> UserKernel:
    if not hasattr(wrapped, "run") or hasattr(wrapped, "asm"):
        raise Failure("simulate compiles a kernel for its arguments; give the @triton.jit function")
    function, tuned = triton_function(wrapped)
    derived: dict[str, Any] = {}  # by heuristics, each a function of the other arguments
    while wrapped is not function:
        derived |= getattr(wrapped, "values", {})
        wrapped = wrapped.fn
    parameters = [
        Parameter(
            own.name,
            f"{own.name}: tl.constexpr" if own.is_constexpr else own.name,
            "128" if own.is_constexpr else guessed_example(own.name, function.src),
            is_optional=own.has_default or own.name in tuned or own.name in derived,
        )
        for own in function.params
    ]
    compile = partial(_compile, function, parameters, tuned, derived, settings.arch)
    return UserKernel(function.__name__, TRITON, parameters, compile, (4 * WARP, 1, 1), _allows)


def _allows(block: Size) -> bool:
    """A block is `num_warps` warps, and that is a power of two."""
    return block in [(WARP << power, 1, 1) for power in range(6)]


def _compile(
    function: Any,
    parameters: Sequence[Parameter],
    tuned: Mapping[str, Any],
    derived: Mapping[str, Any],
    arch: str,
    given: Sequence[Any],
    block: Size,
) -> Executable:
    import triton
    from triton.compiler import ASTSource

    values = {own.name: own.default for own in function.params if own.has_default} | dict(tuned)
    values |= zip(function.arg_names, given, strict=False)
    for name, heuristic in derived.items():
        if name not in function.arg_names[: len(given)]:
            values[name] = heuristic(values)

    kinds, constants, multiples, arguments = {}, {}, {}, []
    for at, own in enumerate(function.params):
        value = values[own.name]
        is_specialised = type(value) is int and not own.do_not_specialize
        if own.is_constexpr or value is None or (is_specialised and value == 1):
            if isinstance(value, Pointer):
                raise bad_argument(parameters, at, "it takes a constant, and was given an array")
            kinds[own.name] = "constexpr"
            constants[own.name] = value.item() if isinstance(value, np.generic) else value
            continue
        try:
            kinds[own.name], data = _typed(value, own.annotation_type)
        except UsageError as error:
            raise bad_argument(parameters, at, error) from None
        arguments.append(data)
        is_multiple = int.from_bytes(data, "little") % _ALIGNMENT == 0
        if (is_specialised or isinstance(value, Pointer)) and is_multiple:
            multiples[at,] = [["tt.divisibility", _ALIGNMENT]]

    try:
        made = triton_compiled(
            ASTSource(function, kinds, constants, multiples), arch, block[0] // WARP
        )
    except Exception as error:  # its passes have errors of their own
        said = error if isinstance(error, Failure) else one_line(error)
        raise BadArguments(f"it does not compile for these arguments ({said})") from None
    ptx, facts = made.asm["ptx"], made.metadata
    if facts.global_scratch_size:
        raise Failure("it needs Triton's scratch memory, which simulate does not give")
    entry = Module(ptx).function(facts.name, is_to_run=False)
    assert entry, "Triton names its own kernel"
    arguments += [bytes(8)] * (len(entry.parameters) - len(arguments))  # pointers to that memory
    texts = {function.fn.__code__.co_filename: "".join(inspect.findsource(function.fn)[0])}
    return Executable(
        ptx, facts.name, arguments, f"Triton {triton.__version__}", facts.shared, texts
    )


def _typed(value: Any, annotated: str) -> tuple[str, bytes]:
    """Triton's type for an argument, and its bytes."""
    if isinstance(value, Pointer) and value.dtype.name in _TYPES:
        return f"*{_TYPES[value.dtype.name]}", value.address.to_bytes(8, "little")
    if not is_number(value) or annotated.startswith("*"):
        raise UsageError("Triton cannot take it; give a number, or an array of plain numbers")
    if annotated in _NUMPY_TYPES:
        name = _NUMPY_TYPES[annotated]
    elif isinstance(value, np.generic | bool) and not isinstance(value, float):
        name = np.asarray(value).dtype.name
    elif isinstance(value, int):
        name = "int32" if -(2**31) <= value < 2**31 else "int64" if value < 2**63 else "uint64"
    else:
        name = "float32"
    data = as_type(value, dtype_of(name)).tobytes()
    return _TYPES[name], data
