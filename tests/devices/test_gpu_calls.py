"""What the host asks of the GPU, read from the test double's log, and faults in the set-up."""

import json
import re
from importlib.util import find_spec

import pytest
from conftest import ONE


def test_order_of_calls(double, tmp_path):
    log = tmp_path / "calls.jsonl"
    options = *ONE, "--block-size", "32,64", "--iterations", "3", "--samples", "2"
    assert double.sweep(*options, env={"DOUBLE_LOG": str(log)}).status == 0
    calls = [json.loads(line) for line in log.read_text().splitlines()]
    calls = [call for call in calls if call["call"] not in ("allocate", "free")]
    (stream,) = {call["stream"] for call in calls if "stream" in call}
    assert stream != 0

    def letter(call):
        if call["call"] != "launch":
            return {"record": "E", "wait": "w", "copy": "c"}[call["call"]]
        return {"fill": "f", "delay": "d"}.get(call["kernel"], "Kr"["recorded" in call["kernel"]])

    text = "".join(map(letter, calls))
    first = text.index("ffdEK")  # before it, the set-up proves that a launch works
    assert "r" in text[:first]  # the checks
    assert re.fullmatch(r"(ffdEK+Ew[cw]*)+", text[first:])

    launched = {}
    for batch in re.finditer("K+", text[first:]):
        kernels = calls[first + batch.start() : first + batch.end()]
        (handle,) = {call["handle"] for call in kernels}
        launched.setdefault(handle, []).append(kernels)
    assert (
        len(launched) == 4
    )  # a timed and a counting kernel for each backend, for both block sizes
    for batches in launched.values():
        assert {batch[0]["threads"] for batch in batches if len(batch) == 3} == {32, 64}
    assert sum(len(batches[0]) == 1 for batches in launched.values()) == 2  # pilots come first


def test_a_sample_is_the_time_between_its_events_over_its_operations(double):
    """The double charges 20 µs a launch and 200 ns an instruction, so this is a whole number."""
    for result in double.sweep(*ONE, "--iterations", "4").results():
        instructions = (result["samples"][0] * 4 * 203 - 4 * 20_000) / 200 / 4
        assert instructions == pytest.approx(round(instructions), abs=0.02)
        assert 8 * 203 < instructions < 50 * 203


@pytest.mark.parametrize(
    ("environment", "arguments", "message"),
    [
        ({"DOUBLE_INIT_STATUS": "803"}, (), "driver does not start .* or add --device cpu"),
        ({"DOUBLE_DRIVER": "11080"}, (), "too old; install 525"),
        ({"DOUBLE_DRIVER": "12040"}, (), r'cupy-cuda13x; .*pip install "\.\[cuda12\]"'),
        ({"DOUBLE_CAPABILITY": "70"}, (), r'sm_70.*cupy-cuda13x; .*pip install "\.\[cuda12\]"'),
        ({}, ("--device", "cuda:1"), "the last is cuda:0"),
        ({}, ("--block-size", "2048"), "at most 1024"),
        ({}, ("--threads", "2"), "--threads is for the CPU"),
        ({}, ("--backends", "cxx"), "add --device cpu"),
        ({}, ("--array-size", "L3"), "no L3"),
        ({}, ("--array-size", "2GiB"), "1 GiB is free"),
        ({}, ("--array-size", "1e5", "--memory", "shared"), "does not fit a block's 48 KiB"),
    ],
)
def test_refusals(double, environment, arguments, message):
    assert re.search(message, double(*arguments, env=environment).refusal())


@pytest.mark.parametrize(
    ("sabotage", "message"),
    [
        ("import sys; sys.modules['cupy'] = None", "packages are not installed"),
        ("import sys; sys.modules['cuda.bindings.nvrtc'] = None", "packages do not work"),
    ],
)
def test_a_driver_without_working_packages_gets_the_install_command(
    double, tmp_path, sabotage, message
):
    (tmp_path / "sitecustomize.py").write_text(sabotage)
    path = double.environment["PYTHONPATH"].replace("tests/double", "")
    line = double(env={"PYTHONPATH": f"{tmp_path}:{path}"}).refusal()
    assert message in line
    assert 'pip install ".[cuda13]"' in line


@pytest.mark.skipif(not find_spec("pynvml"), reason="nvidia-ml-py is not installed")
@pytest.mark.parametrize(
    ("reasons", "processes", "said"),
    [
        (0x1 | 0x2, 1, set()),  # idle, and clocks that the user has set
        (0x4 | 0x20, 2, {"power cap", "heat", "another process", "by MIG", "held 2 GiB"}),
        (-1, 1, {"would go unseen"}),  # this GPU does not support the query
    ],
)
def test_disturbances_reach_the_report(double, reasons, processes, said):
    environment = {"DOUBLE_CLOCK_REASONS": str(reasons), "DOUBLE_PROCESSES": str(processes)}
    environment |= {"DOUBLE_MIG": "1", "DOUBLE_USED_MIB": "2048"} if processes > 1 else {}
    done = double(*double.small, *ONE, "--backends", "cupy", env=environment)
    assert done.status == 0
    assert "SM clock 1,234 MHz, memory clock 567 MHz" in done.out
    phrases = "power cap|heat|another process|would go unseen|by MIG|held 2 GiB"
    assert set(re.findall(phrases, done.out)) == said


def test_a_driver_with_no_gpu_means_the_cpu(double):
    done = double(*ONE, "--n", "1000", env={"DOUBLE_INIT_STATUS": "100"})
    assert "on the CPU" in done.out.splitlines()[0]
    assert "No GPU was found" in done.out


HEAVY = """__device__ int atomic_add(int* p, int v) {
  if (v == 77777777) {  // never, but its registers count
    int held[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; ++i) held[i] = ((volatile int*)p)[i];
#pragma unroll
    for (int i = 0; i < COUNT; ++i) ((volatile int*)p)[i] = held[COUNT - 1 - i];
  }
  return atomicAdd(p, v);
}"""


@pytest.mark.gpu
def test_the_grid_is_what_the_heaviest_kernel_leaves_room_for(gpu, tmp_path):
    (tmp_path / "heavy.cuh").write_text(HEAVY.replace("COUNT", "100"))
    options = *ONE, "--n", "1e8" if gpu.real else "203"
    (alone,) = gpu.sweep(*options, "--backends", "cupy", "--block-size", "32").results()
    options += "--backends", f"cupy,{tmp_path / 'heavy.cuh'}", "--block-size", "32,1024"
    light, heavy, _, too_heavy = gpu.sweep(*options).results()
    assert light["blocks"] == heavy["blocks"] < alone["blocks"]
    assert f"let only {heavy['blocks']:,} blocks run at once" in heavy["notes"][0]
    assert (too_heavy["status"], too_heavy["notes"][0][:27]) == (
        "unsupported",
        "it needs too many registers",
    )
    assert alone["bytes"]["fits"] == "L2"


def test_numbas_frees_are_real_before_a_sample_ends(double, tmp_path):
    log, options = (
        tmp_path / "calls.jsonl",
        ("--sizes", "5000", "--samples", "1", "--iterations", "1"),
    )
    assert double("probe", "alloc", *options, env={"DOUBLE_LOG": str(log)}).status == 0
    calls = [json.loads(line) for line in log.read_text().splitlines()]
    held = sum({"allocate": 1, "free": -1}[c["call"]] for c in calls if c.get("size") == 5000)
    assert held == 0
