"""The benchmark's sound kernels, their mutants and a few of its random kernels."""

import pytest
from conftest import needs_cuda_packages

from benchmarks.simulate import launches, mutants, random_kernels

# Their mutants need many schedules or many steps, so only the benchmark runs those.
SLOW = "peterson_lock", "poll_under_a_lock"


@pytest.fixture(scope="module")
def ptx():
    return launches.compiled(mutants.SOURCE.read_text())


@needs_cuda_packages
def test_sound_kernels_pass_and_each_of_their_mutants_fails(ptx):
    count = 0
    for name in mutants.KERNELS:
        assert mutants.simulated(ptx, name, is_result_known=True, schedules=12).status == "ok", name
        for mutant in mutants.mutants_of(ptx, name) if name not in SLOW else ():
            # Without its barrier, this sum only depends on the schedule.
            is_result_known = name == "float_sum" and "barrier" in mutant.edit
            found = mutants.simulated(mutant.ptx, name, is_result_known, schedules=10)
            assert found.status == "wrong", (name, mutant.edit, mutant.line)
            if "narrowed" in mutant.edit:
                (fix,) = found.faults[0].fixes
                assert (fix.code, fix.after.source[0].line) == ("widen_scope", mutant.line), name
            count += 1
    assert count > 60


@needs_cuda_packages
def test_random_kernels_give_what_numpy_gives():
    found = random_kernels.simulations([1, 2, 3, 4])
    assert all(map(random_kernels.is_as_expected, found.values()))
