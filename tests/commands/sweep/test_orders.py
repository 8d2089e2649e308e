"""`--order` and `--scope`: what is compiled, what is claimed, and the cost in the table."""

import re
import subprocess

import pytest
from conftest import ONE, ROOT, blocks, needs, needs_cuda_packages, x86_only

from atomicbench.machine_code import host
from atomicbench.machine_code.facts import can_have_order
from atomicbench.options.backends import Build, find_backends
from atomicbench.toolchains.cxx_common import source
from atomicbench.toolchains.host_cxx import LOOP
from atomicbench.toolchains.interface import TIMED
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS, ORDERS, SCOPES
from atomicbench.workload.work import Shape

EVERY = "--order", ",".join(ORDERS)


def inspect(cli, *options, **more):
    return cli("inspect", "--format", "json", *options, **more).results()


@needs_cuda_packages
def test_the_fences_on_sm_90_are_as_the_manual_says(cpu):
    lines = re.findall(r"^\| (\w+) \|(.*)\|$", (ROOT / "docs/operations.md").read_text(), re.M)
    said = {
        order: dict(zip(SCOPES, cells.split("|"), strict=True))
        for order, cells in lines
        if order in ORDERS
    }
    options = "inspect", "--arch", "sm_90", "--format", "json", *ONE
    every = *EVERY, "--scope", ",".join(SCOPES), "--backends", "cupy,numba-native"
    some = "--order", "acq_rel,seq_cst", "--scope", "block,system", "--backends", "libcu++"
    cases = [case for more in (every, some) for case in cpu(*options, *more).json["cases"]]
    assert len(cases) == 15 + 4  # libcu++ takes seconds for each
    for case in cases:
        order, scope = case["params"]["order"], case["params"]["scope"]
        found = [(r["mechanism"], r["scope"], r["fences"] or "") for r in case["results"]]
        assert found == [("native", scope, said[order][scope].strip())] * len(found), case


@x86_only
def test_on_x86_only_a_store_changes(cpu):
    options = "--device", "cpu", "--types", "int32", "--ops", "add,load,store", *EVERY
    results = inspect(cpu, *options, "--backends", "numba,cxx")
    assert [r["order"] for r in results[::2]] == [
        *ORDERS,
        *("relaxed", "acquire", "seq_cst"),
        *("relaxed", "release", "seq_cst"),
    ]
    for r in results:
        fenced = r["instruction"].startswith("xchg") or bool(r["fences"])
        assert fenced == ((r["op"], r["order"]) == ("store", "seq_cst"))
    assert {r["instruction"] for r in results if r["op"] == "add"} == {"lock addl"}


@needs("aarch64-linux-gnu-g++")
@pytest.mark.parametrize("flag", ["-march=armv8.1-a", "-mno-outline-atomics", "-moutline-atomics"])
def test_orders_are_read_on_aarch64(flag):
    (backend,) = find_backends(["cxx"], "cpu", Build(), {})
    command = ["aarch64-linux-gnu-g++", "-std=c++20", "-O2", flag, "-S", "-o-", "-xc++", "-"]
    for op in map(OPERATIONS.get, ("add", "load", "store")):
        for order in op.orders:
            text = source(backend, Shape(ELEMENTS["int32"], op, order=order), LOOP)
            done = subprocess.run(command, input=text, text=True, capture_output=True, check=True)
            listing = host.read(done.stdout, TIMED)
            assert can_have_order(listing, op, order), (op.name, order)
            assert (
                can_have_order(listing, op, "seq_cst") == (order != "relaxed")
                or order in ORDERS[1:3]
            )


def test_ordered_kernels_run_and_are_checked(device):
    on_cpu = device.cxx == "cxx"
    options = "--ops", "max,store,dec-wrap", "--types", "float32,uint64", "--order", "seq_cst"
    more = ("--backends", "numba,cxx,std") if on_cpu else ("--backends", "numba-native,cupy")
    results = device.check(*options, *more).results()
    assert {(r["status"], r["order"]) for r in results} == {("ok", "seq_cst")}, results


@pytest.mark.gpu
def test_block_scope_is_checked_within_a_block(gpu):
    options = *ONE, "--scope", "block", "--backends", "numba,cupy", "--memory", "global,shared"
    results = gpu.sweep(*options).results()
    assert [r["status"] for r in results] == ["unsupported", "ok"] * 2
    assert ["slots were not checked" in "".join(r["notes"]) for r in results[1::2]] == [True, False]


@x86_only
def test_a_row_claims_only_an_order_that_its_code_was_given(cpu, tmp_path):
    given = blocks("docs/operations.md", "cpp")[0]
    files = {"given": given, "silent": given.partition("\n")[2]}
    files["drops"] = given.replace("value, ATOMICBENCH_ORDER", "value, __ATOMIC_RELAXED")
    for name, text in files.items():
        (tmp_path / f"{name}.hpp").write_text(text)
    cpu("init", "fresh.hpp", cwd=tmp_path)
    options = "--types", "int32", "--ops", "store", "--order", "seq_cst"
    names = "given.hpp,silent.hpp,drops.hpp,fresh.hpp"
    results = cpu.sweep(*options, "--backends", names, cwd=tmp_path).results()
    assert [(r["status"], bool(r["value"])) for r in results] == [
        ("ok", True),
        *[("unsupported", False)] * 3,
    ]
    assert "without the ordering that seq_cst needs" in results[2]["notes"][0]
    (tmp_path / "idle.hpp").write_text("// atomicbench: takes order")
    assert "use ATOMICBENCH_ORDER" in cpu("--backends", tmp_path / "idle.hpp").refusal()


@needs_cuda_packages
def test_a_dropped_order_or_scope_is_seen_on_a_gpu(cpu, tmp_path):
    (tmp_path / "mine.cuh").write_text(
        "// atomicbench: takes order,scope\n// Unused: ATOMICBENCH_ORDER, ATOMICBENCH_SCOPE\n"
        "__device__ int atomic_add(int* p, int v) { return atomicAdd(p, v); }"
    )
    options = *ONE, "--order", "relaxed,acquire", "--scope", "device,system", "--arch", "sm_90"
    results = inspect(cpu, *options, "--backends", "mine.cuh,numba", cwd=tmp_path)
    assert [r["status"] for r in results] == ["ok"] * 2 + ["unsupported"] * 6


def test_the_table_gives_each_orders_cost(scripted, tmp_path):
    store = "movl %ecx, (%rdi)"
    loops = {"cxx": store, "cxx seq_cst": "xchgl %ecx, (%rdi)"}
    cli = scripted(ns={"cxx": 1, "cxx seq_cst": 8}, loops=loops)
    options = "--types", "int32", "--ops", "store", "--backends", "cxx", *EVERY
    done = cli(*options, "--output", tmp_path / "run.json", "--plot", tmp_path / "run.svg")
    rows = [
        [c.strip() for c in line.split("|")[2:-1]]
        for line in done.out.splitlines()
        if line[:2] == "| "
    ]
    assert rows[0] == ["order relaxed", "order release", "order seq_cst"]
    assert rows[2] == ["baseline", "identical code", "8.00× slower (7.96–8.04)"]
    assert rows[3] == ["", "", "xchgl in place of movl"]
    assert "seq_cst" in (tmp_path / "run.svg").read_text()
    assert cli("report", tmp_path / "run.json").out == done.out


def test_what_cannot_be_is_refused(scripted):
    assert "a load cannot be release" in scripted()("--ops", "load", "--order", "release").refusal()
    assert "needs a GPU" in scripted()("--scope", "device").refusal()
