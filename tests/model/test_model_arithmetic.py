"""The model's instructions against references that share no code with it."""

import ctypes
import os
import random
import subprocess
from array import array

import numpy as np
import pytest
import random_programs
from conftest import needs, needs_cuda_packages

from atomicbench.model import floats
from atomicbench.model.grid import Allocations, Grid
from atomicbench.model.kernel import Kernel

DATA, FUNCTIONS, INPUTS = 1 << 20, 10, 40
SEEDS = range(int(os.environ.get("RANDOM_PROGRAM_SEEDS", 2)))


@needs_cuda_packages
@needs("g++")
@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs_give_what_they_give_on_the_host(seed, tmp_path):
    from atomicbench.toolchains import nvrtc

    text = random_programs.source(seed, FUNCTIONS)
    flags = ["-O0", "-w", "-shared", "-fPIC", "-ffp-contract=off", "-frounding-math", "-xc++", "-"]
    subprocess.run(["g++", *flags, "-o", tmp_path / "host.so"], input=text.encode(), check=True)
    on_host = ctypes.CDLL(tmp_path / "host.so").run
    options = ["-ftz=false", "-fmad=false", "--device-int128", "-w"]
    arch = ("sm_80", "sm_120")[seed % 2]  # two generations of the compiler
    grid = Grid(Kernel(nvrtc._cubin_and_ptx(text, arch, options, None)[1], "run"))
    rng = random.Random(seed)
    for which in range(FUNCTIONS):
        for _ in range(INPUTS):
            given = random_programs.inputs(rng)
            words = array("Q", given)
            memory = Allocations({DATA: words.tobytes()})
            grid.run(1, 1, 0, [DATA, which], memory)
            on_host(ctypes.c_void_p(words.buffer_info()[0]), which)
            assert memory.buffers[DATA].cast("Q")[0] == words[0], (which, [*map(hex, given)])


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_halves_round_as_numpy_rounds_them(name):
    dtype = np.float16 if name == "f16" else pytest.importorskip("ml_dtypes").bfloat16
    form, rng = floats.FORMATS[name], np.random.default_rng(0)
    a, b = rng.integers(1 << 16, size=(2, 3000), dtype=np.uint16)
    b[::2] = a[::2] ^ b[::2] & 0x83FF  # of like size, so that sums cancel and round
    wide = rng.integers(1 << 32, size=3000, dtype=np.uint32)
    with np.errstate(all="ignore"):
        x, y = a.view(dtype), b.view(dtype)
        cases = [
            (floats.arithmetic("add", form, "rn"), (a, b), x + y),
            (floats.arithmetic("mul", form, "rn"), (a, b), x * y),
            (floats.arithmetic("fma", form, "rn"), (a, np.full_like(a, form.bits(1.0)), b), x + y),
            (
                floats.to_float(form, floats.FORMATS["f32"], "rn"),
                (wide,),
                wide.view("f4").astype(dtype),
            ),
        ]
        for function, operands, expected in cases:
            found = np.array([*map(function, *(one.tolist() for one in operands))], np.uint16)
            is_nan = np.isnan(expected)
            assert np.array_equal(np.isnan(found.view(dtype)), is_nan)
            assert np.array_equal(found[~is_nan], expected.view(np.uint16)[~is_nan])
