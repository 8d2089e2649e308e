"""The few machine-level steps that the Numba loop and the thread team need."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from atomicbench.toolchains import host_padding

_WORD = ir.IntType(64)
uint64 = types.uint64


def _on_words(signature: Any, emit: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, arguments: emit(builder, *arguments)


def _assembly(builder: Any, text: str, *inputs: Any) -> Any:
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in inputs])
    builder.asm(kind, text, ",".join("r" * len(inputs)), inputs, side_effect=True)
    return ir.Constant(_WORD, 0)


@intrinsic
def pointer(typing: Any, address: Any) -> Any:
    byte = ir.IntType(8).as_pointer()
    return _on_words(types.voidptr(uint64), lambda builder, word: builder.inttoptr(word, byte))


@intrinsic
def keep(typing: Any, value: Any) -> Any:
    """Make the compiler produce `value`, at no cost."""
    return _on_words(uint64(value), lambda builder, word: _assembly(builder, "", word))


@intrinsic
def align_to_line(typing: Any) -> Any:
    return _on_words(uint64(), lambda builder: _assembly(builder, ".p2align 6"))


@intrinsic
def mark_padding(typing: Any) -> Any:
    """No instruction, but the place where the loop's padded copies get their `nop`s."""
    return _on_words(uint64(), lambda builder: _assembly(builder, host_padding.MARK))


@intrinsic
def take_ticket(typing: Any, address: Any) -> Any:
    def emit(builder: Any, word: Any) -> Any:
        counter = builder.inttoptr(word, _WORD.as_pointer())
        return builder.atomic_rmw("add", counter, ir.Constant(_WORD, 1), "acq_rel")

    return _on_words(uint64(uint64), emit)


@intrinsic
def load_acquire(typing: Any, address: Any) -> Any:
    def emit(builder: Any, word: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(word, _WORD.as_pointer()), "acquire", 8)

    return _on_words(uint64(uint64), emit)


@intrinsic
def call(typing: Any, function: Any, first: Any, second: Any, third: Any) -> Any:
    """Call a C function that takes up to three integers or pointers, and drop its result."""

    def emit(builder: Any, address: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [_WORD] * 3)
        builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)
        return ir.Constant(_WORD, 0)

    return _on_words(uint64(uint64, uint64, uint64, uint64), emit)
