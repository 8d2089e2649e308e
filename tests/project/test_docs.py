"""The README, the manual and the configs do what they say."""

import os
import re
import shlex
import subprocess
import sys
import tomllib

import pytest
from conftest import ROOT, blocks, needs_cuda_packages, needs_mlir

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TEXT = "\n".join(page.read_text() for page in PAGES)
SMALL = "--n", "203", "--samples", "1", "--format", "json"


def is_for_a_gpu(config):
    return 'device = "cuda"' in config.read_text()


def marks_for(config):
    if "numba-mlir" in tomllib.loads(config.read_text()).get("backends", ()):
        return [needs_mlir]
    return [pytest.mark.cuda] if is_for_a_gpu(config) else []


CONFIGS = [
    pytest.param(path, id=path.stem, marks=marks_for(path))
    for path in sorted(ROOT.glob("configs/*.toml"))
]


@pytest.mark.parametrize("config", CONFIGS)
def test_every_config_runs(request, config):
    assert f"`{config.name}`" in TEXT
    on_gpu = is_for_a_gpu(config)
    cli = request.getfixturevalue("double" if on_gpu else "cpu")
    options = "--config", config, "--device", "cuda" if on_gpu else "cpu"
    assert re.match(r"\d+ cases on", cli(*options, "--dry-run").out)
    if on_gpu and "backends" not in tomllib.loads(config.read_text()):
        options += "--backends", "cupy"
    done = cli(*options, *SMALL, "--types", "int64", "--ops", "add")
    assert {result["status"] for result in done.results()} == {"ok"}


def test_the_readmes_table_is_the_report_of_the_h200s_run():
    """The README leaves out the last columns, and the padding."""
    report = " ".join((ROOT / "tests/data/version-1.md").read_text().split())
    quoted = re.findall(r"^> (\w.*|\| .*)", (ROOT / "README.md").read_text(), re.M)
    assert len(quoted) == 4
    assert [line for line in quoted if line not in report] == []


def test_the_readmes_sweeps(cpu):
    commands = re.findall(
        r"^atomicbench (--(?!against).*)", "".join(blocks("README.md", "sh")), re.M
    )
    counts = [
        cpu(*shlex.split(line, comments=True), "--dry-run").out.split()[0] for line in commands
    ]
    assert counts == ["36", "12"]


@needs_cuda_packages
def test_the_readmes_inspection_is_real(cpu):
    """Registers and loop lengths move with the compiler's version, so numbers are left out."""

    def words(text):
        rows = (line for line in text.splitlines() if line.startswith("| "))
        return [[word for word in row.split() if not word.isdigit()] for row in rows]

    command, shown = blocks("README.md", "console")[0].split("\n", 1)
    assert words(cpu(*command.split()[2:]).out) == words(shown) != []


def test_comparing_two_versions_of_a_header(cpu, tmp_path):
    for checkout, order in (("old", "__ATOMIC_RELAXED"), ("new", "__ATOMIC_RELAXED + 0")):
        (tmp_path / checkout / "include").mkdir(parents=True)
        (tmp_path / checkout / "include/atomics.hpp").write_text(
            "namespace mylib { template <class T> T fetch_add(T* p, T v)"
            f" {{ return __atomic_fetch_add(p, v, {order}); }} }}"
        )
    (tmp_path / "new/adapter.hpp").write_text(blocks("docs/gate.md", "cpp")[0])
    (tmp_path / "new/change.toml").write_text(blocks("docs/backends.md", "toml")[0])
    options = "--config", "new/change.toml", "--device", "cpu", "--types", "int32"
    assert "identical code" in cpu("inspect", *options, cwd=tmp_path).out
    done = cpu(*options, *SMALL, cwd=tmp_path)
    assert [(r["backend"], r["status"]) for r in done.results()] == [("old", "ok"), ("new", "ok")]
    again = cpu(*shlex.split(done.json["context"]["command"])[1:], "--format", "json", cwd=tmp_path)
    assert again.json["options"] == done.json["options"]


@pytest.mark.gpu
def test_the_example_backends(gpu, tmp_path):
    (tmp_path / "mine.cuh").write_text(blocks("docs/backends.md", "cpp")[0])
    (tmp_path / "mine.py").write_text(blocks("docs/backends.md", "python")[0])
    done = gpu.sweep("--backends", "mine.cuh,mine.py", "--types", "int32,float32", cwd=tmp_path)
    working = [(r["backend"], r["op"]) for r in done.results() if r["status"] != "unsupported"]
    assert (done.status, len(working)) == (0, 7)


def test_the_python_example(scripted, tmp_path):
    cli = scripted(ns={"numba": 3, "cxx": 2})
    command = [sys.executable, "-c", blocks("docs/runs.md", "python")[0]]
    environment = os.environ | cli.environment
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.startswith("run,device,type,op"), done.stderr
    assert done.stdout.split()[-1] == "faster"


def test_every_flag_is_in_the_manual(cpu):
    commands = [], ["check"], ["inspect"], ["report"], ["compare"], ["probe"], ["advise"], ["scan"]
    commands += (["simulate"],)
    helps = "".join(cpu(*command, "--help").out for command in commands)
    flags = set(re.findall(r"^  (--[a-z-]+)", helps, re.M))
    assert len(flags) > 35
    assert flags - set(re.findall("--[a-z-]+", TEXT)) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text(), re.M)
            assert anchor in [title.lower().replace(" ", "-") for title in titles]


def test_from_an_array_to_a_call_in_five_lines(cpu, tmp_path):
    example = blocks("docs/advise.md", "python")[0]
    assert len([line for line in example.splitlines() if line]) == 5
    arrays = """import numpy as np
keys, values = np.array([2, -1, 0, 2]), np.ones((4, 16), np.float32)
"""
    quick = example.replace("emit=", 'device="cpu", backends="sort", samples=1, emit=')
    program = f"{arrays}{quick}print(*out[:, 0])"
    environment = cpu.whole_environment()
    out = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment)
    assert out.split() == [b"1.0", b"0.0", b"2.0"]


def test_from_keys_to_code(cpu, tmp_path):
    saving = blocks("docs/advise.md", "python")[1].replace("10**7", "1000")
    subprocess.run([sys.executable, "-c", saving], cwd=tmp_path, check=True)
    command = blocks("docs/advise.md", "sh")[0].split()[1:]
    done = cpu(*command, "--device", "cpu", "--backends", "direct", "--samples", "1", cwd=tmp_path)
    assert "Of the 1,000 keys" in done.out
    (tmp_path / "mine.cpp").write_text(blocks("docs/advise.md", "cpp")[0])
    subprocess.run(
        ["g++", "-std=c++17", "-Wall", "-Werror", "-fsyntax-only", "mine.cpp"],
        cwd=tmp_path,
        check=True,
    )


def test_the_paths_in_the_developers_page_exist():
    text = (ROOT / "docs/developing.md").read_text()
    paths = set(re.findall(r"`((?:\w+/)+(?:\w+\.py)?)`", text))
    known = [
        path.as_posix() for top in ("atomicbench", "tests") for path in (ROOT / top).rglob("*")
    ]
    known += [f"{ROOT}/atomicbench", f"{ROOT}/tests"]
    missing = [p for p in paths if not any(k.endswith(f"/{p.rstrip('/')}") for k in known)]
    assert len(paths) > 40
    assert missing == []
