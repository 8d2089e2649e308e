"""From a file or a Python object to a kernel that is ready to launch, or to one line of advice."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from atomicbench.commands.simulate.languages import cuda_cxx
from atomicbench.commands.simulate.languages.user_kernel import (
    BadArguments,
    Executable,
    UserKernel,
    choose,
)
from atomicbench.commands.simulate.options import Simulate, command_line, spelt_size
from atomicbench.devices.cuda.installation import install_command
from atomicbench.errors import Failure, Unknown, UsageError
from atomicbench.machine_code.hints.compiled import CUDA, NUMBA, TRITON
from atomicbench.options.backends import CODE_SUFFIXES
from atomicbench.readers import python_kernels
from atomicbench.readers.python_compilers import kernel_of
from atomicbench.toolchains import helper_process
from atomicbench.units import plural

_STARTING_GRID = 2, 1, 1


@dataclass(frozen=True)
class Asked:
    settings: Simulate
    arguments: Sequence[Any]  # with a `Pointer` for each array
    is_from_python: bool  # whether advice is a call, and not a command


class Prepared(NamedTuple):
    name: str
    language: str
    parameter_names: list[str]
    executable: Executable


def prepare(kernel: object, asked: Asked) -> Prepared:
    """`kernel` is a file's name, or a kernel of Numba, Triton or CuPy."""
    try:
        if not isinstance(kernel, str):
            return _prepared(_of_object(kernel, None, asked.settings), None, asked)
        suffix = Path(kernel).suffix.lower()
        if not Path(kernel).is_file():
            raise UsageError(f"there is no file {kernel}; check the path")
        if suffix == ".py":  # it is run, so it gets a process of its own
            return helper_process.call_once(_prepare_in_file, kernel, asked)
        if suffix == ".ptx":
            return _prepared(cuda_cxx.of_ptx(kernel, asked.settings), kernel, asked)
        if suffix in CODE_SUFFIXES:
            return _prepared(cuda_cxx.of_file(kernel, asked.settings), kernel, asked)
        raise Failure("simulate needs a kernel's source; give a .cu, .ptx or .py file")
    except ModuleNotFoundError as error:
        raise UsageError(f"simulate needs {error.name}; run {install_command()}") from None
    except Unknown as unknown:
        raise UsageError(f"the model cannot read {unknown} in the PTX; check the file") from None
    except Failure as problem:
        raise UsageError(f"{kernel}: {problem}" if isinstance(kernel, str) else problem) from None


def _prepare_in_file(file: str, asked: Asked) -> Prepared:
    path, name = Path(file).resolve(), asked.settings.kernel
    found = python_kernels.kernels_in(python_kernels.run_file(path, asked.settings.arch), path)
    if not found:
        raise Failure("it has no kernel; give a file with a Numba, Triton or CuPy kernel")
    wanted = [value for value, kernel in found if name in (None, kernel.name)]
    if not name and len(found) > 1:  # a function that another one calls is no kernel
        codes = [kernel.function.__code__ for _, kernel in found if kernel.function]
        called = {used for code in codes for used in code.co_names}
        wanted = [value for value, kernel in found if kernel.name not in called]
    modules = [value for value, _ in found if hasattr(value, "get_function")]
    value = choose(wanted or modules, (kernel.name for _, kernel in found), name)
    return _prepared(_of_object(value, path, asked.settings), file, asked)


def _of_object(value: Any, file: Path | None, settings: Simulate) -> UserKernel:
    kernel = kernel_of(value, file)
    language = kernel and kernel.language
    if language == NUMBA:
        from atomicbench.commands.simulate.languages import numba_cuda

        return numba_cuda.of_kernel(value, settings)
    if language == TRITON:
        from atomicbench.commands.simulate.languages import triton_jit

        return triton_jit.of_kernel(value, settings)
    if language == CUDA:
        return cuda_cxx.of_cupy(value, file, settings)
    if type(value).__name__ == "FakeCUDAKernel":
        raise Failure(
            "this kernel was made for Numba's simulator; unset NUMBA_ENABLE_CUDASIM, or give the "
            "path of its file"
        )
    name = getattr(value, "__name__", f"this {type(value).__name__}")
    raise Failure(
        f"{name} is no kernel that simulate can compile; give one of numba-cuda or Triton, a CuPy "
        "RawKernel, or the path of a .cu, .ptx or .py file"
    )


def _prepared(kernel: UserKernel, file: str | None, asked: Asked) -> Prepared:
    settings, given, parameters = asked.settings, asked.arguments, kernel.parameters
    try:
        if len(given) > len(parameters) or not all(p.is_optional for p in parameters[len(given) :]):
            raise BadArguments(
                f"it takes {plural(len(parameters), 'argument')}, and got {len(given)}"
            )
        if not (settings.grid and settings.block_size):
            raise BadArguments("it needs a grid and a block size")
        if not kernel.allows(settings.block_size):
            raise BadArguments(f"it cannot have a block size of {spelt_size(settings.block_size)}")
        executable = kernel.compile(given, settings.block_size)
    except BadArguments as problem:
        declared = ", ".join(parameter.declared for parameter in parameters)
        start = _starting_point(kernel, file, asked)
        raise Failure(f"{kernel.name}({declared}): {problem}; start from `{start}`") from None
    names = [parameter.name for parameter in parameters]
    return Prepared(kernel.name, kernel.language, names, executable)


def _starting_point(kernel: UserKernel, file: str | None, asked: Asked) -> str:
    """A small launch whose arguments suit the kernel, as a command or as a call."""
    settings = asked.settings
    grid, block = settings.grid or _STARTING_GRID, settings.block_size
    if not block or not kernel.allows(block):
        block = kernel.block_size
    threads = str(prod(grid) * prod(block))
    needed = list(kernel.parameters)
    while needed and needed[-1].is_optional:
        needed.pop()
    examples = [parameter.example.replace("{n}", threads) for parameter in needed]
    if file and not asked.is_from_python:
        return command_line(file, replace(settings, grid=grid, block_size=block, arg=examples))
    sizes = [str(size[0] if prod(size) == size[0] else size) for size in (grid, block)]
    arguments = ", ".join(map(_in_python, examples))
    return f"atomicbench.simulate(kernel, {', '.join(sizes)}, [{arguments}])"


def _in_python(example: str) -> str:
    if not (array := re.fullmatch(r"(\w+):([\dx]+)", example)):
        return example
    shape = array[2].replace("x", ", ")
    return f"np.zeros({f'({shape})' if ',' in shape else shape}, {array[1]!r})"
