"""Each backend runs its own code and data, and no report claims more than was read.

Two versions of a library differ in `STEP`: with 1 it adds rightly, and with 2 it is wrong. So the
statuses show whose code ran.
"""

import platform
import re
import subprocess

import pytest
from conftest import ONE, linux_only, needs, needs_cuda_packages

from atomicbench.toolchains import host_cxx

ADD = "inline int atomic_add(int* p, int v) { return __atomic_fetch_add(p, v * %s, 0); }"
LINKED = 'extern "C" int add(int*, int);\nint atomic_add(int* p, int v) { return add(p, v); }'


def versions(folder, file, text, old, new):
    (folder / file).write_text(text)
    tables = (f'[backend.{n}]\nfile = "{file}"\n{t}\n' for n, t in (("old", old), ("new", new)))
    (folder / "c.toml").write_text("".join(tables))
    return "--config", folder / "c.toml", *ONE


def library(folder, step, shared=False):
    """Returns the flags that link it."""
    folder.mkdir(exist_ok=True)
    (folder / "a.cpp").write_text(
        f"inline volatile int factor = {step};\n"
        'extern "C" int add(int* p, int v) { return __atomic_fetch_add(p, v * factor, 0); }'
    )
    made = folder / ("libadd.so" if shared else "add.o")
    kind = "-shared" if shared else "-c"
    subprocess.run(["g++", "-std=c++17", "-fPIC", kind, folder / "a.cpp", "-o", made], check=True)
    return f"-L{folder} -ladd -Wl,-rpath,{folder}" if shared else str(made)


def statuses(done):
    return [result["status"] for result in done.results()]


@pytest.mark.parametrize(
    "header",
    [
        "inline volatile int step = STEP;\n" + ADD % "step",
        "struct A { static constexpr int steps[2] = {STEP, STEP}; };\n" + ADD % "A::steps[v & 1]",
        "inline int step() { static volatile int s = STEP; return s; }\n" + ADD % "step()",
    ],
    ids=["inline", "constexpr", "local"],
)
def test_two_versions_of_a_header_share_no_data(cpu, tmp_path, header):
    options = versions(tmp_path, "a.hpp", header, 'define = "STEP=1"', 'define = "STEP=2"')
    assert statuses(cpu.sweep(*options)) == ["ok", "wrong"]
    assert "identical code" not in cpu("inspect", "--device", "cpu", *options).out


def test_the_loop_includes_only_files_that_the_cache_knows():
    text = host_cxx.LOOP.read_text() + host_cxx.LOOP.with_name("step.hpp").read_text()
    assert re.findall(r"#\s*include\s*(.*)", text) == ['"step.hpp"']


@linux_only
def test_two_versions_of_a_linked_library(cpu, tmp_path):
    def linking(shared):
        flags = (f'flags = "{library(tmp_path / str(step), step, shared)}"' for step in (1, 2))
        return versions(tmp_path, "a.hpp", LINKED, *flags)

    assert statuses(cpu.sweep(*linking(shared=False))) == ["ok", "wrong"]
    old, new = cpu.sweep(*linking(shared=True)).results()
    assert (old["status"], new["status"]) == ("ok", "error")
    assert "a different libadd.so; link the two versions statically" in new["notes"][0]


@linux_only
def test_a_linked_library_is_neither_cached_nor_called_not_atomic(cpu, tmp_path):
    (tmp_path / "a.hpp").write_text(LINKED)

    def result(step):
        flags = f"--flags={library(tmp_path, step)}"
        return cpu.sweep(*ONE, "--backends", tmp_path / "a.hpp", flags).results()[0]

    right = result(1)
    assert [right[key] for key in ("status", "mechanism", "code_digest")] == ["ok", None, None]
    assert "calls code that was not read" in right["notes"][-1]
    assert result(2)["status"] == "wrong"


@needs_cuda_packages
@needs("nvcc")
def test_a_file_of_nvcc_options_is_not_cached(cpu, tmp_path):
    def loop_length(level):
        (tmp_path / "options").write_text(f"-Xptxas -O{level}")
        build = "--compiler", "nvcc", "--flags", f"--options-file {tmp_path / 'options'}"
        done = cpu("inspect", *ONE, "--backends", "cupy", *build, "--format", "json")
        return done.results()[0]["loop_length"]

    assert loop_length(3) < loop_length(0)


@needs_cuda_packages
@pytest.mark.parametrize("space", ["__constant__", "__device__"])
def test_gpu_code_that_reads_data_is_not_called_identical(cpu, tmp_path, space):
    header = f"{space} int step = STEP;\n"
    header += "__device__ int atomic_add(int* p, int v) { return atomicAdd(p, v * step); }"
    options = versions(tmp_path, "a.cuh", header, 'define = "STEP=1"', 'define = "STEP=2"')
    done = cpu("inspect", *options, "--arch", "sm_75,sm_90,sm_120", "--format", "json")
    assert [(r["mechanism"], r["code_digest"]) for r in done.results()] == [("native", None)] * 6


@pytest.mark.parametrize(
    "flags",
    [
        "-O0",  # this leaves calls to functions with `__atomic_` inside their names
        "-fvisibility=hidden -flto",
        *["-masm=intel"] * (platform.machine() == "x86_64"),
    ],
)
def test_unusual_flags(cpu, flags):
    options = "--types", "int32", "--ops", "exchange", "--backends", "cxx,std", f"--flags={flags}"
    cxx, std = cpu.sweep(*options).results()
    assert (std["status"], std["mechanism"]) == ("ok", "native")
    assert std["instruction"] == cxx["instruction"]


@needs_cuda_packages
def test_cuda_code_on_the_cpu_says_what_to_add(cpu, tmp_path):
    (tmp_path / "a.hpp").write_text("__device__ int atomic_add(int* p, int v);")
    (tmp_path / "a.py").write_text(
        "from numba import cuda\ndef atomic_add(a, i, v):\n    return cuda.atomic.add(a, i, v)"
    )
    for result in cpu.sweep(*ONE, "--backends", "a.hpp,a.py", cwd=tmp_path).results():
        assert result["notes"][0].startswith("this is CUDA code, so it needs --device cuda: ")
