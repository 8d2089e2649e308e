"""Numba's kernels. Their types come from the arguments, unless they were given a signature."""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum
from functools import partial
from math import prod
from pathlib import Path
from typing import Any
from unittest.mock import patch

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
from atomicbench.errors import UsageError
from atomicbench.machine_code.hints.compiled import NUMBA
from atomicbench.readers.python_compilers import numba_copy
from atomicbench.toolchains import cuda_numba

_GRID_SYNC = Path(__file__).with_name("grid_sync.ptx")
_TRAP_IF_RAISED = "{ .reg .pred raised; setp.gt.s32 raised, $0, 0; @raised trap; }"


def of_kernel(dispatcher: Any, settings: Simulate) -> UserKernel:
    function, source = dispatcher.py_func, ""
    with suppress(OSError):  # it was typed at a prompt
        source = inspect.getsource(function)
    names = list(inspect.signature(function).parameters)
    fixed = [] if dispatcher._can_compile else list(dispatcher.overloads)
    parameters = [Parameter(name, name, guessed_example(name, source)) for name in names]
    if fixed:
        parameters = [
            Parameter(name, f"{name}: {kind}", _example_for(kind))
            for name, kind in zip(names, fixed[0], strict=True)
        ]
    compile = partial(_compile, dispatcher, parameters, fixed, settings.arch)
    return UserKernel(function.__name__, NUMBA, parameters, compile)


def _example_for(kind: Any) -> str:
    if hasattr(kind, "ndim"):
        return f"{kind.dtype}:{'x'.join(['{n}'] * kind.ndim)}"
    return "1.0" if kind.name.startswith("float") else "{n}"


def _compile(
    dispatcher: Any,
    parameters: Sequence[Parameter],
    fixed: Sequence[Sequence[Any]],
    arch: str,
    given: Sequence[Any],
    block: Size,
) -> Executable:
    from numba.cuda import dispatcher as dispatching

    kinds, arguments = _bound(dispatcher, parameters, fixed, given)
    with (
        cuda_numba.offline(arch.rstrip("af")),
        patch.object(dispatching, "kernel_fixup", partial(_trapping, dispatching.kernel_fixup)),
        patch.object(dispatching, "compile_cuda", partial(_with_lines, dispatching.compile_cuda)),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            kernel = numba_copy(dispatcher).compile(tuple(kinds))
            library = kernel.library
            ptx = library.get_lto_ptx() if library._lto else library.get_asm_str()
        except Exception as error:  # Numba has several families of errors
            raise BadArguments(
                f"it does not compile for these arguments ({_cause(error)})"
            ) from None
    ptx = ptx.rstrip("\0") + (_GRID_SYNC.read_text() if kernel.cooperative else "")
    file = dispatcher.py_func.__code__.co_filename
    texts = {}
    with suppress(OSError):  # a notebook's cell has its text, though it is no file
        texts[file] = "".join(inspect.findsource(dispatcher.py_func)[0])
    return Executable(ptx, kernel.entry_name, arguments, cuda_numba.release(), texts=texts)


def _cause(error: Exception) -> str:
    """Numba's message starts with the name of a compiler pass, and goes on for a page."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    said = [line for line in lines if not line.startswith("Failed in")][:3] or [repr(error)]
    text = " ".join(said).partition("There are")[0].partition("During:")[0].partition('File "')[0]
    line = getattr(getattr(error, "loc", None), "line", None)
    return f"line {line}: {text.strip()[:300]}" if line else text.strip()[:300]


def _with_lines(compile: Any, *arguments: Any, **options: Any) -> Any:
    """So that the functions which a kernel calls have their own source lines too."""
    return compile(*arguments, **options | {"lineinfo": not options.get("debug")})


def _trapping(finish: Any, kernel: Any, debug: bool) -> None:
    """Without debug=True, a failed assert ends its thread in silence. Here it becomes a trap."""
    from llvmlite import ir

    for block in kernel.blocks:
        end = block.terminator
        if isinstance(end, ir.Ret) and getattr(end.return_value, "constant", 1) > 0:
            builder = ir.IRBuilder(block)
            builder.position_before(end)
            takes = ir.FunctionType(ir.VoidType(), [end.return_value.type])
            trap = builder.asm(takes, _TRAP_IF_RAISED, "r", [end.return_value], side_effect=True)
            trap.metadata = dict(end.metadata)
    finish(kernel, debug)


def _bound(
    dispatcher: Any,
    parameters: Sequence[Parameter],
    fixed: Sequence[Sequence[Any]],
    given: Sequence[Any],
) -> tuple[list[Any], list[bytes]]:
    """The types to compile for, and the PTX's arguments. The first signature that fits is used."""
    problems = []
    for signature in fixed or [[None] * len(given)]:
        kinds: list[Any] = []
        arguments: list[bytes] = []
        for at, (value, declared) in enumerate(zip(given, signature, strict=True)):
            try:
                kinds.append(declared if fixed else _type_of(dispatcher, value))
                arguments += _words(dispatcher, value, kinds[-1])
            except UsageError as error:
                problems.append(bad_argument(parameters, at, error))
                break
        else:
            return kinds, arguments
    raise problems[0]


def _type_of(dispatcher: Any, value: Any) -> Any:
    from numba import types

    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_type_of(dispatcher, one) for one in value], type(value))
    try:
        if isinstance(value, Pointer):
            sample = np.empty((1,) * len(value.shape), value.dtype)
            return dispatcher.typeof_pyval(sample).copy(layout=value.layout)
        return dispatcher.typeof_pyval(value)
    except Exception:  # a ValueError, or one of Numba's own
        raise UsageError("Numba has no type for it") from None


def _words(dispatcher: Any, value: Any, kind: Any) -> Iterator[bytes]:
    """Its PTX parameters, in Numba's convention."""
    from numba import types

    if isinstance(kind, types.Array) and isinstance(value, Pointer):
        own = _type_of(dispatcher, value)
        is_laid_out = kind.layout in ("A", own.layout)
        if (own.dtype, own.ndim) != (kind.dtype, kind.ndim) or not is_laid_out:
            raise UsageError(f"it takes {kind}, and was given {own}")
        head = 0, 0, prod(value.shape), value.dtype.itemsize, value.address
        yield from (np.int64(word).tobytes() for word in (*head, *value.shape, *value.strides))
    elif isinstance(kind, types.CPointer) and isinstance(value, Pointer):
        yield np.int64(value.address).tobytes()
    elif isinstance(kind, types.BaseTuple) and isinstance(value, tuple) and len(value) == len(kind):
        for field, field_kind in zip(value, kind, strict=True):
            yield from _words(dispatcher, field, field_kind)
    elif isinstance(kind, types.EnumMember) and isinstance(value, Enum):
        yield from _words(dispatcher, value.value, kind.dtype)
    elif isinstance(kind, types.Number | types.Boolean) and is_number(value):
        number = as_type(value, dtype_of(kind.name))
        parts = (number.real, number.imag) if isinstance(kind, types.Complex) else (number,)
        yield from (part.tobytes() for part in parts)
    else:
        raise UsageError(f"it cannot be passed as {kind}")
