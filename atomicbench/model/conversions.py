"""Translates the instructions whose result has another type: comparisons and conversions."""

from collections.abc import Callable

from atomicbench.errors import Unknown
from atomicbench.model import floats
from atomicbench.model.floats import FORMATS, format_of
from atomicbench.model.ptx_text import width_of
from atomicbench.model.translation import PtxInstruction, clamped

_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_UNSIGNED_COMPARISONS = {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
_LOGIC = {"and": "&", "or": "|", "xor": "^"}


def _tests(instruction: PtxInstruction, type_name: str, a: str, b: str) -> list[str]:
    """Expressions that are 0 or 1: one for a comparison, or one for each half of a pair."""
    if not (form := format_of(type_name)):
        signs = _COMPARISONS if type_name[0] == "s" else _COMPARISONS | _UNSIGNED_COMPARISONS
        sign = signs[instruction.take_one(*signs)]
        return [
            f"int({instruction.number(a, type_name)} {sign} {instruction.number(b, type_name)})"
        ]
    name = instruction.take_one(*_COMPARISONS, *(f"{n}u" for n in _COMPARISONS), "num", "nan")
    test = floats.comparison(name, form, flushes=bool(instruction.take("ftz")))
    a, b = instruction.bits(a, type_name), instruction.bits(b, type_name)
    if type_name.endswith("x2"):
        return [
            instruction.call(test, f"{a} {half}", f"{b} {half}") for half in ("& 65535", ">> 16")
        ]
    return [instruction.call(test, a, b)]


def _combined(instruction: PtxInstruction, tests: list[str]) -> list[str]:
    """The tests, each joined with the instruction's last predicate if it has one."""
    logic = instruction.take(*_LOGIC)
    operands = instruction.expect_operands(4 if logic else 3)
    if not logic:
        return tests
    return [f"({test}) {_LOGIC[logic]} {instruction.bits(operands[3], 'pred')}" for test in tests]


def set_predicates(instruction: PtxInstruction) -> None:
    targets, a, b, *_ = instruction.expect_operands(3, 4)
    tests = _tests(instruction, instruction.type, a, b)
    if "|" in targets and len(tests) == 1:
        tests.append(f"{tests[0]} ^ 1")
    values = [instruction.keep(test) for test in _combined(instruction, tests)]
    for target, value in zip(targets.split("|"), values, strict=False):
        instruction.set(target, value)


def set_value(instruction: PtxInstruction) -> None:
    """A true comparison gives 1.0 in a float, and all ones in an integer."""
    target, a, b, *_ = instruction.expect_operands(3, 4)
    result_type, type_name = instruction.types
    if type_name.endswith("x2"):
        is_known = result_type in (type_name, "u32", "s32")
    else:
        is_known = not result_type.endswith("x2")
    if not is_known:
        raise Unknown("its types")
    tests = _combined(instruction, _tests(instruction, type_name, a, b))
    form, each = format_of(result_type), width_of(result_type) // len(tests)
    true = form.bits(1.0) if form else (1 << each) - 1
    parts = (f"({true << each * at} if {test} else 0)" for at, test in enumerate(tests))
    instruction.set(target, " | ".join(parts))


def select_by_sign(instruction: PtxInstruction) -> None:
    """slct: the first value unless the third is below zero, or is a NaN."""
    target, yes, no, tested = instruction.expect_operands(4)
    result_type, type_name = instruction.types
    test = f"{instruction.number(tested, type_name)} >= 0"
    if form := format_of(type_name):
        is_at_least = floats.comparison("ge", form, flushes=bool(instruction.take("ftz")))
        test = instruction.call(is_at_least, instruction.bits(tested, type_name), 0)
    yes, no = (instruction.bits(operand, result_type) for operand in (yes, no))
    instruction.set(target, f"{yes} if {test} else {no}")


def test_class(instruction: PtxInstruction) -> None:
    target, a = instruction.expect_operands(2)
    form = FORMATS[instruction.type]
    size, least = (
        f"({instruction.bits(a, instruction.type)} & {form.sign - 1})",
        1 << form.fraction_bits,
    )
    classes = {
        "finite": f"{size} < {form.infinity}",
        "infinite": f"{size} == {form.infinity}",
        "number": f"{size} <= {form.infinity}",
        "notanumber": f"{size} > {form.infinity}",
        "normal": f"{size} == 0 or {least} <= {size} < {form.infinity}",
        "subnormal": f"0 < {size} < {least}",
    }
    instruction.set(target, f"int({classes[instruction.take_one(*classes)]})")


def convert(instruction: PtxInstruction) -> None:
    result_type, type_name = instruction.types
    if result_type.endswith("x2") and type_name != "f32":
        raise Unknown("its types")
    target, *given = instruction.expect_operands(3 if result_type.endswith("x2") else 2)
    if not (format_of(result_type) or format_of(type_name)):
        value = instruction.number(given[0], type_name)
        if instruction.take("sat"):
            value = clamped(value, result_type)
        instruction.set(target, value, result_type)
        return
    function = _float_conversion(instruction, result_type, type_name)
    values = [instruction.call(function, instruction.number(one, type_name)) for one in given]
    instruction.set(target, " << 16 | ".join(values), result_type)


def _float_conversion(
    instruction: PtxInstruction, result_type: str, type_name: str
) -> Callable[[int], int]:
    result, source = format_of(result_type), FORMATS.get(type_name)
    function: Callable[[int], int]
    if result and source:
        rounding = instruction.take(*floats.ROUNDINGS, *floats.WHOLE) or "rn"
        function = floats.to_float(result, source, rounding)
    elif source:
        rounding = instruction.take_one(*floats.WHOLE)
        is_signed = result_type.startswith("s")
        function = floats.to_integer(source, rounding, width_of(result_type), is_signed)
    else:
        assert result, "a conversion between integers does not come here"
        function = floats.from_integer(result, instruction.take_one(*floats.ROUNDINGS))
    if result and instruction.take("relu"):
        function = floats.never_negative(function, result)
    if result and instruction.take("satfinite"):
        function = floats.never_infinite(function, result)
    if instruction.take("sat") and result:
        function = floats.saturating(function, result)
    if not instruction.take("ftz"):
        return function

    def flushing(bits: int) -> int:
        """Only float32 is flushed, on either side."""
        single = FORMATS["f32"]
        bits = function(single.flushed(bits) if source is single else bits)
        return single.flushed(bits) if result is single else bits

    return flushing
