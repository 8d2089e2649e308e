"""Installs outside the checkout. These download packages: `pytest -m installs`.

There is one environment for each Python. Each test makes it hold exactly what a fresh install
would, but a package that stays need not be unpacked, or its kernels compiled, again.
"""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from conftest import ROOT, starts

pytestmark = [pytest.mark.installs, pytest.mark.time_limit(900)]

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OLDEST = [requirement.replace(">=", "==") for requirement in PROJECT["dependencies"]]
UV = sys.executable, "-m", "uv"
GIT_URL = f"git+{ROOT.as_uri()}"  # what is committed
QUICK = "--device", "cpu", "--samples", "8", "--format", "json"


def output(*command, cwd=None):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """It is built from a copy, so that no stale build folder can supply a file."""
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(ROOT / "atomicbench", folder / "atomicbench")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    output(*UV, "build", "--python", sys.executable, "--wheel", cwd=folder)
    return next(folder.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def environments(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environments")
    yield folder
    shutil.rmtree(folder)  # it has gigabytes


@pytest.fixture
def install(environments, tmp_path):
    def make(version, *requirements):
        is_ours = version == f"{sys.version_info.major}.{sys.version_info.minor}"
        python = sys.executable if is_ours else f"python{version}"
        if not starts(python, "--version"):
            pytest.skip(f"{python} does not start")
        scripts = environments / version / "bin"
        if not scripts.exists():
            output(python, "-m", "venv", "--without-pip", scripts.parent)
        as_if_fresh = "--exact", "--upgrade", "--reinstall-package", "atomicbench"
        output(*UV, "pip", "install", "--python", scripts / "python", *as_if_fresh, *requirements)
        return lambda *arguments: output(scripts / "atomicbench", *arguments, cwd=tmp_path)

    return make


def statuses(text):
    return [result["status"] for case in json.loads(text)["cases"] for result in case["results"]]


def use(atomicbench, *options):
    """Returns the sweep's statuses. Probes and strategies are package data too."""
    assert "--block-size" in atomicbench("--help")
    sweep = atomicbench(*QUICK, "--n", "1e5", "--output", "run.json", *options)
    assert "| verdict" in atomicbench("report", "run.json", "--plot", "run.png")
    assert set(statuses(atomicbench("probe", "memory", "--sizes", "4KiB", *QUICK))) == {"ok"}
    assert "of ceiling" in atomicbench(
        "advise", "--device", "cpu", "--n", "1e4", "--backends", "runs"
    )
    return statuses(sweep)


def test_the_oldest_dependencies(install, wheel):
    assert use(install("3.11", wheel, *OLDEST), "--types", "int32,float64") == ["ok"] * 24


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
def test_the_newest_dependencies(install, wheel, version):
    assert use(install(version, wheel)) == ["ok"] * 72


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
def test_a_git_url(install, environments, version):
    """It installs every committed file. The wheel's test has run them with these dependencies."""
    atomicbench = install(version, GIT_URL)
    (site,) = (environments / version).glob("lib/*/site-packages")
    committed = output("git", "ls-tree", "-r", "--name-only", "HEAD", "atomicbench", cwd=ROOT)
    assert "atomicbench/__init__.py" in committed
    assert [name for name in committed.splitlines() if not (site / name).is_file()] == []
    sweep = atomicbench(*QUICK, "--n", "1e5", "--types", "int32")
    assert statuses(sweep) == ["ok"] * 12


@pytest.mark.parametrize("extra", ["cuda12", "cuda13"])
def test_a_gpu_extra_compiles_every_kernel(install, wheel, extra):
    text = install("3.12", f"{wheel}[{extra}]")("inspect", "--arch", "sm_90", "--format", "json")
    assert statuses(text) == ["ok"] * 72
    assert json.loads(text)["context"]["backends"]["cupy"]["compiler"][:8] == f"NVRTC {extra[4:]}"


@pytest.mark.parametrize(
    ("extra", "backend", "pins"),
    [("triton", "triton", ["triton==3.6.*"]), ("triton", "triton", []), ("mlir", "numba-mlir", [])],
    ids=["oldest-triton", "triton", "mlir"],
)
def test_another_toolchains_extra(install, wheel, extra, backend, pins):
    atomicbench = install("3.11", f"{wheel}[cuda13,{extra}]", *pins)
    text = atomicbench("inspect", "--arch", "sm_90", "--backends", backend, "--format", "json")
    assert statuses(text) == ["ok"] * 36
