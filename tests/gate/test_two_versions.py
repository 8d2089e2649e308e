"""The two sides of --against must be the two versions, however a maintainer has set things up.

Each set-up makes a change that turns an add into a CAS loop or breaks it. The gate must either see
that, or say that it could not and give the cure.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import library
import pytest
from conftest import ONE, ROOT, linux_only, needs, needs_cuda_packages
from library import ADAPTER, LOOP, NATIVE, WRONG, commit, git, write

from atomicbench.gate.versions import switches
from atomicbench.repository.checkout import ChangedFile

pytestmark = needs("git")
GATE = "--against", "main", "--fail-above", "10%"
INSPECT = "inspect", "--device", "cpu"
CHECK = "check", "--device", "cpu"
SEEN = "native → cas-loop"
NOTHING = "**Nothing was compared.**"
COPY = "a copy of the changed include/atomics.hpp. Include the repository's own headers"
PYTHON_LIBRARY = "from atomicbench.devices.cpu.backends.numba_llvm import atomic_{} as fetch_add\n"


@pytest.fixture
def repo(tmp_path):
    """The library and its adapter are committed, and git ignores build/."""
    folder = library.make(tmp_path / "a library")
    put(folder / ".gitignore", "build/\n")
    put(folder / "README.md", "A library.\n")
    commit(folder)
    return folder


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def gate(cli, repo, *options, command=INSPECT, backend="adapter.hpp", env=()):
    """Whether it passed, and its first line."""
    done = cli(*command, *ONE, "--backends", backend, *options, *GATE, cwd=repo, env=env)
    assert done.status in (0, 1), done.err
    line = done.out.splitlines()[0].replace("\\", "")
    assert line.startswith("**Failed.**" if done.status else ("**Passed.**", NOTHING))
    return line


def is_not_judged(line, reason):
    assert "could not be judged" in line
    return reason in line


@pytest.mark.parametrize("command", [INSPECT, CHECK, ("--device", "cpu", "--n", "1e4")])
def test_copies_that_git_ignores(cpu, repo, command):
    write(repo, LOOP)
    shutil.copytree(repo / "include", repo / "build/include")
    line = gate(cpu, repo, "--include", "build/include", command=command)
    assert is_not_judged(line, f"main read build/include/atomics.hpp, {COPY}")


@pytest.mark.parametrize("installed", [LOOP, NATIVE, "return __sync_fetch_and_add(p, v);"])
def test_an_install_prefix_with_the_new_the_old_or_an_older_version(cpu, repo, tmp_path, installed):
    write(repo, LOOP)
    write(tmp_path / "prefix", installed)
    prefix = "--include", tmp_path / "prefix/include"
    assert is_not_judged(gate(cpu, repo, *prefix), COPY)
    if installed == LOOP:  # the cure works
        assert SEEN in gate(cpu, repo, "--include", "include", *prefix)


def test_check_does_not_pass_a_stale_copy_that_git_does_not_know(cpu, repo):
    """The baseline cannot build, which `check` would otherwise take for a fix."""
    shutil.copytree(repo / "include", repo / "staged")
    write(repo, WRONG)
    options = *ONE, "--backends", "adapter.hpp", "--include", "staged", "--against", "main"
    done = cpu(*CHECK, *options, cwd=repo)
    assert done.status == 1
    assert is_not_judged(done.out.splitlines()[0], "the working tree read staged/atomics.hpp")


def test_a_single_header_made_from_the_changed_ones(cpu, repo):
    write(repo, LOOP)
    put(repo / "build/all.hpp", f"// Generated.\n{(repo / 'include/atomics.hpp').read_text()}\n")
    put(repo / "adapter.hpp", ADAPTER.replace("atomics.hpp", "all.hpp"))
    git(repo, "commit", "-m", "Use the single header", "adapter.hpp")
    assert is_not_judged(gate(cpu, repo, "--include", "build"), f"build/all.hpp, {COPY}")


def with_a_switch(repo):
    write(repo, f"\n#if USE_LOOP\n{LOOP}\n#else\n{NATIVE}\n#endif\n")


def test_a_header_generated_from_a_changed_template(cpu, repo):
    with_a_switch(repo)
    put(repo / "adapter.hpp", f"#include <config.h>\n{ADAPTER}")
    put(repo / "config.h.in", "#define USE_LOOP 0\n")
    commit(repo)
    folders = "--include", "include", "--include", "build"
    put(repo / "build/config.h", "#define USE_LOOP 0\n")
    put(repo / "README.md", "A better library.\n")
    assert NOTHING in gate(cpu, repo, *folders)
    put(repo / "config.h.in", "#define USE_LOOP @ON@\n")
    put(repo / "build/config.h", "#define USE_LOOP 1\n")
    assert is_not_judged(
        gate(cpu, repo, *folders), "build/config.h, which is made from the changed"
    )


@pytest.mark.parametrize(
    ("folder", "changed", "said"),
    [
        ("build/gen", "generate.py", "the change to generate.py may have rewritten"),
        ("build/gen", "README.md", NOTHING),
        ("build/_deps/mylib-src", "CMakeLists.txt", NOTHING),
    ],
)
def test_atomics_in_a_header_that_git_ignores(cpu, repo, folder, changed, said):
    write(repo / folder, LOOP)
    put(repo / changed, "Another version.\n")
    git(repo, "add", "--all")
    assert said in gate(cpu, repo, "--include", f"{folder}/include")


def test_a_script_that_flips_a_switch_in_a_header_that_git_ignores(cpu, repo):
    with_a_switch(repo)
    put(repo / "adapter.hpp", f"#include <config.h>\n{ADAPTER}")
    put(repo / "configure", 'on=0\necho "#define USE_LOOP $on" > build/config.h\n')
    commit(repo)
    put(repo / "configure", 'on=1\necho "#define USE_LOOP $on" > build/config.h\n')
    put(repo / "build/config.h", "#define USE_LOOP 1\n")
    line = gate(cpu, repo, "--include", "include", "--include", "build")
    assert is_not_judged(line, "the change edits configure, which sets USE_LOOP")


WRITER = "echo '#define USE_LOOP 0' > config.h\n"


@pytest.mark.parametrize(
    ("name", "old", "new", "is_edited"),
    [
        ("gen.sh", WRITER, WRITER.replace("0", "1"), True),
        ("options.toml", "USE_LOOP = 0", "USE_LOOP = 1", True),
        ("gen.sh", WRITER, f"# A comment on USE_LOOP.\n{WRITER}", False),
        ("CMakeLists.txt", WRITER, f"project(mylib VERSION 2)\n{WRITER}", False),
        ("ci.yml", "flags: -DUSE_LOOP\nos: old", "flags: -DUSE_LOOP\nos: new", False),
        ("test.cpp", "", "static_assert(!USE_LOOP);", False),
    ],
)
def test_which_changes_edit_a_switch(tmp_path, name, old, new, is_edited):
    texts = {"old": old, "new": new, "lib.h": "#if USE_LOOP", "config.h": "#define USE_LOOP 1"}
    for file, text in texts.items():
        put(tmp_path / file, text)
    changed = ChangedFile(Path(name), tmp_path / "old", tmp_path / "new")
    edit = switches.edited([changed], [tmp_path / "lib.h"], [tmp_path / "config.h"])
    assert bool(edit) == is_edited


def test_a_macro_that_the_build_now_sets(cpu, repo):
    with_a_switch(repo)
    put(repo / "CMakeLists.txt", "project(mylib)\n")
    commit(repo)
    entry = {
        "directory": str(repo),
        "file": "a.cpp",
        "command": "c++ -Iinclude -DUSE_LOOP -c a.cpp",
    }
    put(repo / "build/compile_commands.json", json.dumps([entry]))
    put(repo / "CMakeLists.txt", "project(mylib VERSION 2)\n")
    assert NOTHING in gate(cpu, repo, "--compile-commands", "build")
    put(repo / "CMakeLists.txt", "project(mylib)\nadd_definitions(-DUSE_LOOP)\n")
    line = gate(cpu, repo, "--compile-commands", "build")
    assert is_not_judged(line, "the change edits USE_LOOP in CMakeLists.txt")


@pytest.mark.parametrize("where", ["inside", "outside", "absolute"])
def test_a_link_that_the_change_points_elsewhere(cpu, repo, tmp_path, where):
    versions = tmp_path if where == "outside" else repo
    write(versions / "v1", NATIVE)
    write(versions / "v2", LOOP)

    def point_at(version):
        target = versions / version / "include"
        (repo / "include").symlink_to(
            target if where == "absolute" else os.path.relpath(target, repo)
        )

    shutil.rmtree(repo / "include")
    point_at("v1")
    commit(repo)
    (repo / "include").unlink()
    point_at("v2")
    assert SEEN in gate(cpu, repo, "--include", "include")
    if where == "inside":
        assert SEEN in gate(cpu, repo, "--flags=-Iinclude")
        assert is_not_judged(gate(cpu, repo, "--include", "v2/include"), "Name the link itself")


def test_an_adapter_that_is_a_link(cpu, repo):
    put(repo / "loop.hpp", f"template <class T> T atomic_add(T* p, T v) {{ {LOOP} }}")
    (repo / "current.hpp").symlink_to("adapter.hpp")
    commit(repo)
    (repo / "current.hpp").unlink()
    (repo / "current.hpp").symlink_to("loop.hpp")
    assert SEEN in gate(cpu, repo, "--include", "include", backend="current.hpp")


@pytest.mark.parametrize("how", ["committed", "not added", "with a forwarding header"])
def test_an_adapter_that_is_renamed_and_rewritten(cpu, repo, how):
    git(repo, "switch", "-c", "change")
    (repo / "adapter.hpp").unlink()
    text = f"#include <atomics.hpp>\ntemplate <class T> T atomic_add(T* p, T v) {{ {LOOP} }}"
    put(repo / "bench/mine.hpp", text)
    if how == "with a forwarding header":
        put(repo / "adapter.hpp", '#include "bench/mine.hpp"\n')
    if how != "not added":
        commit(repo)
    assert SEEN in gate(cpu, repo, "--include", "include", backend="bench/mine.hpp")


def test_a_copy_that_only_some_kernels_read(cpu, repo, tmp_path):
    put(repo / "include/ordered.hpp", "constexpr int order_to_use = ATOMICBENCH_ORDER;\n")
    adapter = (
        "// atomicbench: takes order\n#if ATOMICBENCH_ORDER == 5\n"
        f'#include "{tmp_path}/installed.hpp"\n#endif\n{ADAPTER}'
    )
    put(repo / "adapter.hpp", adapter)
    commit(repo)
    shutil.copy(repo / "include/ordered.hpp", tmp_path / "installed.hpp")
    put(repo / "include/ordered.hpp", "constexpr int order_to_use = 0;\n")
    options = "--include", "include", "--order", "relaxed,seq_cst", "--backends", "adapter.hpp"
    done = cpu(*INSPECT, *ONE, *options, *GATE, "--format", "json", cwd=repo)
    stopped = [(f["params"]["order"], f["outcome"]) for f in done.json["gate"]["findings"]]
    assert (done.status, stopped) == (1, [("seq_cst", "unjudged")])
    assert not any("No file" in note for note in done.json["context"]["notes"])


@needs_cuda_packages
@pytest.mark.parametrize("compiler", ["nvrtc", pytest.param("nvcc", marks=needs("nvcc"))])
def test_gpu_code_that_reads_a_copy_for_one_type(cpu, repo, tmp_path, compiler):
    write(repo, "return atomicAdd(p, v);", "__device__")
    put(repo / "include/half.cuh", "#define MYLIB_HALF_FENCE\n")
    on_device = ADAPTER.replace("> T", "> __device__ T")
    for_halves = f'#ifdef __CUDA_FP16_H__\n#include "{tmp_path}/half.cuh"\n#endif\n'
    put(repo / "adapter.cuh", for_halves + on_device)
    commit(repo)
    shutil.copy(repo / "include/half.cuh", tmp_path)
    options = "--include", "include", "--compiler", compiler, "--types", "float16"
    how = {"command": ("inspect", "--arch", "sm_90"), "backend": "adapter.cuh"}
    put(repo / "README.md", "A better library.\n")
    assert NOTHING in gate(cpu, repo, *options, **how)
    put(repo / "include/half.cuh", "#define MYLIB_HALF_FENCE __threadfence();\n")
    assert is_not_judged(gate(cpu, repo, *options, **how), "a copy of the changed include/half.cuh")


@needs_cuda_packages
def test_a_library_that_the_cuda_toolkit_also_has(cpu, repo):
    """As libcu++'s own repository is, when --include is forgotten."""
    put(repo / "libcudacxx/include/cuda/atomic", "#include <cuda/std/atomic>\n")
    body = "return cuda::atomic_ref<int>(*p).fetch_add(v);"
    put(repo / "a.cuh", f"#include <cuda/atomic>\nint atomic_add(int* p, int v) {{ {body} }}")
    commit(repo)
    put(repo / "libcudacxx/include/cuda/atomic", "#error broken\n")
    line = gate(cpu, repo, command=("inspect", "--arch", "sm_90"), backend="a.cuh")
    assert is_not_judged(line, "a copy of the changed libcudacxx/include/cuda/atomic")


@linux_only
def test_an_installed_library_that_was_compiled_from_the_change(cpu, repo, tmp_path):
    def install(name, folder):
        code = tmp_path / f"{name}.o"
        subprocess.run(["g++", "-fPIC", "-c", folder / f"{name}.cpp", "-o", code], check=True)
        subprocess.run(["ar", "rcs", tmp_path / f"lib{name}.a", code], check=True)
        return f"--flags=-L{tmp_path} -l{name}"

    source = "using T = int; T add(T* p, T v) {{ {} }}"
    put(repo / "src/mylib.cpp", source.format(NATIVE))
    put(
        repo / "adapter.hpp",
        "int add(int*, int); int atomic_add(int* p, int v) { return add(p, v); }",
    )
    commit(repo)
    stale = install("mylib", repo / "src")
    put(repo / "src/mylib.cpp", source.format(WRONG))
    line = gate(cpu, repo, stale, command=CHECK)
    assert is_not_judged(line, "libmylib.a, which is made from the changed files")
    put(tmp_path / "other.cpp", source.format(NATIVE))
    assert NOTHING in gate(cpu, repo, install("other", tmp_path), command=CHECK)


@pytest.mark.parametrize("change", ["README.md", "tests/config.h", "include/atomics.hpp"])
def test_a_real_outside_dependency_passes(cpu, repo, tmp_path, change):
    licence = (
        "// Licensed under the terms of a licence that both of these projects happen to use.\n"
    )
    put(
        tmp_path / "dep/include/dep/config.h",
        f"{licence}#pragma once\nconstexpr int relaxed = 0;\n",
    )
    put(repo / "tests/config.h", f"{licence}#pragma once\nconstexpr int threads_in_tests = 4;\n")
    put(repo / "adapter.hpp", f"#include <atomic>\n#include <dep/config.h>\n{ADAPTER}")
    commit(repo)
    put(repo / change, (repo / change).read_text() + "\n// More.\n")
    folders = "--include", "include", "--include", tmp_path / "dep/include"
    assert ("Passed" if "atomics" in change else NOTHING) in gate(cpu, repo, *folders)


def test_a_header_that_was_moved_but_not_added_is_compared(cpu, repo):
    (repo / "include/atomics.hpp").rename(repo / "include/add.hpp")
    put(repo / "adapter.hpp", ADAPTER.replace("atomics.hpp", "add.hpp"))
    assert "Passed" in gate(cpu, repo, "--include", "include")


EAGER = "from mylib.ops import fetch_add as atomic_add\n"
LAZY = """# atomicbench: takes order
def make_atomic(name, order, scope):
    from mylib.ops import fetch_add
    return fetch_add
"""
BY_EXEC = """import importlib.util, pathlib
folder = pathlib.Path(importlib.util.find_spec("mylib").origin).parent
exec((folder / "ops.py").read_text())
atomic_add = fetch_add
"""


def python_project(repo, tmp_path, adapter):
    """The library is in src/, and is installed without -e. Returns where it was installed."""
    put(repo / "src/mylib/__init__.py", "")
    put(repo / "src/mylib/ops.py", PYTHON_LIBRARY.format("add"))
    put(repo / "mine.py", adapter)
    commit(repo)
    return shutil.copytree(repo / "src", tmp_path / "site-packages")


def python_gate(cli, repo, search_path, *options):
    folders = os.pathsep.join(map(str, [search_path, ROOT]))
    return gate(cli, repo, *options, backend="mine.py", env={"PYTHONPATH": folders})


@pytest.mark.parametrize("adapter", [EAGER, LAZY, BY_EXEC], ids=["eager", "lazy", "exec"])
def test_a_python_library_installed_without_e(cpu, repo, tmp_path, adapter):
    installed = python_project(repo, tmp_path, adapter)
    put(repo / "src/mylib/ops.py", PYTHON_LIBRARY.format("exchange"))
    order = ["--order", "relaxed"] if adapter == LAZY else []
    line = python_gate(cpu, repo, installed, *order)
    assert is_not_judged(
        line, "a copy of the changed src/mylib/ops.py. Import the repository's own"
    )
    assert "native → other" in python_gate(
        cpu, repo, repo / "src", *order
    )  # as after `pip install -e`


def test_an_installed_python_library_passes_a_change_to_its_readme(cpu, repo, tmp_path):
    installed = python_project(repo, tmp_path, EAGER)
    put(repo / "README.md", "A better library.\n")
    put(repo / "src/mylib/cli.py", 'import sys\nif __name__ == "__main__":\n    sys.exit(main())\n')
    git(repo, "add", "--all")
    assert NOTHING in python_gate(cpu, repo, installed)


@needs_cuda_packages
def test_a_harmless_edit_to_a_gpu_library_and_its_python_adapter_passes(cpu, repo):
    device_function = (
        "@cuda.jit(device=True)\ndef add(a, i, v):\n    return cuda.atomic.add(a, i, v)\n"
    )
    put(repo / "mylib.py", f"from numba import cuda\n{device_function}")
    put(repo / "mine.py", "from mylib import add as atomic_add\n")
    commit(repo)
    for name in ("mylib.py", "mine.py"):
        put(repo / name, (repo / name).read_text() + "# More.\n")
    assert "Passed" in gate(cpu, repo, command=("inspect", "--arch", "sm_90"), backend="mine.py")


def test_numbas_own_cache_does_not_hide_a_change(cpu, repo):
    """It does not notice an edit to a function that the cached one calls."""
    put(repo / "ops.py", PYTHON_LIBRARY.format("add"))
    wrapper = "@njit(cache=True)\ndef add(a, i, v):\n    return fetch_add(a, i, v)\n"
    put(repo / "mylib.py", f"from numba import njit\nfrom ops import fetch_add\n{wrapper}")
    put(repo / "mine.py", "from mylib import add as atomic_add\n")
    commit(repo)
    assert cpu(*INSPECT, *ONE, "--backends", "mine.py", cwd=repo).status == 0
    put(repo / "ops.py", PYTHON_LIBRARY.format("exchange"))
    assert "native → other" in gate(cpu, repo, backend="mine.py")


def test_git_without_end_of_options(cpu, repo, tmp_path):
    """Before 2.30, `rev-parse` takes that option for a ref."""
    refusing = 'case "$*" in *--end-of-options*) exit 128;; esac'
    put(tmp_path / "bin/git", f'#!/bin/sh\n{refusing}\nexec {shutil.which("git")} "$@"\n')
    (tmp_path / "bin/git").chmod(0o755)
    write(repo, LOOP)
    path = {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    assert SEEN in gate(cpu, repo, "--include", "include", env=path)


def test_a_partial_and_sparse_clone(cpu, repo, tmp_path):
    git(repo, "config", "uploadpack.allowFilter", "true")
    git(repo, "config", "uploadpack.allowAnySHA1InWant", "true")
    git(repo, "switch", "-c", "change")
    write(repo, LOOP)
    commit(repo)
    git(tmp_path, "clone", "--filter=blob:none", "--sparse", repo.as_uri(), "clone")
    clone = tmp_path / "clone"
    git(clone, "sparse-checkout", "set", "include")
    git(clone, "branch", "main", "origin/main")

    moved = repo.rename(tmp_path / "out of reach")
    options = *INSPECT, *ONE, "--backends", "adapter.hpp", "--include", "include", *GATE
    assert "this partial clone lacks files" in cpu(*options, cwd=clone).refusal()
    moved.rename(repo)
    assert SEEN in gate(cpu, clone, "--include", "include")
