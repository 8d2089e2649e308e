"""Translates arithmetic on floats. `floats` and `approximations` compute the values."""

from collections.abc import Callable

from atomicbench.errors import Unknown
from atomicbench.model import approximations, floats
from atomicbench.model.floats import FORMATS, Format
from atomicbench.model.translation import PtxInstruction

_OPERANDS = {"fma": 3, "mad": 3} | dict.fromkeys(("add", "sub", "mul", "div", "copysign"), 2)


def translate(instruction: PtxInstruction) -> None:
    name, type_name = instruction.name, instruction.type
    form = FORMATS[type_name.removesuffix("x2")]
    if name in ("min", "max"):
        function = _extreme(instruction, form)
        target, *given = instruction.expect_operands(3, 4)
    else:
        function = _function(instruction, form)
        target, *given = instruction.expect_operands(1 + _OPERANDS.get(name, 1))
    if instruction.take("ftz"):
        function = floats.flushing(function, form)
    if name in ("add", "sub", "mul", "fma", "mad") and instruction.take("sat"):
        function = floats.saturating(function, form)
    if name == "fma" and instruction.take("relu"):
        function = floats.never_negative(function, form)
    if type_name.endswith("x2"):
        function = floats.in_pairs(function, form.width)
    values = [instruction.bits(operand, type_name) for operand in given]
    instruction.set(target, instruction.call(function, *values))


def _function(instruction: PtxInstruction, form: Format) -> Callable[..., int]:
    name = instruction.name
    if name == "div" and instruction.take("full"):
        return _if_allowed(instruction, floats.arithmetic(name, form, "rn"))
    if name in approximations.FUNCTIONS and instruction.take("approx"):
        function = approximations.on_bits(name, form)
        if form.width == 64 and "ftz" in instruction.modifiers:
            function = approximations.on_high_words(function)
        return _if_allowed(instruction, function)
    if name == "sqrt":
        return floats.square_root(form, instruction.take_one(*floats.ROUNDINGS))
    if name in floats.ARITHMETIC:
        return floats.arithmetic(name, form, instruction.take(*floats.ROUNDINGS) or "rn")
    if name == "neg":
        return lambda a: a ^ form.sign
    if name == "abs":
        return lambda a: a & ~form.sign
    if name == "copysign":
        return lambda a, b: a & form.sign | b & ~form.sign
    raise Unknown("this form")


def _if_allowed(
    instruction: PtxInstruction, approximation: Callable[..., int]
) -> Callable[..., int]:
    """Where exact bits are judged, the approximation is unknown as soon as its value is needed."""
    opcode = instruction.statement.opcode

    def refuse(*operands: int) -> int:
        raise Unknown(f"the last bits of `{opcode}`, which PTX leaves open")

    return approximation if instruction.out.approximate else refuse


def _extreme(instruction: PtxInstruction, form: Format) -> Callable[..., int]:
    pick = floats.extreme(form, instruction.name == "max", bool(instruction.take("NaN")))
    if not instruction.take("abs"):
        return pick
    keeps_signs = instruction.take("xorsign")

    def of_sizes(*operands: int) -> int:
        size = pick(*(operand & ~form.sign for operand in operands))
        if keeps_signs and size != form.nan:
            return size | (operands[0] ^ operands[1]) & form.sign
        return size

    return of_sizes
