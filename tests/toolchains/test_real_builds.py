"""Building as a real project does, and files that cannot be built or are no backends."""

import json
import shutil
import subprocess
import sys

import pytest
from conftest import ONE, ROOT, needs, needs_cuda_packages

ADD = "int atomic_add(int* p, int v) { return __atomic_fetch_add(p, v, 0); }\n"
ON_CPU, ON_GPU = ("inspect", "--device", "cpu"), ("inspect", "--arch", "sm_90")


def with_commands(cli, folder, where, backend, command, *more):
    """The backend's result, what it was built with, and the run's notes."""
    entry = {"directory": str(folder), "file": "a.cpp", "command": command}
    (folder / "compile_commands.json").write_text(json.dumps([entry]))
    options = *ONE, "--backends", backend, "--compile-commands", ".", "--format", "json", *more
    done = cli(*where, *options, cwd=folder)
    context = done.json["context"]
    return done.results()[0], context["backends"][backend], " ".join(context["notes"])


@needs_cuda_packages
@needs("nvcc")
def test_compile_commands_of_a_cuda_project(cpu, tmp_path):
    (tmp_path / "mine.cuh").write_text(
        "#include <algorithm>\n"
        "__device__ int atomic_add(int* p, int v) { return atomicAdd(p, std::max(v, v)); }"
    )
    command = (
        "ccache /not/here/nvcc -forward-unknown-to-host-compiler --expt-relaxed-constexpr -O3 "
        "-Xcompiler -Wall -gencode arch=compute_80,code=sm_80 -MD -MT a.o -x cu -c a.cpp -o a.o"
    )
    result, built, notes = with_commands(cpu, tmp_path, ON_GPU, "mine.cuh", command)
    assert (result["mechanism"], built["flags"]) == ("native", ["--expt-relaxed-constexpr"])
    assert "It is built with nvcc" in notes
    assert "Left out: -O3 -Xcompiler -Wall -gencode arch=compute_80,code=sm_80;" in notes

    _, built, notes = with_commands(
        cpu, tmp_path, ON_GPU, "mine.cuh", command, "--compiler", "nvrtc"
    )
    assert (built["compiler"][:5], built["flags"]) == ("NVRTC", [])
    assert "Left out: --expt-relaxed-constexpr -O3" in notes


def test_compile_commands_keep_what_decides_how_headers_read(cpu, tmp_path):
    (tmp_path / "first.h").write_text("#define FIRST\n")
    needed = "defined(_OPENMP) && defined(FIRST) && !defined(OFF) && defined(ON)"
    (tmp_path / "mine.hpp").write_text(f"#if {needed}\n{ADD}#endif\n")
    command = "g++ -DOFF -UOFF -UON -D ON -fopenmp -include first.h -g -c a.cpp"
    result, _, notes = with_commands(cpu, tmp_path, ON_CPU, "mine.hpp", command)
    assert (result["status"], "Left out: -g;" in notes) == ("ok", True)


@pytest.mark.parametrize(
    ("where", "compiler"),
    [(ON_CPU, "g++"), pytest.param(ON_GPU, "nvcc", marks=[needs_cuda_packages, needs("nvcc")])],
)
def test_a_file_that_cannot_compile_is_tried_once(cpu, tmp_path, where, compiler):
    counting = tmp_path / "counting"
    counting.write_text(f'#!/bin/sh\necho "$*" >>{tmp_path}/log\nexec {compiler} "$@"\n')
    counting.chmod(0o755)
    (tmp_path / "mine.hpp").write_text(f"int broken = no_such_name;\n{ADD}")
    done = cpu(*where, "--backends", "mine.hpp", "--compiler", counting, cwd=tmp_path)
    assert (done.status, "did not build in any case" in done.out) == (1, True)
    tries = [line for line in (tmp_path / "log").read_text().splitlines() if line != "--version"]
    assert len(tries) == 1


def test_an_edited_operation_does_not_run_its_old_kernel(tmp_path):
    shutil.copytree(ROOT / "atomicbench", tmp_path / "atomicbench")
    script = "from atomicbench.toolchains.interface import own_sources; print(own_sources())"

    def key():
        command = [sys.executable, "-c", script]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout

    before = key()
    with (tmp_path / "atomicbench/workload/operations.py").open("a") as table:
        table.write("# An edit.\n")
    assert key() != before


KERNEL = "__global__ void count(int* bins) { atomicAdd(bins, 1); }  // no atomic_add here\n"
NUMBA_KERNEL = "from numba import cuda\n@cuda.jit\ndef count(a):\n    cuda.atomic.add(a, 0, 1)\n"


@pytest.mark.parametrize(
    ("where", "name", "text"),
    [
        (ON_CPU, "empty.hpp", ""),
        (ON_CPU, "count.cpp", "#include <atomic>\nvoid count(int& n) { ++std::atomic_ref(n); }"),
        (ON_CPU, "count.py", "def count(array):\n    array[0] += 1\n"),
        pytest.param(ON_GPU, "count.cu", KERNEL, marks=needs_cuda_packages),
        pytest.param(ON_GPU, "main.cu", f"#include <vector>\n{KERNEL}", marks=needs_cuda_packages),
        pytest.param(ON_GPU, "count.py", NUMBA_KERNEL, marks=needs_cuda_packages),
    ],
)
def test_a_file_with_no_atomic_function_is_sent_to_scan(cpu, tmp_path, where, name, text):
    (tmp_path / name).write_text(text)
    refusal = cpu(*where, *ONE, "--backends", name, cwd=tmp_path).refusal()
    assert f"{name} has no atomic_ function" in refusal
    assert f"`atomicbench scan {name}`" in refusal


def test_functions_from_an_include_an_import_or_a_macro_count(cpu, tmp_path):
    (tmp_path / "lib.hpp").write_text(f"namespace lib {{ {ADD} }}")
    (tmp_path / "plain.hpp").write_text(ADD)
    files = {
        "include.hpp": '#include "plain.hpp"\n',
        "using.hpp": '#include "lib.hpp"\nusing lib::atomic_add;\n',
        "namespace.hpp": '#include "lib.hpp"\nusing namespace lib;\n',
        "macro.hpp": "#define JOIN(a, b) a##b\n" + ADD.replace("atomic_add", "JOIN(atomic, _add)"),
        "star.py": "from atomicbench.devices.cpu.backends.numba_llvm import *\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = cpu(*ON_CPU, *ONE, "--backends", ",".join(files), "--format", "json", cwd=tmp_path)
    assert [result["status"] for result in done.results()] == ["ok"] * len(files)
