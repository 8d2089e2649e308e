"""The benchmark's GPU parts must work on the first try. No figure here is a measurement."""

import os
import subprocess
import sys

import pytest
from conftest import ROOT, needs

from atomicbench.devices.cuda.installation import find_driver
from benchmarks import __main__ as command
from benchmarks import gpu
from benchmarks.tools import Unfinished


def test_the_gpu_parts_on_the_double(double, tmp_path):
    environment = os.environ | double.environment | {"CUPY_CACHE_DIR": str(tmp_path)}
    script = [sys.executable, ROOT / "tests/gpu_benchmark.py"]
    done = subprocess.run(script, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in done.stdout.splitlines()]
    # The double's clock counts instructions, so this holds the two sides to the same units.
    over_profiler = [float(row[4]) for row in rows if row and "add, array" in row[0]]
    assert over_profiler == pytest.approx([1] * 4, abs=0.3)
    assert ["0.0% planted", "0", "0", "2", "0"] in rows
    assert ["3.0% planted", "2", "0", "0", "0"] in rows


@needs("nvcc")
@pytest.mark.gpu
def test_the_nvcc_peer_builds_and_says_why_it_cannot_run():
    arguments = "float64", "native" if find_driver().gpus else "sm_90", 10**6, 4, 100
    if find_driver().gpus:
        assert gpu._nvcc_ns(*arguments) > 0
    else:
        with pytest.raises(Unfinished, match=r"float64 failed: .*(driver|device)"):
            gpu._nvcc_ns(*arguments)


def test_a_part_that_fails_keeps_its_rows_and_the_other_parts(monkeypatch, capsys):
    def failing():
        yield {"column": "kept"}
        raise Unfinished("no peer")

    monkeypatch.setattr(command, "PARTS", {"a": failing, "b": lambda: [{"column": "later"}]})
    assert command.main(["a", "b"]) == 1
    out, err = capsys.readouterr()
    assert out.index("unfinished") < out.index("kept") < out.index("later")
    assert err == "a: no peer\n"
