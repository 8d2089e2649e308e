"""Atomics for Numba as inline PTX. Before sm_100, NVVM silently drops LLVM's own orders."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cuda.extending import intrinsic

_SCOPES = {"block": "cta", "device": "gpu", "system": "sys"}
_REGISTERS = {16: "h", 32: "r", 64: "l"}  # their constraints, by width
_PLAIN = {"exchange": "exch", "cas": "cas", "and": "and", "or": "or", "xor": "xor"}


def _either(builder: Any, test: Any, yes: Any, no: Any) -> Any:
    """The value of whichever of two functions the test picks."""
    arms = []
    with builder.if_else(test) as branches:
        for branch, emit in zip(branches, (yes, no), strict=True):
            with branch:
                arms.append((emit(), builder.block))
    joined = builder.phi(arms[0][0].type)
    for arm in arms:
        joined.add_incoming(*arm)
    return joined


def _asm(builder: Any, slot: Any, order: str, scope: str, opcode: str, *values: Any) -> Any:
    """`opcode` is `ld`, `st` or `atom`, a space, and what follows the address space."""
    (head, tail), word, fence = opcode.split(), slot.type.pointee, ""
    if order == "seq_cst":  # PTX has no such access. This is what libcu++ makes of it.
        fence, order = f"fence.sc.{scope}; ", "relaxed" if head == "st" else "acquire"
    semantics = order if order == "volatile" else f"{order}.{scope}"
    held = ir.IntType(max(word.width, 16))  # PTX has no 8-bit registers
    register, returns = _REGISTERS[held.width], head != "st"
    outputs = [f"={register}"] if returns else []
    constraints = [*outputs, "l", *(register for _ in values)]
    operands = [f"${number}" for number in range(len(constraints))]
    operands[len(outputs)] = f"[${len(outputs)}]"  # the address

    def access(space: str, number: int) -> Any:
        pointer = builder.addrspacecast(slot, word.as_pointer(number))
        inputs = [builder.ptrtoint(pointer, ir.IntType(64))]
        inputs += [builder.zext(value, held) for value in values]
        text = f"{fence}{head}.{semantics}.{space}.{tail}{word.width} {', '.join(operands)};"
        kind = ir.FunctionType(held if returns else ir.VoidType(), [one.type for one in inputs])
        clobbering = ",".join([*constraints, "~{memory}"])
        found = builder.asm(kind, text, clobbering, inputs, side_effect=True)
        return builder.trunc(found, word) if returns else values[0]

    byte = ir.IntType(8).as_pointer()
    kind = ir.FunctionType(ir.IntType(1), [byte])
    is_shared = cgutils.get_or_insert_function(builder.module, kind, "llvm.nvvm.isspacep.shared")
    test = builder.call(is_shared, [builder.bitcast(slot, byte)])  # the compiler knows which
    return _either(builder, test, partial(access, "shared", 3), partial(access, "global", 1))


def _wrap(builder: Any, asm: Any, name: str, first: Any, limit: Any) -> Any:
    """A CAS loop, since `atom.inc` and `atom.dec` have only 32 bits."""
    word, before = limit.type, builder.block
    again, done = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(again)
    builder.position_at_end(again)
    old, rising = builder.phi(word), name == "inc-wrap"
    new = builder.add(old, word(1 if rising else -1))
    within = builder.icmp_unsigned("<", old if rising else new, limit)
    found = asm("atom cas.b", old, builder.select(within, new, word(0) if rising else limit))
    old.add_incoming(first, before)
    old.add_incoming(found, builder.block)
    builder.cbranch(builder.icmp_unsigned("==", found, old), done, again)
    builder.position_at_end(done)
    return found


def _emit(
    builder: Any, name: str, dtype: Any, slot: Any, values: Any, order: str, scope: str
) -> Any:
    element, word = slot.type.pointee, ir.IntType(dtype.bitwidth)
    slot, real = builder.bitcast(slot, word.as_pointer()), isinstance(dtype, types.Float)
    asm = partial(_asm, builder, slot, order, scope)
    if name in ("inc", "dec"):
        values = [element(1 if name == "inc" else -1)]
    elif name == "sub":
        values = [builder.fsub(element(-0.0), values[0]) if real else builder.neg(values[0])]
    words = [builder.bitcast(value, word) for value in values]
    if name in ("load", "store"):
        found = asm("ld b" if name == "load" else "st b", *words)
    elif name in _PLAIN:
        found = asm(f"atom {_PLAIN[name]}.b", *words)
    elif name in ("min", "max") and real:  # on the bits, as numba_native.py explains
        opposite = "max" if name == "min" else "min"
        clear = builder.icmp_signed(">=", words[0], word(0))
        arms = (partial(asm, f"atom {opcode}", *words) for opcode in (f"{name}.s", f"{opposite}.u"))
        found = _either(builder, clear, *arms)
    elif name in ("min", "max"):
        found = asm(f"atom {name}.{'s' if dtype.signed else 'u'}", *words)
    elif name.endswith("wrap") and word.width == 32:
        found = asm(f"atom {name[:3]}.u", *words)
    elif name.endswith("wrap"):
        found = _wrap(builder, asm, name, _asm(builder, slot, "relaxed", scope, "ld b"), *words)
    else:
        found = asm(f"atom add.{'f' if real else 'u'}", *words)
    return builder.bitcast(found, element)


def make_atomic(name: str, order: str | None, scope: str | None) -> Any:
    """With neither an order nor a scope, a load or a store is volatile, as in CUDA C++.

    It has no multiply, and for 8- and 16-bit integers only loads and stores: see numba_loops.py.
    """
    if name == "mul":
        return None
    asked = order or ("relaxed" if scope else "volatile"), _SCOPES[scope or "device"]

    def typed(array: Any, values: int) -> Any:
        if array.dtype.bitwidth < 32 and name not in ("load", "store"):
            return None

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(array)(context, builder, arguments[0]).data
            slot = builder.gep(data, [arguments[1]], inbounds=True)
            return _emit(builder, name, array.dtype, slot, arguments[2:], *asked)

        return array.dtype(array, types.uint64, *[array.dtype] * values), generate

    if name == "cas":
        return intrinsic(lambda typing, array, index, expected, desired: typed(array, 2))
    if name in ("load", "inc", "dec"):
        return intrinsic(lambda typing, array, index: typed(array, 0))
    return intrinsic(lambda typing, array, index, value: typed(array, 1))
