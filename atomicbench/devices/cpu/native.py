"""Machine code for the host: its cached form, and loading what Numba made."""

import os
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from llvmlite import binding

from atomicbench.cache import cached, stamp
from atomicbench.devices.interface import TIMED

binding.initialize_native_target()
binding.initialize_native_asmprinter()
binding.initialize_native_asmparser()  # without it, inline assembly ends the process

_loaded: list[Any] = []  # code is unmapped when its engine is collected


class NativeCode(NamedTuple):
    assembly: str
    binary: bytes


def cached_code(key: object, make: Callable[[], NativeCode]) -> NativeCode:
    def packed() -> bytes:
        code = make()
        return code.assembly.encode() + b"\0" + code.binary

    assembly, _, binary = cached((key, _processor()), packed).partition(b"\0")
    return NativeCode(assembly.decode(), binary)


def cached_numba_code(key: object, make: Callable[[], NativeCode]) -> NativeCode:
    """For our own Numba code only: we cannot know what a user's file imports."""
    return cached_code((key, _numba_inputs()), make)


@cache
def _numba_inputs() -> object:
    package = Path(__file__).parents[2]
    ours = [*package.glob("devices/*.py"), *package.glob("devices/cpu/**/*.py")]
    ours.append(package / "workload/tables.py")
    spec = find_spec("numba")
    assert spec and spec.origin
    numba = Path(spec.origin).parent  # an editable checkout changes without a new version
    return (
        [path.read_bytes() for path in sorted(ours)],
        stamp(numba.rglob("*.py")),
        [version(name) for name in ("numba", "llvmlite")],
        sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_")),
    )


@cache
def _processor() -> tuple[str, str, str]:
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system
        features = ""
    return binding.get_process_triple(), binding.get_host_cpu_name(), features


def target_machine() -> Any:
    triple, name, features = _processor()
    target = binding.Target.from_triple(triple)
    return target.create_target_machine(cpu=name, features=features, opt=3, jit=True)


def load(code: NativeCode) -> int:
    """The address of the object file's entry."""
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(code.binary))
    engine.finalize_object()
    _loaded.append(engine)
    return int(engine.get_function_address(TIMED))
