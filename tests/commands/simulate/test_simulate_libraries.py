"""Real kernels run: those on CUB and cooperative groups, and CUDA's float functions."""

import math
from pathlib import Path

import numpy as np
import pytest
from conftest import needs_cuda_packages

import atomicbench
from atomicbench.readers import sources

pytestmark = needs_cuda_packages
KEYS = np.random.default_rng(0).integers(16, size=128, dtype=np.int32)
BY_BLOCK, BY_WARP = KEYS.reshape(2, 64), KEYS.reshape(4, 32)
EXPECTED = {
    "sum_by_warps": KEYS.sum(),
    "sum_by_raking": KEYS.sum(),
    "sum_by_tiles": KEYS.sum(),
    "sum_by_a_wide_tile": KEYS.sum(),
    "sum_seven_of_each_warp": BY_WARP[:, :7].sum(),
    "scan_by_raking": BY_BLOCK.cumsum(1),
    "scan_by_warps": BY_BLOCK.cumsum(1),
    "scan_each_warp": BY_WARP.cumsum(1),
    "sort_by_radix": np.sort(BY_BLOCK),
    "sort_by_merging": np.sort(BY_BLOCK),
    "count_by_atomics": np.bincount(KEYS),
    "count_by_labels": np.bincount(KEYS),
    "reverse_across_the_grid": KEYS[::-1],
}


@pytest.fixture(scope="module")
def ptx_file(tmp_path_factory):
    """They are compiled once, since CUB is slow to compile."""
    source, file = Path(__file__).with_name("library_kernels.cu"), tmp_path_factory.mktemp("cub")
    (file / "all.ptx").write_text(sources.ptx_of_file("nvrtc", source, "sm_90", []))
    return file / "all.ptx"


@pytest.mark.parametrize("name", EXPECTED)
def test_a_librarys_kernel_is_ok_and_agrees_with_numpy(ptx_file, name):
    arguments = [KEYS.copy(), np.zeros(EXPECTED[name].size, np.int32)]
    threads, expect = 32 if name == "sort_by_radix" else 64, {"out": EXPECTED[name]}
    run = atomicbench.simulate(
        ptx_file, 2, threads, arguments, name=name, expect=expect, schedules=6
    )
    assert run.passed, atomicbench.render(run)


def test_a_race_inside_a_library_is_told_by_the_users_lines(ptx_file):
    arguments = [KEYS, np.zeros(1, np.int32)]
    run = atomicbench.simulate(ptx_file, 2, 64, arguments, name="sum_twice_with_no_barrier")
    said = atomicbench.render(run)
    assert "Data race on `storage[" in said
    assert "`const int first = Reduce(storage)" in said
    assert "`const int second = Reduce(storage)" in said


# Each with NumPy's function, and the error that CUDA's manual allows, in units of the last place.
FUNCTIONS = {
    "exp{f}(x)": (np.exp, 2),
    "log{f}(x)": (np.log, 1),
    "pow{f}(x, T(2.5))": (lambda x: x**2.5, 4),
    "sin{f}(x * 65536)": (lambda x: np.sin(x * 65536), 2),
    "cos{f}(x)": (np.cos, 2),
    "tanh{f}(x)": (np.tanh, 2),
    "atan2{f}(x, T(3))": (lambda x: np.arctan2(x, 3), 3),
    "erf{f}(x)": (np.vectorize(math.erf), 2),
    "log1p{f}(x)": (np.log1p, 1),
    "cbrt{f}(x)": (np.cbrt, 1),
    "rsqrt{f}(x)": (lambda x: x**-0.5, 2),
    "fmod{f}(x, T(0.75))": (lambda x: np.fmod(x, 0.75), 0),
    "round{f}(x)": (lambda x: np.floor(x + 0.5), 0),
    "hypot{f}(x, T(2))": (lambda x: np.hypot(x, 2), 3),
}


@pytest.mark.parametrize(("c_type", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_cudas_float_functions_have_their_documented_accuracy(tmp_path, c_type, dtype):
    calls = [call.format(f="f" if dtype is np.float32 else "") for call in FUNCTIONS]
    stores = "".join(f"out[{at} * 32 + threadIdx.x] = {call};" for at, call in enumerate(calls))
    head = f"using T = {c_type}; __global__ void k(T* in, T* out)"
    (tmp_path / "k.cu").write_text(f"{head} {{ T x = in[threadIdx.x]; {stores} }}")
    x = np.exp(np.random.default_rng(0).uniform(-8, 4, 32)).astype(dtype)
    out = np.zeros((len(calls), 32), dtype)
    run = atomicbench.simulate(tmp_path / "k.cu", 1, 32, [x, out], compiler="nvrtc", schedules=1)
    assert run.passed, atomicbench.render(run)
    for found, (reference, ulps) in zip(out, FUNCTIONS.values(), strict=True):
        # The reference is itself rounded, which can add one more.
        np.testing.assert_array_max_ulp(found, reference(x.astype(float)).astype(dtype), ulps + 1)
