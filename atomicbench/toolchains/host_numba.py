"""Python backends on the CPU: Numba's code as an object file, which loads without Numba."""

from collections.abc import Callable, Sequence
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
                if entry == TIMED:
                    found[entry] = _kernel(*numba_link.link_padded(functions))
                else:
                    found[entry] = _kernel("", numba_link.link(functions))
            return Program(found, returns)

        return compile_backend(backend, request.shape, kernels)

    if not backend.is_built_in:  # we cannot know what a user's file imports
        return make()
    return cached(
        (backend.path.name, request.shape, request.entries, numba_inputs(), processor()), make
    )


def load_own(name: str, function: Callable[[], Callable[[Any, Any, Any], None]]) -> int:
    """The address of one of our own Python functions, which takes three 64-bit integers.

    `function` returns it. It is called only if the cache lacks `name`, so it may import Numba.
    """

    def make() -> bytes:
        from atomicbench.toolchains import numba_link

        return numba_link.link([numba_link.compile_entry(function())])

    return _load(cached((name, numba_inputs(), processor()), make), [TIMED])[0]


def _kernel(assembly: str, binary: bytes) -> HostKernel:
    return HostKernel(assembly, TIMED, partial(_load, binary))


def _load(binary: bytes, names: Sequence[str]) -> list[int]:
    empty = binding.parse_assembly("")
    engine = binding.create_mcjit_compiler(empty, target_machine())
    engine.remove_module(empty)  # or it is compiled, which takes longer than all the rest
    engine.add_object_file(binding.ObjectFileRef.from_data(binary))
    engine.finalize_object()
    addresses = [int(engine.get_function_address(name)) for name in names]
    engine.detach()  # or the code would be unmapped when the engine is collected
    return addresses
