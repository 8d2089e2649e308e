"""Visits, batches and early stops, on the scripted device. No time here is a measurement."""

import json
import random
import shlex

import pytest
from conftest import ONE, ROOT

FIRST_TWO = "--types", "int32", "--ops", "add,sub"


def visits(result):
    return len(set(result["visits"]))


@pytest.mark.parametrize(
    ("options", "wanted"), [((), 16), (("--n", "5e6"), 8), (("--threads", "2"), 8)]
)
def test_a_steady_case_gets_about_one_pass_in_8_or_16_visits(scripted, options, wanted):
    for result in scripted(ns={"numba": 7, "cxx": 8}).sweep(*FIRST_TWO, *options).results():
        assert (visits(result), len(result["visits"])) == (wanted, len(result["samples"]))
        assert 1 <= result["operations"] / result["n"] < 1.1


def test_a_noisy_sweep_spends_its_whole_budget_only_if_that_is_given(scripted):
    cli = scripted(ns={"numba": 6, "cxx": [5, 6, 7, 8, 4, 9, 6.5] * 5 + [20] * 30})
    usual, given = cli.sweep(), cli.sweep("--budget", "0.4")

    def timed_s(done):
        return sum(
            sum(r["samples"]) * r["operations"] / len(r["samples"]) / 1e9 for r in done.results()
        )

    one_pass_s = timed_s(usual) * 10**7 / usual.results()[0]["operations"]
    assert one_pass_s < timed_s(usual) < one_pass_s + 2
    assert timed_s(given) >= 36 * 0.39
    assert "--budget" not in usual.json["context"]["command"]
    assert "--budget 0.4" in given.json["context"]["command"]


@pytest.mark.parametrize(("threads", "narrows"), [(1, True), (2, False)])
def test_a_larger_budget_narrows_noise_on_one_thread_but_not_on_two(scripted, threads, narrows):
    rng = random.Random(0)
    cli = scripted(ns={"numba": 6, "cxx": [round(rng.uniform(4, 8), 2) for _ in range(2000)]})
    widths = []
    for budget in (0.3, 3):
        done = cli.sweep(*ONE, "--n", "1e6", "--threads", threads, "--budget", budget)
        low, high = done.results("cxx")[0]["interval"]
        widths.append(high / low)
    assert (widths[1] < widths[0]) == narrows


def test_a_difference_that_comes_and_goes_is_unclear_and_gets_the_further_visits(scripted):
    cli = scripted(ns={"numba": 6, "cxx": 6}, spells={"cxx int32 sub": [1, 1.1]})
    steady, moving = cli.sweep(*FIRST_TWO, "--n", "1e8", "--budget", "3").results("cxx")
    assert (steady["verdict"], visits(steady)) == ("same", 16)
    assert (moving["verdict"], moving["interval"], visits(moving) > 16) == (
        "unclear",
        pytest.approx([1, 1.1], abs=0.006),
        True,
    )
    assert "comes and goes: visits gave from 1.00 to 1.10 times" in moving["notes"][-1]


def test_under_a_gate_a_wide_interval_gets_visits_past_the_budget(scripted):
    loops = {"numba": "lock addl %ecx, (%rdi)", "cxx": "lock addl %edx, (%rdi)"}  # or none is timed
    cli = scripted(ns={"numba": 6, "cxx": 6}, spells={"cxx": [1.3, *[1] * 99]}, loops=loops)
    plain, gated = (
        cli.sweep(*ONE, "--n", "2e8", *gate).results("cxx")[0]
        for gate in ([], ["--fail-above", "10%"])
    )
    assert (visits(plain), plain["interval"][1]) == (16, 1.3)
    assert (visits(gated) > 16, gated["interval"][1]) == (True, 1.005)


def test_a_win_that_at_times_is_within_the_threshold_is_unclear(scripted):
    for factors, verdict in (([1.01, 1.1, 1.1], "unclear"), ([1.05, 1.2, 1.2], "slower")):
        cli = scripted(ns={"numba": 6, "cxx": 6}, spells={"cxx": factors})
        (result,) = cli.sweep(*ONE, "--n", "3e8").results("cxx")
        assert (result["verdict"], result["interval"][0]) == (verdict, factors[0])


@pytest.mark.parametrize(("samples", "wanted", "verdict"), [(3, 3, "unclear"), (21, 8, "same")])
def test_given_samples_are_spread_over_the_visits(scripted, samples, wanted, verdict):
    (result,) = scripted().sweep(*ONE, "--samples", samples).results("cxx")
    assert (len(result["samples"]), visits(result), result["verdict"]) == (samples, wanted, verdict)


def test_a_long_run_saves_as_it_goes_and_resumes(scripted, tmp_path):
    """Each case takes 6 s of the scripted clock, so a batch has two."""
    cli, path = scripted(ns={"numba": 3, "cxx": 3}), tmp_path / "run.json"
    options = "--n", "1e9", "--types", "int32", "--output", path, "--format", "json"
    with cli.start(*options) as process:
        next(line for line in process.stderr if line.startswith("[1/6]"))
        process.kill()
    first = json.loads(path.read_text())["cases"]
    assert 2 <= len(first) < 6
    done = cli(*options, "--resume").json
    assert (done["cases"][: len(first)], len(done["cases"]), done["complete"]) == (first, 6, True)


@pytest.mark.parametrize(
    ("options", "least_s", "most_s"),
    [((), 0, 6), (("--timeout", "30"), 29, 31), (("--timeout", "140"), 131, 140)],
)
def test_a_backend_that_cannot_reach_n_stops_early_unless_asked(scripted, options, least_s, most_s):
    cli = scripted("cuda", ns={"numba": 131, "cupy": 0.06}, quadratic={"numba": True})
    done = cli.sweep(*ONE, *options)
    slow, fast = done.results()
    assert least_s <= slow["operations"] * 131e-9 <= most_s
    assert (fast["verdict"], fast["operations"] >= 10**9) == ("faster", True)
    assert ("which would take it 2 min; raise --timeout" in "".join(slow["notes"])) == (
        most_s < 131
    )
    assert ("--timeout" in shlex.split(done.json["context"]["command"])) == bool(options)


def test_the_h200s_costs_need_under_25_s_of_timing_for_the_same_verdicts(scripted, tmp_path):
    saved = json.loads((ROOT / "tests/data/version-1.json").read_text())["cases"]
    costs = {
        f"{result['backend']} {case['params']['type']} {case['params']['op']}": result["samples"]
        for case in saved
        for result in case["results"]
    }
    slow = dict.fromkeys(["numba float32 sub", "numba float64 sub"], True)
    cli = scripted("cuda", ns=costs, quadratic=slow, launch_ns=5000, log=str(tmp_path / "log"))
    done = cli.sweep("--n", "1e9", "--block-size", "256")
    assert [r["verdict"] for r in done.results("cupy")] == [
        c["results"][1]["verdict"] for c in saved
    ]
    assert float((tmp_path / "log").read_text()) <= 25
    short = {
        f"{r['backend']} {r['type']} {r['op']}" for r in done.results() if r["operations"] < 1e9
    }
    assert short == set(slow)


def test_a_change_in_the_clocks_is_noted(scripted):
    steady, moving = (
        scripted("cuda", clocks_mhz=clocks)(*ONE).out for clocks in ([1980], [1980, 1755])
    )
    assert "SM clock 1,980 MHz, memory clock 3,000 MHz" in steady
    assert "changed while" not in steady
    assert "the GPU's SM clock changed while this was timed" in moving
    assert "SM clock moved between 1,755 and 1,980 MHz" in moving


def test_a_file_from_the_first_release_resumes(scripted, tmp_path):
    path = tmp_path / "run.json"
    saved = scripted().sweep(*FIRST_TWO).json
    saved |= {"cases": saved["cases"][:1], "complete": False}
    for build in saved["context"]["backends"].values():
        del build["headers_digest"]
        build["digest"] = "as it was then"
    path.write_text(json.dumps(saved))
    done = scripted().sweep(*FIRST_TWO, "--output", path, "--resume")
    assert (done.json["cases"][:1], len(done.json["cases"])) == (saved["cases"], 2)
