"""Compiling the Numba CUDA loop: for the GPU at hand, or for a named architecture with none."""

from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from numba import cuda

from atomicbench.devices.cuda.numba_loop import make_loop
from atomicbench.devices.interface import Shape
from atomicbench.devices.numba_step import compile_backend
from atomicbench.sweep.backends import Backend

cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False  # a row has its own note on a small grid


def jit(backend: Backend, shape: Shape, with_ledger: bool) -> tuple[Any, bytes]:
    """What `cuda.jit` makes for the current GPU, and its cubin."""

    def build(shape: Shape) -> tuple[Any, bytes]:
        loop, signature = make_loop(backend, shape, with_ledger)
        kernel = cuda.jit(signature)(loop)
        return kernel, bytes(kernel.overloads[signature.args].library.get_cubin().code)

    return compile_backend(backend, shape, build)


def cubin(backend: Backend, shape: Shape, arch: str) -> bytes:
    """The timed kernel, by the steps that `cuda.jit` takes.

    Linking PTX in place of LTO-IR would show ATOMG where the real kernel has REDG.
    """
    from cuda.core import Linker, LinkerOptions, ObjectCode

    major, minor = divmod(int(arch.removeprefix("sm_")), 10)
    suffix = "a" if major >= 9 else ""

    def build(shape: Shape) -> bytes:
        loop, signature = make_loop(backend, shape, with_ledger=False)
        ltoir, _ = cuda.compile(
            loop, signature, device=False, abi="numba", cc=(major, minor, suffix), output="ltoir"
        )
        options = LinkerOptions(arch=arch + suffix, link_time_optimization=True)
        return bytes(Linker(ObjectCode.from_ltoir(ltoir), options=options).link("cubin").code)

    # Device functions that are not inlined, `.view()` among them, ask the driver what GPU it has.
    device = SimpleNamespace(compute_capability=(major, minor))
    with patch("numba.cuda.dispatcher.get_current_device", lambda: device):
        return compile_backend(backend, shape, build)
