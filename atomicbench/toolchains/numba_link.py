"""From Numba functions to an object file, which can be cached and loaded without Numba."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba import njit, types
from numba.core.registry import cpu_target

from atomicbench.toolchains import host_padding
from atomicbench.toolchains.host_target import target_machine
from atomicbench.toolchains.interface import TIMED

_BODY = "atomicbench_body"
_ENTRY_SIGNATURE = types.none(types.uint64, types.uint64, types.uint64)


class LlvmFunction(NamedTuple):
    llvm_ir: str
    numba_name: str
    name: str  # what the other functions call it


def compile_function(function: Callable[..., Any], signature: Any, name: str) -> LlvmFunction:
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compiled = njit(signature, error_model="numpy", **wrappers)(function)
    numba_name = compiled.overloads[signature.args].fndesc.llvm_func_name
    return LlvmFunction(compiled.inspect_llvm(signature.args), numba_name, name)


def compile_entry(function: Callable[[Any, Any, Any], None]) -> LlvmFunction:
    """Compile the one function that an object file exports. It takes three 64-bit integers."""
    return compile_function(function, _ENTRY_SIGNATURE, _BODY)


@cache
def _c_entry() -> str:
    """A C function that calls the body by Numba's convention."""
    convention = cpu_target.target_context.call_conv
    returns, takes = _ENTRY_SIGNATURE.return_type, _ENTRY_SIGNATURE.args
    module = ir.Module()
    module.triple = binding.get_process_triple()
    body = ir.Function(module, convention.get_function_type(returns, takes), _BODY)
    entry = ir.Function(module, ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 3), TIMED)
    builder = ir.IRBuilder(entry.append_basic_block())
    convention.call_function(builder, body, returns, takes, entry.args)
    builder.ret_void()
    return str(module)


def link(functions: Sequence[LlvmFunction]) -> bytes:
    """An object file that exports the functions' entry as TIMED."""
    return bytes(target_machine().emit_object(_optimised(functions)))


def link_padded(functions: Sequence[LlvmFunction]) -> tuple[str, bytes]:
    """The assembly of a timed loop, and an object file that exports it with each padding."""
    machine = target_machine()
    assembly = machine.emit_assembly(_optimised(functions))
    padded = host_padding.with_padded_copies(assembly)
    escaped = "\\" + padded.encode().hex("\\")  # as LLVM's strings can hold any byte
    module = binding.parse_assembly(f'module asm "{escaped}"')
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return host_padding.without_mark(assembly), machine.emit_object(module)


def _optimised(functions: Sequence[LlvmFunction]) -> Any:
    """One module, with the functions inlined into their entry."""
    machine = target_machine()
    module = binding.parse_assembly(_c_entry())
    module.data_layout = str(machine.target_data)
    for function in functions:
        part = binding.parse_assembly(function.llvm_ir)
        part.get_function(function.numba_name).name = function.name
        # Numba's names are unique only within a process, and a cached loop comes from another.
        _hide_all_but(function.name, part)
        module.link_in(part)
    for function in functions:
        module.get_function(function.name).add_function_attribute("alwaysinline")
    _hide_all_but(TIMED, module)
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = tuning.loop_vectorization = False  # as in the C++ build
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module


def _hide_all_but(name: str, module: Any) -> None:
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != name:
            symbol.linkage = "internal"
