"""Emitted C++, CUDA and Numba for a GPU agree with NumPy, through their launchers."""

import ctypes
import os
import subprocess
import sys
from itertools import cycle
from string import Template

import numpy as np
import pytest
from conftest import ROOT, needs
from emitted.agreement import bad_keys, require_agreement, signature_of

from atomicbench.commands.advise import launches, source
from atomicbench.commands.advise.options import CUDA, CXX

ROWS = "float32 add 8 int64"
CXX_BUILDS = {
    f"{strategy}{number}": (strategy, words, constants)
    for strategy, constants, *others in [
        ("direct", {}, "int32 min 1 int8", "float32 max 1 int32"),
        ("runs", {}, "float64 max 1 uint32", "int32 add 2 int32"),
        (
            "private",
            {"copies": 4, "prefetch": 5},
            "uint64 and 1 int32",
            "float32 min 6 uint64",
            "float64 max 1 int32",
        ),
        ("replicated", {"copies": 2}, "int64 sub 1 int16", "float64 min 1 int32"),
        ("sort", {"bucket_kib": 1}, "float32 max 1 uint8", "int32 sub 1 int32"),
    ]
    for number, words in enumerate([ROWS, *others])
}
CUDA_BUILDS = {
    f"{strategy}{number}": (strategy, words, constants)
    for strategy, constants, *others in [
        ("direct", {}, "int32 min 3 int8", "float64 max 1 uint64"),
        ("runs", {"chunk": 4}, "float32 max 1 int16"),
        ("warp", {}, "int64 sub 1 int32", "float32 min 1 int32"),
        ("private", {}, "uint64 and 1 uint32", "float64 min 1 int32"),
        ("replicated", {"copies": 2}, "float32 add 2 int32", "float32 min 2 int32"),
        ("sort", {}, "float64 min 1 int32"),
    ]
    for number, words in enumerate([ROWS, *others])
}
# One file holds every build, each under its own name in place of `advised`.
CXX_CALLER = Template("""
#define advised $name
$text
extern "C" void ${name}_scatter($name::T* out, const $key* keys, const $name::T* values, int slots,
                                int n, int accumulate, int threads, char* thrown) try {
  if (accumulate) $name::scatter(out, slots, keys, values, n, true);
  else $name::scatter(out, slots, keys, values, n, threads);
} catch (const std::logic_error& error) {
  __builtin_strcpy(thrown, error.what());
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
    flags += "-fsanitize=signed-integer-overflow", "-fsanitize-undefined-trap-on-error"
    subprocess.run(["g++", *flags, "all.cpp", "-o", "all.so"], cwd=folder, check=True)
    return ctypes.CDLL(folder / "all.so")


def thrown_by(library, name, out, keys, values, accumulate=False, threads=3):
    """Call a build's `scatter`, and return the message of what it throws."""
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (out, keys, values)]
    thrown = ctypes.create_string_buffer(200)
    library[f"{name}_scatter"](*pointers, len(out), len(keys), accumulate, threads, thrown)
    return thrown.value.decode()


@needs("g++")
@pytest.mark.parametrize("name", CXX_BUILDS)
def test_the_cxx_agrees_with_numpy(cxx_library, name):
    def scatter(memory, *arguments):
        assert not thrown_by(cxx_library, name, *arguments)

    require_agreement(scatter, signature_of(CXX_BUILDS[name][1]), examples=20)


@needs("g++")
@pytest.mark.parametrize("name", CXX_BUILDS)
def test_the_cxx_throws_for_a_key_out_of_range_and_applies_the_rest(cxx_library, name):
    signature = signature_of(CXX_BUILDS[name][1])
    values = np.arange(60 * signature.width, dtype=signature.element.name).reshape(60, -1)
    out, expected = np.empty_like(values[:3]), np.empty_like(values[:3])
    for at, bad in zip(cycle([0, 25, 59]), bad_keys(signature.key_dtype, 3)):
        keys = (np.arange(60) % 3).astype(signature.key_dtype)
        keys[at] = bad
        thrown = thrown_by(cxx_library, name, out, keys, values)
        assert thrown == f"keys[{at}] is {bad}, out of range for the 3 slots of out"
        thrown_by(cxx_library, name, expected, np.delete(keys, at), np.delete(values, at, axis=0))
        np.testing.assert_array_equal(out, expected)


@needs("g++")
@pytest.mark.parametrize("name", [name for name in CXX_BUILDS if name.endswith("0")])
def test_the_cxx_takes_0_threads_and_refuses_a_negative_number(cxx_library, name):
    arrays = np.empty((1, 8), np.float32), np.zeros(5, np.int64), np.ones((5, 8), np.float32)
    assert not thrown_by(cxx_library, name, *arrays, threads=0)
    assert (arrays[0] == 5).all()
    assert "threads is negative" in thrown_by(cxx_library, name, *arrays, threads=-1)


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
    command = [
        "nvcc",
        "--keep",
        "-DNDEBUG",
        "-Werror=all-warnings",
        "-shared",
        "-Xcompiler=-fPIC",
        "all.cu",
        "-o",
        "all.so",
    ]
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
def test_the_numba_that_is_timed_on_a_gpu_is_right_and_agrees_with_numpy(gpu, tmp_path):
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


@pytest.mark.gpu
def test_timing_keeps_to_one_stream_and_to_the_drivers_queue_and_frees_the_pool(gpu, tmp_path):
    assert passed_on_gpu(gpu, tmp_path, "bench") == ["bench"]
