"""`--against`, and what a run records of where its code came from."""

import re
import shlex
import subprocess
import time

import library
import pytest
from conftest import ONE, needs, needs_cuda_packages
from library import LOOP, NATIVE, WRONG, commit, git, snapshot, write

import atomicbench
from atomicbench.commands.runs import compare

pytestmark = needs("git")
MINE = *ONE, "--device", "cpu", "--backends", "adapter.hpp", "--include", "include"
GATE = "--against", "main", "--fail-above", "10%"


@pytest.fixture
def repo(tmp_path):
    return library.make(tmp_path / "a library")


def first_line(done):
    assert done.out, done.err
    return done.out.splitlines()[0]


def test_a_lost_native_instruction_fails_a_sweep_and_an_inspection(cpu, repo):
    write(repo, LOOP)
    before = snapshot(repo)
    for command in (["inspect"], ["--n", "1e5"]):
        done = cpu(*command, *MINE, *GATE, cwd=repo)
        assert first_line(done) == "**Failed.** For adapter.hpp in int32 add: native → cas-loop."
        assert done.status == 1
    assert snapshot(repo) == before


def test_identical_code_is_checked_and_not_timed(cpu, repo, tmp_path):
    write(repo, f"/* a comment */ {NATIVE}")
    saved = tmp_path / "run.json"
    done = cpu(*MINE, *GATE, "--output", saved, "--plot", tmp_path / "run.svg", cwd=repo)
    assert re.match(r"\*\*Passed.* In 1, the code is identical", first_line(done))
    assert (done.status, "unchanged in 1 case of add" in done.out) == (0, True)
    run = atomicbench.load(saved)
    assert [(result.status, result.samples) for result in run.results()] == [("ok", [])] * 2
    assert "| identical code" in atomicbench.render(run, all_rows=True)
    assert all(atomicbench.render(run, format) for format in ("csv", "gbench"))
    assert compare(run, atomicbench.load(saved), None, 0.1).conclusion.passed

    write(repo, WRONG)  # with its result unused, this compiles to the same loop
    assert first_line(cpu(*MINE, *GATE, cwd=repo)).endswith("it is wrong.")


def test_check_fails_a_new_bug_and_passes_its_fix(cpu, repo):
    write(repo, WRONG)
    done = cpu("check", *MINE, "--against", "main", cwd=repo)
    assert (done.status, first_line(done)[-12:]) == (1, "it is wrong.")
    commit(repo)
    write(repo, NATIVE)
    done = cpu("check", *MINE, "--against", "main", cwd=repo)
    assert (done.status, "At main, 1 result was wrong" in done.out) == (0, True)
    assert "is wrong.**" not in done.out


def test_a_submodule_is_built_as_it_was(cpu, tmp_path):
    inner, outer = tmp_path / "inner", tmp_path / "outer"
    write(inner, NATIVE)
    commit(inner)
    outer.mkdir()
    (outer / "adapter.hpp").write_text(library.ADAPTER)
    commit(outer)
    git(outer, "submodule", "add", inner, "lib")
    commit(outer)
    write(outer / "lib", LOOP)
    commit(outer / "lib")
    done = cpu("inspect", *MINE[:-1], "lib/include", *GATE, cwd=outer)
    assert "native → cas-loop" in first_line(done)


def test_a_python_backend_imports_the_old_library(cpu, repo):
    module = "from atomicbench.devices.cpu.backends.numba_llvm import atomic_{} as fetch_add\n"
    (repo / "mylib.py").write_text(module.format("add"))
    commit(repo)
    (repo / "mylib.py").write_text(module.format("sub"))
    (repo / "mine.py").write_text("from mylib import fetch_add as atomic_add\n")
    before = snapshot(repo)
    done = cpu.check(*ONE, "--backends", "mine.py", "--against", "main", cwd=repo)
    said = [(r["backend"], r["status"]) for r in done.results()]
    assert said == [("mine.py at main", "ok"), ("mine.py", "wrong")]
    assert snapshot(repo) == before


@needs_cuda_packages
@pytest.mark.parametrize("compiler", ["nvrtc", pytest.param("nvcc", marks=needs("nvcc"))])
def test_gpu_code_is_gated_with_no_gpu(cpu, repo, compiler):
    write(repo, "return atomicAdd(p, v);", "__device__")
    commit(repo)
    write(repo, "__threadfence(); return atomicAdd_system(p, v);", "__device__")
    (repo / "adapter.cuh").write_text(library.ADAPTER.replace("> T", "> __device__ T"))
    options = "--backends", "adapter.cuh", "--include", "include", "--compiler", compiler
    done = cpu("inspect", "--arch", "sm_90", *ONE, *options, *GATE, cwd=repo)
    assert (done.status, "scope widened from device to system" in first_line(done)) == (1, True)


def test_a_baseline_that_would_read_the_working_tree_is_refused(cpu, repo):
    absolute = f'"{repo}/include/atomics.hpp"'
    (repo / "adapter.hpp").write_text(library.ADAPTER.replace("<atomics.hpp>", absolute))
    assert "from the working tree" in cpu("inspect", *MINE, *GATE, cwd=repo).refusal()


@pytest.mark.parametrize("ref", ["main", "origin/main", "HEAD~1", "the commit"])
def test_the_command_that_a_shallow_clone_is_given_works(cpu, repo, tmp_path, ref):
    base = commit(repo)
    git(repo, "switch", "-c", "change")
    write(repo, LOOP)
    commit(repo)
    git(tmp_path, "clone", "--depth=1", repo.as_uri(), "clone")
    command = "inspect", *MINE, "--against", base if ref == "the commit" else ref
    cure = re.search("`(git fetch .*)`", cpu(*command, cwd=tmp_path / "clone").refusal())[1]
    git(tmp_path / "clone", *shlex.split(cure)[1:])
    assert "differ in 1 of 1 case" in cpu(*command, cwd=tmp_path / "clone").out


def test_an_unknown_ref_and_no_repository(cpu, repo, tmp_path):
    assert "has no mian; see `git branch" in cpu(*MINE, "--against", "mian", cwd=repo).refusal()
    (tmp_path / "adapter.hpp").touch()
    alone = cpu("--backends", "adapter.hpp", "--against", "main", cwd=tmp_path)
    assert "git repository" in alone.refusal()


def test_a_kill_leaves_nothing_behind(cpu, repo, tmp_path):
    before, temporary = snapshot(repo), tmp_path / "temporary"
    temporary.mkdir()
    pipes = {"stdout": subprocess.DEVNULL}
    with cpu.start(*MINE, *GATE, "--n", "1e11", cwd=repo, env={"TMPDIR": temporary}, **pipes) as p:
        p.stderr.readline()
        assert [*temporary.rglob("atomics.hpp")]
        p.kill()
    for _ in range(300):
        if [*temporary.iterdir()]:
            time.sleep(0.1)
    assert (snapshot(repo), [*temporary.iterdir()]) == (before, [])


def test_an_edited_header_is_seen_by_compare_and_resume(cpu, repo, tmp_path):
    head, old, new = commit(repo), tmp_path / "old.json", tmp_path / "new.json"

    def facts(path):
        return cpu.sweep(*MINE, "--output", path, cwd=repo).json["context"]["backends"][
            "adapter.hpp"
        ]

    clean = facts(old)
    write(repo, f"{NATIVE} /* edited */")
    edited = facts(new)
    assert [(f["commit"], f["dirty"]) for f in (clean, edited)] == [(head, False), (head, True)]
    assert "Differs: backend adapter.hpp headers" in cpu("compare", old, new).out
    assert "headers_digest" in cpu.sweep(*MINE, "--output", old, "--resume", cwd=repo).refusal()


def test_resume_refuses_a_changed_index_file(scripted, tmp_path):
    options = *ONE, "--pattern", "keys.txt", "--output", "run.json"
    (tmp_path / "keys.txt").write_text("key\n1\n2\n-1\n")
    assert "2 indices were read" in scripted()(*options, cwd=tmp_path).out
    (tmp_path / "keys.txt").write_text("key\n2\n1\n-1\n")
    assert "index file keys.txt" in scripted()(*options, "--resume", cwd=tmp_path).refusal()
