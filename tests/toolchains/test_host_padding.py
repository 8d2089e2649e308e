"""The padded copies of the CPU's timed loop, as the assembler makes them."""

import re
import subprocess

import pytest
from conftest import ONE, needs

from atomicbench import Sweep
from atomicbench.commands.sweep import work
from atomicbench.jobs.building import requests_for
from atomicbench.toolchains import builds, cxx_common, host_cxx, host_padding
from atomicbench.toolchains.interface import PADDED, TIMED


def float_min(backend):
    """A request whose loop has labels, branches and a retry."""
    job = work.resolve(Sweep(device="cpu", backends=backend, types="float32", ops="min"))
    (request,) = requests_for(job, [0], (TIMED,), job.device.arch).values()
    return request


def assert_only_nops_differ(objdump, path):
    """Each copy has the timed loop's opcodes, and its `nop`s in a row at a branch's target."""
    text = subprocess.check_output([objdump, "-d", "--no-show-raw-insn", path], text=True)
    functions = dict(re.findall(r"<(\w+)>:\n(.*?)(?:\n\n|\Z)", text, re.DOTALL))
    opcodes = []
    for nops, name in enumerate(PADDED):
        lines = re.findall(r"^ *(\w+):\t(.*)", functions[name], re.MULTILINE)
        words = [line.split()[0] for _, line in lines]
        assert not any(f"<{other}+" in functions[name] for other in PADDED if other != name)
        starts = [
            at for at, (place, _) in enumerate(lines) if re.search(rf"\s{place} <", functions[name])
        ]
        assert any(words[at : at + nops] == ["nop"] * nops for at in starts)
        fills = re.compile(r"nop|xchg +%ax,%ax|int3|^cs|^data16")
        opcodes.append([line.split()[0] for _, line in lines if not fills.search(line)])
    assert opcodes == [opcodes[0]] * len(PADDED)


@needs("objdump")
@pytest.mark.parametrize("backend", ["cxx", "numba"])
def test_the_copies_differ_only_in_their_nops(backend, tmp_path):
    kernel = builds.program(float_min(backend)).kernels[TIMED]
    (tmp_path / "binary").write_bytes(kernel.load.args[0])
    assert_only_nops_differ("objdump", tmp_path / "binary")
    assert not re.search("padded|padding", kernel.assembly)


@needs("aarch64-linux-gnu-g++")
@pytest.mark.parametrize(
    "compiler",
    [
        ["aarch64-linux-gnu-g++", "-g"],
        pytest.param(["clang++", "--target=aarch64-linux-gnu"], marks=needs("clang++")),
    ],
)
def test_on_aarch64_too(compiler, tmp_path):
    request, made = float_min("cxx"), tmp_path / "kernel.o"
    text = cxx_common.source(request.backend, request.shape, host_cxx.LOOP)
    assembly = cxx_common.run_compiler(
        [*compiler, "-std=c++20", "-O2", "-S", "-o-", "-xc++", "-"], text
    )
    padded = host_padding.with_padded_copies(assembly)
    cxx_common.run_compiler([*compiler, "-c", "-o", str(made), "-xassembler", "-"], padded)
    assert_only_nops_differ("aarch64-linux-gnu-objdump", made)


@pytest.mark.parametrize(
    "body",
    [
        'asm volatile("again%=: nop; 1:" :::); static const int n = seldom(1); v *= n;',
        "switch (v + *p % 1) { case 1: v = seldom(v); break; case 2: seldom(3); case 3: seldom(5);"
        " case 4: seldom(7); case 5: seldom(9); case 6: seldom(2); }",
        "try { if (*p == 7) throw 1; } catch (int) {}",
    ],
    ids=["labels", "cold paths", "exceptions"],
)
def test_unusual_functions_still_run_with_every_padding(cpu, tmp_path, body):
    (tmp_path / "odd.hpp").write_text(
        "__attribute__((cold, noipa)) inline int seldom(int v) { return v; }\n"
        f"inline int atomic_add(int* p, int v) {{ {body} return __atomic_fetch_add(p, v, 0); }}\n"
    )
    done = cpu.sweep(*ONE, "--backends", tmp_path / "odd.hpp", "--n", "1e4", "--samples", "8")
    assert [(r["status"], len(r["samples"])) for r in done.results()] == [("ok", 8)]
