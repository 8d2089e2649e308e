"""Each computing instruction with each of PTX's types: it gives the right value, or is unknown."""

import itertools
import random
import subprocess

import numpy as np
import pytest
from conftest import needs

from atomicbench.errors import Unknown
from atomicbench.model.instruction_types import TYPES
from atomicbench.model.kernel import Kernel, Place

# Every type that the PTX manual names, with the width of the register that holds it.
WIDTHS = {
    1: "pred",
    16: "b8 s8 u8 b16 s16 u16 f16 bf16 b1 s2 u2 s4 u4 e4m3 e5m2 e3m2 e2m3 e2m1 ue8m0 ue4m3 "
    "e4m3x2 e5m2x2 e3m2x2 e2m3x2 e2m1x2 ue8m0x2 e2m1x4 s2f6x2",
    32: "b32 s32 u32 f32 tf32 f16x2 bf16x2 s16x2 u16x2 s8x4 u8x4 e4m3x4 e5m2x4 e3m2x4 e2m3x4",
    64: "b64 s64 u64 f64 f32x2 b4x16 b4x16_p64 b6x16_p32 b6p2x16 b8x16",
    128: "b128",
}
WIDTH_OF = {name: width for width, names in WIDTHS.items() for name in names.split()}
# Each instruction's forms. `T` is a register of its type, `w` a word, and `p` a predicate.
FORMS = {
    "T T": "mov not cnot neg abs brev sqrt.rn rcp.rn rsqrt.approx sin.approx cos.approx lg2.approx "
    "ex2.approx ex2.approx.ftz tanh.approx",
    "T T T": "and or xor add sub addc subc mul mul.lo mul24.lo div div.rn rem min max copysign "
    "bmsk.wrap szext.wrap",
    "T T T T": "fma.rn mad.rn mad.lo madc.lo mad24.lo sad prmt shf.l.wrap fns",
    "T T T T 1": "lop3",
    "T T w": "shl shr",
    "w T": "popc clz bfind",
    "T T w w": "bfe",
    "T T T w w": "bfi",
    "T T T p": "selp",
    "p T T": "setp.eq",
    "p T": "testp.finite",
    "w T T": "set.eq.u32",
    "T T T w": "slct.?.s32",
    "w w w w": "dp4a.?.s32 dp2a.lo.?.s32",
    "w T ": "cvt.u32 cvt.rzi.u32",
    "T w ": "cvt.?.u32 cvt.rn.?.u32",
}
REGISTERS = ".reg .pred %r1_<5>;" + "".join(f".reg .b{w} %r{w}_<5>;" for w in (16, 32, 64, 128))


def statement(opcode, form, type_name):
    widths = {"T": WIDTH_OF[type_name], "w": 32, "p": 1}
    names = [f"%r{widths[k]}_{at}" if k in widths else k for at, k in enumerate(form.split())]
    opcode = opcode.replace("?", type_name) if "?" in opcode else f"{opcode}.{type_name}"
    if opcode.startswith("setp") and type_name.endswith("x2"):
        names[0] += "|%r1_4"
    return f"{opcode} {', '.join(names)};"


def computer(opcode, operands, width=32, approximate=True):
    """A function from the operands' bits to those of the instruction's result."""
    parameters = ", ".join(f".param .b{width} k{at}" for at in range(operands))
    loads = "".join(f"ld.param.b{width} %r{width}_{at + 1}, [k{at}];" for at in range(operands))
    given = ", ".join(f"%r{width}_{at}" for at in range(operands + 1))
    body = f"{REGISTERS} {loads} {opcode} {given}; st.b{width} [0], %r{width}_0;"
    kernel = Kernel(f".entry k({parameters}) {{ {body} }}", "k", approximate=approximate)
    return lambda *values: kernel.start(Place(0, 0, 1, 1, 0), values).operands[1]


def is_known(line):
    """Any error but `Unknown` fails the test."""
    try:
        Kernel(f".entry k() {{ {REGISTERS} {line} }}", "k", approximate=True)
    except Unknown:
        return False
    return True


@needs("ptxas")
def test_the_model_takes_only_the_types_that_ptx_has_for_an_instruction(tmp_path):
    forms = [(opcode, form) for form, opcodes in FORMS.items() for opcode in opcodes.split()]
    assert {opcode.partition(".")[0] for opcode, _ in forms} == set(TYPES)
    known = [
        (opcode.partition(".")[0], type_name, line)
        for (opcode, form), type_name in itertools.product(forms, WIDTH_OF)
        if is_known(line := statement(opcode, form, type_name))
    ]
    head = f".version 8.7\n.target sm_100\n.address_size 64\n.entry k() {{ {REGISTERS}\n"
    (tmp_path / "all.ptx").write_text(head + "".join(f"{line}\n" for *_, line in known) + "}")
    done = subprocess.run(["ptxas", "-arch=sm_100", "all.ptx"], cwd=tmp_path, capture_output=True)
    said = done.stderr.decode()
    assert "Parsing error" not in said
    # A form may be for integers or for floats alone, so one form of each instruction must do.
    legal = {one[:2] for number, one in enumerate(known, 5) if f"line {number};" not in said}
    assert {one[:2] for one in known} == legal, said


@pytest.mark.parametrize("type_name", [name for name in WIDTH_OF if "x" in name])
@pytest.mark.parametrize("opcode", ["atom.add", "atom.max", "red.min", "redux.sync.add"])
def test_no_other_instruction_takes_a_packed_integer_for_one_number(opcode, type_name):
    register = f"%r{WIDTH_OF[type_name]}_0"
    operands = {"atom": "{0}, [0], {0}", "red": "[0], {0}", "redux": "{0}, {0}, -1"}
    line = f"{opcode}.{type_name} {operands[opcode.partition('.')[0]].format(register)};"
    assert is_known(line) == (type_name in ("f16x2", "bf16x2") and "redux" not in opcode)


def lanes(bits, dtype):
    return np.array([bits], f"u{8 if dtype == 'f4' else 4}").view(dtype)


@pytest.mark.parametrize(
    ("opcode", "dtype", "reference"),
    [
        ("add.u16x2", "u2", np.add),
        ("add.s16x2", "i2", np.add),
        ("min.u16x2", "u2", np.minimum),
        ("min.s16x2", "i2", np.minimum),
        ("max.u16x2", "u2", np.maximum),
        ("max.s16x2", "i2", np.maximum),
        ("min.relu.s16x2", "i2", lambda a, b: np.minimum(a, b).clip(0)),
        ("max.relu.s32", "i4", lambda a, b: np.maximum(a, b).clip(0)),
        ("max.f16x2", "f2", np.fmax),
        ("mul.rn.f32x2", "f4", np.multiply),
        (
            "min.xorsign.abs.f16x2",
            "f2",
            lambda a, b: np.minimum(abs(a), abs(b)) * np.sign(a) * np.sign(b),
        ),
    ],
)
def test_packed_numbers_are_computed_one_by_one(opcode, dtype, reference):
    width, rng = 64 if dtype == "f4" else 32, random.Random(0)
    compute = computer(opcode, 2, width)
    no_nan = 0xBFFFBFFF_BFFFBFFF if dtype[0] == "f" else -1
    for _ in range(100):
        a, b = (rng.getrandbits(width) & no_nan for _ in range(2))
        expected = reference(lanes(a, dtype), lanes(b, dtype))
        assert lanes(compute(a, b), dtype).tolist() == expected.tolist()


BYTES = 0x33221100, 0x77665544
# The byte that each mode of `prmt` puts at a place of the result.
PICKS = {
    "f4e": lambda choice, place: choice + place,
    "b4e": lambda choice, place: (choice - place) % 8,
    "rc8": lambda choice, place: choice,
    "ecl": max,
    "ecr": min,
    "rc16": lambda choice, place: choice % 2 * 2 + place % 2,
}


@pytest.mark.parametrize("mode", PICKS)
def test_each_mode_of_prmt(mode):
    compute = computer(f"prmt.b32.{mode}", 3)
    for choice in range(8):
        expected = [0x11 * PICKS[mode](choice % 4, place) for place in range(4)]
        assert list(compute(*BYTES, choice).to_bytes(4, "little")) == expected


@pytest.mark.parametrize(
    ("opcode", "operands", "expected"),
    [
        ("mul24.lo.u32", (0xAB_FFFFFF, 2), 0x1FFFFFE),
        ("mul24.lo.s32", (0xAB_FFFFFF, 2), -2),
        ("mul24.hi.u32", (0x800000, 0x800000), 1 << 30),
        ("mad24.hi.s32", (0x800000, 0x10000, 1), 1 - 0x800000),
        ("mad24.hi.sat.s32", (0x7FFFFF, 0x7FFFFF, 2**31 - 1), 2**31 - 1),
        ("mad.hi.sat.s32", (2**31, 2, 2**31), 2**31),
        ("dp4a.u32.u32", (0xFF030201, 0x01010101, 10), 271),
        ("dp4a.s32.u32", (0xFF030201, 0xFF010101, 10), -239),
        ("dp2a.lo.s32.s32", (0xFFFF0100, 0x090902FF, 0), -258),
        ("dp2a.hi.u32.u32", (0xFFFF0100, 0x01020909, 0), 0x101FF),
        ("bmsk.wrap.b32", (33, 34), 0b110),
        ("bmsk.clamp.b32", (4, 40), 0xFFFFFFF0),
        ("bmsk.clamp.b32", (32, 1), 0),
        ("szext.wrap.s32", (0x1F8, 36), -8),
        ("szext.wrap.u32", (0x1F8, 32), 0),
        ("szext.clamp.s32", (0x800001F8, 40), 0x800001F8),
        ("slct.b32.s32", (1, 2, 2**31), 2),
        ("slct.b32.f32", (1, 2, 2**31), 1),  # -0.0
        ("slct.b32.f32", (1, 2, 0x7FC00000), 2),  # a NaN
        ("sqrt.rz.f32", (0x40000000,), 0x3FB504F3),  # of 2
        ("sqrt.rp.f32", (0x40000000,), 0x3FB504F4),
        ("sqrt.rm.f32", (0x40A00000,), 0x400F1BBC),  # of 5, whose nearest is above it
        ("sqrt.rp.f32", (0x40800000,), 0x40000000),  # of 4
        ("cvt.rn.relu.f16x2.f32", (0xBF800000, 0x3F800000), 0x3C00),
        ("cvt.rn.satfinite.f16x2.f32", (0xFF800000, 0x7F000000), 0xFBFF7BFF),
        ("fma.rn.relu.f16x2", (0xBC003C00, 0x3C003C00, 0), 0x3C00),
        ("div.approx.f32", (0x7F000000, 0x7F000000), 0),  # 2^127 is too large a divisor
        ("div.full.f32", (0x7F000000, 0x7F000000), 0x3F800000),
    ],
)
def test_single_values(opcode, operands, expected):
    assert computer(opcode, len(operands))(*operands) == expected % 2**32


@pytest.mark.parametrize(
    ("name", "reference"),
    {
        "ex2": np.exp2,
        "lg2": np.log2,
        "sin": np.sin,
        "cos": np.cos,
        "tanh": np.tanh,
        "sqrt": np.sqrt,
        "rsqrt": lambda a: 1 / np.sqrt(a),
        "rcp": np.reciprocal,
    }.items(),
)
def test_approximations_are_rounded_true_values_and_are_unknown_where_bits_count(name, reference):
    edges = [0, -0.0, np.inf, -np.inf, np.nan, 1e-42, 3e38, -3e38, 128, -150]
    given = np.array([*edges, *np.random.default_rng(0).normal(0, 10, 100)], np.float32)
    compute = computer(f"{name}.approx.f32", 1)
    found = np.array([*map(compute, given.view(np.uint32).tolist())], np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(found, reference(given.astype(float)).astype(np.float32))
    with pytest.raises(Unknown, match=f"last bits of `{name}.approx.f32`"):
        computer(f"{name}.approx.f32", 1, approximate=False)(0)
