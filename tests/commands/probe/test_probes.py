import re
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import ROOT, needs_cuda_packages

from atomicbench.commands.probe import levels
from atomicbench.commands.probe.chase import order
from atomicbench.commands.probe.options import Probe
from atomicbench.commands.probe.work import resolve
from atomicbench.errors import Wrong
from atomicbench.machine_code import sass
from atomicbench.workload.work import Launch

QUICK = "--samples", "1", "--timeout", "0.02", "--format", "json"


def probe(device, *arguments):
    done = device("probe", *arguments, *QUICK, "--device", "cpu" if device.cxx == "cxx" else "cuda")
    assert [r["notes"] for r in done.results() if r["status"] != "ok"] == []
    assert (done.status, done.json["kind"]) == (0, "probe")
    assert all(result["value"] > 0 for result in done.results())
    return done


def test_memory(device):
    done = probe(device, "memory", "--sizes", "L1,5KiB", "--verbose")
    l1 = done.json["context"]["device"]["caches"]["L1"] // 2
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
        assert [r for r in done.results() if r["status"] != "wrong"] == []
        assert done.status == 1


def laps_that_pass_for_three(**options):
    job, passed = resolve(Probe(device="cpu", **options)), []
    for case in job.probe_cases:
        (subject,) = case.subjects()
        passed.append([])
        for laps in range(5):
            subject.run([Launch(5, laps * subject.lap)])
            with suppress(Wrong):
                subject.check_sample([Launch(5, 3 * subject.lap)])
                passed[-1].append(laps)
    job.device.rest()
    return passed


def test_a_probe_that_skips_whole_laps_is_wrong():
    """It ends in the right place, and has written every word."""
    with ProcessPoolExecutor(1, get_context("spawn")) as apart:  # a job pins its process
        memory = apart.submit(laps_that_pass_for_three, probe="memory", sizes=["64KiB"])
        chase = apart.submit(
            laps_that_pass_for_three, probe="chase", dataset_size=["64KiB"], threads=[1, 2]
        )
    assert (memory.result(), chase.result()) == ([[3]] * 5, [[3]] * 2)


@pytest.mark.parametrize("stride", [0, 1, 4, 7, 12, 30])
def test_a_chase_visits_every_request_once(stride):
    assert np.array_equal(np.sort(order(12, stride, seed=1)), np.arange(12))


def test_options_of_another_probe_are_refused(cpu):
    assert "--stride does not apply" in cpu("probe", "memory", "--stride", "2").refusal()
    assert "did you mean memory" in cpu("probe", "memroy").refusal()


@pytest.mark.parametrize(
    ("steps", "doubted"),
    [
        ({48: 1, 1280: 4, 40_000: 25}, {}),
        (
            {48: 1, 150: 4, 4000: 25},
            {"L2": "here and 4.00 ns in 120 KiB", "L3": "100 ns here and 25.0 ns in 3.125 MiB"},
        ),
        ({48: 1, 1280: 4}, {"L3": "nearly as slow as in memory"}),
        ({48: 1, 1280: 4, 40_000: 65}, {"L3": "nearly as slow as in memory"}),
    ],
)
def test_a_levels_row_says_when_it_is_not_that_levels(steps, doubted):
    caches = {"L1": 48 << 10, "L2": 1280 << 10, "L3": 54 << 20}
    device = SimpleNamespace(kind="cpu", caches=lambda: caches)
    assert [levels.working_set(name, device, "") >> 10 for name in caches] == [24, 192, 5120]

    def read_ns(size):
        return next((ns for kib, ns in steps.items() if size <= kib << 10), 100)

    for name in caches:
        true_ns = read_ns(levels.working_set(name, device, ""))
        notes = levels.doubts(name, device, read_ns, 1.2 * true_ns)
        assert doubted[name] in notes[0] if name in doubted else not notes
    assert "again, a read took 1.00 ns;" in levels.doubts("L1", device, read_ns, shown_ns=1.5)[0]


# What each kernel's loop must have, and how many at least.
TIMED = {
    "read_latency": {r"LDG?\.E\.64": 16},
    "atomic_latency": {r"ATOMG\.E\.ADD\.64": 16},
    "write_latency": {r"STG\.E\.64": 1, r"MEMBAR\.ALL\.GPU": 1},
    "read_bandwidth": {r"LDG\.E\.128": 1},
    "write_bandwidth": {r"STG\.E\.128": 1},
    "multiply_add_float32": {"FFMA": 12},
    "multiply_add_float64": {"DFMA": 12},
    "multiply_add_int32": {r"IMAD R": 12},
    "chase": {r"LDG\.E\.(64|128)": 1},
    "touch": {r"STG?\.E\.U8|LDG?\.E\.U8": 1},
}


@needs_cuda_packages
def test_each_gpu_probe_times_the_cores_own_instructions_on_every_architecture():
    from atomicbench.toolchains import nvrtc

    text = (ROOT / "atomicbench/commands/probe/gpu.cu").read_text()
    assert {*re.findall(r"^KERNEL\((\w+)", text, re.M)} == {*TIMED}
    for arch in (a for a in nvrtc.architectures() if int(a[3:]) >= 75):
        cubin = nvrtc.cubin_of(text, arch)
        listings = sass.read([sass.extract(cubin, name) for name in TIMED], arch)
        for (name, wanted), listing in zip(TIMED.items(), listings, strict=True):
            lines = [re.sub(r"^@\S+ ", "", instruction.text) for instruction in listing.loop]
            for pattern, least in wanted.items():
                assert sum(bool(re.match(pattern, x)) for x in lines) >= least, (arch, name, lines)
            assert not any(line.startswith(("UFFMA", "LDL", "STL")) for line in lines)
            assert listing.registers <= 64, (arch, name)  # so that 1024 threads fit one SM
