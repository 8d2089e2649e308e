"""A few idle instructions make no winner. The times are replayed from tables, and not measured."""

import random

import pytest
from conftest import ONE

from atomicbench.results.paddings import MAX_OFFSET, Pairs, fastest_times
from atomicbench.results.statistics import over_visits, verdict
from atomicbench.toolchains.interface import PADDED

PADDINGS = len(PADDED)
# Nanoseconds by the number of `nop`s in the loop. The first four of each, and the mean of twelve,
# are an Ice Lake's. The others are steps of a cycle that give that mean.
CAS = [6.08, 5.80, 6.10, 6.11, 6.10, 6.10, 6.11, 6.42, 6.42, 6.43, 6.42, 6.43]
LOCK_ADD = [5.77, 5.77, 5.77, 5.47, 5.77, 5.77, 5.77, 5.77, 5.77, 6.07, 6.07, 6.07]
ADD_BY_CAS = [5.79, 5.80, 6.11, 6.10, 6.10, 6.10, 6.11, 6.10, 6.11, 6.11, 6.11, 6.42]
CURVES = {
    "CAS": CAS,
    "a dip that the longer loop cannot reach": [*CAS[1:], 6.43],
    "a dip that the shorter loop cannot reach": [6.1] * 8 + [5.8] * 4,
    "a loop in which every instruction costs": [(8 + nops) / 4 for nops in range(12)],
    "a step that only a few paddings pass": [5.88] * 8 + [6.18] * 4,
    "no pattern": random.Random(0).sample(range(100, 130), 12),
}


def said(curve, baseline, noise=0.003, rounds=23, visits=16, seed=0):
    rng, taken_in = random.Random(seed), [at // rounds for at in range(rounds * visits)]
    times = [
        [one[at % PADDINGS] * rng.gauss(1, noise) for at in range(len(taken_in))]
        for one in (curve, baseline)
    ]
    found = Pairs(*times, taken_in, PADDINGS).ratio()
    return verdict(found, 0.02), found


@pytest.mark.parametrize("curve", CURVES.values(), ids=CURVES)
def test_a_loop_that_is_longer_by_a_few_instructions_is_the_same(curve):
    for more in range(MAX_OFFSET + 1):
        for pair in ((curve[more:], curve), (curve, curve[more:])):
            word, found = said(*pair)
            assert (word, found.median) == ("same", pytest.approx(1, abs=0.004))


@pytest.mark.parametrize("curve", CURVES.values(), ids=CURVES)
@pytest.mark.parametrize(("noise", "rounds"), [(0.1, 23), (0.003, 1), (0.003, 2)])
def test_it_is_no_winner_under_noise_or_with_few_samples_either(curve, noise, rounds):
    words = {said(curve[more:], curve, noise, rounds, visits=8)[0] for more in (1, 2, 3)}
    assert words <= {"same", "unclear"}


def test_a_cas_loop_is_slower_than_lock_add_though_unpadded_they_tie():
    word, found = said(ADD_BY_CAS, LOCK_ADD)
    assert (word, found.median) == ("slower", pytest.approx(1.055, abs=0.01))
    assert said(LOCK_ADD, ADD_BY_CAS)[0] == "faster"


def test_only_three_instructions_are_forgiven():
    steep = CURVES["a loop in which every instruction costs"]
    word, found = said(steep[4:], steep)
    assert (word, found.median) == ("slower", pytest.approx(14 / 13, abs=0.01))


def test_a_difference_that_one_more_instruction_reverses_is_unclear():
    """No whole number of `nop`s makes up for half of one."""
    steep = CURVES["a loop in which every instruction costs"]
    word, found = said([time + 1 / 8 for time in steep], steep)
    assert (word, 1 in found.interval, abs(found.median - 1) > 0.02) == ("unclear", True, True)


@pytest.mark.parametrize("numbas_best", [7.55, 7.75])
def test_a_loop_that_leads_at_most_paddings_but_not_at_the_fastest_is_no_winner(numbas_best):
    """These are a 2 GHz Xeon's float64 adds, where Numba's best is 7.55."""
    numba = [numbas_best, 7.99, 8.01, 8.22, 8.05, 8.05, 7.94, 8.10]
    cxx = [7.78, 7.80, 7.74, 7.77, 7.84, 7.82, 7.84, 8.15]
    for seed in range(5):
        word, found = said(cxx, numba, seed=seed)
        assert found.median == pytest.approx(7.80 / numbas_best, abs=0.01)
        assert {word, said(numba, cxx, seed=seed)[0]} <= {"same", "unclear"}


def test_a_clear_winner_needs_only_one_sample_in_a_visit():
    assert said([2 * time for time in CAS], CAS, rounds=1, visits=8)[0] == "slower"


def test_choosing_the_offset_does_not_pull_a_noisy_ratio_towards_one():
    found = [said([1.03] * 8, [1] * 8, noise=0.03, visits=8, seed=seed)[1] for seed in range(60)]
    assert sum(one.median for one in found) / len(found) == pytest.approx(1.03, abs=0.0015)
    assert sum(one.interval[0] <= 1.03 <= one.interval[1] for one in found) >= 58


def test_a_figure_leaves_out_the_paddings_that_slow_the_loop():
    """On a Zen 5, one more instruction can take a load from 1.04 to 1.70 ns."""
    rng, visits = random.Random(0), [at // 23 for at in range(23 * 8)]
    times = [(1.04 if at % 8 < 4 else 1.70) * rng.gauss(1, 0.005) for at in range(len(visits))]
    found = over_visits(fastest_times(times, visits, 8), visits)
    assert found.interval == pytest.approx((1.04, 1.04), rel=0.005)
    assert fastest_times(times[:8], range(8), 8) == times[:8]  # or no interval would be left


def test_the_ice_lakes_table_through_the_whole_command(scripted):
    cas, lea = "lock cmpxchgl %ecx, (%rdi)", "leaq (%rdi), %rax\n"
    curves = {"numba": CAS, "cxx": CAS[1:], "cxx int32 sub": [1.025 * time for time in CAS]}
    curves |= {"numba int32 add": ADD_BY_CAS, "cxx int32 add": LOCK_ADD}
    loops = {"numba": cas, "cxx": lea + cas, "cxx int32 sub": cas}
    done = scripted(by_padding=curves, loops=loops).sweep(
        "--types", "int32", "--ops", "add,sub,cas"
    )
    add, sub, cas = done.results("cxx")
    assert (add["verdict"], cas["verdict"], cas["paddings"]) == ("faster", "same", PADDINGS)
    assert (done.results("numba")[2]["value"], cas["value"]) == (5.80, 5.80)
    # Equal loops have no idle instruction between them, so all of a small difference is real.
    assert (sub["verdict"], sub["ratio"]) == ("slower", 1.025)


def test_a_gpu_is_not_padded(scripted):
    assert not any("paddings" in result for result in scripted("cuda").sweep(*ONE).results())
