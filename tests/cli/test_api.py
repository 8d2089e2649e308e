"""The commands as Python functions."""

import subprocess
import sys

import numpy as np
import pytest
from conftest import BACKENDS, ROOT, needs_cuda_packages
from runs import case, run

import atomicbench
from atomicbench import Sweep, UsageError

SHADOWS = """
import importlib, pkgutil, atomicbench
for module in pkgutil.iter_modules(atomicbench.__path__):
    if module.name in atomicbench.__all__:
        importlib.import_module(f"atomicbench.{module.name}")
import atomicbench.commands.advise.source
from atomicbench import *
from atomicbench import advise, api
print(api.__all__ == atomicbench.__all__, advise is api.advise)
print(*[name for name in api.__all__ if getattr(atomicbench, name) is not getattr(api, name)])
"""


def test_no_folder_hides_the_function_of_its_name():
    printed = subprocess.check_output([sys.executable, "-c", SHADOWS], cwd=ROOT, text=True)
    assert printed.split() == ["True", "True"]


def test_check_starts_from_a_sweep_and_keywords_win(tmp_path):
    sweep = Sweep(device="cpu", types="int32", ops="add", backends="cxx")
    backends = ["cxx", BACKENDS / "unsigned_min.hpp"]
    checked = atomicbench.check(sweep, ops="min", backends=backends, output=tmp_path / "run.json")
    assert (checked.kind, checked.complete) == ("check", True)
    assert [result.status for result in checked.results()] == ["ok", "wrong"]
    assert atomicbench.load(tmp_path / "run.json").cases == checked.cases


@needs_cuda_packages
def test_check_on_the_model():
    checked = atomicbench.check(arch="sm_80", backends="cupy", types="int32", ops="add")
    assert checked.options["device"] == "model"
    assert [result.status for result in checked.results()] == ["ok"]


def test_inspect_takes_its_own_options():
    options = {"device": "cpu", "types": "int32", "ops": "add", "backends": "cxx"}
    (result,) = atomicbench.inspect(**options, listing=True).results()
    assert result.extra["mechanism"] == "native"
    assert result.extra["listing"]


def test_advise_on_an_array_leaves_no_temporary_name(tmp_path):
    options = {"device": "cpu", "backends": "direct", "samples": 1, "output": tmp_path / "a.json"}
    advised = atomicbench.advise([3, 0, -1, 3], emit=tmp_path / "mine.hpp", **options)
    (only,) = advised.cases
    assert (only.params["pattern"], only.params["array_size"], only.params["n"]) == ("keys", 4, 3)
    assert "keys.npy" not in (tmp_path / "a.json").read_text()
    assert "Of the 3 keys" in atomicbench.render(advised)
    assert (tmp_path / "mine.hpp").read_text().splitlines() == only.results[0].extra["source"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: atomicbench.check(opps="add"), "no option opps; did you mean ops"),
        (lambda: atomicbench.inspect("mine.hpp"), "is no Sweep"),
        (lambda: atomicbench.advise([[1], [2, 3]]), "cannot read as numbers"),
        (lambda: atomicbench.advise([1], pattern="zipf"), "not both"),
        (lambda: atomicbench.advise(np.array([1, -2]), device="cpu"), "^keys: entry 2 is -2"),
        (lambda: atomicbench.advise([1], emit=__file__), "already exists"),
        (lambda: atomicbench.plot(run(case({"a": 1})), "a.jpg"), "no .png or .svg"),
        (lambda: atomicbench.plot(run(case({"a": 1}), kind="check")), "no timings"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(UsageError, match=message):
        call()


def test_plot_gives_a_figure_that_a_notebook_shows_and_saves_it(tmp_path):
    timed = run(case({"one": 1, "other": 2}))
    assert atomicbench.plot(timed)._repr_png_().startswith(b"\x89PNG")
    assert atomicbench.plot([timed], tmp_path / "a.svg").axes
    assert "other" in (tmp_path / "a.svg").read_text()
