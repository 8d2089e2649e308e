"""Translates the instructions that only compute: arithmetic, logic and moves."""

import operator
from collections.abc import Callable

from atomicbench.errors import Unknown
from atomicbench.model import conversions, float_instructions, floats, instruction_types, integers
from atomicbench.model.floats import format_of
from atomicbench.model.ptx_text import width_of
from atomicbench.model.translation import CARRY, Assign, PtxInstruction, clamped, members

# On integers, where every operand has the instruction's type. The result is cut to that type.
_PLAIN = {
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
    "cnot": "int({0} == 0)",
    "neg": "-{0}",
    "abs": "abs({0})",
    "min": "min({0}, {1})",
    "max": "max({0}, {1})",
}
_ON_HALVES: dict[str, Callable[..., int]] = {"add": operator.add, "min": min, "max": max}


def translate(instruction: PtxInstruction) -> None:
    instruction_types.require_known(instruction)
    name = instruction.name
    if name in _ANY_TYPE:
        _ANY_TYPE[name](instruction)
    elif format_of(instruction.types[0]):
        float_instructions.translate(instruction)
    elif instruction.types[0].endswith("x2"):
        _on_integer_pairs(instruction)
    elif name in _ON_INTEGERS:
        _ON_INTEGERS[name](instruction)
    else:
        target, *given = instruction.expect_operands(1 + _PLAIN[name].count("{"))
        values = [instruction.number(operand, instruction.type) for operand in given]
        value = _PLAIN[name].format(*values)
        if name in ("min", "max") and instruction.take("relu"):
            value = f"max(0, {value})"
        instruction.set(target, value, instruction.type)


def _on_integer_pairs(instruction: PtxInstruction) -> None:
    """add, min and max, on each half of a word by itself."""
    target, *given = instruction.expect_operands(3)
    combine = _ON_HALVES[instruction.name]
    is_signed = instruction.type.startswith("s")
    is_never_negative = instruction.name != "add" and instruction.take("relu")

    def on_halves(*halves: int) -> int:
        result = combine(*(integers.signed(half, 16) if is_signed else half for half in halves))
        return max(0, result) if is_never_negative else result

    values = [instruction.bits(operand, "b32") for operand in given]
    instruction.set(target, instruction.call(floats.in_pairs(on_halves), *values))


def _add(instruction: PtxInstruction) -> None:
    """add, sub, addc and subc."""
    target, *given = instruction.expect_operands(3)
    type_name, sign = instruction.type, "+" if instruction.name.startswith("add") else "-"
    if not instruction.name.endswith("c") and instruction.take("sat"):
        total = f" {sign} ".join(instruction.number(operand, type_name) for operand in given)
        instruction.set(target, clamped(total, type_name), type_name)
        return
    terms = [instruction.bits(operand, type_name) for operand in given]
    if instruction.name.endswith("c"):
        terms.append(CARRY)
    _set_with_carry(instruction, target, f" {sign} ".join(terms), type_name)


def _set_with_carry(instruction: PtxInstruction, target: str, total: str, type_name: str) -> None:
    if instruction.take("cc"):
        total = instruction.keep(total)
        instruction.emit(Assign(CARRY, f"{total} >> {width_of(type_name)} & 1"))
    instruction.set(target, total, type_name)


def _multiply(instruction: PtxInstruction) -> None:
    """mul, mad, madc, mul24 and mad24."""
    name, type_name, width = instruction.name, instruction.type, width_of(instruction.type)
    target, a, b, *addend = instruction.expect_operands(3 if name.startswith("mul") else 4)
    factors = [instruction.number(operand, type_name) for operand in (a, b)]
    if name.endswith("24"):
        factors = [instruction.call(_extractor(type_name), factor, 0, 24) for factor in factors]
    part = instruction.take_one("lo", "hi", *(["wide"] if name in ("mul", "mad") else []))
    result_type = f"b{2 * width if part == 'wide' else width}"
    product = " * ".join(factors)
    if part == "hi":  # of a 48-bit product, the high part is the top 32 bits
        product = f"{product} >> {16 if name.endswith('24') else width}"
    if name in ("mad", "mad24") and part == "hi" and instruction.take("sat"):
        total = f"({product}) + {instruction.number(addend[0], type_name)}"
        instruction.set(target, clamped(total, type_name), type_name)
        return
    terms = [f"({product} & {(1 << width_of(result_type)) - 1})"]
    terms += [instruction.bits(operand, result_type) for operand in addend]
    if name == "madc":
        terms.append(CARRY)
    _set_with_carry(instruction, target, " + ".join(terms), result_type)


def _dot_product(instruction: PtxInstruction) -> None:
    """dp4a has four bytes on each side. dp2a has two halves, and two of the four bytes."""
    target, *given = instruction.expect_operands(4)
    a_is_signed, b_is_signed = (type_name == "s32" for type_name in instruction.types)
    a_width, skipped = 8, 0
    if instruction.name == "dp2a":
        a_width, skipped = 16, 2 if instruction.take_one("lo", "hi") == "hi" else 0

    def dot(a: int, b: int, c: int) -> int:
        left = integers.parts_of(a, a_width, a_is_signed)
        right = integers.parts_of(b, 8, b_is_signed)[skipped:]
        return c + sum(x * y for x, y in zip(left, right, strict=False))

    values = [instruction.bits(operand, "b32") for operand in given]
    instruction.set(target, instruction.call(dot, *values), "b32")


def _divide(instruction: PtxInstruction) -> None:
    target, *given = instruction.expect_operands(3)
    a, b = (instruction.number(operand, instruction.type) for operand in given)
    value = instruction.call(integers.quotient, a, b)
    if instruction.name == "rem":
        value = f"{a} - {value} * {b}"
    instruction.set(target, value, instruction.type)


def _shift(instruction: PtxInstruction) -> None:
    target, a, places = instruction.expect_operands(3)
    sign = "<<" if instruction.name == "shl" else ">>"
    amount = f"min({instruction.bits(places, 'u32')}, 64)"
    instruction.set(
        target, f"{instruction.number(a, instruction.type)} {sign} {amount}", instruction.type
    )


def _places(instruction: PtxInstruction, *operands: str) -> list[str]:
    """Counts of bits, each brought within a word by the instruction's `.wrap` or `.clamp`."""
    form = "({} & 31)" if instruction.take_one("wrap", "clamp") == "wrap" else "min({}, 32)"
    return [form.format(instruction.bits(operand, "b32")) for operand in operands]


def _bit_mask(instruction: PtxInstruction) -> None:
    target, *given = instruction.expect_operands(3)
    start, length = _places(instruction, *given)
    instruction.set(target, f"(1 << {length}) - 1 << {start}", "b32")


def _extend(instruction: PtxInstruction) -> None:
    """szext."""
    target, a, length = instruction.expect_operands(3)
    operands = instruction.bits(a, "b32"), 0, *_places(instruction, length)
    instruction.set(target, instruction.call(_extractor(instruction.type), *operands), "b32")


def _funnel_shift(instruction: PtxInstruction) -> None:
    target, *words, places = instruction.expect_operands(4)
    low, high = (instruction.bits(operand, "b32") for operand in words)
    both, (amount,) = f"({high} << 32 | {low})", _places(instruction, places)
    is_left = instruction.take_one("l", "r") == "l"
    instruction.set(
        target, f"{both} << {amount} >> 32" if is_left else f"{both} >> {amount}", "b32"
    )


def _on_one_word(instruction: PtxInstruction) -> None:
    """popc, clz, brev and bfind."""
    target, operand = instruction.expect_operands(2)
    a, width = instruction.number(operand, instruction.type), width_of(instruction.type)
    if instruction.name == "popc":
        instruction.set(target, f"({a}).bit_count()")
    elif instruction.name == "clz":
        instruction.set(target, f"{width} - ({a}).bit_length()")
    elif instruction.name == "brev":
        instruction.set(target, instruction.call(integers.reverse, a, width))
    else:
        as_shift = bool(instruction.take("shiftamt"))
        instruction.set(target, instruction.call(integers.find_top_bit, a, width, as_shift), "b32")


def _by_function(
    function: Callable[..., int], *types: str | None
) -> Callable[[PtxInstruction], None]:
    """For an instruction whose operands have these types. None stands for its own."""

    def translate_it(instruction: PtxInstruction) -> None:
        target, *given = instruction.expect_operands(1 + len(types))
        values = [
            instruction.number(operand, type_name or instruction.type)
            for operand, type_name in zip(given, types, strict=True)
        ]
        instruction.set(target, instruction.call(function, *values), instruction.type)

    return translate_it


def _extractor(type_name: str) -> Callable[[int, int, int], int]:
    return integers.extract_signed if type_name.startswith("s") else integers.extract


def _extract(instruction: PtxInstruction) -> None:
    _by_function(_extractor(instruction.type), None, "u32", "u32")(instruction)


def _permute(instruction: PtxInstruction) -> None:
    mode = instruction.take(*integers.PERMUTATIONS)

    def permute(a: int, b: int, c: int) -> int:
        return integers.permute(a, b, integers.PERMUTATIONS[mode][c & 3] if mode else c)

    _by_function(permute, None, None, None)(instruction)


def _move(instruction: PtxInstruction) -> None:
    target, source = instruction.expect_operands(2)
    value = instruction.bits(source, instruction.type)
    if not target.startswith("{"):
        instruction.set(target, value)
        return
    parts, whole = members(target), instruction.keep(value)
    if len(parts) not in (1, 2, 4):
        raise Unknown(f"the operand {target}")
    each = width_of(instruction.type) // len(parts)
    for at, part in enumerate(parts):
        instruction.set(part, f"{whole} >> {each * at}", f"b{each}")


def _select(instruction: PtxInstruction) -> None:
    target, yes, no, test = instruction.expect_operands(4)
    yes, no = (instruction.bits(operand, instruction.type) for operand in (yes, no))
    instruction.set(target, f"{yes} if {instruction.bits(test, 'pred')} else {no}")


_ANY_TYPE: dict[str, Callable[[PtxInstruction], None]] = {
    "mov": _move,
    "selp": _select,
    "slct": conversions.select_by_sign,
    "setp": conversions.set_predicates,
    "set": conversions.set_value,
    "testp": conversions.test_class,
    "cvt": conversions.convert,
}
_ON_INTEGERS: dict[str, Callable[[PtxInstruction], None]] = {
    **dict.fromkeys(("add", "sub", "addc", "subc"), _add),
    **dict.fromkeys(("mul", "mad", "madc", "mul24", "mad24"), _multiply),
    **dict.fromkeys(("dp4a", "dp2a"), _dot_product),
    **dict.fromkeys(("div", "rem"), _divide),
    **dict.fromkeys(("shl", "shr"), _shift),
    **dict.fromkeys(("popc", "clz", "brev", "bfind"), _on_one_word),
    "shf": _funnel_shift,
    "bfe": _extract,
    "bfi": _by_function(integers.insert, None, None, "u32", "u32"),
    "bmsk": _bit_mask,
    "szext": _extend,
    "prmt": _permute,
    "lop3": _by_function(integers.look_up, None, None, None, None),
    "fns": _by_function(integers.find_nth_bit, None, "u32", "s32"),
    "sad": _by_function(lambda a, b, c: abs(a - b) + c, None, None, None),
}
