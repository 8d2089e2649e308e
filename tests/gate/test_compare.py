import pytest
from runs import case, run

from atomicbench import render
from atomicbench.results.run import Result


@pytest.fixture
def compare(cpu, tmp_path):
    def call(before, after, *options):
        for name, saved in (("before", before), ("after", after)):
            (tmp_path / name).write_text(render(saved, "json"))
        return cpu("compare", tmp_path / "before", tmp_path / "after", *options)

    return call


def timed(control, mine, **params):
    return run(case({"control": control, "mine": mine}, **params))


GATE = "--control", "control", "--fail-above", "20%"


def test_drift_is_no_change_with_a_control(compare):
    drifted = timed(1.0, 2.0), timed(1.5, 3.0)
    done = compare(*drifted, *GATE)
    assert (done.status, "1 same" in done.out) == (0, True)


def test_without_a_control_a_move_by_all_is_the_machines(compare):
    before, after = timed(1.0, 2.0), timed(1.5, 3.0)
    done = compare(before, after, "--fail-above", "20%")
    assert (done.status, "The machine changed" in done.out) == (1, True)
    assert "could not be judged" in done.out.splitlines()[0]
    assert compare(before, after).status == 0
    assert "No regression" not in done.out
    assert "over 20% slower" in compare(before, timed(1.5, 4.0), "--fail-above", "20%").out
    for digest, saved in (("old", before), ("new", after)):  # then the code is as likely a cause
        for result in saved.results():
            result.extra["code_digest"] = digest
    assert "over 20% slower" in compare(before, after, "--fail-above", "20%").out


def test_a_slow_spell_in_some_visits_is_no_regression(compare):
    before, after = (run(case({"mine": 1.0}, samples=80)) for _ in range(2))
    after.cases[0].results[0].samples = [1.0] * 20 + [1.5] * 60
    assert "**regression**" in compare(before, after, "--fail-above", "20%").out
    after.cases[0].results[0].extra["visits"] = [at // 10 for at in range(80)]
    assert "**regression**" not in compare(before, after, "--fail-above", "20%").out


def test_small_drift_is_not_named_without_a_control(compare):
    assert "2 same" in compare(timed(1.0, 2.0), timed(1.07, 2.14)).out


def test_a_slowdown_fails_only_past_the_limit(compare):
    slower = timed(1.0, 2.0), timed(0.5, 1.35)
    done = compare(*slower, *GATE)
    assert (done.status, "1.35× slower" in done.out) == (1, True)
    assert compare(*slower, "--control", "control").status == 0
    assert compare(*slower, "--control", "control", "--fail-above", "40%").status == 0
    assert compare(*slower, *GATE, "--format", "json").json["changes"][1]["ratio"] == pytest.approx(
        1.35
    )


def test_contended_cpu_rows_are_shown_and_not_judged(compare):
    done = compare(timed(1.0, 2.0, threads=2), timed(1.0, 6.0, threads=2), *GATE)
    assert (done.status, "3.00× slower" in done.out, "regression" in done.out) == (1, True, False)


@pytest.mark.parametrize("status", ["wrong", "error"])
def test_a_case_that_broke_is_a_regression(compare, status):
    done = compare(timed(1.0, 2.0), timed(1.0, status))
    assert (done.status, f"ok → {status}" in done.out) == (1, True)
    assert compare(timed(1.0, status), timed(1.0, 2.0)).status == 0


def test_a_rate_that_falls_is_slower(compare):
    before, after = (run(case({"cxx": rate}), kind="probe") for rate in (100.0, 50.0))
    for saved in (before, after):
        saved.cases[0].results[0].better = "higher"
    assert "2.00× slower" in compare(before, after).out


def test_what_is_unmatched_or_differs_is_listed(compare):
    before, after = timed(1.0, 2.0), timed(1.0, 2.0, pattern="cyclic", threads=1)
    before.cases.append(case({"mine": 2.0}, op="max"))
    after.context["versions"]["numba"] = "2"
    text = compare(before, after).out
    assert "Of 2 results" in text
    assert "Only in the run before: mine in int32 max" in text
    assert "Differs: numba, `1` → `2`" in text


def test_runs_that_cannot_be_compared(compare):
    before = timed(1.0, 2.0)
    assert "no case and backend in common" in compare(before, timed(1.0, 2.0, op="max")).refusal()
    assert "is not in both runs" in compare(before, before, "--control", "cupy").refusal()
    assert "two of a kind" in compare(before, run(*before.cases, device="cuda")).refusal()


def test_inspections(compare):
    def inspected(mechanism):
        saved = run(case({"numba": 1.0}), kind="inspect")
        saved.cases[0].results = [Result("numba", extra={"mechanism": mechanism, "fences": None})]
        return saved

    done = compare(inspected("cas-loop"), inspected("native"), "--fail-above", "0%")
    assert (done.status, "cas-loop → native" in done.out) == (0, True)
    assert compare(inspected("native"), inspected("cas-loop"), "--fail-above", "0%").status == 1
    assert compare(inspected("native"), inspected("not-atomic")).status == 1
    assert compare(inspected("native"), inspected("lock")).status == 0
    assert compare(inspected("native"), inspected("lock"), "--fail-above", "0%").status == 1
    assert compare(inspected("cas-loop"), inspected("other")).status == 1


def test_a_better_reading_of_the_same_code_is_no_regression(compare):
    before, after = (run(case({"mine": 1.0}), kind="inspect") for _ in range(2))
    before.cases[0].results[0].extra = {"mechanism": "native", "instruction": "xchgl"}
    after.cases[0].results[0].extra = {"mechanism": "lock", "instruction": "xchgl", "fences": None}
    assert compare(before, after, "--fail-above", "0%").status == 0
