"""Python backends on the CPU: Numba's code as an object file, which loads without Numba."""

from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from llvmlite import binding

from atomicbench.cache import cached
from atomicbench.options.backends import Backend
from atomicbench.results.records import BuildFacts
from atomicbench.toolchains.host_target import processor, target_machine
from atomicbench.toolchains.interface import TIMED, HostKernel, Program, Request
from atomicbench.toolchains.python_file import compile_backend, numba_inputs
from atomicbench.workload.work import Shape

_loaded: list[Any] = []  # code is unmapped when its engine is collected


def in_background(backend: Backend) -> bool:
    return False


def compiler_facts(backend: Backend) -> BuildFacts:
    return BuildFacts(compiler=f"numba {version('numba')}, llvmlite {version('llvmlite')}")


def build(request: Request) -> Program:
    backend = request.backend

    def make() -> Program:
        from atomicbench.toolchains import numba_link
        from atomicbench.toolchains.loops import host_loop

        def kernels(shape: Shape) -> Program:
            operation = cache(partial(host_loop.operation, backend, shape))
            found = {}
            for entry in request.entries:
                function, returns = operation(host_loop.drops_result(shape, entry))
                functions = [host_loop.loop(shape, entry), function]
                assembly, binary = numba_link.link(functions, with_assembly=entry == TIMED)
                found[entry] = _kernel(assembly, binary)
            return Program(found, returns)

        return compile_backend(backend, request.shape, kernels)

    if not backend.is_built_in:  # we cannot know what a user's file imports
        return make()
    return cached(
        (backend.path.name, request.shape, request.entries, numba_inputs(), processor()), make
    )


def build_own(name: str, function: Callable[[], Callable[[Any, Any, Any], None]]) -> HostKernel:
    """Compile one of our own Python functions, which takes three 64-bit integers.

    `function` returns it. It is called only if the cache lacks `name`, so it may import Numba.
    """

    def make() -> HostKernel:
        from atomicbench.toolchains import numba_link

        assembly, binary = numba_link.link([numba_link.compile_entry(function())])
        return _kernel(assembly, binary)

    return cached((name, numba_inputs(), processor()), make)


def _kernel(assembly: str, binary: bytes) -> HostKernel:
    return HostKernel(assembly, partial(_load, binary))


def _load(binary: bytes) -> int:
    empty = binding.parse_assembly("")
    engine = binding.create_mcjit_compiler(empty, target_machine())
    engine.remove_module(empty)  # or it is compiled, which takes longer than all the rest
    engine.add_object_file(binding.ObjectFileRef.from_data(binary))
    engine.finalize_object()
    _loaded.append(engine)
    return int(engine.get_function_address(TIMED))
