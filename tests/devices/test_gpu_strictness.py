"""Ways in which a real card is stricter than a forgiving test double would be."""

import json
import subprocess
import sys

from conftest import ONE

H100 = {"DOUBLE_CARD": "h100"}
TWO_STREAMS = """
import os, bindings
bindings.install()
import cupy
from atomicbench.devices.cuda.stream import Stream

first, second = Stream("sm_90"), Stream("sm_90")
cupy.cuda.Stream(non_blocking=True).use()
words = cupy.empty(3, "uint64")
first.fill(words, 7)
print(second.download(words)[0] == 7, first.download(words)[0] == 7)
print(first.time([lambda: first.fill(words, 8)]).seconds > 0)
print(first.time([lambda: words.fill(9)]).seconds > 0)
print(first.time([lambda: second.fill(words, 8)]).seconds > 0, flush=True)
os._exit(0)
"""


def test_a_stream_keeps_its_launches_whichever_is_current(double):
    """The first and the last answer show that the double tells streams apart."""
    command = [sys.executable, "-c", TWO_STREAMS]
    done = subprocess.run(command, env=double.whole_environment(), capture_output=True, text=True)
    assert done.stdout.splitlines() == ["False True", "True", "True", "False"], done.stderr


def test_a_cubin_that_the_driver_refuses_costs_only_its_backend(double, tmp_path):
    (tmp_path / "mine.cuh").write_text(
        'extern "C" __global__ void unwelcome() {}\n'
        "__device__ int atomic_add(int* p, int v) { return atomicAdd(p, v); }"
    )
    options = *ONE, "--backends", f"{tmp_path / 'mine.cuh'},cupy"
    for command in (double.sweep, double.check):
        done = command(*options, env={"DOUBLE_REFUSES": "unwelcome"})
        mine, cupy = done.results()
        assert (done.status, mine["status"], cupy["status"]) == (1, "error", "ok")
        assert mine["notes"] == [
            "the driver refused its code: CUDA_ERROR_DOUBLE: no image for the double"
        ]


def test_a_sweep_with_a_real_cards_sizes(double):
    options = *ONE, "--backends", "cupy", "--memory", "global,shared", "--block-size", "256"
    done = double.sweep(*options, "--n", "600", env=H100)
    assert done.json["context"]["device"]["sms"] == 132
    for result in done.results():
        assert (result["status"], result["blocks"]) == ("ok", 3)
        # On a slow host the contests of so many threads run out of time, which adds another note.
        assert any("did not fill the GPU" in note for note in result["notes"])


def test_the_slots_can_be_moved_within_their_allocation(double, tmp_path):
    log = tmp_path / "calls.jsonl"
    environment = {"DOUBLE_LOG": str(log), "ATOMICBENCH_SKIPPED_WORDS": "3"}
    assert double.sweep(*ONE, "--backends", "cupy", env=environment).status == 0
    calls = map(json.loads, log.read_text().splitlines())
    addresses = [c["arguments"][0] for c in calls if c.get("kernel") == "atomicbench_timed"]
    assert {address % 256 for address in addresses} == {24}


def test_a_lost_add_to_a_half_is_excused_only_by_the_rivals_of_its_own_slot(double, tmp_path):
    """A bfloat16 counts to 256. The grid has more threads than that, but five slots share them."""
    (tmp_path / "mine.cuh").write_text(
        "using T = __nv_bfloat16; __device__ T atomic_add(T* p, T v) {"
        " return blockDim.x == 160 && v > T(0) && threadIdx.x == 9 ? *p : atomicAdd(p, v); }"
    )
    options = "--backends", tmp_path / "mine.cuh", "--types", "bfloat16", "--ops", "add"
    options += "--block-size", "160", "--n", "641", "--array-size", "5"
    (result,) = double.sweep(*options, env=H100).results()
    assert (result["status"], result["notes"][0][-11:]) == ("wrong", ".0, not 0.0")
