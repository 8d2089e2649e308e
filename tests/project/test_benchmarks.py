"""The benchmark's GPU parts must work on the first try. No figure here is a measurement."""

import io
import json
import os
import re
import subprocess
import sys
from contextlib import closing

import pytest
from conftest import ROOT, needs
from harness import warm_start

from atomicbench.devices.cuda.installation import find_driver
from benchmarks import __main__ as command
from benchmarks.gpu import accuracy, proof
from benchmarks.gpu.record import Record
from benchmarks.tools import Unfinished


@pytest.mark.time_limit(600)
def test_every_gpu_part_on_an_exclusive_card(double, tmp_path):
    """Any process that kept its context would make the next one fail."""
    script = [sys.executable, "-m", "benchmarks", "gpu", "--tiny", "--output", tmp_path]
    environment = os.environ | double.environment | {"DOUBLE_EXCLUSIVE": str(tmp_path / "lock")}
    modules = "benchmarks", "benchmarks.gpu.part", warm_start.WORKER, warm_start.HELPER
    warm_start.start_servers(environment, modules)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with warm_start.Popen(script, cwd=ROOT, env=environment, **pipes) as process:
        out, err = process.communicate()
    parts = json.loads((tmp_path / "proof.json").read_text())["parts"]
    problems = {name: part["problem"] for name, part in parts.items() if part["problem"]}
    # The double cannot run a program that is linked with cudart.
    assert (process.returncode, [*problems]) == (1, ["gpu-accuracy"]), (problems, err)
    assert re.match("nvcc is missing|.*float64 failed", problems["gpu-accuracy"])
    assert [name for name, part in parts.items() if part["rows"]] == [*proof.PARTS]
    assert out == (tmp_path / "proof.md").read_text()
    assert out.count("No figure here is a measurement") == len(parts)
    # The double's clock counts instructions, so this holds the two sides to the same units.
    over_profiler = [float(row["over cupyx"]) for row in parts["gpu-accuracy"]["rows"]]
    assert over_profiler == pytest.approx([1, 1], abs=0.3)
    assert [(row["slower"], row["same"]) for row in parts["gpu-verdicts"]["rows"]] == [
        ("0", "1"),
        *[("1", "0")] * 2,
    ]
    assert any(row["share"] for row in parts["gpu-probes"]["rows"])
    # The double's memory is never stale, so only the model finds that a lock lacks its fences.
    compared = [(row["card"], row["model"]) for row in parts["gpu-model"]["rows"]]
    assert compared == [("1 ok", "1 wrong"), ("2 ok", "2 ok")]
    # Events on another stream than the launches would enclose no time.
    _, *timed = parts["gpu-contention"]["runs"]
    values = [case["results"][0]["value"] for run in timed for case in run["cases"]]
    assert (len(values), min(values) > 1000) == (4, True)


def test_the_gpu_parts_fit_their_time():
    def limit_s(names):
        return sum(proof.PARTS[name].limit_s for name in names)

    assert limit_s(proof.PARTS) <= 25 * 60
    assert max(map(limit_s, proof.GROUPS.values())) <= 10 * 60 - 5
    in_groups = [name for names in proof.GROUPS.values() for name in names]
    assert (in_groups, in_groups[0]) == (list(proof.PARTS), "gpu-headline")


def test_a_part_saves_each_case_before_its_sweep_ends(scripted, monkeypatch):
    for name, value in scripted("cuda").environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.syspath_prepend(ROOT / "tests/scripted")
    pipe = io.StringIO()
    with closing(Record(tiny=True, pipe=pipe).sweep(types="int32", ops="add,sub")) as cases:
        next(cases)
        (run,) = json.loads(pipe.getvalue())["runs"]
    assert ([case["params"]["op"] for case in run["cases"]], run["complete"]) == (["add"], False)


def test_a_gpu_part_that_hangs_or_crashes_keeps_its_rows(monkeypatch, tmp_path):
    (tmp_path / "benchmarks/gpu").mkdir(parents=True)
    (tmp_path / "benchmarks/gpu/part.py").write_text(
        "import sys, time\n"
        'print(\'{"rows": [{"column": "kept"}]}\', flush=True)\n'
        "time.sleep(60 * (sys.argv[1] == 'hangs'))"
    )
    (tmp_path / "benchmarks/__init__.py").touch()
    monkeypatch.setattr(proof, "HERE", tmp_path / "benchmarks")
    parts = {"hangs": proof.Part("hangs", 2, "", ""), "crashes": proof.Part("crashes", 60, "", "")}
    monkeypatch.setattr(proof, "PARTS", parts)
    assert [proof.Proof(tmp_path, False).run(name) for name in proof.PARTS] == [False, False]
    page = (tmp_path / "proof.md").read_text()
    assert re.findall("out of time|crashed|kept", page) == [
        "out of time",
        "kept",
        "crashed",
        "kept",
    ]


@needs("nvcc")
@pytest.mark.gpu
def test_the_nvcc_peer_builds_and_says_why_it_cannot_run():
    work = accuracy.PeerWork(n=10**6, blocks=4, block_size=256, slots=100)
    arguments = "float64", "native" if find_driver().gpus else "sm_90", work
    if find_driver().gpus:
        assert accuracy.nvcc_ns(*arguments) > 0
    else:
        with pytest.raises(Unfinished, match=r"float64 failed: .*(driver|device)"):
            accuracy.nvcc_ns(*arguments)


def test_a_part_that_fails_keeps_its_rows_and_the_other_parts(monkeypatch, capsys):
    def failing():
        yield {"column": "kept"}
        raise Unfinished("no peer")

    monkeypatch.setattr(command, "PARTS", {"a": failing, "b": lambda: [{"column": "later"}]})
    assert command.main(["a", "b"]) == 1
    out, err = capsys.readouterr()
    assert out.index("unfinished") < out.index("kept") < out.index("later")
    assert err == "a: no peer\n"
