"""Expected values and byte counts against a brute-force replay, and index files."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from atomicbench.checks.slots import check_slots
from atomicbench.devices.interface import Pace
from atomicbench.errors import Wrong
from atomicbench.timing.plan import Limits, Pilot, Plan, plan
from atomicbench.workload import patterns
from atomicbench.workload.byte_counts import count_bytes
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.work import CopySplit, Launch, Work

PATTERNS = st.builds(patterns.Cyclic, st.integers(1, 9)) | st.builds(
    lambda indices: patterns.Indexed(7, np.array(indices, np.uint32)),
    st.lists(st.integers(0, 6), min_size=1, max_size=20),
)
WORK = st.builds(
    lambda element, op, pattern, moving: Work(element, op, pattern, 1, moving=moving),
    *(st.sampled_from(list(table.values())) for table in (ELEMENTS, OPERATIONS)),
    PATTERNS,
    st.booleans(),
).filter(lambda work: work.op.accepts(work.element) and not work.element.is_half)
FUNCTIONS = {
    **{"add": np.add, "sub": np.subtract, "inc": np.add, "dec": np.subtract},
    **{"min": np.minimum, "max": np.maximum, "xor": np.bitwise_xor, "load": lambda old, _: old},
    **dict.fromkeys(["exchange", "store"], lambda _, new: new),
    "mul": np.multiply,
    "inc-wrap": lambda old, limit: 0 if old >= limit else int(old) + 1,
    "dec-wrap": lambda old, limit: limit if old == 0 or old > limit else int(old) - 1,
}


def slot_of(pattern, k):
    position = k % pattern.period
    return position if pattern.indices is None else int(pattern.indices[position])


def replay(work, dealt, order=lambda operations: operations):
    bits = np.full(
        (dealt[0][1].copies, work.pattern.array_size), work.initial, work.element.bits.name
    )
    values = bits.view(work.element.name)
    for launch, split in dealt:
        for i in order(range(launch.size)):
            at = i // split.span, slot_of(work.pattern, launch.first + i)
            counter = (work.operand + (launch.before + i) * work.step) & work.element.counter.mask
            operand = counter >> work.element.counter_shift
            if work.op.name in ("min", "max") and operand == work.initial:
                bits[at], operand = work.initial, operand ^ 1
            value = np.array(operand, bits.dtype).view(values.dtype)
            if work.op.name == "cas":
                bits[at] = (int(bits[at]) + 1) & work.element.mask
            elif work.op.name in ("and", "or"):
                place = operand >> work.element.place_shift
                done = (int(bits[at]) ^ work.initial) * (place > 0) | 1 << place
                bits[at] = done ^ work.initial
            else:
                values[at] = FUNCTIONS[work.op.name](values[at], value)
    return bits


@settings(max_examples=400)
@given(WORK, st.integers(3, 60), st.integers(1, 3), st.integers(1, 4), st.integers(1, 3))
def test_expected_values(work, n, slices, iterations, copies):
    launches = next(islice(Plan(n, slices, iterations).samples(), 1, None))
    dealt = tuple((launch, CopySplit(copies, -(-launch.size // copies))) for launch in launches)
    slots = replay(work, dealt)
    check_slots(work, dealt, slots, rivals=1)
    check_slots(work, dealt, replay(work, dealt, reversed), rivals=None)
    if work.op.name in ("and", "or") and slots[-1, -1] != work.initial:
        slots[-1, -1] = work.initial
    else:
        slots[-1, -1] ^= 1
    with pytest.raises(Wrong, match=f"slot {slots.shape[1] - 1} holds"):
        check_slots(work, dealt, slots, rivals=1)


def work_for(element, op, slots):
    return Work(ELEMENTS[element], OPERATIONS[op], patterns.Cyclic(slots), 1)


@pytest.mark.parametrize(
    ("op", "slots", "rivals", "right"),
    [
        ("exchange", [1, 4], 2, True),
        ("exchange", [2, 4], 2, False),  # another slot's operand
        ("exchange", [0, 4], 2, False),  # untouched
        ("exchange", [21, 4], 2, False),  # past the last operand
        ("cas", [5, 10], 2, True),
        ("cas", [4, 10], 2, False),
        ("cas", [1, 10], None, True),
        ("cas", [0, 10], None, False),
        ("cas", [11, 10], None, False),
    ],
)
def test_what_contention_may_leave(op, slots, rivals, right):
    arguments = ((Launch(0, 20), CopySplit(1, 20)),), np.array([slots], np.uint32), rivals
    if right:
        check_slots(work_for("uint32", op, 2), *arguments)
    else:
        with pytest.raises(Wrong):
            check_slots(work_for("uint32", op, 2), *arguments)


def test_expected_values_past_32_bits():
    dealt = ((Launch(5 * 10**9, 3 * 10**9 + 1), CopySplit(1, 2**40)),)
    slots = np.array([[10**9, 10**9, 10**9 + 1]], np.uint64)
    check_slots(work_for("int64", "add", 3), dealt, slots, None)
    with pytest.raises(Wrong):
        check_slots(work_for("int64", "add", 3), dealt, slots[:, ::-1], None)


@given(
    st.integers(1, 10**11),
    st.integers(1, 300),
    st.none() | st.integers(1, 1000),
    st.sampled_from(["add", "max"]),
)
def test_a_sample_stays_in_float32s_range(n, slots, iterations, op):
    work = work_for("float32", op, slots)
    limits = Limits(n, 2**31, work.exact_ops(n), fill=270_336)
    found = plan(limits, Pilot(1e-12, 2**31), Pace(0.005, 0.1, 2), 1, iterations, None)
    for launches in islice(found.samples(), 3):
        assert all(0 < launch.size <= 2**31 for launch in launches)
        if op == "add":
            assert sum(-(-launch.size // slots) for launch in launches) <= 2**24 + len(launches)
        else:
            assert work.operand + sum(launch.size for launch in launches) - 1 <= 0x7F7F_FFFF


@given(st.integers(1, 10**13), st.integers(1, 200))
def test_slices_add_up_to_n(n, slices):
    slices = min(slices, n)
    launches = next(Plan(n, slices, slices).samples())
    assert [launch.first for launch in launches] == [launch.before for launch in launches]
    assert sum(launch.size for launch in launches) == n


@given(WORK, st.integers(1, 50), st.integers(0, 3))
def test_byte_counts(work, n, blocks):
    work = Work(work.element, work.op, work.pattern, 1, shared=blocks > 0)
    split, size = CopySplit(blocks or 1, -(-n // (blocks or 1))), work.element.size
    accesses = {}

    def access(array, index, width, how):
        for byte in range(index * width, (index + 1) * width):
            accesses.setdefault((array, byte), set()).add(how)

    for slot in range(blocks * work.pattern.array_size):
        for array in ("slots", "shared"):
            access(array, slot, size, "read")
            access(array, slot, size, "write")
    for k in range(n):
        if work.pattern.indices is not None:
            access("indices", k % work.pattern.period, 4, "read")
        slot = k // split.span * work.pattern.array_size + slot_of(work.pattern, k)
        access("shared" if blocks else "slots", slot, size, "atomic")
    atomic = sum("atomic" in how for how in accesses.values())
    read, both = ([*accesses.values()].count(how) for how in ({"read"}, {"read", "write"}))
    counts = count_bytes(work, n, split)
    assert set(counts.pop("arrays")) == {array for array, _ in accesses}
    assert counts == {
        "read": read,
        "written": 0,
        "modify_written": both,
        "atomic_modify_written": atomic,
        "traffic": read + 2 * both + 2 * atomic,
        "touched": len(accesses),
    }


def test_generated_patterns():
    random, runs, zipf = (
        patterns.generate(n, 1000, seed=1).indices for n in ("random", "runs", "zipf")
    )
    assert np.ptp(np.bincount(random)) == 0
    assert np.mean(np.diff(random.astype(int)) == 0) < 0.01
    assert np.mean(np.diff(runs.astype(int)) == 0) == pytest.approx(31 / 32, abs=0.005)
    second, first = np.sort(np.bincount(zipf))[-2:]
    assert first / second == pytest.approx(2, rel=0.05)
    assert np.array_equal(patterns.generate("zipf", 1000, seed=1).indices, zipf)
    assert not np.array_equal(patterns.generate("zipf", 1000, seed=2).indices, zipf)


def test_strided():
    assert patterns.strided(12, 2, 3).indices.tolist() == [0, 1, 6, 7]
    assert patterns.strided(5, 1, 2).indices.tolist() == [0, 2, 4, 1, 3]
