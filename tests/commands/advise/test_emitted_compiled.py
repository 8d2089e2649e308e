"""Emitted C++, CUDA and Numba for a GPU agree with NumPy, through their launchers."""

import ctypes
import os
import subprocess
import sys
from string import Template

import numpy as np
import pytest
from conftest import ROOT, needs
from emitted.agreement import require_agreement, signature_of

from atomicbench.commands.advise import launches, source
from atomicbench.commands.advise.options import CUDA, CXX

ROWS = "float32 add 8 int64"
CXX_BUILDS = {
    f"{strategy}{number}": (strategy, words, constants)
    for strategy, constants, other in [
        ("direct", {}, "int32 min 1 int8"),
        ("runs", {}, "float64 max 1 uint32"),
        ("private", {"copies": 4, "prefetch": 5}, "uint64 and 1 int32"),
        ("replicated", {"copies": 2}, "int64 sub 1 int16"),
        ("sort", {"bucket_kib": 1}, "float64 sub 1 uint8"),
    ]
    for number, words in enumerate([ROWS, other])
}
CUDA_BUILDS = {
    f"{strategy}{number}": (strategy, words, constants)
    for strategy, constants, other in [
        ("direct", {}, "int32 min 3 int8"),
        ("runs", {"chunk": 4}, "float32 max 1 int16"),
        ("warp", {}, "int64 sub 1 int32"),
        ("private", {}, "uint64 and 1 uint32"),
        ("replicated", {"copies": 2}, "float32 add 2 int32"),
        ("sort", {}, "float64 min 1 int32"),
    ]
    for number, words in enumerate([ROWS, other])
}
# One file holds every build, each under its own name in place of `advised`.
CXX_CALLER = Template("""
#define advised $name
$text
extern "C" void ${name}_scatter($name::T* out, const $key* keys, const $name::T* values, int slots,
                                int n, int accumulate) {
  if (accumulate) $name::scatter(out, slots, keys, values, n, true);
  else $name::scatter(out, slots, keys, values, n, 3);
}
#undef advised
""")
CUDA_CALLER = Template("""
#define advised $name
$text
extern "C" int ${name}_scratch_size(int slots, int n) { return $name::scratch_size(slots, n); }
extern "C" int ${name}_scatter($name::T* out, const $key* keys, const $name::T* values,
                               $name::T* scratch, int slots, int n, int accumulate) {
  if (accumulate) return $name::scatter(out, slots, keys, values, n, scratch, nullptr, true);
  return $name::scatter(out, slots, keys, values, n, scratch);
}
#undef advised
""")


@pytest.fixture(scope="module")
def cxx_library(tmp_path_factory):
    parts, folder = [], tmp_path_factory.mktemp("cxx")
    for name, (strategy, words, constants) in CXX_BUILDS.items():
        signature = signature_of(words)
        text = source.in_cxx(CXX, strategy, signature, constants)
        text += source.filled(CXX, "launcher", threads=2)
        parts.append(CXX_CALLER.substitute(name=name, text=text, key=signature.cxx_key_type))
    (folder / "all.cpp").write_text("".join(parts))
    flags = "-std=c++17", "-Wall", "-Wextra", "-Werror", "-pthread", "-shared", "-fPIC"
    subprocess.run(["g++", *flags, "all.cpp", "-o", "all.so"], cwd=folder, check=True)
    return ctypes.CDLL(folder / "all.so")


@needs("g++")
@pytest.mark.parametrize("name", CXX_BUILDS)
def test_the_cxx_agrees_with_numpy(cxx_library, name):
    def scatter(memory, out, keys, values, accumulate):
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in (out, keys, values)]
        cxx_library[f"{name}_scatter"](*pointers, len(out), len(keys), accumulate)

    require_agreement(scatter, signature_of(CXX_BUILDS[name][1]), skips_any_key=True, examples=20)


def passed_on_gpu(gpu, folder, *arguments):
    environment = gpu.whole_environment()
    environment["PYTHONPATH"] += f"{os.pathsep}{ROOT / 'tests'}"
    command = [sys.executable, "-m", "emitted.on_gpu", *arguments]
    ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.split()


@needs("nvcc")
@pytest.mark.gpu
def test_the_cuda_and_its_launcher_agree_with_numpy(gpu, tmp_path):
    parts = []
    for name, (strategy, words, constants) in CUDA_BUILDS.items():
        signature = signature_of(words)
        launcher = launches.launcher_of(strategy, signature, constants)
        block_size = launches.SORT_BLOCK_SIZE if strategy == "sort" else 48
        text = source.in_cxx(CUDA, strategy, signature, constants)
        text += launches.as_source(CUDA, launcher, 2, block_size)
        parts.append(CUDA_CALLER.substitute(name=name, text=text, key=signature.cxx_key_type))
    (tmp_path / "all.cu").write_text("".join(parts))
    command = ["nvcc", "--keep", "-shared", "-Xcompiler=-fPIC", "all.cu", "-o", "all.so"]
    if gpu.real:
        command.append("-arch=native")
    else:
        command += ["-arch=compute_90", "-cudart=none", ROOT / "tests/double/libcudart.c"]
        command += [f"-L{gpu.environment['LD_LIBRARY_PATH']}", "-lcuda"]
        command.append("-Xlinker=-Bsymbolic")  # or it would call the real runtime, which CuPy loads
    subprocess.run(command, cwd=tmp_path, check=True)
    wanted = [f"{name}={words}" for name, (_, words, _) in CUDA_BUILDS.items()]
    assert passed_on_gpu(gpu, tmp_path, "cuda", "./all.so", "all.ptx", *wanted) == [*CUDA_BUILDS]


@pytest.mark.gpu
def test_the_numba_that_is_raced_on_a_gpu_is_right_and_agrees_with_numpy(gpu, tmp_path):
    np.save(tmp_path / "keys.npy", np.resize([4, 4, 4, -1, 0, 2, 2], 70))
    options = "--pattern", "keys.npy", "--ops", "max", "--width", "2", "--block-size", "48"
    output = "--samples", "1", "--format", "json", "--emit", "mine.py"
    done = gpu("advise", *options, *output, cwd=tmp_path)
    assert done.json["context"]["backends"]["strategies"]["compiler"].startswith("numba-cuda")
    results = {r["backend"]: r for r in done.results() if r["backend"] != "torch"}
    assert [r["notes"] for r in results.values() if r["status"] != "ok"] == []
    assert results["direct"]["atomics_issued"] == 120
    assert (tmp_path / "mine.py").read_text().splitlines() == results["direct"]["source"]
    for name, result in results.items():
        (tmp_path / f"{name}.py").write_text("\n".join(result["source"]))
    names = ["direct", "runs", "warp", "private", "replicated", "sort", "library"]
    assert passed_on_gpu(gpu, tmp_path, "numba", "float32 max 2 int64", *results) == names
