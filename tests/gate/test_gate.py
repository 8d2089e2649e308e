"""What a gate passes, fails and refuses to judge. No time here is a measurement."""

import json

import pytest
from conftest import ONE
from runs import case, run

from atomicbench import render
from atomicbench.commands.runs import compare, conclude

ADD = "lock addl %ecx, (%rdi)"
CODE = {"mechanism": "native", "scope": "device", "fences": None}
PLAIN, LOCK = {"mechanism": "not-atomic"}, {"mechanism": "lock", "lock_orders": []}


def gated(times, samples=21, before=(), after=(), complete=True, kind="sweep"):
    """`times` are the baseline's and the other's, beside a case that passes."""
    judged = case(dict(zip(("old", "new"), times, strict=True)), samples, op="max")
    for result, facts in zip(judged.results, (before, after), strict=True):
        result.extra |= CODE | dict(facts)
    fine = case({"old": 1.0, "new": 1.0})
    for result in fine.results:
        result.extra |= CODE
    made = run(fine, judged, kind=kind, fail_above="10%")
    made.complete = complete
    return made


@pytest.mark.parametrize(
    ("made", "passed", "said"),
    [
        (gated((1.0, 1.08)), True, "Of 2 results judged"),
        (gated((1.0, 0.5), before={"mechanism": "cas-loop"}), True, "Of 2 results judged"),
        (gated((1.0, 1.0), before={"fences": "MEMBAR.SC.SYS"}, after={"fences": "MEMBAR.ALL.GPU"}), True, ""),
        (gated(("unsupported", 1.0)), True, "In 1, the result is new"),
        (gated((1.0, 1.15)), False, "For new in int32 max: it is over 10% slower"),
        (gated((1.0, 1.0), after={"mechanism": "cas-loop"}), False, "native → cas-loop"),
        (gated((1.0, 1.0), after={"fences": "MEMBAR.SC.GPU"}), False, "a new fence"),
        (gated((1.0, 1.0), after={"scope": "system"}, kind="inspect"), False, "scope widened"),
        (gated(("unsupported", "wrong")), False, "it is wrong"),
        (gated(("error", "error")), False, "it is in error"),
        (gated((1.0, 1.0), complete=False), False, "incomplete"),
        (gated((1.0, "unsupported")), False, "unsupported, and its baseline is not"),
        (gated(("wrong", 1.0)), False, "For old in int32 max: it is wrong"),
        (gated(("unsupported", 1.0), after={"mechanism": "not-atomic"}, kind="inspect"), False, "no atomic was found"),
        (gated(("unsupported", 1.0), after={"doubts": ["block-scope"]}, kind="inspect"), False, "not atomic between blocks"),
        (gated(("unsupported", 1.0), after={"doubts": ["unchecked"]}), False, "atomicity is unchecked"),
        (gated(("unsupported", 1.0), after={"type_mismatch": "is no max"}), False, "is no max"),
        (gated(("unsupported", 1.0), after={"mechanism": None}, kind="inspect"), False, "its code was not read"),
        (gated((1.0, 1.0), before={"mechanism": None}, after={"mechanism": None}, kind="check"), False, "its code was not read"),
        (gated((1.0, 1.0), before={"mechanism": None}, after={"mechanism": None}), True, "Of 2 results judged"),
        (gated((1.0, 1.0), before={"mechanism": None}, after={"mechanism": "not-atomic"}), False, "no atomic was found"),
        (gated((1.0, 1.0), before=PLAIN, after=PLAIN, kind="inspect"), True, "no atomic was found, as in the baseline"),
        (gated((1.0, 1.0), before=PLAIN, after=PLAIN | {"is_new_file": True}, kind="inspect"), False, "no atomic was found"),
        (gated((1.0, 1.0), before=LOCK | {"fences": "MEMBAR.SC.GPU"}, after=LOCK), False, "its lock lost its fences"),
        (gated(("unsupported", "unsupported")), True, "Of 1 result judged"),
        (gated(("unsupported", "unsupported"), after={"withdrawn_code": "a"}), False, "without the order"),
        (gated(("unsupported", "unsupported"), before={"withdrawn_code": "a"}, after={"withdrawn_code": "a"}), True, ""),
        (gated((1.0, "unknown"), kind="check"), False, "the model could not decide it"),
        (gated(("unknown", 1.0), kind="check"), False, "could not"),
        (gated(("error", 1.0), kind="check"), False, "its baseline is in error"),
        (gated((1.0, 3.0), samples=3), False, "too few samples"),
        (gated((1.0, 1.0), after={"launch_bound": True}), False, "launch-bound"),
        (gated((1.0, 1.0), after={"mechanism": None}), False, "its code was not read"),
    ],
)  # fmt: skip
def test_the_rules(made, passed, said):
    line = render(made).splitlines()[0]
    assert (conclude(made).passed, line.startswith("**Passed.**")) == (passed, passed)
    assert said in line


def test_an_interval_that_reaches_past_the_limit_is_not_passed():
    made = gated((1.0, 1.0))
    made.cases[1].results[1].interval = [0.9, 1.2]
    assert (conclude(made).passed, "reaches past 10%" in render(made)) == (False, True)


def test_a_file_whose_only_function_is_misspelt_fails(cpu, tmp_path):
    (tmp_path / "mine.hpp").write_text("int atomic_ad(int*, int);")
    options = *ONE, "--backends", "cxx,mine.hpp", "--fail-above", "10%"
    for command in (["inspect", "--device", "cpu"], cpu.small):
        done = cpu(*command, *options, cwd=tmp_path)
        assert (done.status, done.out[:11]) == (1, "**Failed.**")


@pytest.mark.parametrize(("ns", "status"), [(1.05, 0), (1.15, 1)])
def test_every_format_has_the_verdict(scripted, tmp_path, ns, status):
    cli = scripted(ns={"cxx": ns}, loops={"numba": ADD, "cxx": f"{ADD}\nnop"})
    done = cli.sweep(*ONE, "--fail-above", "10%", "--output", tmp_path / "run.json")
    word = "Failed." if status else "Passed."
    assert (done.status, done.json["gate"]["passed"]) == (status, not status)
    assert done.err.splitlines()[-1].startswith(word)
    assert cli("report", tmp_path / "run.json").out.startswith(f"**{word}**")


def test_a_gate_needs_a_baseline(scripted):
    assert "--against" in scripted()("--backends", "cxx", "--fail-above", "10%").refusal()


BEFORE = run(case({"a": 1.0}), case({"a": 1.0}, op="max"), case({"a": "unsupported"}, op="min"))


@pytest.mark.parametrize(
    ("cases", "complete", "code"),
    [
        (BEFORE.cases, True, None),
        (BEFORE.cases[:2], True, None),
        (BEFORE.cases, False, "incomplete"),
        (BEFORE.cases[:1], True, "missing"),
        ([BEFORE.cases[0], case({"a": 3.0}, 3, op="max"), BEFORE.cases[2]], True, "few-samples"),
        ([*BEFORE.cases, case({"a": "wrong"}, op="or")], True, "wrong"),
        ([*BEFORE.cases, case({"b": 1.0}, op="or")], True, "no-baseline"),
    ],
)
def test_a_limit_makes_compare_fail_what_it_cannot_judge(cases, complete, code):
    after = run(*cases)
    after.complete = complete
    assert compare(BEFORE, after, None, None).conclusion.passed
    keys = compare(BEFORE, after, None, 0.1).conclusion.keys
    assert keys["passed"] == (code is None)
    assert [finding["code"] for finding in keys["findings"]] == [code] * bool(code)
    assert all(finding["cure"] for finding in keys["findings"] if finding["outcome"] == "unjudged")


def test_whatever_is_written_as_json_is_read(cpu, tmp_path):
    (tmp_path / "a.json").write_text(render(BEFORE, "json"))
    for command, title in (
        (("report", "a.json", "a.json", "--format", "json"), "### Atomics on the CPU"),
        (("report", "a.json", "--format", "gbench"), "### An export"),
        (("compare", "a.json", "a.json", "--format", "json"), "### A saved comparison"),
    ):
        written = cpu(*command, cwd=tmp_path).out
        (tmp_path / "b.json").write_text(written)
        assert cpu("report", "b.json", cwd=tmp_path).out.startswith(title)
        assert cpu("report", "b.json", "--format", "json", cwd=tmp_path).json == json.loads(written)


@pytest.mark.parametrize("kind", ["sweep", "inspect"])
def test_only_the_run_that_failed_has_its_row_marked(kind):
    passing = gated((1.0, 1.0), kind=kind)
    failing = gated((1.0, 1.0), after={"mechanism": "cas-loop"}, kind=kind)
    assert render([passing, passing]).count("**failed**") == 0
    for runs in ([passing, failing], [failing, passing]):
        (marked,) = (line for line in render(runs).splitlines() if "**failed**" in line)
        assert (marked.count("**failed**"), "max" in marked) == (1, True)
