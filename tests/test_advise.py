"""Every strategy is right, a wrong one is caught, and what is emitted runs."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT, needs
from runs import case, run

from atomicbench import Sweep, UsageError, render
from atomicbench.advise.problem import key_facts
from atomicbench.options.advice import Advice


def advise(cli, *options, **more):
    where = ("--device", "cpu", "--threads", "3") if cli.cxx == "cxx" else ("--block-size", "48")
    return cli("advise", *where, "--samples", "1", "--format", "json", *options, **more)


def by_name(done):
    assert [r["notes"] for r in done.results() if r["status"] != "ok"] == []
    return {r["backend"]: r for r in done.results()}


def keys_file(folder, keys, name="keys.npy"):
    np.save(folder / name, keys)
    return folder / name


def test_what_the_keys_are_like():
    facts = key_facts(np.array([5] * 30 + [1, 2] + [2, 2, 7, 2], np.uint32), 9)
    assert vars(facts) == {
        "distinct": 4,
        "hottest_share": 30 / 36,
        "mean_run": 36 / 5,
        "warp_collisions": (29 + 2) / 36,
    }


def test_equal_keys_different_keys_and_a_partial_warp(device, tmp_path):
    files = [keys_file(tmp_path, np.full(203, 7), "a.npy"), keys_file(tmp_path, np.arange(203))]
    done = advise(device, "--pattern", ",".join(map(str, files)), "--types", "int64")
    assert len(by_name(done)) == (5 if device.cxx == "cxx" else 6)
    equal, different = (
        {r["backend"]: r.get("atomics_issued") for r in one["results"]}
        for one in done.json["cases"]
    )
    assert equal["direct"] == different["direct"] == different["runs"] == 203
    if device.cxx == "cxx":
        assert (equal["runs"], equal["private"], equal["library"]) == (3, 0, None)
    else:  # blocks of 48 have warps of 32 and of 16
        assert (equal["warp"], different["warp"], different["private"]) == (9, 203, 406)
    assert all(one["ceiling"] > 0 for one in done.json["cases"])


@pytest.mark.parametrize(("name", "op"), [("float64", "min"), ("uint32", "and"), ("int32", "sub")])
def test_other_operations(device, name, op):
    """CuPy 14.2's own min of float64 rounds to float32."""
    options = "--n", "150", "--array-size", "9", "--pattern", "zipf", "--types", name, "--ops", op
    *ours, library = advise(device, *options).results()
    assert [(r["status"], r["operations"] % 150) for r in ours] == [("ok", 0)] * len(ours)
    assert library["status"] == "ok" or (device.cxx, op, library["status"]) == (
        "cupy",
        "min",
        "wrong",
    )


@pytest.mark.gpu
def test_a_copy_that_does_not_fit_a_block(gpu):
    options = "--n", "9", "--array-size", "60000" if gpu.real else "8200", "--types", "int64"
    _, private = advise(gpu, *options, "--backends", "private").results()
    assert private["status"] == "unsupported"
    assert re.match(r"a copy of .* does not fit a block's", private["notes"][0])


FAULTS = {
    "cpu": {
        "cpu/ceiling.hpp": ("i < end; ++i", "i < end; i += 2"),
        "cpu/private.hpp": ("c = 1; c < job.threads", "c = 2; c < job.threads"),
    },
    "gpu": {
        "cuda/ceiling.cuh": ("c < n / 4;", "c < n / 8;"),
        "cuda/warp.cuh": ("warp_combine(active, out, keys", "warp_combine(~0u, out, keys"),
        "cuda/private.cuh": ("__syncthreads();  // before the merge", ""),
    },
}


@pytest.mark.parametrize("where", FAULTS)
def test_a_broken_strategy_fails(request, tmp_path, where):
    cli = request.getfixturevalue("cpu" if where == "cpu" else "double")
    shutil.copytree(ROOT / "atomicbench", tmp_path / "atomicbench")
    for name, (right, wrong) in FAULTS[where].items():
        file = tmp_path / "atomicbench/advise/sources" / name
        assert right in file.read_text()
        file.write_text(file.read_text().replace(right, wrong))
    path = f"{tmp_path}:{cli.environment.get('PYTHONPATH', '')}"
    broken = replace(cli, environment=cli.environment | {"PYTHONPATH": path})
    names = "private" if where == "cpu" else "warp,private"
    options = "--n", "203", "--array-size", "5", "--backends", names, "--block-size", "32"
    done = advise(broken, *options, cwd=tmp_path)
    direct, *others, private = done.results()
    assert (done.status, direct["status"], private["status"]) == (1, "ok", "wrong")
    assert re.match(r"slot \d holds .*, where NumPy has ", private["notes"][0])
    assert all("a lane that never runs it" in r["notes"][0] for r in others)
    assert "did not read everything" in direct["notes"][-1]
    assert not done.json["cases"][0].get("ceiling")


def sources(done, folder, ending):
    """Each strategy's, as --emit would write it."""
    for name, result in by_name(done).items():
        if "source" in result:
            (folder / f"{name}{ending}").write_text("\n".join([*result["source"], ""]))
            yield name


MAIN = """
#include <cstdio>
#include "%s"
int main() {
  const unsigned keys[] = {2, 0, 2, 2, 0};
  const float values[] = {1, 2, 3, 4, 5};
  float out[] = {9, 9, 9};
  advised::scatter(out, 3, keys, values, 5);
  std::printf("%%g %%g %%g", out[0], out[1], out[2]);
}"""


def test_the_emitted_cxx_runs_and_a_saved_run_reports_and_compares(cpu, tmp_path):
    options = "--n", "1e4", "--output", "run.json", "--backends", "private"
    done = advise(cpu, *options, "--samples", "8", "--emit", "mine.hpp", cwd=tmp_path)
    chosen = re.search(r"Wrote (\w+) to mine.hpp", done.err)[1]
    assert (tmp_path / "mine.hpp").read_text().splitlines() == by_name(done)[chosen]["source"]
    (tmp_path / "main.cpp").write_text(MAIN % "mine.hpp")
    subprocess.run(["g++", "-std=c++17", "-pthread", "main.cpp"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "a.out") == b"7 0 8"
    assert "already exists" in advise(cpu, "--emit", "mine.hpp", cwd=tmp_path).refusal()
    assert "of ceiling" in cpu("report", "run.json", "--plot", "a.png", cwd=tmp_path).out
    assert "Of 2 results" in cpu("compare", "run.json", "run.json", cwd=tmp_path).out


@needs("nvcc")
@pytest.mark.gpu
def test_the_emitted_cuda_builds_and_runs_where_it_can(gpu, tmp_path):
    done = advise(gpu, "--n", "99", "--backends", "private,replicated")
    names = [*sources(done, tmp_path, ".cuh")]
    arch = f"-arch={done.json['context']['device']['arch']}"
    for name in names[1:]:
        command = ["nvcc", arch, f'-DEMITTED="{tmp_path / name}.cuh"', ROOT / "tests/emitted.cu"]
        subprocess.run([*command, "-o", name, *["-c"] * (not gpu.real)], cwd=tmp_path, check=True)
        assert not gpu.real or subprocess.check_output(tmp_path / name) == b"7 0 8"


USE = """
import os, sys, numpy as np
if "double" in os.environ.get("PYTHONPATH", ""):
    import bindings
    bindings.install()
    bindings.keep_launched_numbas_ptx()
import cupy
from numba import cuda
def on_device(values, dtype):
    host, array = np.array(values, dtype), cupy.empty(len(values), dtype)
    array.data.copy_from_host(host.ctypes.data, host.nbytes)
    return cuda.as_cuda_array(array, sync=False), array
for name in sys.argv[1:]:
    (out, held), (keys, _), (values, _), (scratch, _) = map(
        on_device, ([9] * 3, [2, 0, 2, 2, 0], [1, 2, 3, 4, 5], [0] * 8192), ("f", "I", "f", "f")
    )
    __import__(name).scatter(out, keys, values, scratch)
    cuda.synchronize()
    print(*held.get(), flush=True)
os._exit(0)
"""


@pytest.mark.gpu
def test_the_strategies_in_numba_are_right_and_what_is_emitted_runs(gpu, tmp_path):
    options = "--n", "203", "--array-size", "5", "--ops", "max", "--pattern", "runs"
    done = advise(gpu, *options, "--emit", "mine.py", cwd=tmp_path)
    assert done.json["context"]["backends"]["strategies"]["compiler"].startswith("numba-cuda")
    assert [*sources(done, tmp_path, ".py")] == ["direct", "runs", "warp", "private", "replicated"]
    assert by_name(done)["direct"]["atomics_issued"] == 203
    command = [sys.executable, "-c", USE, "mine", "private", "replicated"]
    environment = os.environ | gpu.environment
    ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ran.stdout.splitlines() == ["5.0 -inf 4.0"] * 3, ran.stderr


def answer(*cases):
    for one in cases:
        one.extra = {"ceiling": 0.5}
    return render(run(*cases, kind="advise"))


def test_the_answer_claims_only_what_the_samples_show():
    clear = answer(case({"direct": 10, "private": 1, "library": 2, "runs": "wrong"}))
    assert re.search(r"Use private.\*\* It is 10.0× faster than direct .* 2.00× .* library", clear)
    assert re.search(r"\| private +\| 1,000 +\| +10.0 \| +50% ", clear)
    tied = answer(case({"direct": 10, "private": 1, "runs": 1.001}))
    assert "could not be told apart from runs" in tied
    assert "Keep direct" in answer(case({"direct": 10, "runs": 9.9, "private": 20}))
    assert "Keep direct" in answer(case({"direct": 10, "private": 1}, samples=3))


def test_the_table_says_where_the_winner_changes():
    sizes = {10: 1, 100: 2, 1000: 50}
    text = answer(*(case({"direct": 10, "private": ns}, array_size=n) for n, ns in sizes.items()))
    assert "The winner changes from private to direct at array 1000." in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ops": "cas"}, "cannot be combined"),
        ({"ops": Sweep(ops="all").ops}, "cannot be combined"),
        ({"ops": "addd"}, "^--ops: .*did you mean add"),
        ({"types": "float16"}, "not exact"),
        ({"order": "relaxed"}, "--order does not apply"),
        ({"backends": "privat"}, "did you mean private"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(UsageError, match=message):
        Advice(**options)


def test_all_is_the_operations_that_combine():
    assert Advice(ops="all").ops == ("add", "sub", "min", "max", "and", "or", "xor")


def test_refusals_on_the_cpu(cpu):
    def refusal(*options):
        return cpu("advise", "--device", "cpu", *options).refusal()

    assert "warp needs a GPU" in refusal("--backends", "warp")
    assert "on the CPU, end the name in" in refusal("--emit", "a.py")
    assert "there are 3 cases" in refusal("--emit", "a.hpp", "--ops", "add,min,max")
