"""Triton and numba-cuda-mlir."""

import re

import pytest
from conftest import ONE, ROOT, blocks, needs_cuda_packages, needs_mlir, needs_triton

from benchmarks import toolchain_table

pytestmark = needs_cuda_packages


def inspected(cli, *options, **more):
    return cli("inspect", "--device", "cuda", "--format", "json", *options, **more).results()


@needs_triton
@needs_mlir
def test_the_manuals_table_is_current():
    """The last line names the versions, and only the cells have to hold for later ones."""
    written, made = toolchain_table.parts_of_page()[1], toolchain_table.table()
    assert written.splitlines()[:-1] == made.splitlines()[:-1]


@needs_triton
@needs_mlir
def test_other_architectures(cpu):
    options = "--arch", "sm_80,sm_120", "--backends", "triton,numba-mlir"
    assert [r["mechanism"] for r in inspected(cpu, *options, *ONE)] == ["native"] * 4


@needs_triton
def test_tritons_fences_are_named_and_relaxed_has_none(cpu):
    options = "--arch", "sm_90", "--backends", "cupy,triton", *ONE
    assert inspected(cpu, *options)[1]["fences"].endswith("MEMBAR.ALL.GPU + CCTL.IVALL")
    asked = "--order", "relaxed,seq_cst", "--scope", "system"
    cupy, relaxed, _, seq_cst = inspected(cpu, *options, *asked)
    assert (relaxed["fences"], relaxed["scope"], seq_cst["status"]) == (
        None,
        "system",
        "unsupported",
    )
    assert relaxed["instruction"] == cupy["instruction"] == "REDG.ADD"
    assert relaxed["loop_length"] <= cupy["loop_length"] + 1
    assert "Triton's loop ends for a whole block" in relaxed["notes"][0]


@needs_triton
@pytest.mark.gpu
def test_triton_is_right_and_refuses_a_block_that_it_cannot_have(gpu):
    options = "--backends", "triton", "--types", "float32", "--ops", "sub,max,cas"
    results = gpu.sweep(*options, "--block-size", "32,100", "--pattern", "zipf").results()
    assert [r["status"] for r in results] == ["ok", "unsupported"] * 3, results
    assert results[1]["notes"][0].endswith("from 32 to 1024 threads, not 100")
    options = "--backends", "triton", "--types", "uint64", "--ops", "and,store"
    assert gpu.check(*options).status == 0


@needs_triton
@pytest.mark.gpu
def test_a_triton_file(gpu, tmp_path):
    (tmp_path / "mine.PY").write_text(
        blocks("docs/toolchains.md", "python")[0]
        + """
def atomic_sub(slot, value):
    tl.atomic_add(slot, -value)

def atomic_max(slot, value):
    old = tl.load(slot, volatile=True)
    tl.store(slot, tl.maximum(old, value))
    return old

def atomic_min(slot, value):
    return tl.atomic_minimum(slot, value)
"""
    )
    options = "--backends", "mine.PY", "--types", "int32", "--ops", "add,sub,max,min,cas"
    add, sub, racy, misspelt, cas = gpu.check(*options, cwd=tmp_path).results()
    assert [r["status"] for r in (add, sub, racy, cas)] == ["ok", "ok", "wrong", "unsupported"]
    assert sub["notes"][0].startswith("it returns nothing")
    assert re.match("mine.PY:18: .*atomic_minimum", misspelt["notes"][0])
    assert "needs a GPU" in gpu("--device", "cpu", *options, cwd=tmp_path).refusal()


@needs_mlir
@pytest.mark.gpu
def test_the_faults_of_numba_cuda_mlir_are_found(gpu):
    options = "--config", ROOT / "configs/migrate.toml", "--backends", "numba-mlir"
    ops = "--ops", "sub,max,cas,inc-wrap,and"
    results = gpu.check(*options, "--types", "uint32,float32", *ops).results()
    wrong = {(r["op"], r["type"]): r["notes"][0] for r in results if r["status"] != "ok"}
    listed = {
        (op, name)
        for _, names, types, _ in toolchain_table.FAULTS
        for op in names.split()
        for name in types.split()
    }
    assert {*wrong} == listed & {(r["op"], r["type"]) for r in results}
    assert wrong["max", "uint32"].startswith("atomic_max(slot, 4294967295) on a slot with 1 left 1")
    assert "but after a loop slot" in wrong["max", "float32"]


@needs_mlir
@pytest.mark.gpu
def test_a_cas_that_stores_on_a_mismatch_is_wrong_in_an_mlir_file(gpu, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from numba_cuda_mlir import cuda\n"
        "def atomic_cas(a, i, expected, value): return cuda.atomic.exch(a, i, value)\n"
        "def atomic_add(a, i, value): cuda.atomic.add(a, i, value)\n"
    )
    options = "--backends", "mine.py", "--types", "int32", "--ops", "cas,add"
    done = gpu.sweep(*options, cwd=tmp_path)
    assert [r["status"] for r in done.results()] == ["wrong", "ok"]
    assert done.json["context"]["backends"]["mine.py"]["compiler"].startswith("numba-cuda-mlir")


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("triton", "triton", "triton"), ("numba-mlir", "numba_cuda_mlir", "mlir")],
)
def test_a_missing_extra_gets_its_command(cpu, tmp_path, name, module, extra):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules['{module}'] = None")
    done = cpu("inspect", "--backends", name, env={"PYTHONPATH": f"{tmp_path}:{ROOT}"})
    assert f'pip install ".[{extra}]"' in done.refusal()
