"""The real command line, on the CPU and on a GPU: right backends pass, and wrong ones do not."""

import re

import pytest
from conftest import BACKENDS, needs, two_cores


def statuses(results):
    return {(result["type"], result["op"]): result["status"] for result in results}


def test_every_case_works_in_both_backends(device):
    """The double is slow, so there two types stand for the six."""
    done = device.sweep(*[] if device.real else ["--types", "int64,float32"])
    results = done.results()
    assert [r["notes"] for r in results if r["status"] != "ok"] == []
    assert (done.status, len(results), done.json["complete"]) == (
        0,
        72 if device.real else 24,
        True,
    )
    assert {r["backend"] for r in results} == {"numba", device.cxx}
    for result in results:
        assert result["value"] > 0
        assert result["operations"] >= result["n"]
        assert result["mechanism"] in ("native", "cas-loop")
        unchecked = device.cxx == "cupy" and result["backend"] == "numba"
        unchecked &= result["type"].startswith("float") and result["op"] in ("min", "max")
        assert (result["changed"] is None) == unchecked
        if unchecked:
            assert any("atomicity is unchecked" in note for note in result["notes"])
        elif result["op"] in ("add", "sub", "exchange"):
            assert result["changed"] == 1


@two_cores
def test_non_atomic_header_is_wrong_in_every_case(device):
    done = device.sweep("--backends", BACKENDS / "racy.hpp")
    assert list(statuses(done.results()).values()) == ["wrong"] * 36
    assert done.status == 1
    for result in done.results():
        assert result["value"] is None
        assert "not atomic" in result["notes"][0]


@two_cores
def test_non_atomic_python_is_wrong(device):
    done = device.sweep("--backends", BACKENDS / "racy.py", "--types", "int32")
    assert [result["status"] for result in done.results()] == ["wrong"] * 6


def test_doing_nothing_is_wrong(device):
    done = device.sweep("--backends", BACKENDS / "idle.hpp", "--types", "int64,float32")
    assert [result["status"] for result in done.results()] == ["wrong"] * 12


def test_skipping_work_is_wrong(device):
    header = BACKENDS / "skipping.hpp"
    (result,) = device.sweep("--backends", header, "--types", "int32", "--ops", "add").results()
    assert result["status"] == "wrong"
    assert re.match(r"slot 4 (of block 0 )?holds 0, not ", result["notes"][0])


def test_wrong_sign_is_wrong_and_missing_types_are_unsupported(device):
    header = BACKENDS / "unsigned_min.hpp"
    done = device.sweep("--backends", header, "--types", "int32,float32", "--ops", "min,cas")
    assert done.results()[0]["notes"] == [
        "atomic_min(slot, -1) on a slot with 1 left 1 and returned 1; it should leave -1 and "
        "return 1 (336 of 688 single operations are wrong)"
    ]
    assert [r["status"] for r in done.results()] == ["wrong", *["unsupported"] * 3]


def test_crash_hang_and_compile_error_cost_their_own_rows(device):
    done = device.sweep(
        *("--backends", f"{device.cxx},{BACKENDS / 'faulty.hpp'}", "--types", "float32"),
        *("--ops", "sub,min,max,exchange,add", "--timeout", "1"),
    )
    assert {result["status"] for result in done.results(device.cxx)} == {"ok"}
    crash, hang, broken, missing, fine = done.results("faulty.hpp")
    assert [r["status"] for r in (crash, hang, broken)] == ["error"] * 3
    assert "did not return" in hang["notes"][0]
    assert "faulty.hpp" in broken["notes"][0]
    assert "16" in broken["notes"][0]
    assert (missing["status"], fine["status"], done.status) == ("unsupported", "ok", 1)


@pytest.mark.parametrize("block_size", ["96", "1,33,1024"])
def test_a_pass_is_exactly_n_at_any_block_size(device, block_size):
    options = "--types", "int32", "--ops", "add", "--iterations", "1", "--samples", "1"
    for result in device.sweep("--n", "1000", "--block-size", block_size, *options).results():
        assert (result["status"], result["operations"]) == ("ok", 1000)


def test_every_pattern_passes_the_checks(device, tmp_path):
    (tmp_path / "keys.txt").write_text("3\n0\n3\n4\n3\n1\n3\n")
    patterns = f"random,runs,zipf,strided,{tmp_path / 'keys.txt'}"
    options = "--types", "float64", "--ops", "add,max", "--result", "used"
    options += ("--backends", "cupy") * (not device.real)  # other tests index in Numba there
    results = device.sweep("--pattern", patterns, *options).results()
    assert [(r["status"], r["notes"]) for r in results if r["status"] != "ok"] == []
    assert len(results) == (20 if device.real else 10)


def test_constant_operand_times_the_early_exit(device):
    options = "--types", "int32", "--ops", "min", "--backends", device.cxx
    moving, constant = device.sweep("--operand", "moving,constant", *options).results()
    operations = constant["iterations"] * constant["launch_operations"]
    assert constant["changed"] == pytest.approx(constant["array_size"] / operations, rel=0.01)
    assert moving["changed"] > constant["changed"]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("pattern", "ops"),
    [("cyclic", "sub,cas"), ("random", "exchange,or")],
)
def test_shared_memory_and_full_grid(gpu, pattern, ops):
    options = "--memory", "global,shared", "--grid", "resident,full", "--pattern", pattern
    results = gpu.sweep(*options, "--types", "uint64", "--ops", ops).results()
    assert [r["notes"] for r in results if r["status"] != "ok"] == []
    assert len(results) == 16
    for result in results:
        assert result["instruction"].startswith("ATOMS") == (result["memory"] == "shared")
        if result["grid"] == "full":
            assert result["blocks"] == -(-result["launch_operations"] // result["block_size"])


@pytest.mark.gpu
def test_races_in_shared_memory_are_found(gpu):
    options = "--memory", "shared", "--types", "int32", "--backends", BACKENDS / "racy.hpp"
    assert [result["status"] for result in gpu.sweep(*options).results()] == ["wrong"] * 6


@pytest.mark.gpu
def test_the_other_gpu_backends(gpu):
    options = "--types", "uint32,float64" if gpu.real else "float64", "--ops", "sub,min,max"
    for result in gpu.sweep("--backends", "numba-native", *options).results():
        assert (result["status"], result["mechanism"]) == ("ok", "native")
        assert result["changed"] > 0
    done = gpu.sweep("--backends", "libcu++", "--types", "float32", "--ops", "max")
    assert [result["status"] for result in done.results()] == ["ok"]


def test_std_and_contended_threads(cpu):
    done = cpu.sweep("--backends", "cxx,std", "--types", "int64,float32", "--threads", "2")
    assert [result["status"] for result in done.results()] == ["ok"] * 24


@needs("clang++")
def test_clang(cpu):
    done = cpu.sweep("--compiler", "clang++", "--backends", "cxx", "--types", "float32,int64")
    assert {(r["status"], r["mechanism"] != "not-atomic") for r in done.results()} == {("ok", True)}
    assert "clang" in done.json["context"]["backends"]["cxx"]["compiler"]


def test_float32_sum_never_stalls(cpu):
    options = "--types", "float32", "--ops", "add", "--array-size", "1", "--n", "2e7"
    for result in cpu.sweep(*options, "--samples", "1").results():
        assert result["status"] == "ok"
        assert 2**23 <= result["operations"] <= 2**24


def test_an_update_that_is_dropped_late_in_a_long_float32_sum_is_wrong(cpu, tmp_path):
    (tmp_path / "late.hpp").write_text(
        "#include <atomic>\nfloat atomic_add(float* slot, float value) {"
        " return std::atomic_ref(*slot).fetch_add(*slot == 8e6f ? 0 : value); }"
    )
    options = "--types", "float32", "--ops", "add", "--array-size", "1", "--n", "2e7"
    (result,) = cpu.sweep(*options, "--samples", "1", "--backends", tmp_path / "late.hpp").results()
    assert result["status"] == "wrong"
    assert result["notes"][0].startswith("slot 0 holds 8000000.0, not ")


def test_min_and_max_still_update_after_the_first_launch(cpu):
    options = "--types", "int32,float64", "--ops", "min,max", "--iterations", "3"
    assert {(r["iterations"], r["changed"]) for r in cpu.sweep(*options).results()} == {(3, 1)}


@pytest.mark.gpu
def test_n_of_1000_on_a_gpu_is_launch_bound(real_gpu):
    options = "--n", "1000", "--types", "int32", "--ops", "add", "--samples", "20"
    results = real_gpu.sweep(*options).results()
    assert [result["launch_bound"] for result in results] == [True, True]
    assert results[1]["verdict"] == "unclear"


@pytest.mark.gpu
def test_n_past_32_bits_on_a_gpu(real_gpu):
    options = "--n", "5e9", "--types", "int32,float32", "--ops", "add,exchange", "--samples", "10"
    for result in real_gpu.sweep(*options, "--array-size", "4096").results():
        assert result["status"] == "ok"
        assert result["operations"] >= 5 * 10**9


@pytest.mark.gpu
def test_inspect_reads_the_code_that_a_gpu_runs(real_gpu):
    options = "--types", "int64,float32", "--ops", "sub,max,cas"
    ran = real_gpu.sweep(*options).results()
    read = real_gpu("inspect", *options, "--format", "json").results()
    assert [r["code_digest"] for r in ran] == [r["code_digest"] for r in read]


@needs("nvcc")
@pytest.mark.gpu
def test_nvcc_builds_a_header_with_standard_includes(real_gpu, tmp_path):
    header = tmp_path / "library.cuh"
    header.write_text(
        "#include <cstdint>\n__device__ std::int32_t atomic_add(std::int32_t* p, std::int32_t v)"
        " { return atomicAdd(p, v); }"
    )
    options = "--backends", header, "--types", "int32", "--ops", "add"
    assert real_gpu.sweep(*options).results()[0]["status"] == "error"
    assert real_gpu.sweep(*options, "--compiler", "nvcc").results()[0]["status"] == "ok"
