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
    """The double charges 1 µs a launch and 10 ns an instruction, so this is a whole number."""
    for result in double.sweep(*ONE, "--iterations", "4").results():
        instructions = (result["samples"][0] * 4 * 203 - 4 * 1000) / 10 / 4
        assert instructions == pytest.approx(round(instructions), abs=0.02)
        assert 8 * 203 < instructions < 50 * 203


@pytest.mark.parametrize(
    ("environment", "arguments", "message"),
    [
        ({"DOUBLE_INIT_STATUS": "803"}, (), "driver does not start .* or add --device cpu"),
        ({"DOUBLE_DRIVER": "11080"}, (), "too old; install 525"),
        ({"DOUBLE_DRIVER": "12040"}, (), r'cupy-cuda13x; .*pip install "\.\[cuda12\]"'),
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
        (0x4 | 0x20, 2, {"power cap", "heat", "another process"}),
        (-1, 1, {"would go unseen"}),  # this GPU does not support the query
    ],
)
def test_disturbances_reach_the_report(double, reasons, processes, said):
    environment = {"DOUBLE_CLOCK_REASONS": str(reasons), "DOUBLE_PROCESSES": str(processes)}
    done = double(*double.small, *ONE, "--backends", "cupy", env=environment)
    assert done.status == 0
    assert "SM clock 1,234 MHz, memory clock 567 MHz" in done.out
    assert set(re.findall("power cap|heat|another process|would go unseen", done.out)) == said


def test_a_driver_with_no_gpu_means_the_cpu(double):
    done = double(*ONE, "--n", "1000", env={"DOUBLE_INIT_STATUS": "100"})
    assert "on the CPU" in done.out.splitlines()[0]
    assert "No GPU was found" in done.out
