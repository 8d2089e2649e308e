"""8- and 16-bit integers."""

import numpy as np
import pytest
from conftest import needs_cuda_packages, needs_mlir, needs_triton, two_cores
from runs import case, run

from atomicbench import Sweep, UsageError, render
from atomicbench.checks.slots import check_slots
from atomicbench.commands.advise.options import Advice
from atomicbench.errors import Wrong
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.patterns import Cyclic
from atomicbench.workload.work import CopySplit, Launch, Work


def test_each_spelling_names_its_type():
    spellings = "int8_t", "unsigned char", "short", "u16"
    assert Sweep(types=spellings).types == ("int8", "uint8", "int16", "uint16")
    assert not any(ELEMENTS[name].is_narrow for name in Sweep().types)


def test_advise_refuses_them():
    with pytest.raises(UsageError, match="uint8"):
        Advice(types="uint8")


def test_the_report_says_when_neighbours_share_a_word():
    def text(**params):
        return render(run(case({"cupy": 1.0}, **params), device="cuda"))

    assert "share a 32-bit word: 4 of int8" in text(type="int8", array_size=100)
    assert "one call in 256" in text(type="int8", op="max")
    assert "share a" not in text(type="int8", array_size=1) + text(type="int32", array_size=100)


@pytest.mark.parametrize(
    ("backend", "element", "ops"),
    [
        ("cxx", "uint8", "add,max,exchange,cas,dec-wrap,and,mul"),
        ("numba", "int8", "min,or"),
        ("std", "int16", "min"),
    ],
)
def test_timed_calls_keep_changing_their_slots_after_the_values_wrap(cpu, backend, element, ops):
    """Each slot gets more calls than it has values."""
    options = "--backends", backend, "--types", element, "--ops", ops
    for result in cpu.sweep(*options, "--array-size", "3", "--n", "3e5").results():
        assert (result["status"], result["changed"] > 0.99) == ("ok", True), result
        assert result["mechanism"] in ("native", "cas-loop"), result


@two_cores
def test_the_timed_slots_pass_on_two_threads(cpu):
    options = "--backends", "cxx", "--types", "uint8", "--ops", "max,exchange,cas,mul"
    results = cpu.sweep(*options, "--threads", "2", "--array-size", "3").results()
    assert [r["notes"] for r in results if r["status"] != "ok"] == []


@pytest.mark.parametrize(
    ("op", "operations", "slot", "rivals", "right"),
    [
        ("add", 300, 44, 2, True),
        ("add", 300, 43, 2, False),
        ("max", 100, 100, 2, True),
        ("max", 100, 99, 2, False),  # before the operand wraps, nothing else will do
        ("max", 300, 200, 2, True),  # a slower thread came last
        ("max", 300, 0, 2, False),  # a call follows each of the loop's stores
        ("max", 300, 43, 1, False),
        ("min", 300, 255 - 44, 1, True),
        ("min", 300, 255 - 43, 1, False),
        ("exchange", 100, 7, 2, True),
        ("exchange", 100, 101, 2, False),
        ("exchange", 300, 0, 2, True),
        ("exchange", 300, 43, 1, False),
        ("cas", 300, 150, 2, True),
        ("cas", 300, 10, 2, True),  # 266 swaps
        ("cas", 300, 149, 2, False),
        ("cas", 300, 45, 2, False),
    ],
)
def test_what_a_wrapping_slot_may_hold(op, operations, slot, rivals, right):
    work = Work(ELEMENTS["uint8"], OPERATIONS[op], Cyclic(1), 1)
    dealt = ((Launch(0, operations), CopySplit(1, operations)),)
    if right:
        check_slots(work, dealt, np.array([[slot]], np.uint8), rivals)
    else:
        with pytest.raises(Wrong, match=f"slot 0 holds {slot}, not"):
            check_slots(work, dealt, np.array([[slot]], np.uint8), rivals)


DAMAGING = """
unsigned char atomic_{name}(unsigned char* slot, unsigned char value) {{
  if ((unsigned long)slot % 4 == {offset}) slot[{distance}] ^= 0x10;
  return __atomic_fetch_{name}(slot, value, __ATOMIC_RELAXED);
}}"""


def test_damage_to_a_neighbour_is_found_at_every_offset(cpu, tmp_path):
    harms = {"add": (0, 3), "sub": (1, 1), "or": (2, -1), "xor": (3, -3)}
    functions = (DAMAGING.format(name=op, offset=at, distance=d) for op, (at, d) in harms.items())
    (tmp_path / "mine.hpp").write_text("".join(functions))
    options = "--backends", tmp_path / "mine.hpp", "--types", "uint8", "--ops", ",".join(harms)
    for result in cpu.check(*options).results():
        assert result["status"] == "wrong"
        assert "damages its neighbour" in result["notes"][0]
        assert f"at byte {harms[result['op']][0]} of its word" in result["notes"][0]


@pytest.mark.parametrize(
    "backend",
    [
        pytest.param("cupy", marks=needs_cuda_packages),
        pytest.param("libcu++", marks=needs_cuda_packages),
        pytest.param("numba", marks=needs_cuda_packages),
        pytest.param("triton", marks=needs_triton),
        pytest.param("numba-mlir", marks=needs_mlir),
    ],
)
def test_each_gpu_backends_loop_on_the_word_is_right_on_the_model(cpu, backend):
    options = "--device", "model", "--types", "uint8", "--ops", "max", "--backends", backend
    (result,) = cpu("check", *options, "--format", "json").results()
    assert (result["status"], result["mechanism"]) == ("ok", "cas-loop"), result["notes"]
