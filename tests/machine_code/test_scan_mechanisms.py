"""What a scan makes of whole kernels: loops, locks, hash tables, calls and kinds of memory."""

import re
from functools import cache

import pytest
from conftest import ROOT, needs_cuda_packages

import atomicbench

pytestmark = needs_cuda_packages
pytest.importorskip("pycxxfilt")
SOURCE = ROOT / "tests/kernels/mechanisms.cu"
EXPECTED = {name: said for said, name in re.findall(r"// (.*)\nKERNEL (\w+)", SOURCE.read_text())}


def summary(result):
    facts = result.extra
    words = [facts["mechanism"] or "unknown"]
    if facts["mechanism"] == "cas-loop" and "op" in facts:
        words += [facts["op"], facts["element"]]
    rules = " ".join(hint["rule"] for hint in facts["hints"])
    return " ".join(words) + (f": {rules}" if rules else "")


def found_in(run):
    found = {name: [] for name in EXPECTED}
    for case in run.cases:
        found.get(case.params["kernel"], []).append(summary(case.results[0]))
    return {name: "; ".join(sorted(atomics)) or "nothing" for name, atomics in found.items()}


@cache
def from_source():
    return atomicbench.scan(SOURCE, arch="sm_90", compiler="nvrtc")


def test_from_source():
    assert len(EXPECTED) > 40
    assert found_in(from_source()) == EXPECTED


def test_a_line_is_the_users_own_and_not_that_of_a_header():
    lines = SOURCE.read_text().splitlines()
    for case in from_source().cases:
        assert case.results[0].extra["source"] == str(SOURCE)
        assert re.search(r"atomic[A-Z]|fetch_|compare_exchange", lines[case.params["line"] - 1])


def test_a_lock_has_its_release_and_its_fences():
    facts = {case.params["kernel"]: case.results[0].extra for case in from_source().cases}
    assert facts["lock_through_calls"]["instruction"] == "ATOMG.CAS + ATOMG.EXCH"
    assert facts["lock_through_calls"]["fences"] == "MEMBAR.SC.GPU + CCTL.IVALL"
    assert (facts["library_add"]["scope"], facts["library_add"]["fences"]) == ("device", None)
    assert facts["library_shared_int"]["memory"] == "shared"


@pytest.mark.parametrize(("arch", "flags"), [("sm_75", []), ("sm_120", ["-rdc=true"])])
def test_a_cubin_without_lines(tmp_path, arch, flags):
    from atomicbench.toolchains import nvrtc

    (tmp_path / "a.cubin").write_bytes(nvrtc.cubin_of(SOURCE.read_text(), arch, flags))
    run = atomicbench.scan(tmp_path / "a.cubin")
    assert found_in(run) == EXPECTED
    assert not any("line" in case.params for case in run.cases)


def test_debug_code_and_calls_through_pointers(tmp_path):
    (tmp_path / "a.cu").write_text("""
        __device__ void count(int* slot) { atomicAdd(slot, 1); }
        __device__ void mark(int* slot) { atomicOr(slot, 1); }
        __device__ void (*steps[])(int*) = {count, mark};
        __global__ void step(int* slot, int which) { steps[which](slot); }
        __global__ void probe(int* table) { while (atomicCAS(table++, 0, 1)) {} }
    """)
    run = atomicbench.scan(tmp_path / "a.cu", compiler="nvrtc", kernel="step")
    assert sorted(result.extra["op"] for result in run.results()) == ["add", "or"]
    options = {"compiler": "nvrtc", "kernel": "probe", "flags": "-G", "fail_on": "native-exists"}
    debug = atomicbench.scan(tmp_path / "a.cu", **options)
    (result,) = debug.results()
    assert result.extra["mechanism"] is None
    assert "without -G" in result.notes[0]
    assert atomicbench.render(debug).startswith("**Failed.** 1 atomic could not be judged.")
