"""Translates the instructions that reach memory: loads, stores, atomics and fences."""

import re
from collections.abc import Callable
from typing import Any

from atomicbench.errors import Unknown
from atomicbench.model import floats
from atomicbench.model.addresses import LOCAL, SHARED, WINDOW
from atomicbench.model.events import BLOCK, DEVICE, Access, Fence
from atomicbench.model.floats import Format, format_of
from atomicbench.model.integers import signed
from atomicbench.model.ptx_text import Variable, width_of
from atomicbench.model.translation import Assign, PtxInstruction, members, split_offset, window_of

# A launch that asks for no clusters has one block in each.
_SCOPES = {"cta": BLOCK, "cluster": BLOCK, "gpu": DEVICE, "gl": DEVICE, "sys": DEVICE}
_SPACES = ("global", "shared", "shared::cta", "local", "const", "param", "param::entry")
# These only tell the caches what to keep.
_HINTS = (
    *("ca", "cg", "cs", "lu", "cv", "wb", "wt", "L2::64B", "L2::128B", "L2::256B"),
    *("L1::evict_first", "L1::evict_last", "L1::evict_normal", "L1::no_allocate"),
    *("L1::evict_unchanged", "L2::evict_first", "L2::evict_last", "L2::evict_normal"),
)
_TYPE = re.compile(r"[sub]\d+|b?f16(x2)?|f32|f64")
# From the old value and the operands, as unsigned numbers.
_UPDATES: dict[str, Callable[..., int]] = {
    "and": lambda old, value: old & value,
    "or": lambda old, value: old | value,
    "xor": lambda old, value: old ^ value,
    "exch": lambda old, value: value,
    "cas": lambda old, expected, value: value if old == expected else old,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
}


def _take_space(instruction: PtxInstruction) -> str | None:
    space = instruction.take(*_SPACES)
    return space and space.partition("::")[0]


def _take_ordering(instruction: PtxInstruction, is_atomic: bool) -> dict[str, Any]:
    """The fields of an `Access` that say how it is ordered. Volatile is relaxed at system scope."""
    order = instruction.take("weak", "volatile", "relaxed", "acquire", "release", "acq_rel")
    scope = _SCOPES[instruction.take(*_SCOPES) or "gpu"]
    is_plain = not is_atomic and order in (None, "weak")
    return {
        "scope": None if is_plain else scope,
        "is_volatile": order == "volatile",
        "acquires": order in ("acquire", "acq_rel"),
        "releases": order in ("release", "acq_rel"),
    }


def _store_value(old: int, address: int, value: int) -> int:
    return value


def _elements(instruction: PtxInstruction, operand: str) -> list[str]:
    """A vector is atomic only element by element, so each element is an access of its own."""
    length = int((instruction.take("v2", "v4", "v8") or "v1")[1:])
    if len(members(operand)) != length:
        raise Unknown(f"the operand {operand}")
    return members(operand)


def _require_known_type(type_name: str) -> None:
    if not _TYPE.fullmatch(type_name):
        raise Unknown("its type")


def load_or_store(instruction: PtxInstruction) -> None:
    is_load = instruction.name != "st"
    first, second = instruction.expect_operands(2)
    values, place = (first, second) if is_load else (second, first)
    space, elements = _take_space(instruction), _elements(instruction, values)
    type_name, size = instruction.type, width_of(instruction.type) // 8
    _require_known_type(type_name)
    base, offset = split_offset(place.strip("[]"))
    named = instruction.statement.scope.variable(base)
    if named and named.space == "param":
        _on_parameter(instruction, named, offset, elements)
        return
    while instruction.take(*_HINTS):
        pass
    facts = {"size": size, "space": space, **_take_ordering(instruction, is_atomic=False)}
    facts |= {"is_read_only": bool(instruction.take("nc")), "is_vector": len(elements) > 1}
    address = instruction.keep(instruction.generic_address(place, space))
    for at, element in enumerate(elements):
        own_address = f"{address} + {at * size}" if at else address
        facts["whole_size"] = 0 if at else size * len(elements)
        if is_load:
            value = instruction.ask(Access, [own_address], reads=True, write=None, **facts)
            instruction.set(element, value, type_name)
        else:
            operands = [own_address, instruction.bits(element, type_name)]
            instruction.ask(Access, operands, reads=False, write=_store_value, **facts)


def _on_parameter(
    instruction: PtxInstruction, parameter: Variable, offset: int, elements: list[str]
) -> None:
    """A parameter is kept as one wide register."""
    register, width = instruction.frame.register(parameter), width_of(instruction.type)
    for at, element in enumerate(elements):
        shift = 8 * offset + width * at
        if instruction.name == "ld":
            instruction.set(element, f"{register} >> {shift}", instruction.type)
            continue
        value = instruction.bits(element, instruction.type)
        if width < parameter.width:
            value = f"{register} & {~((1 << width) - 1 << shift)} | {value} << {shift}"
        instruction.emit(Assign(register, value))


def copy_to_local(instruction: PtxInstruction, parameter: Variable) -> None:
    """A parameter whose address is taken is read from a copy in local memory."""
    register, start = instruction.frame.register(parameter), instruction.frame.local(parameter)
    size = min(8, parameter.align)
    facts = {"size": size, "space": "local", "scope": None, "reads": False, "write": _store_value}
    for offset in range(0, parameter.width // 8, size):
        value = f"{register} >> {8 * offset} & {(1 << 8 * size) - 1}"
        instruction.ask(Access, [str(LOCAL + start + offset), value], **facts)


def atomic(instruction: PtxInstruction) -> None:
    """atom and red."""
    name = instruction.take_one("add", "min", "max", *_UPDATES)
    returns, takes = instruction.name == "atom", 2 if name == "cas" else 1
    operands = instruction.expect_operands(takes + 2 if returns else takes + 1)
    targets, place, *given = operands if returns else ("", *operands)
    type_name, elements = instruction.type, _elements(instruction, given[-1])
    _require_known_type(type_name)
    # A pair of halves is atomic only half by half.
    parts = 2 if type_name.endswith("x2") else 1
    space, width = _take_space(instruction), width_of(type_name) // parts
    facts: dict[str, Any] = {"size": width // 8, "space": space, "reads": True, "returns": returns}
    facts |= {"is_cas": name == "cas", "is_exchange": name == "exch"}
    facts["is_vector"] = len(elements) > 1
    facts |= _take_ordering(instruction, is_atomic=True)
    if form := format_of(type_name):
        facts["write"] = _float_update(instruction, name, form)
    else:
        facts["write"] = _integer_update(name, type_name)
        if name in ("add", "and", "or", "xor", "min", "max"):
            facts["commutes_as"] = f"{name}.{type_name}" if name in ("min", "max") else name
    address = instruction.keep(instruction.generic_address(place, space))
    answers = []
    for at, last in enumerate(elements):
        values = [instruction.bits(operand, type_name) for operand in (*given[:-1], last)]
        found = []
        for part in range(parts):
            offset = (at * parts + part) * width // 8
            own = values if parts == 1 else [f"{values[0]} >> {16 * part} & 0xFFFF"]
            facts["whole_size"] = 0 if offset else len(elements) * parts * width // 8
            found.append(instruction.ask(Access, [f"{address} + {offset}", *own], **facts))
        answers.append(" << 16 | ".join(reversed(found)))
    for target, answer in zip(members(targets), answers, strict=False):
        instruction.set(target, answer, type_name)


def _integer_update(name: str, type_name: str) -> Callable[..., int]:
    width = width_of(type_name)
    if name == "add":
        mask = (1 << width) - 1
        return lambda old, address, value: old + value & mask
    if name in _UPDATES:
        return lambda old, address, *values: _UPDATES[name](old, *values)
    pick = max if name == "max" else min
    if type_name.startswith("s"):
        return lambda old, address, value: pick(old, value, key=lambda bits: signed(bits, width))
    return lambda old, address, value: pick(old, value)


def _float_update(instruction: PtxInstruction, name: str, form: Format) -> Callable[..., int]:
    if name == "add":
        compute = floats.arithmetic("add", form, "rn")
    elif name in ("min", "max"):
        compute = floats.extreme(form, name == "max", keeps_nan=False)
    else:
        raise Unknown("its type")
    instruction.take("noftz")
    # A float32 add flushes subnormals in global memory, and keeps them in shared memory.
    in_global = floats.flushing(compute, form) if form.width == 32 else compute

    def update(old: int, address: int, value: int) -> int:
        return compute(old, value) if address & WINDOW == SHARED else in_global(old, value)

    return update


def fence(instruction: PtxInstruction) -> None:
    """`membar` is another name for `fence.sc`."""
    instruction.expect_operands(0)
    scope = _SCOPES[instruction.take_one(*_SCOPES)]
    usual = "sc" if instruction.name == "membar" else "acq_rel"
    order = instruction.take("sc", "acq_rel", "acquire", "release") or usual
    instruction.ask(
        Fence,
        scope=scope,
        acquires=order != "release",
        releases=order != "acquire",
        is_sequential=order == "sc",
    )


def convert_address(instruction: PtxInstruction) -> None:
    target, operand = instruction.expect_operands(2)
    sign = "-" if instruction.take("to") else "+"
    value, window = instruction.bits(operand, instruction.type), window_of(_take_space(instruction))
    instruction.set(target, f"{value} {sign} {window}", instruction.type)


def test_space(instruction: PtxInstruction) -> None:
    target, operand = instruction.expect_operands(2)
    space = instruction.take_one("global", "shared", "shared::cta", "shared::cluster", "local")
    window = f"{instruction.bits(operand, 'u64')} & {WINDOW}"
    if space == "global":
        instruction.set(target, f"int({window} not in ({SHARED}, {LOCAL}))")
    else:
        instruction.set(target, f"int({window} == {LOCAL if space == 'local' else SHARED})")
