"""Every strategy is right, a wrong one is caught, and what is emitted runs."""

import re
import shutil
import subprocess
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from conftest import ROOT
from runs import case, run

from atomicbench import Sweep, UsageError, render
from atomicbench.commands.advise import emit
from atomicbench.commands.advise.options import STRATEGIES, Advice
from atomicbench.commands.advise.problem import first_keys, key_facts


def advise(cli, *options, **more):
    where = ("--device", "cpu", "--threads", "3") if cli.cxx == "cxx" else ("--block-size", "48")
    if "--backends" not in options:  # the same strategies, whether or not torch is installed
        *others, _ = STRATEGIES["cpu" if cli.cxx == "cxx" else "cuda"]
        options = *options, "--backends", ",".join(others)
    return cli("advise", *where, "--samples", "1", "--format", "json", *options, **more)


def by_name(done):
    assert [r["notes"] for r in done.results() if r["status"] != "ok"] == []
    return {r["backend"]: r for r in done.results()}


def keys_file(folder, keys, name="keys.npy"):
    np.save(folder / name, keys)
    return folder / name


def test_what_the_keys_are_like():
    facts = key_facts(np.array([5] * 30 + [1, -1, 2] + [2, 2, 7, 2]), 9)
    assert vars(facts) == {
        "distinct": 4,
        "hottest_share": 30 / 36,
        "mean_run": 36 / 5,
        "warp_collisions": (29 + 2) / 36,
        "dtype": None,
    }


def test_equal_keys_different_keys_and_a_partial_warp(device, tmp_path):
    files = [keys_file(tmp_path, np.full(203, 7), "a.npy"), keys_file(tmp_path, np.arange(203))]
    done = advise(device, "--pattern", ",".join(map(str, files)), "--types", "int64")
    assert len(by_name(done)) == (6 if device.cxx == "cxx" else 7)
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
        "cuda/ceiling.cuh": ("c < n;", "c < n / 2;"),
        "cuda/warp.cuh": ("warp_combine(active, out, target", "warp_combine(~0u, out, target"),
        "cuda/private.cuh": ("__syncthreads();  // before the merge", ""),
    },
}


@pytest.mark.parametrize("where", ["cpu", pytest.param("gpu", marks=pytest.mark.cuda)])
def test_a_broken_strategy_fails(request, tmp_path, where):
    cli = request.getfixturevalue("cpu" if where == "cpu" else "double")
    shutil.copytree(ROOT / "atomicbench", tmp_path / "atomicbench")
    for name, (right, wrong) in FAULTS[where].items():
        file = tmp_path / "atomicbench/commands/advise/sources" / name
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


def test_the_python_that_is_timed_is_emitted_and_takes_the_files_keys(cpu, tmp_path):
    keys = np.array([2, -1, 0, 2, -1], np.int16)
    options = "--pattern", keys_file(tmp_path, keys), "--width", "3", "--backends", "library,sort"
    done = advise(cpu, *options, "--emit", "mine.py", cwd=tmp_path)
    (only,), results = done.json["cases"], by_name(done)
    assert (only["params"]["n"], only["params"]["width"], only["keys"]["dtype"]) == (3, 3, "int16")
    assert (tmp_path / "mine.py").read_text().splitlines() == results["direct"]["source"]
    out, defined = np.ones((3, 3), np.float32), {}
    exec("\n".join(results["library"]["source"]), defined)
    defined["scatter"](out, keys, np.ones((5, 3), np.float32), accumulate=True)
    assert out.tolist() == [[2] * 3, [1] * 3, [3] * 3]


def test_widths_are_cases_and_share_the_default_number_of_values(cpu):
    listed = cpu("advise", "--device", "cpu", "--width", "1,100", "--dry-run").out
    assert re.search(r"1e7 .* 1 \|\n.*1e5 .* 100 \|", listed)


def test_rows_in_every_strategy(device):
    done = advise(device, "--n", "50", "--array-size", "5", "--width", "6")
    per_key = 6 if device.cxx == "cxx" else 3  # from sm_90 on, an atomic adds two floats
    assert by_name(done)["direct"]["atomics_issued"] >= 50 * per_key
    assert done.json["cases"][0]["ceiling"] > 0


def test_torch_is_a_rival_where_it_is_installed(cpu):
    if not find_spec("torch"):
        assert "torch is not installed" in advise(cpu, "--backends", "torch").refusal()
        return
    done = advise(cpu, "--n", "99", "--width", "2", "--ops", "add,min", "--backends", "torch")
    added, lowest = done.results("torch")
    assert (added["status"], added["settings"]) == ("ok", {"function": "torch.Tensor.index_add_"})
    assert lowest["status"] == "unsupported"


@pytest.mark.parametrize(
    ("n", "keys"), [(1, [-1, 5]), (2, [-1, 5, 7, -1]), (3, [-1, 5, 7, -1, -1, 5])]
)
def test_n_counts_keys_and_their_padding_comes_along(n, keys):
    assert first_keys(np.array([-1, 5, 7, -1]), n, "int8").tolist() == keys


@pytest.mark.parametrize(
    ("times", "with_source", "backends", "said"),
    [
        ({"private": 2, "library": 1}, ["private", "library"], None, r"Wrote library to \S+\.$"),
        ({"private": 2, "library": 1}, ["private"], None, "Wrote private .* numpy.add.at won"),
        ({"sort": 20}, ["sort"], ["sort"], "Wrote sort .* did not beat direct"),
        ({"sort": 20}, ["sort"], None, "Wrote direct"),
        ({"sort": "wrong"}, [], ["sort"], "was not written"),
    ],
)
def test_what_is_emitted(tmp_path, times, with_source, backends, said):
    only, path = case({"direct": 10, **times}), tmp_path / "mine"
    for result in only.results:
        if result.backend in ("direct", *with_source):
            result.extra["source"] = [result.backend]
        if result.backend == "library":
            result.extra["settings"] = {"function": "numpy.add.at"}
    message = emit.write(run(only, kind="advise", backends=backends), path)
    assert re.search(said, message)
    assert path.read_text() == f"{said.split()[1]}\n" if with_source else not path.exists()


def test_a_file_that_appeared_during_the_run_is_kept_and_so_is_the_code(tmp_path):
    only = case({"direct": 10})
    only.results[0].extra["source"] = ["ours"]
    (tmp_path / "mine.py").write_text("theirs")
    with pytest.raises(UsageError, match=r"mine\.py appeared during the run .*mine_2\.py$"):
        emit.write(run(only, kind="advise"), tmp_path / "mine.py")
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == ["theirs", "ours\n"]


def answer(*cases):
    for one in cases:
        one.extra = {"ceiling": 0.5}
    return render(run(*cases, kind="advise"))


def test_the_answer_claims_only_what_the_samples_show():
    clear = answer(case({"direct": 10, "private": 1, "library": 2, "runs": "wrong"}))
    assert re.search(r"Use private.\*\* It is 10.0× faster than direct .* 2.00× .* library", clear)
    assert re.search(r"\| private +\| 1,000 +\| +9.99 \| +50% ", clear)
    tied = answer(case({"direct": 10, "private": 1, "runs": 1.001}))
    assert "could not be told apart from runs" in tied
    assert "Keep direct" in answer(case({"direct": 10, "runs": 9.9, "private": 20}))
    assert "Keep direct" in answer(case({"direct": 10, "private": 1}, samples=3))


def test_a_run_that_does_not_know_its_keys_type_still_describes_them():
    only = case({"direct": 10})
    only.extra = {"keys": {"distinct": 4, "hottest_share": 1, "mean_run": 1, "warp_collisions": 0}}
    assert "keys, 4 are distinct" in render(run(only, kind="advise"))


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
        ({"ops": "mean"}, "not one of add, sub, min, max, and, or, xor, all; choose"),
        ({"ops": "casx"}, "xor, all; choose"),
        ({"types": "text"}, "not one of int32, uint32, int64, uint64, float32, float64; choose"),
        ({"width": 0}, "^--width: "),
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
    assert "on the CPU, end the name in" in refusal("--emit", "a.cuh")
    assert "there are 3 cases" in refusal("--emit", "a.hpp", "--ops", "add,min,max")
    assert "over 2^31 values" in refusal("--n", "1e7", "--width", "1000")
