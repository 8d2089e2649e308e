import numpy as np
import pytest

from atomicbench.probes.chase import order

QUICK = "--samples", "1", "--timeout", "0.02", "--format", "json"


def probe(device, *arguments):
    done = device("probe", *arguments, *QUICK, "--device", "cpu" if device.cxx == "cxx" else "cuda")
    assert [r["notes"] for r in done.results() if r["status"] != "ok"] == []
    assert (done.status, done.json["kind"]) == (0, "probe")
    assert all(result["value"] > 0 for result in done.results())
    return done


def test_memory(device):
    done = probe(device, "memory", "--sizes", "L1,5KiB", "--verbose")
    l1 = done.json["context"]["device"]["caches"]["L1"] * 3 // 4
    assert {(r["level"], r["working_set_bytes"]) for r in done.results()} == {
        ("L1", l1),
        ("5KiB", 5120),
    }
    assert {(r["metric"], r["unit"], r["better"]) for r in done.results()} == {
        *((f"{kind}_latency", "ns", "lower") for kind in ("read", "write", "atomic")),
        *((f"{kind}_bandwidth", "GB/s", "higher") for kind in ("read", "write")),
    }
    assert "operations took" in done.err


def test_compute(device):
    assert {r["measure"] for r in probe(device, "compute").results()} == {
        "float32",
        "float64",
        "int32",
    }


def test_chase(device):
    options = "--dataset-size", "6KiB", "--request-size", "8,48", "--stride", "0,6"
    assert {
        (r["request_size"], r["stride"]) for r in probe(device, "chase", *options).results()
    } == {(size, stride) for size in (8, 48) for stride in (0, 6)}


def test_alloc(device):
    results = probe(device, "alloc", "--sizes", "1,5000").results()
    assert {r["measure"] for r in results} == {
        "Malloc",
        "MallocFree",
        "MallocTouch",
        "MallocTouchFree",
    }
    labels = {"malloc", "numpy"} if device.cxx == "cxx" else {"driver", "cupy-pool", "numba"}
    assert {r["backend"] for r in results} == labels
    assert all(r["rate"] == pytest.approx(r["size_bytes"] / r["value"], rel=1e-4) for r in results)


def test_a_size_that_does_not_fit_is_skipped(cpu):
    done = cpu("probe", "alloc", "--device", "cpu", "--sizes", "100TiB", *QUICK)
    assert done.status == 0
    assert {(r["status"], r["notes"][0][:7]) for r in done.results()} == {
        ("unsupported", "skipped")
    }


def test_a_probe_that_skips_work_is_wrong(cpu, tmp_path):
    """The compiler here halves every launch."""
    wrapper = tmp_path / "halving"
    edits = r"s/i < size; ++i/i < size \/ 2; ++i/; s/begin + run \*/begin + run \/ 2 */"
    wrapper.write_text(f"#!/bin/sh\nsed '{edits}' | g++ \"$@\"\n")
    wrapper.chmod(0o755)
    for arguments in (
        ["memory", "--sizes", "64KiB"],
        ["compute"],
        ["chase", "--dataset-size", "1MiB"],
    ):
        done = cpu("probe", *arguments, "--device", "cpu", "--compiler", wrapper, *QUICK)
        found = {r["status"] for r in done.results()}
        assert (done.status, found) == (1, {"wrong"})


@pytest.mark.parametrize("stride", [0, 1, 4, 7, 12, 30])
def test_a_chase_visits_every_request_once(stride):
    assert np.array_equal(np.sort(order(12, stride, seed=1)), np.arange(12))


def test_options_of_another_probe_are_refused(cpu):
    assert "--stride does not apply" in cpu("probe", "memory", "--stride", "2").refusal()
    assert "did you mean memory" in cpu("probe", "memroy").refusal()
