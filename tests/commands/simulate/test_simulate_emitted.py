"""Every kernel that `advise` emits for a GPU is free of faults, and scatters as NumPy does."""

import os

import numpy as np
import pytest
from conftest import needs_cuda_packages
from emitted.agreement import signature_of

import atomicbench
from atomicbench.commands.advise import launches, source
from atomicbench.commands.advise.options import CUDA, LIBRARY, NUMBA_GPU, SORT, STRATEGIES, TORCH
from atomicbench.commands.advise.problem import problem_of
from atomicbench.toolchains.python_file import generated

pytestmark = needs_cuda_packages
OWN = [name for name in STRATEGIES["cuda"] if name not in (LIBRARY, TORCH)]
CONSTANTS = {"runs": {"chunk": 4}, "replicated": {"copies": 2}}
SLOTS, KEYS, BLOCKS = 5, 150, 2
# A native atomic, and a CAS loop on rows. Numba is slow to compile, so it gets only the first.
CASES = [(CUDA, "float32 add 1 int32"), (CUDA, "float64 max 2 int64")]
CASES += [(NUMBA_GPU, "float32 add 1 int32")]
if more := os.environ.get("EMITTED_SIGNATURES"):
    CASES = [(language, words) for language in (CUDA, NUMBA_GPU) for words in more.split(",")]


@pytest.mark.parametrize(("language", "words"), CASES)
@pytest.mark.parametrize("strategy", OWN)
def test_a_strategys_launches(tmp_path, strategy, language, words):
    signature, constants = signature_of(words), CONSTANTS.get(strategy, {})
    keys = np.random.default_rng(0).integers(-1, SLOTS, KEYS).astype(signature.key_dtype)
    problem = problem_of(signature, keys, SLOTS, seed=0)
    plan = launches.launcher_of(strategy, signature, constants)

    def size(expression):
        return launches.evaluated(expression or "0", SLOTS, KEYS, BLOCKS)

    out = np.ones_like(problem.expected).ravel()
    scratch = np.ones(size(plan.scratch_size), out.dtype)
    arrays = {"out": out, "keys": keys, "values": problem.values.ravel(), "scratch": scratch}
    arrays |= {"words": scratch.view(np.uint32), "partials": scratch[size(plan.partials_start) :]}
    if language == CUDA:
        (tmp_path / "k.cuh").write_text(source.in_cxx(CUDA, strategy, signature, constants))
    else:
        defined = generated(source.in_numba_on_gpu(strategy, signature, constants), {})

    for launch in plan.launches:
        if strategy == SORT and launch.only_if:  # a further pass, for more slots than these
            continue
        run = atomicbench.simulate(
            tmp_path / "k.cuh" if language == CUDA else defined[launch.kernel],
            BLOCKS,
            launches.SORT_BLOCK_SIZE if strategy == SORT else 48,  # the second warp is partial
            [*map(arrays.get, launch.arrays), *(np.uint32(size(one)) for one in launch.sizes)],
            name=f"advised::{launch.kernel}<{signature.cxx_key_type}>",
            shared_bytes=size(launch.shared_bytes),
            compiler="nvrtc",
            schedules=4,
        )
        assert run.passed, atomicbench.render(run)
    np.testing.assert_array_equal(out, problem.expected.ravel())
