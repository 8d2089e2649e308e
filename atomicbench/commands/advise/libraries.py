"""The calls of NumPy, CuPy and PyTorch that are timed beside our strategies, as source.

Each becomes the body of `library_call(out, keys, values, accumulate)` in the template `library`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from textwrap import indent
from typing import Any

import numpy as np

from atomicbench.commands.advise import source
from atomicbench.commands.advise.options import NUMBA_CPU, NUMBA_GPU
from atomicbench.commands.advise.problem import Problem
from atomicbench.commands.advise.source import Signature
from atomicbench.errors import Unsupported, one_line
from atomicbench.toolchains.python_file import generated

_AT = """\
if not accumulate:
    out.fill(IDENTITY)
{module}.{ufunc}.at(out, keys, values)"""
_FLAT_AT = """\
if not accumulate:
    out.fill(IDENTITY)
# NumPy's fast loop is for one dimension only. In parts, the flat keys stay in the cache.
step = 65536 // WIDTH
for start in range(0, len(keys), step):
    flat_keys = keys[start : start + step, None] * WIDTH + np.arange(WIDTH)
    np.{ufunc}.at(out.ravel(), flat_keys.ravel(), values[start : start + step].ravel())"""
_BINCOUNT = """\
sums = np.bincount(keys, values.reshape(-1), len(out)).reshape(out.shape)  # in float64
out[...] = out + sums if accumulate else sums"""
_INDEX_ADD = """\
out, keys, values = (torch.as_tensor(array) for array in (out, keys, values))
if not accumulate:
    out.zero_()
out.index_add_(0, keys.long(), values, alpha={sign})"""
_ON_CUPYS_STREAM = """\
# 0 and 1 both name the default stream. For 0, PyTorch's ExternalStream would give another.
handle = cupy.cuda.get_current_stream().ptr
stream = torch.cuda.default_stream() if handle in (0, 1) else torch.cuda.ExternalStream(handle)
with torch.cuda.stream(stream):"""


@dataclass(frozen=True)
class LibraryCall:
    name: str  # as the report gives it
    body: str
    modules: tuple[str, ...] = ()  # that it imports, beside NumPy


def numpy_calls(signature: Signature) -> list[LibraryCall]:
    ufunc = signature.reduction.ufunc
    calls = [LibraryCall(f"numpy.{ufunc}.at", _AT.format(module="np", ufunc=ufunc))]
    if signature.width > 1:
        calls.append(LibraryCall(f"numpy.{ufunc}.at, flattened", _FLAT_AT.format(ufunc=ufunc)))
    elif signature.op == "add" and signature.element.is_float:
        calls.append(LibraryCall("numpy.bincount", _BINCOUNT))
    return calls


def cupy_call(signature: Signature) -> LibraryCall:
    """CuPy's `bincount` is this in float64, after two more passes over the keys."""
    ufunc = signature.reduction.ufunc
    return LibraryCall(f"cupy.{ufunc}.at", _AT.format(module="cupy", ufunc=ufunc), ("cupy",))


def torch_call(signature: Signature, on_gpu: bool) -> LibraryCall:
    """Raises `Unsupported` where PyTorch cannot do the job."""
    name = "torch.Tensor.index_add_"
    if not signature.reduction.sums or signature.element.kind == "uint":
        raise Unsupported(f"{name} has no {signature.op} of {signature.element.name}")
    try:
        import torch
    except (ImportError, OSError) as error:
        raise Unsupported(f"torch does not load: {one_line(error)}") from None
    body = _INDEX_ADD.format(sign=1 if signature.op == "add" else -1)
    if not on_gpu:
        return LibraryCall(name, body, ("torch",))
    if not torch.cuda.is_available():
        raise Unsupported("this build of torch cannot use the GPU")
    return LibraryCall(name, f"{_ON_CUPYS_STREAM}\n{indent(body, '    ')}", ("cupy", "torch"))


def as_source(language: str, call: LibraryCall, signature: Signature) -> str:
    """A Python file whose `scatter` checks its arguments, and then makes the call."""
    imports = _imports(call)
    imports += (
        "import numpy as np\n" if language == NUMBA_CPU else source.filled(language, "imports")
    )
    start = source.python_start(language, imports, signature, {})
    if language == NUMBA_GPU and signature.keeps_nans:
        functions = _functions(language, call, "call_keeping_nans")
        return source.joined(start, functions, source.filled(language, "library_nans"))
    return source.joined(start, _functions(language, call))


def bare_job(
    language: str, call: LibraryCall, problem: Problem, *arrays: Any
) -> Callable[[], None]:
    """The call on `out`, `keys` and `values` as its users make it today, with none of our checks.

    If the keys have padding, then taking it out is part of the job.
    """
    signature = problem.signature
    names = {"np": np, "IDENTITY": problem.identity, "WIDTH": signature.width}
    defined = generated(_imports(call) + _functions(language, call), names)
    library_call, without_padding = defined["library_call"], defined["without_padding"]
    if problem.padding:
        return lambda: library_call(arrays[0], *without_padding(*arrays), False)
    return partial(library_call, *arrays, False)


def _imports(call: LibraryCall) -> str:
    return "".join(f"import {module}\n" for module in call.modules)


def _functions(language: str, call: LibraryCall, caller: str = "library_call") -> str:
    return source.filled(language, "library", call=indent(call.body, "    "), caller=caller)
