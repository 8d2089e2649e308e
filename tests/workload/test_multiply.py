"""The operation `mul`."""

import numpy as np
import pytest
from conftest import BACKENDS, two_cores

from atomicbench import Sweep
from atomicbench.checks.regions import contests
from atomicbench.checks.slots import check_slots
from atomicbench.errors import Wrong
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.patterns import Cyclic
from atomicbench.workload.work import CopySplit, Launch, Work

MUL = OPERATIONS["mul"]


def test_it_is_measured_when_it_is_named_and_in_all():
    assert "mul" not in Sweep().ops
    assert Sweep(ops="all").ops[-1] == "mul"


def check_one_slot(work, calls, value):
    slots = np.array([[value]], work.element.name).view(work.element.bits.name)
    check_slots(work, ((Launch(0, calls), CopySplit(1, calls)),), slots, rivals=2)


@pytest.mark.parametrize("calls", [2, 2**22, 2**22 + 1, 3 * 2**21, 3 * 2**21 + 1, 11 * 10**6])
def test_one_lost_update_shows_in_a_float_wherever_its_product_rounds(calls):
    work = Work(ELEMENTS["float32"], MUL, Cyclic(1), 1)
    factors = np.full(calls, work.operand, np.uint32).view(np.float32)
    one_lost, right = np.multiply.accumulate(factors)[-2:]
    check_one_slot(work, calls, right)
    with pytest.raises(Wrong):
        check_one_slot(work, calls, one_lost)


def test_the_longest_sample_leaves_a_float_finite():
    work = Work(ELEMENTS["float32"], MUL, Cyclic(1), 1)
    check_one_slot(work, work.exact_ops(10**10), 2.0**127)


@pytest.mark.parametrize("name", ["int8", "uint16", "int32", "uint64", "float32", "float64"])
@pytest.mark.parametrize(("threads", "turns"), [(2, 256), (64, 8)])
def test_no_contest_takes_its_slot_to_zero_or_infinity(name, threads, turns):
    initial, operands = contests(ELEMENTS[name], MUL, threads, turns, (1, 0))
    by_size = np.sort(np.abs(operands.reshape(len(initial), -1)))
    for ordered in (by_size, by_size[:, ::-1]):
        held = np.multiply.accumulate(np.column_stack([initial, ordered]), axis=1, dtype=name)
        assert np.all(np.isfinite(held) & (held != 0))


@two_cores
def test_one_that_reads_and_then_exchanges_is_not_atomic(device, tmp_path):
    (tmp_path / "mine.hpp").write_text(
        f'#include "{BACKENDS / "common.hpp"}"\n'
        "template <class T> ANYWHERE T atomic_mul(T* slot, T value) {\n"
        "  return good::atomic_exchange(slot, T(peek(slot) * value));\n"
        "}"
    )
    backends = f"{device.cxx},{tmp_path / 'mine.hpp'}"
    done = device.check("--backends", backends, "--types", "uint32,float32", "--ops", "mul")
    assert [r["status"] for r in done.results()] == ["ok", "wrong"] * 2
    assert all("not atomic" in r["notes"][0] for r in done.results()[1::2])


def test_every_timed_call_changes_its_slot(cpu):
    results = cpu.sweep("--types", "int64,float32", "--ops", "mul", "--array-size", "1").results()
    assert [(r["status"], r["changed"], r["mechanism"]) for r in results] == [
        ("ok", 1, "cas-loop")
    ] * 4
