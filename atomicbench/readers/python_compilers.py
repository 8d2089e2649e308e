"""What makes a Python object a kernel of Numba, CuPy or Triton, and how each is compiled."""

import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from atomicbench.errors import Failure
from atomicbench.machine_code.hints.compiled import CUDA, MLIR, NUMBA, TRITON
from atomicbench.machine_code.sass import capability
from atomicbench.readers import sources

_WARP = 32


class Lack(NamedTuple):
    """Why a kernel cannot be compiled as it stands."""

    code: str
    reason: str
    cure: str


_FROM_CUPYS_CACHE = Lack(
    "no-source",
    "it gets its source from CuPy at its first call",
    "call it on a GPU, and scan `~/.cupy/kernel_cache`",
)


@dataclass(frozen=True)
class PythonKernel:
    name: str
    language: str
    compile: Callable[[str], list[bytes]] | None = None  # its cubins for an architecture
    lacks: Lack | None = None  # in place of `compile`
    function: Any = None  # the Python function that it was made from, if any


def _no_signature(cure: str) -> Lack:
    return Lack("no-signature", "it has no signature", cure)


def _kinds(own: type) -> set[tuple[str, str]]:
    """The package and name of a class and its bases. So we import no library that is not in use."""
    return {(str(kind.__module__).partition(".")[0], kind.__name__) for kind in own.__mro__}


def kernel_of(value: Any, file: Path | None) -> PythonKernel | None:
    """None for anything but a kernel. `file` is the one that was run to make it."""
    kinds = _kinds(type(value))
    if kinds & {("numba", "CUDADispatcher"), ("numba_cuda", "CUDADispatcher")}:
        return _of_numba(value)
    if any(package == MLIR and "Dispatcher" in name for package, name in kinds):
        reason = "it is for numba-cuda-mlir, which scan cannot compile"
        lacks = Lack("no-compiler", reason, "scan its cubin")
        return PythonKernel(
            value.__name__, MLIR, lacks=lacks, function=getattr(value, "py_func", None)
        )
    if kinds & {("cupy", "RawKernel"), ("cupy", "RawModule")}:
        return _of_cupy(value, file)
    if kinds & {("cupy", "ElementwiseKernel"), ("cupy", "ReductionKernel")}:
        parts = ("operation", "preamble", "map_expr", "reduce_expr", "post_map_expr")
        if any("atom" in str(getattr(value, part, "")).lower() for part in parts):
            return PythonKernel(value.name, CUDA, lacks=_FROM_CUPYS_CACHE)
    if ("cupyx", "_JitRawKernel") in kinds and not getattr(value, "_device", False):
        return PythonKernel(value.__name__, CUDA, lacks=_FROM_CUPYS_CACHE, function=value._func)
    if ("triton", "KernelInterface") in kinds:
        return _of_triton(value)
    if ("triton", "ASTSource") in kinds:
        return PythonKernel(
            value.name, TRITON, partial(_triton_cubins, value), function=value.fn.fn
        )
    if ("triton", "CompiledKernel") in kinds and hasattr(value.src, "fn"):
        cubins = partial(_triton_cubins, value.src, warps=value.metadata.num_warps)
        return PythonKernel(value.src.name, TRITON, cubins, function=value.src.fn.fn)
    return None


def _of_numba(dispatcher: Any) -> PythonKernel | None:
    if dispatcher.targetoptions.get("device"):
        return None
    function = dispatcher.py_func
    name = function.__name__
    # A function that only other kernels have called has overloads with no entry.
    signatures = [s for s, made in dispatcher.overloads.items() if hasattr(made, "entry_name")]
    if not signatures:
        lacks = _no_signature('give it one, as in `@cuda.jit("void(float32[::1], int32)")`')
        return PythonKernel(name, NUMBA, lacks=lacks, function=function)
    return PythonKernel(
        name, NUMBA, partial(_numba_cubins, dispatcher, signatures), function=function
    )


def _numba_cubins(dispatcher: Any, signatures: list[Any], arch: str) -> list[bytes]:
    from atomicbench.toolchains import cuda_numba

    with cuda_numba.offline(arch.rstrip("af")):
        copy = numba_copy(dispatcher)
        return [bytes(copy.compile(each).library.get_cubin().code) for each in signatures]


def numba_copy(dispatcher: Any) -> Any:
    """A copy that keeps source lines. Compiling it leaves the user's own kernel as it was."""
    options = dispatcher.targetoptions | {"lineinfo": not dispatcher.targetoptions.get("debug")}
    return type(dispatcher)(dispatcher.py_func, targetoptions=options)


def _of_cupy(raw: Any, file: Path | None) -> PythonKernel:
    name = getattr(raw, "name", "a RawModule")
    if not raw.code:
        lacks = Lack("no-source", f"it is loaded from `{raw.file_path}`", "scan that file")
        return PythonKernel(name, CUDA, lacks=lacks)
    return PythonKernel(name, CUDA, lambda arch: _cupy_cubins(cupy_source(raw, file), arch))


class CupySource(NamedTuple):
    """A RawKernel's or RawModule's code, and how CuPy compiles it."""

    compiler: str
    text: str
    options: list[str]
    instances: Sequence[str]  # of templates
    origin: str  # the file that its lines are said to be in


def cupy_source(raw: Any, file: Path | None) -> CupySource:
    import cupy

    from atomicbench.toolchains import nvrtc

    # Its lines are the Python file's, if the code stands there as it is.
    before, found, _ = (file.read_text("utf-8", "replace") if file else "").partition(raw.code)
    origin = str(file) if found else f"the code of {getattr(raw, 'name', 'a RawModule')}"
    first_line = before.count("\n") + 1 if found else 1
    headers = Path(cupy.__file__).parent / "_core/include"
    return CupySource(
        "nvcc" if raw.backend == "nvcc" else "nvrtc",
        f'#line {first_line} "{origin}"\n{raw.code}',
        nvrtc.options_with([*raw.options, f"-I{headers}"], nvrtc.CUPY_OPTIONS),
        getattr(raw, "name_expressions", None) or (),
        origin,
    )


def _cupy_cubins(source: CupySource, arch: str) -> list[bytes]:
    if source.compiler == "nvrtc":
        return [sources.with_nvrtc(source.text, arch, source.options, source.instances)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cu")
        path.write_text(source.text)
        return [sources.with_nvcc("nvcc", path, arch, source.options, path.parent)]


def triton_function(wrapped: Any) -> tuple[Any, dict[str, Any]]:
    """The function inside any autotuner or heuristics, and the first autotuning config's values."""
    tuned: dict[str, Any] = {}
    while not hasattr(wrapped, "params"):
        for config in getattr(wrapped, "configs", [])[:1]:
            tuned |= config.kwargs
        wrapped = wrapped.fn
    return wrapped, tuned


def _of_triton(wrapped: Any) -> PythonKernel:
    """Its signature is taken from its annotations, and from its first autotuning config."""
    from triton.compiler import ASTSource

    wrapped, tuned = triton_function(wrapped)
    name, function = wrapped.__name__, wrapped.fn
    signature, constants = {}, {}
    for parameter in wrapped.params:
        if not parameter.is_constexpr:
            signature[parameter.name] = parameter.annotation_type
        elif parameter.name in tuned or parameter.has_default:
            signature[parameter.name] = "constexpr"
            constants[parameter.name] = tuned.get(parameter.name, parameter.default)
        else:
            signature[parameter.name] = ""
    if all(signature.values()):
        source = ASTSource(wrapped, signature, constants)
        return PythonKernel(name, TRITON, partial(_triton_cubins, source), function=function)
    lacks = _no_signature(
        'annotate its parameters, as in `x: "*fp32", n: "i32", '
        "BLOCK: tl.constexpr = 256`, or add `source = triton.compiler.ASTSource("
        f'{name}, {{"x": "*fp32", "n": "i32", "BLOCK": "constexpr"}}, {{"BLOCK": 256}})`'
    )
    return PythonKernel(name, TRITON, lacks=lacks, function=function)


def _triton_cubins(source: Any, arch: str, warps: int = 4) -> list[bytes]:
    if not source.attrs:  # as Triton does at a launch, for arrays that start where they were made
        names = source.fn.arg_names
        pointers = [names.index(n) for n, kind in source.signature.items() if kind[0] == "*"]
        aligned = {(position,): [["tt.divisibility", 16]] for position in pointers}
        source = type(source)(source.fn, source.signature, source.constants, aligned)
    return [triton_compiled(source, arch, warps).asm["cubin"]]


def triton_compiled(source: Any, arch: str, warps: int) -> Any:
    import triton
    from triton.backends.compiler import GPUTarget

    target = GPUTarget("cuda", capability(arch), _WARP)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            tempfile.TemporaryDirectory() as folder,
            triton.knobs.cache.scope(),
        ):
            # Its own cache would give the file and the lines that the kernel had when first seen.
            triton.knobs.cache.dir = folder
            return triton.compile(source, target, {"num_warps": warps})
    except triton.CompilationError as error:  # its text starts with a long quotation
        raise Failure(str(error.__cause__ or error).strip().splitlines()[-1]) from None
