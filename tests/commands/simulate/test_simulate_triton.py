"""`simulate` on Triton's kernels."""

import numpy as np
import pytest
from conftest import needs_triton

import atomicbench

pytestmark = needs_triton
triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def add_rows(rows, total, lock, n, ORDER: tl.constexpr, BLOCK: tl.constexpr = 64):
    at = tl.arange(0, BLOCK)
    row = tl.load(rows + tl.program_id(0) * n + at, at < n)
    while tl.atomic_cas(lock, 0, 1, sem=ORDER) == 1:
        pass
    so_far = tl.load(total + at, at < n)
    tl.store(total + at, so_far + row, at < n)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0, sem=ORDER)


@triton.heuristics({"BLOCK": lambda arguments: triton.next_power_of_2(arguments["n"])})
@triton.jit
def softmax(rows, n, heat, BLOCK: tl.constexpr):
    at = tl.program_id(0) * n + tl.arange(0, BLOCK)
    is_inside = tl.arange(0, BLOCK) < n
    row = tl.load(rows + at, is_inside, -float("inf")) / heat
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(rows + at, powers / tl.sum(powers, 0), is_inside)


@triton.jit
def transpose(table, out, SIZE: tl.constexpr):
    rows, columns = tl.arange(0, SIZE)[:, None], tl.arange(0, SIZE)[None, :]
    tl.store(out + columns * SIZE + rows, tl.load(table + rows * SIZE + columns))


@triton.jit
def take_ticket(counts, out, SIZE: tl.constexpr, IS_SHARED: tl.constexpr):
    count = tl.load(counts)  # every thread loads it, and one stores it
    tl.store(counts, count + 1)
    if IS_SHARED:
        tl.store(out + tl.arange(0, SIZE), count)


@pytest.fixture(autouse=True)
def _own_cache_for_triton(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


def test_a_spin_lock_is_sound_only_with_its_memory_order():
    rows = np.random.default_rng(0).random((3, 50), np.float32)

    def simulated(order):
        arguments = [rows, np.zeros(50, np.float32), np.zeros(1, np.int32), 50, order]
        return atomicbench.simulate(add_rows, 3, 64, arguments, expect={"total": rows.sum(0)})

    assert simulated("acq_rel").passed, atomicbench.render(simulated("acq_rel"))
    said = atomicbench.render(simulated("relaxed"))
    assert "Data race on `total[" in said
    assert "`tl.store(total + at," in said
    assert "`so_far = tl.load(" in said
    assert 'sem="acq_rel"' in said


def test_a_reduction_through_shared_memory_with_a_derived_constant():
    rows = np.random.default_rng(0).normal(size=(2, 100)).astype(np.float32)
    powers = np.exp(rows / 0.5)
    expected = powers / powers.sum(1, keepdims=True)
    run = atomicbench.simulate(softmax, 2, 128, [rows, 100, 0.5], expect={0: expected})
    assert run.passed, atomicbench.render(run)
    with pytest.raises(atomicbench.UsageError, match=r"block size of 96.*kernel, 2, 128, \["):
        atomicbench.simulate(softmax, 2, 96, [rows, 100, 0.5])


@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 16), (np.float16, 32)])
def test_a_change_of_layout_by_matrix_moves(dtype, size):
    table = np.arange(size * size, dtype=dtype).reshape(size, size)
    arguments = [table, np.zeros_like(table), size]
    run = atomicbench.simulate(transpose, 1, 128, arguments, expect={1: table.T}, schedules=2)
    assert run.passed, atomicbench.render(run)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_load_that_every_thread_repeats_races_only_if_they_use_it(is_shared):
    arguments = [np.zeros(1, np.int32), np.zeros(64, np.int32), 64, is_shared]
    assert atomicbench.simulate(take_ticket, 1, 64, arguments).passed != is_shared
