"""The types that each computing instruction takes. With any other, the instruction is unknown.

Without this list, a type that we have not thought of would be computed as a plain number of its
width, and a packed pair would silently give a wrong value.
"""

from atomicbench.errors import Unknown
from atomicbench.model.translation import PtxInstruction

_BITS = {"b16", "b32", "b64"}
_SIGNED = {"s16", "s32", "s64"}
_INTEGERS = _SIGNED | {"u16", "u32", "u64"}
_WORDS = {"s32", "u32"}
_WIDE_INTEGERS = _WORDS | {"s64", "u64"}
_INTEGER_PAIRS = {"s16x2", "u16x2"}
_FLOATS = {"f32", "f64"}
_HALVES = {"f16", "bf16", "f16x2", "bf16x2"}
_SCALARS = _BITS | _INTEGERS | _FLOATS
_CONVERTIBLE = _INTEGERS | _FLOATS | {"s8", "u8", "f16", "bf16"}

# For the instructions on each line: the choices for their first type, and for any second one.
_ROWS: dict[str, list[set[str]]] = {
    "mov": [_SCALARS | {"pred", "b128"}],
    "selp": [_SCALARS],
    "slct": [_SCALARS, {"s32", "f32"}],
    "setp": [_SCALARS | _HALVES],
    "set": [_WORDS | _HALVES | {"f32", "s16", "u16"}, _SCALARS | _HALVES],
    "cvt": [_CONVERTIBLE | {"f16x2", "bf16x2"}, _CONVERTIBLE],
    "and or xor not": [_BITS | {"pred"}],
    "cnot shl": [_BITS],
    "shr": [_BITS | _INTEGERS],
    "popc clz brev bfi": [{"b32", "b64"}],
    "shf prmt lop3 fns bmsk": [{"b32"}],
    "bfind bfe addc subc madc": [_WIDE_INTEGERS],
    "mul24 mad24 szext": [_WORDS],
    "dp4a dp2a": [_WORDS, _WORDS],
    "rem sad": [_INTEGERS],
    "div mad": [_INTEGERS | _FLOATS],
    "add": [_INTEGERS | _INTEGER_PAIRS | _FLOATS | _HALVES | {"f32x2"}],
    "sub mul": [_INTEGERS | _FLOATS | _HALVES | {"f32x2"}],
    "fma": [_FLOATS | _HALVES | {"f32x2"}],
    "min max": [_INTEGERS | _INTEGER_PAIRS | _FLOATS | _HALVES],
    "neg abs": [_SIGNED | _FLOATS | _HALVES],
    "rcp sqrt rsqrt testp copysign": [_FLOATS],
    "sin cos lg2": [{"f32"}],
    "ex2 tanh": [_HALVES | {"f32"}],
}
TYPES = {name: choices for names, choices in _ROWS.items() for name in names.split()}


def require_known(instruction: PtxInstruction) -> None:
    if instruction.name not in TYPES:
        raise Unknown("the instruction")
    choices = TYPES[instruction.name]
    if len(instruction.types) != len(choices):
        raise Unknown("its types")
    for type_name, known in zip(instruction.types, choices, strict=True):
        if type_name not in known:
            raise Unknown(f"the type .{type_name}")
