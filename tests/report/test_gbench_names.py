"""Scripts match on the row names of `--format gbench`, so those of every release stay."""

import json

import pytest
from runs import case, run

from atomicbench import render

SWEEP = "a/int32/add/n:10000000/block_size:256/array_size:100"


def medians(saved):
    rows = json.loads(render(saved, "gbench"))["benchmarks"]
    return {row["run_name"]: row["real_time"] for row in rows if row["run_type"] == "aggregate"}


def probe(params, metric, unit, better):
    one = case({"a": 4.0})
    one.params = params
    one.results[0].metric, one.results[0].unit, one.results[0].better = metric, unit, better
    return run(one, kind="probe")


def test_a_cpu_sweep_has_one_name():
    assert medians(run(case({"a": 4.0}))) == {f"cpu/{SWEEP}": 4}


def test_a_gpu_sweep_has_the_time_of_one_operation_and_then_of_a_million():
    found = medians(run(case({"a": 0.25}), device="cuda"))
    assert list(found.items()) == [(f"cuda/{SWEEP}", 0.25), (f"cuda/{SWEEP}/per:1e6", 250_000)]


@pytest.mark.parametrize(
    ("params", "name"),
    [
        (
            {"working_set_bytes": 4096, "level": "L1", "measure": "read_bandwidth"},
            "cpu/a/working_set_bytes:L1/measure:read_bandwidth",
        ),
        ({"threads": 1, "measure": "float32"}, "cpu/a/threads:1/measure:float32"),
        ({"request_size": 64, "stride": 0}, "cpu/a/request_size:64/stride:0"),
    ],
)
def test_a_probe_of_a_rate_has_both_names(params, name):
    found = medians(probe(params, "throughput", "GB/s", "higher"))
    assert found == {name: 0.25, f"{name}/per:1e6": 250_000}


def test_a_probe_of_a_time_has_one_name():
    saved = probe({"size_bytes": 16, "measure": "Malloc"}, "time", "ns", "lower")
    assert medians(saved) == {"cpu/a/size_bytes:16/measure:Malloc": 4}


def test_several_runs_are_told_apart_by_their_labels():
    runs = [run(case({"a": 4.0}), label=label) for label in ("old", "new")]
    assert list(medians(runs)) == [f"old/cpu/{SWEEP}", f"new/cpu/{SWEEP}"]
