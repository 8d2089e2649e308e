"""The operations beyond the default six, on both devices."""

import pytest
from conftest import BACKENDS, needs_cuda_packages, opcodes, two_cores, x86_only

from atomicbench.workload.operations import DEFAULT_OPS, OPERATIONS

NEW = ",".join(op for op in OPERATIONS if op not in (*DEFAULT_OPS, "mul"))


def test_all_leaves_out_what_means_nothing(scripted):
    cli = scripted()
    results = cli.sweep("--ops", "all", "--samples", "1", "--types", "uint64,float32").results(
        "cxx"
    )
    assert [(r["type"], r["op"]) for r in results] == [
        *(("uint64", op) for op in OPERATIONS),
        *(("float32", op) for op in (*DEFAULT_OPS, "load", "store", "inc", "dec", "mul")),
    ]
    assert (len(OPERATIONS), {r["status"] for r in results}) == (16, {"ok"})
    for command in ([], ["check"], ["inspect"]):
        refusal = cli(*command, "--ops", "xor", "--types", "float32").refusal()
        assert "xor does not take float32" in refusal


def test_each_is_right_in_numba(device):
    name = "numba" if device.cxx == "cxx" else "numba-native"
    done = device.check("--ops", NEW, "--types", "uint32", "--backends", name)
    assert [(r["status"], r["notes"]) for r in done.results()] == [("ok", [])] * 9


def test_each_runs_and_keeps_changing_its_slot(device):
    done = device.sweep("--ops", NEW, "--types", "uint32", "--backends", device.cxx)
    assert [r["notes"] for r in done.results() if r["status"] != "ok"] == []
    for result in done.results():
        least = 0.95 if device.cxx == "cxx" else 0.3
        assert result["changed"] == 0 if result["op"] == "load" else result["changed"] > least


@two_cores
def test_the_slots_of_and_and_or_pass_on_two_threads_and_with_a_constant(cpu):
    options = "--ops", "and,or", "--types", "int32", "--threads", "2", "--backends", "cxx"
    results = cpu.sweep(*options, "--operand", "moving,constant").results()
    assert [r["changed"] > 0.3 for r in results] == [True, False] * 2


HALVES = "auto* half = (volatile unsigned*)p;"
WRONG = {
    "dec-wrap": ("T atomic_dec_wrap(T* p, T v) { return good::builtin::update(p, NEXT(o >= v ? 0 : o - 1)); }", "it should leave"),
    "inc-wrap": ("T atomic_inc_wrap(T* p, T v) { return good::builtin::update(p, NEXT(o == v ? 0 : o + 1)); }", "it should leave 0"),
    "or": ("T atomic_or(T* p, T v) { return good::atomic_or(p, v) | v; }", "it should leave"),
    "and": ("T atomic_and(T* p, T v) { T o = peek(p); if ((o & v) != o) *(volatile T*)p = o & v; return o; }", "not atomic"),
    "xor": ("T atomic_xor(T* p, T v) { T o = peek(p); good::atomic_xor(p, v); return o; }", "not atomic"),
    "inc": ("T atomic_inc(T* p) { T o = peek(p); *(volatile T*)p = o + 1; return o; }", "not atomic"),
    "load": (f"T atomic_load(T* p) {{ {HALVES} T low = half[0]; return low | T(half[1]) << 32; }}", "it is torn"),
    "store": (f"void atomic_store(T* p, T v) {{ {HALVES} half[0] = v; half[1] = v >> 32; }}", "not atomic"),
}  # fmt: skip


@two_cores
def test_a_wrong_one_of_each_kind_is_found(device, tmp_path):
    wanted = "[](T) { return true; }, " * (device.cxx == "cxx")
    lines = [f'#include "{BACKENDS / "common.hpp"}"', "using T = unsigned long long;"]
    lines.append(f"#define NEXT(new) {wanted}[=](T o) {{ return T(new); }}")
    lines += [f"ANYWHERE {function}" for function, _ in WRONG.values()]
    (tmp_path / "mine.hpp").write_text("\n".join(lines))
    options = "--backends", tmp_path / "mine.hpp", "--types", "uint64", "--ops", ",".join(WRONG)
    for result in device.check(*options).results():
        assert (result["status"], WRONG[result["op"]][1] in "".join(result["notes"])) == (
            "wrong",
            True,
        ), result


def inspected(cli, *options):
    done = cli("inspect", "--format", "json", "--listing", *options)
    assert done.status == 0, done.out
    return done.results()


@x86_only
def test_each_timed_loop_has_its_instruction_on_x86(cpu):
    wanted = {
        "load": "mov",
        "store": "mov",
        "inc": "lock add|lock inc",
        "dec": "lock sub|lock dec",
    }
    wanted |= {op: f"lock {op}" for op in ("and", "or", "xor")}
    options = "--device", "cpu", "--types", "uint32", "--ops", NEW
    for r in inspected(cpu, *options):
        assert r["instruction"][:-1] in wanted.get(r["op"], "lock cmpxchg").split("|"), r
        assert r["same_loop"] or r["op"] not in ("load", "store", "xor"), r
        assert (r["mechanism"], r["atomics"]) == ("native" if r["op"] in wanted else "cas-loop", 1)


@needs_cuda_packages
def test_the_gpus_two_loops_have_the_same_opcodes(cpu):
    wanted = {"load": "LDG", "store": "STG", "inc-wrap": "REDG.INC", "dec-wrap": "REDG.DEC"}
    wanted |= {op: f"REDG.{op.upper()}" for op in ("and", "or", "xor")}
    options = "--arch", "sm_90", "--types", "uint32", "--ops", NEW
    results = inspected(cpu, *options, "--backends", "numba-native,cupy")
    for numba, cupy in zip(results[::2], results[1::2], strict=True):
        assert cupy["instruction"].startswith(wanted.get(cupy["op"], "REDG.ADD"))
        assert (numba["mechanism"], cupy["mechanism"]) == ("native", "native")
        assert cupy["same_loop"]  # which lets the assembler spell an integer add differently
        assert opcodes(numba) == opcodes(cupy) or cupy["op"] == "load", cupy["op"]


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=needs_cuda_packages)])
def test_a_load_that_is_a_cas_is_explained(cpu, tmp_path, where):
    (tmp_path / "mine.hpp").write_text(
        f'#include "{BACKENDS / "common.hpp"}"\n'
        "ANYWHERE int atomic_load(int* p) { return good::atomic_cas(p, 0, 0); }"
    )
    backends = "--backends", f"{'cxx' if where == 'cpu' else 'cupy'},{tmp_path / 'mine.hpp'}"
    options = "--device", where, "--types", "int32", "--ops", "load", "--fail-above", "10%"
    assert "native → rmw" in cpu("inspect", *options, *backends).out.splitlines()[0]
