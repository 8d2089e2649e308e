"""One operation of the workload, for the Numba loops on both devices. step.hpp is its twin."""

import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from llvmlite import ir
from numba import types

from atomicbench.devices.interface import Shape
from atomicbench.errors import Failure, Unsupported, one_line
from atomicbench.sweep.backends import Backend
from atomicbench.workload.tables import ELEMENTS

Compiled = TypeVar("Compiled")


@dataclass(frozen=True)
class Target:
    """What differs between Numba's CPU and CUDA targets."""

    inline: Callable[[Any], Any]
    intrinsic: Callable[[Any], Any]
    load_relaxed: Callable[[Any, Any], Any]  # (builder, pointer to an integer)


def compiled_shape(backend: Backend, shape: Shape) -> Shape:
    """`shape`, on the bits if the file asks for an integer view."""
    declared = backend.declares("integer-view", shape.op.name, shape.element.name) is not None
    if declared and shape.element.is_float:
        return replace(shape, element=shape.element.bits)
    return shape


def compile_backend(backend: Backend, shape: Shape, build: Callable[[Shape], Compiled]) -> Compiled:
    """`build(shape)`, with Numba's errors turned into a row's status."""
    try:
        return build(compiled_shape(backend, shape))
    except Failure:
        raise
    except Exception as error:
        if "No implementation of function" in str(error) and _builds_other(shape, build):
            raise Unsupported(
                f"the file's {shape.op.function} does not take {shape.element.name}"
            ) from None
        raise _failure(backend.path, error) from None


def _builds_other(shape: Shape, build: Callable[[Shape], object]) -> bool:
    """A function that compiles for another type lacks this one; otherwise it has a mistake."""
    for name in ("uint32", "float32", "uint64"):
        try:
            build(replace(shape, element=ELEMENTS[name]))
        except Exception:
            continue
        return True
    return False


def _failure(path: Path, error: BaseException) -> Failure:
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    numbers = re.findall(rf'{re.escape(path.name)}(?:", line | \(|, line )(\d+)', text) or [
        str(frame.lineno)
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename == str(path)
    ]
    # Numba gives no place for a name that is not defined.
    if not numbers and (name := re.search(r"name '(\w+)' is not defined", text)):
        source = enumerate(path.read_text("utf-8", "replace").splitlines(), 1)
        numbers = [number for number, line in source if re.search(rf"\b{name[1]}\b", line)][:1]
    lines = [line for line in text.splitlines() if line.strip() and "Failed in " not in line]
    message = " ".join(" ".join(lines).split("File ")[0].split("During:")[0].split())
    where = f"{path.name}:{numbers[-1]}" if numbers else path.name
    return Failure(
        f"{where}: {type(error).__name__}: {message[:300]}" if message else one_line(error)
    )


@cache
def _import(path: Path) -> ModuleType:
    """Run a backend's file as Python runs a script: it can import the files beside it."""
    spec = importlib.util.spec_from_file_location(f"backend_{abs(hash(path))}", path)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    known = set(sys.modules)
    sys.path.insert(0, str(path.parent))
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))  # never a stale .pyc
    except (Exception, SystemExit) as error:
        raise _failure(path, error) from None
    finally:
        sys.path.remove(str(path.parent))
        # Another version of the file, in another folder, must get its own neighbours.
        for name in set(sys.modules) - known:
            top = name.partition(".")[0]
            if top != "atomicbench" and any(
                path.parent.joinpath(n).exists() for n in (top, f"{top}.py")
            ):
                del sys.modules[name]
    return module


def make_step(target: Target, backend: Backend, shape: Shape) -> Any:
    """`step(array, index, operand_bits)`, which returns the slot's bits before and after."""
    function = getattr(_import(backend.path), shape.op.function, None)
    if function is None:
        raise Unsupported(f"the file has no {shape.op.function}")
    if inspect.isfunction(function):
        function = target.inline(function)
    element = getattr(types, shape.element.name)
    bits = getattr(types, shape.element.bits.name)
    change = types.UniTuple(bits, 2)

    @target.intrinsic
    def from_bits(typing: Any, pattern: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(element))

        return element(bits), generate

    @target.intrinsic
    def load_bits(typing: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(array)(context, builder, arguments[0]).data
            slot = builder.gep(data, [arguments[1]], inbounds=True)
            pointer = context.get_value_type(bits).as_pointer()
            return target.load_relaxed(builder, builder.bitcast(slot, pointer))

        return bits(array, types.uint64), generate

    @target.intrinsic
    def outcome(typing: Any, old: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return context.make_tuple(builder, change, _outcome(builder, shape, *arguments))

        return change(element, element), generate

    def binary(array: Any, index: Any, operand: Any) -> Any:
        value = from_bits(operand)
        return outcome(function(array, index, value), value)

    def cas(array: Any, index: Any, operand: Any) -> Any:
        seen = load_bits(array, index)
        expected = from_bits(seen)
        return outcome(function(array, index, expected, from_bits(seen + bits(1))), expected)

    return target.inline(cas if shape.op.name == "cas" else binary)


def _outcome(builder: Any, shape: Shape, old: Any, value: Any) -> list[Any]:
    """The bits of `old`, and of what the operation made of it. For CAS, `value` was expected."""
    op, real = shape.op.name, shape.element.is_float
    bits = ir.IntType(8 * shape.element.size)
    before = builder.bitcast(old, bits)
    if op == "cas":
        swapped = builder.icmp_unsigned("==", before, builder.bitcast(value, bits))
        return [before, builder.add(before, builder.zext(swapped, bits))]
    new = value
    if shape.op.counts:
        new = getattr(builder, f"f{op}" if real else op)(old, value)
    elif op != "exchange":
        signed = shape.element.name.startswith("int")
        compare = builder.icmp_signed if signed else builder.icmp_unsigned
        compare = builder.fcmp_ordered if real else compare
        new = builder.select(compare("<" if op == "min" else ">", value, old), value, old)
    return [before, builder.bitcast(new, bits)]
