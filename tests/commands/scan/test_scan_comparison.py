"""`compare` on two scans."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import needs_cuda_packages

import atomicbench
from atomicbench import UsageError, load, render
from atomicbench.commands.runs import report_changes
from atomicbench.commands.scan import saved
from atomicbench.commands.scan.records import Inventory, Scanned, ScannedAtomic, Unread

RELEASED = Path(__file__).parents[2] / "data/releases/687d346/scan.json"
ADD = ScannedAtomic(
    **dict.fromkeys(["source", "line", "fences"]),
    file="a.cu",
    arch="sm_90",
    kernel="k(int*)",
    symbol="k",
    language="cuda",
    instruction="REDG.ADD",
    mechanism="native",
    scope="device",
    memory="global",
    op="add",
    element="int32",
    copies=1,
    notes=(),
    hints=(),
)
BLOCK = replace(ADD, scope="block")
SHARED = replace(BLOCK, instruction="ATOMS.ADD", memory="shared")
LOOP = replace(ADD, instruction="ATOMG.CAS", mechanism="cas-loop")
LOCK = replace(LOOP, mechanism="lock", fences="MEMBAR.SC.GPU")
UNKNOWN = replace(LOOP, mechanism=None)


def scan_of(atomics, also=(), unread=()):
    """`also` names the kernels with no atomic."""
    names = [*{atomic.short_name for atomic in atomics}, *also]
    scanned = [Scanned("a.cu", atomics[0].arch if atomics else "sm_90", len(names), names)]
    return saved.as_run(Inventory(atomics, scanned, [*unread], [], []), {}, {})


def stopped_by(before, after, fail_above=0.1):
    _, concluded = report_changes(before, after, None, fail_above)
    stopping = {(one["outcome"], one["code"]) for one in concluded.keys["findings"]}
    assert not fail_above or concluded.passed == (not stopping)
    return " ".join(word for pair in sorted(stopping) for word in pair)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([ADD], [replace(ADD, file="b.cu", line=9)], ""),
        ([], [], ""),
        ([LOOP], [ADD], ""),
        ([ADD], [ADD, SHARED, replace(ADD, instruction="REDG.OR")], ""),
        ([BLOCK, LOOP], [LOOP, BLOCK], ""),
        ([LOOP, LOOP], [replace(LOOP, copies=2)], ""),
        ([LOOP], [replace(LOOP, kernel="k(int*, int)")], ""),
        ([LOOP], [replace(LOOP, kernel="renamed(int*)")], ""),
        ([ADD], [replace(ADD, copies=4)], ""),
        ([ADD], [BLOCK], "failed block-scope"),
        ([ADD, ADD], [BLOCK, ADD], "failed block-scope"),
        ([ADD, SHARED], [SHARED, BLOCK], "failed block-scope"),
        ([ADD], [replace(BLOCK, kernel="k(int*, int)")], "failed block-scope"),
        ([], [BLOCK], "failed block-scope"),
        ([ADD], [LOOP], "failed mechanism"),
        ([ADD], [ADD, LOOP], "failed mechanism"),
        ([LOOP], [LOOP, LOOP], "failed mechanism"),
        ([LOOP], [LOOP, replace(LOOP, kernel="other()")], "failed mechanism"),
        ([], [LOCK], "failed mechanism"),
        ([LOCK], [replace(LOCK, fences=None)], "failed lock-fence"),
        ([LOCK], [replace(LOCK, fences="MEMBAR.SC.CTA")], "failed lock-fence"),
        ([ADD], [replace(ADD, scope="system")], "failed wider-scope"),
        ([ADD], [replace(ADD, fences="MEMBAR.SC.GPU")], "failed new-fence"),
        ([ADD], [], "unjudged missing"),
        ([ADD], [SHARED], "unjudged missing"),
        ([LOOP], [replace(LOOP, arch="sm_80")], "unjudged missing"),
        ([replace(ADD, copies=2)], [ADD], "unjudged fewer-copies"),
        ([replace(ADD, copies=2)], [replace(ADD, instruction="ATOMG")], "unjudged fewer-copies"),
        ([LOOP], [replace(LOOP, copies=2)], "unjudged more-copies"),
        ([ADD], [UNKNOWN], "unjudged unknown-mechanism"),
        ([], [replace(BLOCK, memory=None)], "unjudged unknown-memory"),
    ],
)
def test_the_rules(before, after, expected):
    assert stopped_by(scan_of(before), scan_of(after)) == expected


def test_a_kernel_that_lost_its_atomic_is_not_taken_for_a_renamed_one():
    after = scan_of([replace(ADD, kernel="other()")], also=["k"])
    assert stopped_by(scan_of([ADD]), after) == "unjudged missing"


def test_unread_code_stops_the_gate_until_it_is_read():
    whole, partial = scan_of([ADD]), scan_of([ADD], unread=[Unread("b.o", code="damaged")])
    assert stopped_by(whole, partial) == stopped_by(partial, partial) == "unjudged damaged"
    text, concluded = report_changes(partial, whole, None, 0.1)
    assert concluded.passed
    assert "The earlier scan left some code unread" in text


def test_with_no_gate_only_what_broke_fails():
    before = scan_of([ADD])
    endings = [report_changes(before, scan_of(new), None, None)[1] for new in ([LOOP], [], [BLOCK])]
    assert [ending.passed for ending in endings] == [True, True, False]
    with pytest.raises(UsageError, match="--control: a run of `scan` has no backends"):
        report_changes(before, before, "cuda", None)


def test_a_released_scan_reports_and_compares():
    old = load(RELEASED)
    assert saved.inventory_of(old).atomics[0].short_name in render(old)
    text, concluded = report_changes(old, old, None, 0.1, format="json")
    assert {change["verdict"] for change in json.loads(text)["changes"]} == {"same"}
    assert concluded.passed
    narrowed = load(RELEASED)
    narrowed.cases[0].results[0].extra |= {"scope": "block", "memory": "global"}
    assert stopped_by(old, narrowed) == "failed block-scope"
    old.extra["unread"] = [{"file": "a.py", "reason": "lazy has no signature; give it one"}]
    old.options["fail_on"] = ["wide-scope"]
    assert "lazy has no signature; give it one" in render(old).splitlines()[0]


@needs_cuda_packages
def test_real_code_from_the_command_line(cpu, tmp_path):
    (tmp_path / "a.cu").write_text("""
    extern "C" __global__ void count(int* p) { ADD(p + threadIdx.x, 1); }
    extern "C" __global__ void scale(int* p, int by) {
      atomicOr(p + threadIdx.x, by);
      if (LOOPS) for (int old = *p, now; (now = atomicCAS(p, old, old * by)) != old;) old = now;
    }""")
    sides = {"a.json": ["ADD=atomicAdd", "LOOPS=0"], "b.json": ["ADD=atomicAdd_block", "LOOPS=1"]}
    for name, macros in sides.items():
        atomicbench.scan(tmp_path / "a.cu", compiler="nvrtc", define=macros, output=tmp_path / name)
    done = cpu("compare", *sides, "--fail-above", "10%", cwd=tmp_path)
    first_line = done.out.splitlines()[0]
    assert done.status == 1
    assert "`count (a.cu:2)`: its scope narrowed from device to block" in first_line
    assert "`scale (a.cu:5)`: a CAS loop was added" in first_line
    assert "Of 3 atomics: " in done.out
    assert "scope device → block" in done.out
