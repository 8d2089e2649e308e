"""How `simulate` takes arguments and expectations, and what it says to bad ones."""

import json
import shlex
import subprocess
import sys

import numpy as np
import pytest
from conftest import needs, needs_cuda_packages
from simulating import simulate, statuses

import atomicbench
from atomicbench import UsageError
from atomicbench.commands.simulate import expectations, values
from atomicbench.commands.simulate.languages import declarations
from atomicbench.commands.simulate.options import Simulate
from atomicbench.commands.simulate.placement import Placement

FILE = """
struct View { float* data; int size; };
extern "C" __global__ void scale(float* __restrict__ out, /* by, */ float by, const long n) {
  if (blockIdx.x == 0 && threadIdx.x < n) out[threadIdx.x] *= by;
}
__global__ void fill(View view, float2 line, bool is_on) {
  if (is_on && threadIdx.x < view.size) view.data[threadIdx.x] = line.x * threadIdx.x + line.y;
}
namespace lib {
template <class T> __global__ void __launch_bounds__(16) copy(T* to, const T* from) {
  to[threadIdx.x] = from[threadIdx.x];
}
}
"""
ONE_BLOCK = "--grid 1 --block-size 4"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-3", -3),
        ("0xff", 255),
        ("2.5f", 2.5),
        ("true", True),
        ("uint8(-1)", np.uint8(255)),
        ("Int32:3", np.zeros(3, np.int32)),
        ("int32:0", np.zeros(0, np.int32)),
        ("float32: 2x2 = 1, -inf", np.array([[1, -np.inf]] * 2, np.float32)),
        ("uint64=18446744073709551615,1e3", np.array([2**64 - 1, 1000], np.uint64)),
    ],
)
def test_the_forms_of_an_argument(text, expected):
    found = values.parse(text)
    assert type(found) is type(expected)
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("int32", "not understood"),
        ("int33:4", "did you mean int32"),
        ("int8=300", "does not fit"),
        ("int32=1.5", "no whole number"),
        ("int32=nan", "no whole number"),
        ("int32:2=1,2,3", "3 values for 2 elements"),
        ("int32:-1", "no whole number"),
        ("int32=1,,2", "no number"),
        ("{1, {2}", "braces"),
        ("missing.npy", "cannot read"),
    ],
)
def test_a_malformed_argument_is_refused(text, said):
    with pytest.raises(UsageError, match=said):
        values.parse(text)


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ({"grid": "2x2x2x2"}, "4 dimensions"),
        ({"grid": 0}, "1 or more"),
        ({"block_size": (64, 32)}, "2,048 threads"),
        ({"shared_bytes": "1MiB"}, "227KiB"),
    ],
)
def test_a_launch_that_no_gpu_takes_is_refused(option, said):
    with pytest.raises(UsageError, match=said):
        Simulate(**option)


@needs_cuda_packages
@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("", "several kernels; give --kernel, or name= in Python, one of scale, fill"),
        ("--kernel scal", "no kernel is named scal"),
        ("--kernel scale --arg 1", "scale(float* out, float by, long n): it takes 3 arguments"),
        ("--kernel scale --arg 4 --arg 1 --arg 1", "argument 0 (out): it takes an array"),
        ("--kernel scale --arg int32:4 --arg 1 --arg 1", "points to float32, and was given an"),
        ("--kernel scale --arg 0 --arg 1 --arg int64:1", "argument 2 (n): it takes a number"),
        ("--kernel scale --arg 0 --arg 1 --arg 1.5", "1.5 is no whole number"),
        ("--kernel fill --arg '{float32:4, 4}' --arg float32:2 --arg 1", "4 needs its type"),
        ("--kernel fill --arg int32:3 --arg float32:2 --arg 1", "a struct of 16 bytes"),
        ("--kernel 'lib::copy<int>' --arg 0 --arg 0 --block-size 32", "a block size of 32"),
    ],
)
def test_arguments_that_do_not_suit_get_one_line_with_a_command_that_runs(flags, said):
    with pytest.raises(UsageError) as raised:
        simulate(FILE, f"{ONE_BLOCK} {flags}")
    assert said in str(raised.value)
    assert "\n" not in str(raised.value)
    if "--arg" in flags:
        command = str(raised.value).rpartition("start from `")[2].rstrip("`")
        assert statuses(simulate(FILE, shlex.join(shlex.split(command)[3:]))) == ["ok"]


@needs_cuda_packages
def test_structs_vectors_and_files_as_arguments(tmp_path):
    for line in ("float32=2,1", "'{2, 1}'"):
        flags = f"--kernel fill --arg '{{float32=9,9,9,9, int32(3)}}' --arg {line} --arg true"
        assert "`1.0,3.0,5.0,9.0`" in simulate(FILE, f"{ONE_BLOCK} {flags}").report
    np.save(tmp_path / "in.npy", np.arange(4, dtype=">f4"))
    np.save(tmp_path / "twice.npy", np.arange(0, 8, 2))
    flags = f"{ONE_BLOCK} --kernel scale --arg {tmp_path}/in.npy --arg 2 --arg 4 --expect"
    assert statuses(simulate(FILE, f"{flags} 0={tmp_path}/twice.npy")) == ["ok"]
    assert statuses(simulate(FILE, f"{flags} 0={tmp_path}/in.npy")) == ["wrong"]
    for expect, said in (
        ("1=2", "the arrays are 0 .out"),
        ("0=1,2", "2 values for 4"),
        ("0", "3=1"),
    ):
        with pytest.raises(UsageError, match=said):
            simulate(FILE, f"{flags} {expect}")


@needs_cuda_packages
def test_in_python_views_of_one_array_overlap_and_a_function_may_judge(tmp_path):
    (tmp_path / "k.cu").write_text(FILE)

    def copied(to, source, **more):
        more |= {"name": "lib::copy<short>", "compiler": "nvrtc"}
        return atomicbench.simulate(tmp_path / "k.cu", 1, 4, [to, source], **more)

    whole = np.arange(8, dtype=np.int16)
    assert copied(whole[:4], whole[4:], expect=lambda to, source: to == source).passed
    assert whole.tolist() == [4, 5, 6, 7] * 2
    assert copied(whole, whole, expect=np.testing.assert_array_equal).passed
    assert not copied(whole, whole, expect=np.testing.assert_array_less).passed
    assert "Data race on `" in atomicbench.render(copied(whole[1:], whole[:-1]))
    with pytest.raises(UsageError, match="must take 2 arguments"):
        copied(whole, whole, expect=lambda: True)
    with pytest.raises(UsageError, match="argument 1: a list has no element type"):
        copied(whole, [1, 2])


@needs("nvcc")
def test_the_command_saves_a_run_that_report_and_compare_read(cpu, tmp_path):
    (tmp_path / "k.cu").write_text(FILE + "#include <vector>\nint main() {}")
    flags = (
        "--kernel",
        "lib::copy<int>",
        "--block-size",
        "4",
        "--arg",
        "int32:4",
        "--arg",
        "int32:4=1",
    )
    done = cpu("simulate", "k.cu", *flags, "--grid", "1", "--output", "a.json", cwd=tmp_path)
    assert done.status == 0, done.err
    assert cpu("report", "a.json", cwd=tmp_path).out == done.out
    saved = json.loads((tmp_path / "a.json").read_text())
    assert (saved["kind"], atomicbench.load(tmp_path / "a.json").passed) == ("simulate", True)
    saved["cases"][0]["results"][0] |= {"status": "wrong", "faults": [{"code": "new", "sites": 3}]}
    (tmp_path / "b.json").write_text(json.dumps(saved))
    assert "**wrong:** 1 fault" in atomicbench.render(atomicbench.load(tmp_path / "b.json"))
    assert cpu("compare", "a.json", "b.json", "--fail-above", "0%", cwd=tmp_path).status == 1


@pytest.mark.parametrize(
    ("dtype", "start", "found", "expected", "is_right"),
    [
        ("f4", 0.5, [1000.01, 0.001], [1000, 0], True),  # the second has cancelled
        ("f4", 0.5, [1001, 0], [1000, 0], False),
        ("f4", 0.5, [1e6, 1, 1.1], [1e6, 1, 1], False),  # a large element hides no other
        ("f4", 1, [59_999], [60_000], False),  # a count is exact
        ("f2", 0.5, [1501], [1500], True),
        ("f8", 0.5, [np.nan, np.inf], [np.nan, np.inf], True),
        ("f8", 0.5, [np.nan], [1], False),
        ("u8", 1, [2**63], [2**63 + 1], False),
    ],
)
def test_floats_get_a_tolerance(dtype, start, found, expected, is_right):
    given = [np.full(len(found), start, dtype)]
    test = expectations.result_test({0: expected}, given, [""], Placement(given))
    assert (test([np.array(found, dtype)]) is None) == is_right


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1, 1::2], np.s_[1, :], np.s_[:, 2:3]])
@pytest.mark.parametrize("order", "CF")
def test_each_byte_of_a_view_is_named_by_its_own_index(view, order):
    array = np.arange(20, dtype=np.int32).reshape(4, 5, order=order)[view]
    placement = Placement([array])
    np.testing.assert_array_equal(placement.views_of([placement.allocations[0].copy()])[0], array)
    for at, value in enumerate(placement.allocations[0].ravel()):
        if value in array:
            assert array[*placement.element_at(0, 4 * at + 1)[1]] == value


def test_a_kernel_has_its_short_name_with_no_demangler(monkeypatch):
    monkeypatch.setattr(declarations, "demangled", lambda symbol: symbol)
    symbols = "sum", "_Z3sum4View", "_ZN3lib3sumIfEEvPT_", "_ZN3lib3sumE4View"
    assert {*map(declarations.short_name, symbols)} == {"sum"}
    symbols = "sum", "_ZZ1kPiE3sum", "_ZZ1kPiE3sum_0", "_ZN3lib3sumE"
    assert {*map(declarations.variable_name, symbols)} == {"sum"}


@needs_cuda_packages
def test_a_librarys_own_kernel_is_not_a_second_one_and_an_array_may_be_empty():
    text = "namespace cub { __global__ void EmptyKernel() {} } __global__ void k(int* none) {}"
    assert statuses(simulate(text, f"{ONE_BLOCK} --arg int32:0")) == ["ok"]


def test_a_macro_may_stand_for_global():
    source = "KERNEL void k(const float* x, int n) {}\nint main() { k(a, b); }"
    assert declarations.declarations_of("k", 2, source) == [("x", "float*"), ("n", "int")]


@pytest.mark.parametrize("symbol", ["_ZZ5step3E1s", "_ZZ1kPiE1s_0", "_ZN2ns1sE"])
def test_a_variable_has_its_own_name(symbol):
    assert declarations.variable_name(symbol) == "s"


def test_a_type_may_have_its_c_name():
    assert values.parse("float:4").dtype == np.float32


def test_a_python_file_that_never_ends_is_stopped_at_its_line(tmp_path):
    file = tmp_path / "serves.py"
    file.write_text("import time\ntime.sleep(600)")
    program = """import pathlib, sys
from atomicbench.readers import python_kernels
python_kernels.MAX_RUN_SECONDS, sys.modules["numba_cuda"] = 0.5, None
python_kernels.run_file(pathlib.Path(sys.argv[1]), "sm_90")"""
    ran = subprocess.run([sys.executable, "-c", program, file], capture_output=True, text=True)
    assert "it was still running at line 2 after 0.5 s; move its work" in ran.stderr


def test_the_help_offers_nothing_to_compare():
    printed = subprocess.check_output([sys.executable, "-m", "atomicbench", "simulate", "-h"])
    assert b"--arch" in printed and b"What to compare" not in printed
