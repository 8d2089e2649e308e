"""Translates the instructions that only compute: arithmetic, logic and moves."""

from collections.abc import Callable

from atomicbench.errors import Unknown
from atomicbench.model import conversions, floats, integers
from atomicbench.model.floats import FORMATS, format_of
from atomicbench.model.ptx_text import width_of
from atomicbench.model.translation import CARRY, Assign, Instruction, clamped, members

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


def translate(instruction: Instruction) -> None:
    name = instruction.name
    if name in _ANY_TYPE:
        _ANY_TYPE[name](instruction)
    elif format_of(instruction.type):
        _on_floats(instruction)
    elif name in _ON_INTEGERS:
        _ON_INTEGERS[name](instruction)
    elif name in _PLAIN:
        target, *given = instruction.expect_operands(1 + _PLAIN[name].count("{"))
        values = [instruction.number(operand, instruction.type) for operand in given]
        instruction.set(target, _PLAIN[name].format(*values), instruction.type)
    else:
        raise Unknown("the instruction")


def _on_floats(instruction: Instruction) -> None:
    name, type_name = instruction.name, instruction.type
    form = FORMATS[type_name.removesuffix("x2")]
    function: Callable[..., int]
    if name in floats.ARITHMETIC:
        roundings = ("rn",) if name == "sqrt" else floats.ROUNDINGS
        function = floats.arithmetic(name, form, instruction.take(*roundings) or "rn")
        takes = {"sqrt": 1, "rcp": 1, "fma": 3, "mad": 3}.get(name, 2)
    elif name in ("min", "max"):
        function = floats.extreme(form, name == "max", bool(instruction.take("NaN")))
        takes = 3 if len(instruction.operands) == 4 else 2
    elif name == "neg":
        function, takes = lambda a: a ^ form.sign, 1
    elif name == "abs":
        function, takes = lambda a: a & ~form.sign, 1
    elif name == "copysign":
        function, takes = lambda a, b: a & form.sign | b & ~form.sign, 2
    else:
        raise Unknown("the instruction")
    if instruction.take("ftz"):
        function = floats.flushing(function, form)
    if instruction.take("sat"):
        function = floats.saturating(function, form)
    if type_name.endswith("x2"):
        function = floats.in_pairs(function)
    target, *given = instruction.expect_operands(1 + takes)
    values = [instruction.bits(operand, type_name) for operand in given]
    instruction.set(target, instruction.call(function, *values))


def _add(instruction: Instruction) -> None:
    """add, sub, addc and subc."""
    target, *given = instruction.expect_operands(3)
    type_name, sign = instruction.type, "+" if instruction.name.startswith("add") else "-"
    if type_name.endswith("x2"):
        raise Unknown("its type")
    if instruction.take("sat"):
        total = f" {sign} ".join(instruction.number(operand, type_name) for operand in given)
        instruction.set(target, clamped(total, type_name), type_name)
        return
    terms = [instruction.bits(operand, type_name) for operand in given]
    if instruction.name.endswith("c"):
        terms.append(CARRY)
    _set_with_carry(instruction, target, f" {sign} ".join(terms), type_name)


def _set_with_carry(instruction: Instruction, target: str, total: str, type_name: str) -> None:
    if instruction.take("cc"):
        total = instruction.keep(total)
        instruction.emit(Assign(CARRY, f"{total} >> {width_of(type_name)} & 1"))
    instruction.set(target, total, type_name)


def _multiply(instruction: Instruction) -> None:
    """mul, mad and madc."""
    target, a, b, *addend = instruction.expect_operands(3 if instruction.name == "mul" else 4)
    type_name, width = instruction.type, width_of(instruction.type)
    part = instruction.take_one("lo", "hi", "wide")
    result_type = f"b{2 * width if part == 'wide' else width}"
    product = f"{instruction.number(a, type_name)} * {instruction.number(b, type_name)}"
    if part == "hi":
        product = f"{product} >> {width}"
    terms = [f"({product} & {(1 << width_of(result_type)) - 1})"]
    terms += [instruction.bits(operand, result_type) for operand in addend]
    if instruction.name == "madc":
        terms.append(CARRY)
    _set_with_carry(instruction, target, " + ".join(terms), result_type)


def _divide(instruction: Instruction) -> None:
    target, *given = instruction.expect_operands(3)
    a, b = (instruction.number(operand, instruction.type) for operand in given)
    value = instruction.call(integers.quotient, a, b)
    if instruction.name == "rem":
        value = f"{a} - {value} * {b}"
    instruction.set(target, value, instruction.type)


def _shift(instruction: Instruction) -> None:
    target, a, places = instruction.expect_operands(3)
    sign = "<<" if instruction.name == "shl" else ">>"
    amount = f"min({instruction.bits(places, 'u32')}, 64)"
    instruction.set(
        target, f"{instruction.number(a, instruction.type)} {sign} {amount}", instruction.type
    )


def _funnel_shift(instruction: Instruction) -> None:
    target, *given = instruction.expect_operands(4)
    low, high, places = (instruction.bits(operand, "b32") for operand in given)
    wraps = instruction.take_one("wrap", "clamp") == "wrap"
    both, amount = f"({high} << 32 | {low})", f"({places} & 31)" if wraps else f"min({places}, 32)"
    is_left = instruction.take_one("l", "r") == "l"
    instruction.set(
        target, f"{both} << {amount} >> 32" if is_left else f"{both} >> {amount}", "b32"
    )


def _on_one_word(instruction: Instruction) -> None:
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


def _by_function(function: Callable[..., int], *types: str | None) -> Callable[[Instruction], None]:
    """For an instruction whose operands have these types. None stands for its own."""

    def translate_it(instruction: Instruction) -> None:
        target, *given = instruction.expect_operands(1 + len(types))
        values = [
            instruction.number(operand, type_name or instruction.type)
            for operand, type_name in zip(given, types, strict=True)
        ]
        instruction.set(target, instruction.call(function, *values), instruction.type)

    return translate_it


def _extract(instruction: Instruction) -> None:
    function = integers.extract_signed if instruction.type.startswith("s") else integers.extract
    _by_function(function, None, "u32", "u32")(instruction)


def _move(instruction: Instruction) -> None:
    target, source = instruction.expect_operands(2)
    value = instruction.bits(source, instruction.type)
    if not target.startswith("{"):
        instruction.set(target, value)
        return
    parts, whole = members(target), instruction.keep(value)
    each = width_of(instruction.type) // len(parts)
    for at, part in enumerate(parts):
        instruction.set(part, f"{whole} >> {each * at}", f"b{each}")


def _select(instruction: Instruction) -> None:
    target, yes, no, test = instruction.expect_operands(4)
    yes, no = (instruction.bits(operand, instruction.type) for operand in (yes, no))
    instruction.set(target, f"{yes} if {instruction.bits(test, 'pred')} else {no}")


_ANY_TYPE: dict[str, Callable[[Instruction], None]] = {
    "mov": _move,
    "selp": _select,
    "setp": conversions.set_predicates,
    "set": conversions.set_value,
    "testp": conversions.test_class,
    "cvt": conversions.convert,
}
_ON_INTEGERS: dict[str, Callable[[Instruction], None]] = {
    **dict.fromkeys(("add", "sub", "addc", "subc"), _add),
    **dict.fromkeys(("mul", "mad", "madc"), _multiply),
    **dict.fromkeys(("div", "rem"), _divide),
    **dict.fromkeys(("shl", "shr"), _shift),
    **dict.fromkeys(("popc", "clz", "brev", "bfind"), _on_one_word),
    "shf": _funnel_shift,
    "bfe": _extract,
    "bfi": _by_function(integers.insert, None, None, "u32", "u32"),
    "prmt": _by_function(integers.permute, None, None, None),
    "lop3": _by_function(integers.look_up, None, None, None, None),
    "fns": _by_function(integers.find_nth_bit, None, "u32", "s32"),
    "sad": _by_function(lambda a, b, c: abs(a - b) + c, None, None, None),
}
