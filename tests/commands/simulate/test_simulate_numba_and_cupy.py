"""`simulate` on Numba's and CuPy's kernels, as objects and in a file."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from conftest import needs_cuda_packages

import atomicbench

pytestmark = needs_cuda_packages
FILE = Path(__file__).with_name("python_kernels_to_simulate.py")


@pytest.fixture(scope="module")
def kernels():
    from atomicbench.toolchains import cuda_numba

    with cuda_numba.offline("sm_90"):  # `rotate` has a signature, so it is compiled at once
        return runpy.run_path(str(FILE))


def line_of(text):
    return next(n for n, line in enumerate(FILE.read_text().splitlines(), 1) if text in line)


def notes(run):
    return " ".join(note for result in run.results() for note in result.notes)


def test_a_bare_kernel_fills_its_arrays_and_a_missing_barrier_is_named(kernels):
    keys = np.random.default_rng(0).integers(8, size=100)
    bins, counts = np.zeros(8, np.int32), np.bincount(keys)
    run = atomicbench.simulate(kernels["histogram"], 2, 32, [keys, bins, True])
    assert (run.passed, notes(run), bins.tolist()) == (True, "", counts.tolist())
    assert not kernels["histogram"].overloads

    run = atomicbench.simulate(kernels["histogram"], 2, 32, [keys, bins, False])
    after = f"{line_of('add(own')} (called from line {line_of('count(own, keys')})"
    before = line_of("add(bins")
    assert not run.passed
    assert f"`cuda.syncthreads()` is missing after line {after}, before line {before}" in notes(run)
    assert "`cuda.atomic.add(own, key, 1)`" in notes(run)


def test_strided_arrays_tuples_and_two_dimensions(kernels):
    table = np.arange(48, dtype=np.float32).reshape(4, 12)[::-1, ::2]
    out = np.zeros((6, 4), order="F")
    arguments = [out, table, (2, 0.5)]
    expected = np.log(table.T.astype(float) + 1) * 2 + 0.5
    run = atomicbench.simulate(kernels["transpose"], (2, 3), (2, 2), arguments)
    assert run.passed
    np.testing.assert_allclose(out, expected, rtol=1e-6)

    table[3, 4] = -1  # its assert fails, which a GPU would pass over in silence
    said = notes(atomicbench.simulate(kernels["transpose"], (2, 3), (2, 2), arguments))
    assert said.startswith("An assert failed")
    assert f"Block (1, 2), thread (1, 0) stops at line {line_of('= checked(')}" in said


def test_a_signature_gives_the_types_and_the_grid_can_synchronise(kernels):
    values = np.arange(8, dtype=np.int32)
    run = atomicbench.simulate(kernels["rotate"], 4, 2, [values, 3], launches=2)
    assert (run.passed, values.tolist()) == (True, np.roll(range(8), 6).tolist())
    assert "only if all its blocks run at once" in notes(run)
    with pytest.raises(atomicbench.UsageError, match=r"argument 0 \(values\): it takes .*int32"):
        atomicbench.simulate(kernels["rotate"], 4, 2, [np.zeros(8), 3])


def test_arguments_that_numba_cannot_compile_for_get_one_line(kernels):
    with pytest.raises(atomicbench.UsageError) as raised:
        atomicbench.simulate(kernels["histogram"], 2, 32, [3, 4, 5])
    said = str(raised.value)
    assert "\n" not in said
    assert said.startswith("histogram(keys, bins, waits): it does not compile for these arguments")
    assert "(kernel, 2, 32, [np.zeros(64, 'int32'), np.zeros(64, 'int32'), 64])" in said


def test_a_raw_kernel_flushes_subnormals_as_cupy_does_and_a_file_does_not(kernels, tmp_path):
    (tmp_path / "scale.cu").write_text(kernels["scale"].code)
    for kernel, left in ((kernels["scale"], 0), (tmp_path / "scale.cu", 2 * np.float32(1e-40))):
        values = np.array([1e-40, 3], np.float32)
        assert atomicbench.simulate(kernel, 1, 2, [values, 2], compiler="nvrtc").passed
        assert values.tolist() == [left, 6]
    said = notes(atomicbench.simulate(kernels["scale"], 2, 2, [values, 2]))
    assert "at line 3: `values[threadIdx.x] *= by;`" in said


def test_a_raw_kernel_in_a_python_file_has_the_files_own_lines(cpu):
    launch = "--grid", 2, "--block-size", 2, "--arg", "float32=1,2", "--arg", 3
    done = cpu("simulate", FILE, "--kernel", "scale", *launch)
    assert done.status == 1
    assert f"at line {line_of('*= by')}: `values[threadIdx.x] *= by;`" in done.out
