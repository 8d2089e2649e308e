"""Scenarios on real threads: what `check` finds with them, and what it does not claim."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from conftest import BACKENDS, two_cores

from atomicbench.checks import scenario_table, trials
from atomicbench.checks.judge import CLEARS_SIGN
from atomicbench.devices.trials import Played
from atomicbench.results.doubts import UNCHECKED
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.work import Shape
from benchmarks.scenarios import read_libraries

LIBRARIES = {library.path.stem: library for library in read_libraries()}
ADD = OPERATIONS["add"]


def check_library(cpu, name):
    library = LIBRARIES[name]
    flags = [f"--{option}={value}" for option, value in library.options.items()]
    return library, cpu.check("--backends", library.path, *flags).results()


@two_cores
@pytest.mark.parametrize(
    "name",
    [
        "lock_beside_native",
        "byte_store_rewrites_its_word",
        "stores_over_nan",
        "seq_cst_store_only_releases",
        "early_exit_does_not_release",
    ],
)
def test_a_fault_is_named_unless_its_threads_did_not_overlap(cpu, name):
    library, results = check_library(cpu, name)
    notes = " ".join(note for result in results for note in result["notes"])
    if library.says not in notes and UNCHECKED in notes:
        pytest.skip("the machine is too busy")
    status = "wrong" if library.label == "faulty" else "ok"
    for result in results:
        assert (result["status"], library.says in " ".join(result["notes"])) == (status, True)


@pytest.mark.parametrize("name", ["loads_eight_bytes", "reads_the_slot_before"])
def test_an_access_outside_the_array_is_wrong_and_no_mere_crash(cpu, name):
    library, (result,) = check_library(cpu, name)
    assert (result["status"], library.says in result["notes"][0]) == ("wrong", True)


@two_cores
@pytest.mark.parametrize("name", ["locks_the_word_that_it_writes", "ticket_lock_with_orders"])
def test_a_sound_library_passes(cpu, name):
    _, results = check_library(cpu, name)
    assert {result["status"] for result in results} == {"ok"}


def write(path, text):
    path.write_text(f'#include "{BACKENDS / "common.hpp"}"\n{text}')
    return str(path)


@pytest.mark.gpu
def test_a_fast_path_is_found_in_shared_memory(gpu, tmp_path):
    text = """__device__ float atomic_max(float* p, float v) {
      const float seen = peek(p);
      if (seen == seen) return good::atomic_max(p, v);
      *(volatile float*)p = v;
      return seen;
    }"""
    options = "--types", "float32", "--ops", "max", "--memory", "shared"
    (result,) = gpu.check("--backends", write(tmp_path / "a.cuh", text), *options).results()
    assert result["status"] == "wrong"
    assert result["notes"][0].startswith("not atomic: with 2 threads on a slot with NaN")


@pytest.mark.gpu
def test_a_loop_that_fails_with_any_partner_is_blamed_alone(gpu):
    """Numba's float max swaps once more after it has won, and so undoes an exchange between."""
    options = "--backends", "numba", "--types", "float32", "--ops", "max,exchange"
    most, exchange = gpu.check(*options).results()
    assert (most["status"], exchange["status"]) == ("wrong", "ok")
    assert most["notes"][0].startswith("not atomic: with max and exchange on one slot")


@pytest.mark.gpu
def test_block_scope_is_wrong_unless_it_was_asked_for(gpu, tmp_path):
    text = "// atomicbench: takes scope\n// But it ignores ATOMICBENCH_SCOPE.\n"
    text += "__device__ int atomic_add(int* p, int v) { return atomicAdd_block(p, v); }"
    options = "--types", "int32", "--ops", "add", "--scope", "device,block"
    wide, narrow = gpu.check("--backends", write(tmp_path / "a.cuh", text), *options).results()
    assert (wide["status"], narrow["status"]) == ("wrong", "ok")
    assert wide["notes"][0].startswith("not atomic between blocks: it has block scope")


@pytest.mark.gpu
def test_a_first_guess_with_block_scope_is_not_wrong(gpu, tmp_path):
    text = """__device__ int atomic_add(int* p, int v) {
      for (int old = __ldca(p), found;; old = found)
        if ((found = atomicCAS(p, old, old + v)) == old) return old;
    }"""
    options = "--types", "int32", "--ops", "add"
    (result,) = gpu.check("--backends", write(tmp_path / "a.cuh", text), *options).results()
    assert result["status"] == "ok"


@pytest.mark.gpu
def test_a_paired_add_that_clears_a_neighbours_sign_gets_a_note(gpu, tmp_path):
    (tmp_path / "a.cuh").write_text(
        """#include <cuda_fp16.h>
        __device__ __half atomic_add(__half* p, __half v) {
          const unsigned odd = size_t(p) / 2 % 2;
          const unsigned both = unsigned(__half_as_ushort(v)) << 16 * odd;
          unsigned old;
          asm volatile("atom.add.noftz.f16x2 %0, [%1], %2;" : "=r"(old) : "l"(p - odd), "r"(both));
          return __ushort_as_half(old >> 16 * odd);
        }"""
    )
    options = "--backends", tmp_path / "a.cuh", "--types", "float16", "--ops", "add"
    (result,) = gpu.check(*options).results()
    assert (result["status"], result["notes"]) == ("ok", [CLEARS_SIGN])


class Repeating:
    """A runner whose every trial has one outcome."""

    trials = wanted = 4
    wanted_for_rare = 8
    has_blocks = True

    def __init__(self, returned, changes, overlaps=True):
        self.returned, self.changes, self.overlaps = returned, changes, overlaps
        self.played = 0

    def can_play(self, script):
        return True

    def play(self, kernels, shape, scripts):
        (script,) = scripts
        self.played += script.trials
        slots = np.tile(script.slots, (script.trials, 1))
        for slot, value in self.changes.items():
            slots[:, slot] = value
        returned = np.array([self.returned] * script.trials, np.uint64)
        return [Played(slots, returned, np.full(script.trials, self.overlaps))]


def showing_of(runner, title, order=None, lock_free=True):
    shape = Shape(ELEMENTS["int32"], ADD, order=order)
    library = trials.Library(runner, shape, {ADD: None}, {ADD}, frozenset([ADD]))
    if not lock_free:
        library = replace(library, lock_free=frozenset())
    scenario = next(s for s in scenario_table.scenarios_alone(shape) if title in s.title)
    (showing,) = trials.run_trials(library, [scenario], count().__next__, lambda: None)
    return showing


@pytest.mark.parametrize("overlaps", [True, False])
def test_right_outcomes_count_only_if_threads_overlapped(overlaps):
    showing = showing_of(Repeating([[5], [6]], {0: 8}, overlaps), "2 threads")
    assert (showing.failure, showing.is_settled) == (None, overlaps)


def test_a_scenario_of_order_needs_more_overlaps():
    fresh_data = Repeating([[0, 5], [6, 1]], {0: 6, scenario_table.LAST: 1})
    showing = showing_of(fresh_data, "passed on", "release")
    assert (showing.failure, fresh_data.played, showing.is_settled) == (None, 8, True)


@pytest.mark.parametrize("lock_free", [True, False])
def test_our_accesses_prove_nothing_against_a_lock(lock_free):
    stale_data = Repeating([[0, 5], [6, 0]], {0: 6, scenario_table.LAST: 1})
    showing = showing_of(stale_data, "passed on", "release", lock_free)
    assert (showing.is_wrong, showing.is_settled) == (lock_free, True)


def test_a_lock_that_the_machine_code_hides_is_not_blamed_for_losing_our_store():
    lost_store = Repeating([[0, 0], [77, 1]], {0: 78, scenario_table.LAST: 1})
    assert showing_of(lost_store, "passed on", "acquire").failure is None
