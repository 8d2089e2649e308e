"""An addition is one row. Each test adds one to a copy of the package, and edits nothing else."""

import shutil
from dataclasses import replace

import pytest
from conftest import BACKENDS, ROOT

NAND = """
    Operation("nand", "~(old & value)", Repeated(lambda count: (count > 0) * (count % 2 - 2)),
              kinds=_INTEGERS),"""
HEADER = f"""#include "{BACKENDS / "common.hpp"}"
template <class T> ANYWHERE T atomic_nand(T* slot, T value) {{
  for (;;) {{
    const T old = peek(slot);
    if (good::atomic_cas(slot, old, T(~(old OPERATOR value))) == old) return old;
  }}
}}"""
PYTHON = """{0}
def atomic_nand(array, index, value):
    old = array[index]
    found = {1}(array, index, old, ~(old & value))
    while found != old:
        old = found
        found = {1}(array, index, old, ~(old & value))
    return old
"""
CPU_CAS = "from atomicbench.devices.cpu.backends.numba_llvm import atomic_cas", "atomic_cas"
GPU_CAS = "from numba import cuda", "cuda.atomic.cas"


@pytest.fixture
def with_row(tmp_path):
    def add(cli, file, after, row):
        shutil.copytree(ROOT / "atomicbench", tmp_path / "copy/atomicbench")
        table = tmp_path / "copy/atomicbench" / file
        head, tail = table.read_text().split(after)
        table.write_text(head + after + row + tail)
        path = f"{tmp_path / 'copy'}:{cli.environment.get('PYTHONPATH', '')}"
        return replace(cli, environment=cli.environment | {"PYTHONPATH": path}).with_warm_starts()

    return add


def test_an_operation(device, with_row, tmp_path):
    cli = with_row(device, "workload/operations.py", "for operation in (", NAND)
    on_cpu = device.cxx == "cxx"
    (tmp_path / "nand.py").write_text(PYTHON.format(*CPU_CAS if on_cpu else GPU_CAS))
    for name, operator in (("nand", "&"), ("nor", "|")):
        (tmp_path / f"{name}.hpp").write_text(HEADER.replace("OPERATOR", operator))
    options = "--ops", "nand", "--types", "int32,float32", "--backends", "nand.hpp,nand.py,nor.hpp"
    swept = cli.sweep(*options, cwd=tmp_path).results()
    assert [r["status"] for r in swept] == ["ok", "ok", "wrong"], [r["notes"] for r in swept]
    assert [r["changed"] for r in swept[:2]] == [1, 1]
    where = "--device", "cpu" if on_cpu else "cuda"
    checked = cli("check", *options, *where, "--format", "json", cwd=tmp_path).results()
    assert [r["status"] for r in checked] == [r["status"] for r in swept]
    read = cli("inspect", *options, *where, "--format", "json", cwd=tmp_path).results()
    assert [r["mechanism"] for r in read[:3]] == ["cas-loop"] * 3
    assert cli("--dry-run", cwd=tmp_path).out.startswith("36 cases")


def test_an_axis(cpu, with_row, tmp_path):
    row = """
    consumed: Sequence[str] = axis(
        ("no",), parsers.choice(("no", "yes")), "Made up.", heading="eaten", version_1="no",
        shape=lambda word: {"used": word == "yes"},
    )"""
    cli = with_row(cpu, "options/sweep.py", "    # fmt: on", row)
    (tmp_path / "c.toml").write_text('consumed = ["no", "yes"]\ntypes = "int32"\nops = "add"')
    table = cli(*cli.small, "--config", "c.toml", "--output", "run.json", cwd=tmp_path).out
    assert "eaten yes" in table
    assert "--consumed no,yes" in table
    options = "--config", "c.toml", "--device", "cpu", "--format", "json"
    unused, used = cli("inspect", *options, cwd=tmp_path).results("cxx")
    assert (used["consumed"], used["code_digest"] != unused["code_digest"]) == ("yes", True)
