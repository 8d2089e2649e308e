"""Kernels in CUDA C++ or PTX: a file's, or a CuPy `RawKernel`'s."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

from atomicbench import files
from atomicbench.commands.simulate.languages import packing
from atomicbench.commands.simulate.languages.declarations import declarations_of, short_name
from atomicbench.commands.simulate.languages.user_kernel import (
    PTX,
    Executable,
    Parameter,
    UserKernel,
    bad_argument,
    choose,
)
from atomicbench.commands.simulate.options import Simulate, Size
from atomicbench.errors import Failure, UsageError
from atomicbench.machine_code.hints.compiled import CUDA
from atomicbench.model.ptx_text import Module, with_own_lines
from atomicbench.readers import sources
from atomicbench.readers.names import demangled, is_wanted
from atomicbench.readers.python_compilers import cupy_source

_LIBRARIES = "_ZN3cub", "_ZN6thrust"  # including one of these is enough to get kernels of theirs


def of_file(file: str, settings: Simulate) -> UserKernel:
    compiler, arguments, notes = settings.compilation_of(file)

    def compile(instances: Sequence[str]) -> str:
        return sources.ptx_of_file(
            compiler, Path(file).resolve(), settings.arch, arguments, instances
        )

    ptx, symbol = _compiled(compile, settings.kernel)
    return _user_kernel(Executable(ptx, symbol, (), sources.version(compiler), notes=notes), CUDA)


def of_ptx(file: str, settings: Simulate) -> UserKernel:
    ptx = with_own_lines(files.read_text(Path(file)).rstrip("\0"), Path(file).name)
    unbound = Executable(ptx, _chosen(Module(ptx).kernels, settings.kernel), (), "")
    return _user_kernel(replace(unbound, texts={Path(file).name: ptx}), PTX)


def of_cupy(raw: Any, file: Path | None, settings: Simulate) -> UserKernel:
    if not getattr(raw, "code", None):
        raise Failure("simulate needs a kernel's code; give a RawKernel, or a .cu or .ptx file")
    source = cupy_source(raw, file)

    def compile(instances: Sequence[str]) -> str:
        every = [*source.instances, *instances] if instances else ()
        return sources.ptx_of_text(
            source.compiler, source.text, settings.arch, source.options, every
        )

    ptx, symbol = _compiled(compile, getattr(raw, "name", None) or settings.kernel)
    texts = {} if source.origin == str(file) else {source.origin: raw.code}
    compiler = f"{sources.version(source.compiler)}, with CuPy's options"
    return _user_kernel(Executable(ptx, symbol, (), compiler, texts=texts), CUDA)


def _compiled(compile: Callable[[Sequence[str]], str], name: str | None) -> tuple[str, str]:
    """The PTX and the kernel's symbol. A name such as `sum<float>` is instantiated if need be."""
    instances = [name] if name and "<" in name else []
    ptx = compile(instances)
    symbols = Module(ptx).kernels
    if instances:  # the compiler may spell its types otherwise, so see which kernel is new
        others = Module(compile(())).kernels if len(symbols) > 1 else []
        if added := [symbol for symbol in symbols if symbol not in others]:
            symbols, name = added, None
    return ptx, _chosen(symbols, name)


def _chosen(symbols: Sequence[str], name: str | None) -> str:
    if not symbols:
        raise Failure(
            "it has no kernel; give a file with a __global__ function, and name a template's "
            "instance, as in --kernel 'sum<float>'"
        )
    names = {symbol: _name_among(symbol, symbols) for symbol in symbols}
    typed = (name or "").replace(" ", "")
    exact = [s for s in symbols if typed in (names[s], _without_parameters(s).replace(" ", ""))]
    if name:
        wanted = exact or [symbol for symbol in symbols if is_wanted(symbol, [name])]
    else:
        wanted = [symbol for symbol in symbols if not symbol.startswith(_LIBRARIES)]
    return choose(wanted, names.values(), name)


def _name_among(symbol: str, symbols: Sequence[str]) -> str:
    """The shortest name that tells it from the others."""
    for name_of in (short_name, _without_parameters):
        if [*map(name_of, symbols)].count(name_of(symbol)) == 1:
            return name_of(symbol)
    return symbol


def _without_parameters(symbol: str) -> str:
    name = demangled(symbol).replace("(anonymous namespace)::", "")
    return name.removeprefix("void ").partition("(")[0]


def _user_kernel(unbound: Executable, language: str) -> UserKernel:
    """`unbound` lacks only its arguments."""
    function, source = unbound.entry, unbound.text_of(unbound.own_file)
    declared = declarations_of(unbound.symbol, len(function.parameters), source)
    pairs = list(zip(function.parameters, declared, strict=True))
    parameters = [
        Parameter(
            own.name,
            f"{own.type or variable.type} {own.name}".strip(),
            packing.example_for(variable, own),
        )
        for variable, own in pairs
    ]
    required, most = (_threads(name, function.directives) for name in ("reqntid", "maxntid"))

    def allows(block: Size) -> bool:
        return required in (None, block) and prod(block) <= prod(most or block)

    def compile(given: Sequence[Any], block: Size) -> Executable:
        arguments = []
        for at, value in enumerate(given):
            try:
                arguments.append(packing.packed(value, *pairs[at]))
            except UsageError as error:
                raise bad_argument(parameters, at, error) from None
        return replace(unbound, arguments=arguments)

    name = _without_parameters(unbound.symbol)
    name = short_name(unbound.symbol) if name == unbound.symbol else name
    return UserKernel(name, language, parameters, compile, required or most or (32, 1, 1), allows)


def _threads(directive: str, directives: str) -> Size | None:
    if not (found := re.search(rf"\.{directive} ([\d, ]+)", directives)):
        return None
    x, y, z, *_ = *map(int, found[1].split(",")), 1, 1
    return x, y, z
