"""What `inspect` makes of locks, fences, scopes, fallbacks and C spellings."""

import platform
import re
import shlex

import pytest
from conftest import ROOT, needs_cuda_packages
from runs import case, run

from atomicbench import render
from atomicbench.machine_code import host
from atomicbench.machine_code.facts import facts_of
from atomicbench.workload.operations import OPERATIONS

ADD = "__device__ int atomic_add(int* p, int v) {{ {} }}"
SM_90 = "--arch", "sm_90"


def inspect(cli, tmp_path, name, text, *options, against=""):
    (tmp_path / name).write_text(text)
    done = cli(
        "inspect", "--backends", against + name, *options, "--output", "o.json", cwd=tmp_path
    )
    return done.out, cli("report", tmp_path / "o.json", "--format", "json").results()


@needs_cuda_packages
def test_libcudacxx_is_native_where_global_memory_takes_no_fallback(cpu):
    options = "inspect", "--backends", "libcu++", "--format", "json", "--arch"
    asked = (
        ("sm_80", "--types", "int64", "--ops", "max"),
        ("sm_120", "--types", "float32", "--ops", "add,max"),
    )
    for r in (result for more in asked for result in cpu(*options, *more).results()):
        loops = (r["type"], r["op"]) == ("float32", "max")
        assert (r["mechanism"], r["scope"]) == ("cas-loop" if loops else "native", "device")
        assert r["notes"] == []
        assert re.fullmatch(r"[23]\.\d+\.\d+", r["libcudacxx"])
    options = *SM_90, "--backends", "libcu++", "--types", "float32", "--ops", "add"
    (shared,) = cpu("inspect", *options, "--memory", "shared", "--format", "json").results()
    assert shared["mechanism"] == "cas-loop"


@needs_cuda_packages
@pytest.mark.parametrize(
    ("body", "mechanism", "instruction"),
    [
        ("while (atomicExch(&g, 1)); int o = *p; *p = o + v; atomicExch(&g, 0); return o;", "lock", "ATOMG.EXCH"),
        ("while (atomicCAS(&g, 0, 1)); int o = *p; *p = o + v; __threadfence(); g = 0; return o;", "lock", "ATOMG.CAS"),
        ("return atomicExch(p, *(volatile int*)p + v);", "other", "ATOMG.EXCH"),
        ("int o = *(volatile int*)p; return atomicCAS(p, o, o + v);", "other", "ATOMG.CAS"),
        (r'__shared__ alignas(16) int b[4]; b[0] = v; asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], 16;" :: "l"(p), "r"((unsigned)__cvta_generic_to_shared(b)) : "memory"); return 0;', "native", "UBLKRED.G.S.ADD.S32"),
        (r'asm volatile("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.s32 [%0], %0, [%0];" :: "r"(v)); return 0;', "native", "REDAS.ADD.S32"),
    ],
    ids=["exchange lock", "CAS lock", "exchange", "no retry", "bulk", "async"],
)  # fmt: skip
def test_gpu_mechanisms(cpu, tmp_path, body, mechanism, instruction):
    text = "__device__ int g;\n" + ADD.format(body)
    _, (result,) = inspect(cpu, tmp_path, "a.cuh", text, "--types", "int", "--ops", "add", *SM_90)
    assert (result["mechanism"], result["instruction"]) == (mechanism, instruction)


@needs_cuda_packages
def test_fences_are_named_and_are_a_difference(cpu, tmp_path):
    text = ADD.format("__threadfence(); return atomicAdd(p, v);")
    options = "--types", "int", "--ops", "add", *SM_90
    table, (plain, fenced) = inspect(cpu, tmp_path, "a.cuh", text, *options, against="cupy,")
    assert (plain["fences"], fenced["fences"]) == (None, "MEMBAR.SC.GPU + CCTL.IVALL")
    assert "atomics differ in 1 of 1 case" in table


@pytest.mark.gpu
def test_block_scope_on_global_memory_is_noted(gpu, tmp_path):
    (tmp_path / "a.cuh").write_text(ADD.format("return atomicAdd_block(p, v);"))
    options = "--backends", "a.cuh", "--types", "int", "--ops", "add", "--memory", "global,shared"
    for command in ("inspect", "check"):
        found = gpu(command, *options, "--format", "json", cwd=tmp_path).results()
        noted = ["not atomic between blocks" in "".join(r["notes"]) for r in found]
        assert noted == [True, False]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="a store is no atomic elsewhere")
@pytest.mark.parametrize(
    ("body", "mechanism"),
    [
        ("int o = __atomic_load_n(p, 5); __atomic_store_n(p, o + v, 5); return o;", "other"),
        ("static std::mutex m; std::lock_guard g(m); return std::exchange(*p, *p + v);", "lock"),
        ("static std::atomic<int> next, now; for (int t = next++; now != t;); int o = *p; *p = o + v; now.store(now + 1, std::memory_order_release); return o;", "lock"),
        ("static std::atomic<int> g; for (int z = 0; !g.compare_exchange_weak(z, 1);) z = 0; int o = *p; *p = o + v; g.store(0, std::memory_order_release); return o;", "lock"),
    ],
    ids=["store", "mutex", "ticket lock", "CAS lock"],
)  # fmt: skip
def test_host_mechanisms(cpu, tmp_path, body, mechanism):
    text = "#include <atomic>\n#include <mutex>\n#include <utility>\n"
    text += ADD.format(body).removeprefix("__device__ ")
    options = "--types", "int", "--ops", "add", "--device", "cpu"
    assert inspect(cpu, tmp_path, "a.hpp", text, *options)[1][0]["mechanism"] == mechanism


def test_an_unoptimised_cas_loop_is_no_lock(cpu):
    options = "--device", "cpu", "--types", "float32", "--ops", "add,max", "--backends", "cxx,std"
    done = cpu("inspect", *options, "--flags=-O0", "--format", "json")
    assert {result["mechanism"] for result in done.results()} == {"cas-loop"}


@pytest.mark.parametrize(
    ("lines", "instruction", "mechanism", "fences"),
    [
        ("2: ldaxp x0, x1, [x2]; stlxp w3, x0, x1, [x2]; cbnz w3, 2b", "stlxp", "cas-loop", None),
        ("2: ldxp x0, x1, [x2]; stxp w3, x0, x1, [x2]; cbnz w3, 2b; dmb ish", "stxp", "cas-loop", "dmb ish"),
        ("2: cmpexadd %ecx, %eax, (%rdi); jne 2b", "cmpexadd", "cas-loop", None),
        ("aadd %eax, (%rdi); mfence", "aadd", "native", "mfence"),
        ("lock orq $0, (%rsp); lock addl %eax, (%rdi)", "lock addl", "native", "lock orq"),
    ],
)  # fmt: skip
def test_rarer_instructions(lines, instruction, mechanism, fences):
    listing = host.read(f"f:\n1: {lines}\ndecq %rsi\njne 1b\nret", "f")
    facts = facts_of(listing, OPERATIONS["add"])
    assert (facts.instruction, facts.mechanism, facts.fences) == (instruction, mechanism, fences)


@pytest.mark.parametrize(
    ("theirs", "why"),
    [
        ("2: lock xaddl %eax, (%rdi); lock cmpxchgl %ecx, (%rdi); jne 2b", "cxx: CAS loop with lock xaddl + lock cmpxchgl"),
        ("2: lock cmpxchgl %eax, (%rdi); lock cmpxchgl %ecx, (%rdi); jne 2b", "cxx: CAS loop, 2 atomics"),
        ("2: lock cmpxchgl %ecx, (%rdi); jne 2b; mfence", "numba: CAS loop, no fence; cxx: CAS loop, fenced by mfence"),
        ("2: pause; lock cmpxchgl %ecx, (%rdi); jne 2b", "cxx: CAS loop, 5 instructions"),
        ("2: jl 3f; lock cmpxchgl %ecx, (%rdi); jne 2b; 3:", "numba: CAS loop, no early exit; cxx: CAS loop, an early exit"),
    ],
)  # fmt: skip
def test_a_winner_has_its_cause(scripted, theirs, why):
    loops = {"numba": "2: lock cmpxchgl %ecx, (%rdi); jne 2b", "cxx": theirs}
    text = scripted(ns={"cxx": 2}, loops=loops)("--types", "int32", "--ops", "max").out
    assert why in text.replace("`", "")


def test_unlike_loops_are_no_cause_without_a_winner():
    one = case({"a": 1.0, "b": 1.0})
    for result in one.results:
        result.extra = {"mechanism": "cas-loop", "same_loop": result.backend == "a"}
    assert "why" not in render(run(one))


OVERLOADS = f"""namespace good {{
#include "{ROOT}/atomicbench/devices/cpu/backends/cxx.hpp"
}}
long long atomic_add(long long* p, long long v) {{ return good::atomic_add(p, v); }}
template <class T> T atomic_add(T* p, T v) {{
  static_assert(!__is_same(T, unsigned long));
  return good::builtin::update(p, [](T) {{ return true; }}, [=](T old) {{ return old + v; }});
}}"""


@pytest.mark.skipif(platform.system() != "Linux", reason="int64_t is long on Linux")
def test_a_c_spelling_compiles_that_very_type(cpu, tmp_path):
    def read(types):
        options = "--device", "cpu", "--ops", "add", "--types", types
        table, results = inspect(cpu, tmp_path, "a.hpp", OVERLOADS, *options, against="cxx,")
        return table, [(r["type"], r["c_type"], r["mechanism"], *r["notes"]) for r in results[1::2]]

    table, found = read("int64_t,size_t")
    assert found == [
        ("int64", "long", "cas-loop", "compiled for long"),
        ("uint64", "unsigned long long", "cas-loop", "compiled for unsigned long long, since it does not take unsigned long"),
    ]  # fmt: skip
    assert "--types 'long,unsigned long'" in table
    table, ((*plain, note),) = read("int64")
    assert plain == ["int64", "long long", "native"]
    assert note.startswith("this is long long, and long compiles differently (cas-loop, ")
    assert "identical code" not in table
    assert [found[1:3] for found in read("int64,long")[1]] == [
        ("long long", "native"),
        ("long", "cas-loop"),
    ]


def test_two_spellings_are_two_cases_and_the_command_repeats_them(scripted):
    cli = scripted()
    done = cli.sweep("--types", "long long,long,size_t", "--ops", "add")
    params = [(c["params"]["type"], c["params"].get("c_type")) for c in done.json["cases"]]
    assert params == [("int64", "long long"), ("int64", "long"), ("uint64", None)]
    again = cli.sweep(*shlex.split(done.json["context"]["command"])[1:])
    assert again.json["options"] == done.json["options"]


@pytest.mark.parametrize(
    ("backends", "where"),
    [
        ("cxx,std", ("--device", "cpu")),
        pytest.param("cupy,libcu++", SM_90, marks=needs_cuda_packages),
    ],
)
def test_our_own_files_compile_alike_for_both_spellings(cpu, backends, where):
    options = "--backends", backends, *where, "--types", "long long,long", "--format", "json"
    results = cpu(
        "inspect", *options, "--ops", "add,max,cas" if "cxx" in backends else "max"
    ).results()
    digests = [result["code_digest"] for result in results]
    assert digests[: len(digests) // 2] == digests[len(digests) // 2 :]
    assert None not in digests
