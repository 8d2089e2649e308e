"""The host's processor, as LLVM knows it."""

from functools import cache
from typing import Any

from llvmlite import binding

binding.initialize_native_target()
binding.initialize_native_asmprinter()
binding.initialize_native_asmparser()  # without it, inline assembly ends the process


@cache
def processor() -> tuple[str, str, str]:
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system
        features = ""
    return binding.get_process_triple(), binding.get_host_cpu_name(), features


def target_machine() -> Any:
    triple, name, features = processor()
    target = binding.Target.from_triple(triple)
    return target.create_target_machine(cpu=name, features=features, opt=3, jit=True)
