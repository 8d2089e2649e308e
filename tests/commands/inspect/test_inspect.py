"""What kernels compile to. None of this needs a GPU."""

import re
import shutil
import subprocess
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest
from conftest import BACKENDS, ONE, ROOT, needs, needs_cuda_packages, opcodes, x86_only

from atomicbench.machine_code import host
from atomicbench.machine_code.facts import facts_of
from atomicbench.options.backends import Build, find_backends
from atomicbench.toolchains import builds
from atomicbench.toolchains.cxx_common import source
from atomicbench.toolchains.host_cxx import LOOP
from atomicbench.toolchains.interface import TIMED, Request
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.work import Shape

# The only cases in which the two GPU loops may differ, since their atomics do.
EXCEPTIONS = {
    "sub": "Numba has a CAS loop for float sub, where C++ adds the negation",
    "min": "each has a CAS loop of its own for float min",
    "max": "each has a CAS loop of its own for float max",
}


def pairs(cli, *arguments):
    done = cli("inspect", "--listing", "--format", "json", *arguments)
    assert (done.status, done.json["kind"]) == (0, "inspect"), done.err
    results = done.results()
    return list(zip(results[::2], results[1::2], strict=True))


def has_division(result):
    return any(opcode.startswith(("CALL", "MUFU", "I2F")) for opcode in opcodes(result))


@needs_cuda_packages
@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
def test_the_gpu_kernels_compile_and_the_loops_are_equal(cpu, arch):
    found = pairs(cpu, "--arch", arch, *["--types", "int32,float64"] * (arch != "sm_90"))
    assert len(found) == (36 if arch == "sm_90" else 12)
    for numba, cupy in found:
        excepted = numba["type"].startswith("float") and numba["op"] in EXCEPTIONS
        assert numba["mechanism"] == ("cas-loop" if excepted else "native")
        assert cupy["mechanism"] == ("cas-loop" if excepted and cupy["op"] != "sub" else "native")
        assert not has_division(numba)
        assert not has_division(cupy)
        assert 8 <= cupy["registers"] <= 32  # so that the whole grid is resident
        assert 8 <= numba["registers"] <= 32
        assert cupy["scope"] == "device"
        if arch == "sm_90" and not excepted:
            assert opcodes(numba) == opcodes(cupy), (numba["type"], numba["op"])
    scopes = {numba["scope"] for numba, _ in found if numba["type"] == "int32"}
    assert scopes == {"system" if arch == "sm_120" else "device"}


@needs_cuda_packages
def test_the_loops_are_equal_in_every_workload(cpu):
    """Here ptxas may spell an integer add differently in the two, which `same_loop` allows."""
    axes = "--pattern", "cyclic,random", "--result", "unused,used", "--memory", "global,shared"
    for numba, cupy in pairs(
        cpu, "--arch", "sm_90", "--types", "int32", "--ops", "add,max,cas", *axes
    ):
        assert cupy["same_loop"], cupy
        assert (numba["instruction"], numba["loop_length"]) == (
            cupy["instruction"],
            cupy["loop_length"],
        )
        reduces = (cupy["result"], cupy["memory"]) == ("unused", "global") and cupy["op"] != "cas"
        assert cupy["instruction"].startswith("REDG") == reduces


@needs_cuda_packages
def test_a_plain_store_and_a_hidden_call_are_read_from_the_code(cpu, tmp_path):
    (tmp_path / "far.cuh").write_text(
        "__device__ __noinline__ int atomic_add(int* p, int v) { return atomicAdd_system(p, v); }"
    )
    backends = f"{BACKENDS / 'racy.hpp'},{tmp_path / 'far.cuh'}"
    ((racy, far),) = pairs(
        cpu, "--arch", "sm_75", "--types", "int", "--ops", "add", "--backends", backends
    )
    assert (racy["mechanism"], racy["instruction"]) == ("not-atomic", None)
    assert (far["mechanism"], far["scope"], far["same_loop"]) == ("native", "system", False)


@needs_cuda_packages
@needs("nvcc")
def test_nvcc_has_the_standard_headers(cpu, tmp_path):
    (tmp_path / "a.cuh").write_text(
        "#include <cstdint>\n__device__ int64_t atomic_max(int64_t* p, int64_t v)"
        " { return atomicMax((long long*)p, (long long)v); }"
    )
    options = "--arch", "sm_90", "--types", "int64", "--ops", "max", "--compiler", "nvcc"
    ((mine, cupy),) = pairs(cpu, *options, "--backends", f"{tmp_path / 'a.cuh'},cupy")
    assert mine["instruction"] == cupy["instruction"] == "REDG.MAX.S64"


@needs_cuda_packages
@pytest.mark.parametrize("compiler", ["nvrtc", pytest.param("nvcc", marks=needs("nvcc"))])
def test_no_stale_gpu_kernel_follows_an_edit_to_an_included_header(cpu, tmp_path, compiler):
    (tmp_path / "mine.cuh").write_text(
        '#include "call.h"\n__device__ int atomic_add(int* p, int v) { return CALL(p, v); }'
    )
    options = "--arch", "sm_90", "--types", "int", "--ops", "add", "--compiler", compiler

    def scope(call):
        (tmp_path / "call.h").write_text(f"#define CALL {call}")
        return pairs(cpu, *options, "--backends", f"{tmp_path / 'mine.cuh'},cupy")[0][0]["scope"]

    assert [scope("atomicAdd"), scope("atomicAdd_system")] == ["device", "system"]


@needs_cuda_packages
@pytest.mark.parametrize("compiler", [None, pytest.param("nvcc", marks=needs("nvcc"))])
def test_gpu_kernels_are_cached_by_what_they_are_made_from(monkeypatch, tmp_path, compiler):
    monkeypatch.setenv("ATOMICBENCH_CACHE", str(tmp_path))

    def entries_after(arch, *define):
        (backend,) = find_backends(["cupy"], "cuda", Build(define=define, compiler=compiler), {})
        shape = Shape(ELEMENTS["int32"], OPERATIONS["add"])
        builds.toolchain_for(backend).build(Request(backend, shape, arch))
        return {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}

    assert entries_after("sm_90") == entries_after("sm_90")
    assert len(entries_after("sm_80")) == 2
    assert len(entries_after("sm_90", "UNUSED=1")) == 3


@needs_cuda_packages
def test_numbas_gpu_kernels_are_cached_until_numba_cuda_is_edited(cpu, tmp_path):
    shutil.copytree(
        Path(find_spec("numba_cuda").origin).parent,
        tmp_path / "editable/numba_cuda",
        ignore=shutil.ignore_patterns("tests"),
    )
    environment = {"ATOMICBENCH_CACHE": str(tmp_path / "cache")}
    environment["PYTHONPATH"] = f"{tmp_path / 'editable'}:{ROOT}"

    def entries():
        done = cpu("inspect", "--arch", "sm_90", "--backends", "numba", *ONE, env=environment)
        assert done.status == 0
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").iterdir()}

    first = entries()
    assert entries() == first
    with (tmp_path / "editable/numba_cuda/numba/cuda/cudaimpl.py").open("a") as file:
        file.write("# edited\n")
    assert len(entries()) == len(first) + 1


@x86_only
def test_host_code(cpu):
    for numba, cxx in pairs(cpu, "--device", "cpu", "--types", "int32,float64"):
        native = cxx["op"] in ("exchange", "cas") or (cxx["type"], cxx["op"] in ("add", "sub")) == (
            "int32",
            True,
        )
        for result in (numba, cxx):
            assert result["mechanism"] == ("native" if native else "cas-loop")
            assert not any("div" in line for line in result["listing"])
            assert result["loop_length"] <= 20
        assert numba["instruction"] == cxx["instruction"]
        if cxx["op"] == "exchange":
            assert cxx["instruction"].startswith("xchg")  # not a plain store


@x86_only
@needs("g++")
def test_the_hosts_two_loops_have_the_same_opcodes(cpu):
    """Where the backends are one instruction, the manual lists what else may differ."""
    options = "--device", "cpu", "--types", "int32,uint64", "--ops", "add,exchange,cas"
    options += "--pattern", "cyclic,random", "--result", "unused,used", "--compiler", "g++"
    for numba, cxx in pairs(cpu, *options):
        ours, theirs = (
            Counter(re.sub("cmovn?e", "cmov", host._unsized(o)) for o in opcodes(r).elements())
            for r in (numba, cxx)
        )
        assert theirs - ours == ({"lea": 1} if cxx["op"] == "cas" else {}), cxx
        allowed = Counter(mov=2 if cxx["result"] == "used" else 0)
        assert ours - theirs <= allowed, cxx


@needs("aarch64-linux-gnu-g++")
@pytest.mark.parametrize(
    ("flags", "element", "op", "instruction", "mechanism"),
    [
        ("-march=armv8.1-a", "int32", "add", "ldadd", "native"),
        ("-march=armv8.1-a", "int64", "exchange", "swp", "native"),
        ("-march=armv8.1-a", "float32", "add", "cas", "cas-loop"),
        ("-march=armv8.1-a", "int32", "cas", "cas", "native"),
        ("-mno-outline-atomics", "int32", "add", "stxr", "cas-loop"),
        ("-moutline-atomics", "int32", "add", "__aarch64_ldadd4_relax", "native"),
    ],
)
def test_aarch64_code(flags, element, op, instruction, mechanism):
    (backend,) = find_backends(["cxx"], "cpu", Build(), {})
    text = source(backend, Shape(ELEMENTS[element], OPERATIONS[op]), LOOP)
    command = ["aarch64-linux-gnu-g++", "-std=c++20", "-O2", flags, "-S", "-o-", "-xc++", "-"]
    assembly = subprocess.run(
        command, input=text, text=True, capture_output=True, check=True
    ).stdout
    facts = facts_of(host.read(assembly, TIMED), OPERATIONS[op])
    assert (facts.instruction, facts.mechanism) == (instruction, mechanism)
    assert 5 <= facts.loop_length <= 22


def test_identical_code_is_named(cpu, tmp_path):
    (tmp_path / "copy.hpp").write_text(
        (ROOT / "atomicbench/devices/cpu/backends/cxx.hpp").read_text()
    )
    options = "--device", "cpu", "--types", "float32", "--ops", "max"
    options += "--backends", f"cxx,{tmp_path / 'copy.hpp'},{BACKENDS / 'racy.hpp'}"
    table = cpu("inspect", "--listing", *options).out
    assert table.count("identical code") == 1
    assert "No atomic was found in 1 kernel" in table
    assert "cxx and copy.hpp compile to identical code" in cpu(*options, "--n", "1e4").out
