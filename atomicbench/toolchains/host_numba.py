"""Python backends on the CPU: Numba's code as an object file, which loads without Numba."""

import os
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from llvmlite import binding

from atomicbench.cache import cached, stamp
from atomicbench.options.backends import Backend
from atomicbench.results.records import BuildFacts
from atomicbench.toolchains.host_target import processor, target_machine
from atomicbench.toolchains.interface import TIMED, HostKernel, Program, Request, own_sources
from atomicbench.toolchains.python_file import compile_backend
from atomicbench.workload.work import Shape

THREAD_SAFE = False
_loaded: list[Any] = []  # code is unmapped when its engine is collected


def describe(backend: Backend) -> BuildFacts:
    return BuildFacts(compiler=f"numba {version('numba')}, llvmlite {version('llvmlite')}")


def build(request: Request) -> Program:
    backend = request.backend

    def make() -> Program:
        from atomicbench.toolchains import numba_link
        from atomicbench.toolchains.loops import host_loop

        def kernels(shape: Shape) -> Program:
            operation, returns = host_loop.operation(backend, shape)
            linked = {
                e: numba_link.link([host_loop.loop(shape, e), operation]) for e in request.entries
            }
            return Program({entry: _kernel(*code) for entry, code in linked.items()}, returns)

        return compile_backend(backend, request.shape, kernels)

    if not backend.is_built_in:  # we cannot know what a user's file imports
        return make()
    return cached((backend.path.name, request.shape, request.entries, _inputs()), make)


def build_own(name: str, function: Callable[[], Callable[[Any, Any, Any], None]]) -> HostKernel:
    """One of our own functions of three words. `function` gives it, and may import Numba."""

    def make() -> HostKernel:
        from atomicbench.toolchains import numba_link

        return _kernel(*numba_link.link([numba_link.compile_entry(function())]))

    return cached((name, _inputs()), make)


@cache
def _inputs() -> object:
    spec = find_spec("numba")
    assert spec and spec.origin
    return (
        own_sources(),
        stamp(Path(spec.origin).parent.rglob("*.py")),  # an editable checkout keeps its version
        [version(name) for name in ("numba", "llvmlite")],
        sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_")),
        processor(),
    )


def _kernel(assembly: str, binary: bytes) -> HostKernel:
    return HostKernel(assembly, partial(_load, binary))


def _load(binary: bytes) -> int:
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(binary))
    engine.finalize_object()
    _loaded.append(engine)
    return int(engine.get_function_address(TIMED))
