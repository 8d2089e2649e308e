"""What `inspect --fail-above` stops without running anything, and what it lets through."""

# ruff: noqa: E501  (tables, a row to a line)

import platform

import pytest
from conftest import needs_cuda_packages

from atomicbench.machine_code import host
from atomicbench.machine_code.call_facts import call_facts
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.work import Shape

FENCE, BLOCK_FENCE = "__threadfence();", "__threadfence_block();"
UPDATE = "T o = *(volatile T*)p; *(volatile T*)p = o + v;"
ADD, MAX = "return atomicAdd(p, v);", "return atomicMax(p, v);"
TAKE = "while (atomicCAS(&g, 0, 1)) {}"
ACQUIRE = (
    'int was; do asm volatile("atom.acquire.gpu.exch.b32 %0, [%1], 1;" : "=r"(was) : "l"(&g) '
    ': "memory"); while (was);'
)
RELEASE = 'asm volatile("st.release.gpu.b32 [%0], 0;" :: "l"(&g) : "memory");'


def lock(first=FENCE, second=FENCE, after="", take=TAKE, give="atomicExch(&g, 0);"):
    return f"{take} {first} {UPDATE} {second} {give} {after} return o;"


def lock_with_flag(first=FENCE, second=FENCE):
    inside = f"{first} {UPDATE} r = o; {second} atomicExch(&g, 0); done = true;"
    return (
        f"T r; bool done = false; while (!done) if (!atomicCAS(&g, 0, 1)) {{ {inside} }} return r;"
    )


def gpu_max_loop(compared_as, more=""):
    return (
        f"T o = *(volatile T*)p; int n = 0; while (({compared_as})o < ({compared_as})v) {{"
        f"T seen = atomicCAS((U*)p, o, v); if (seen == o) break; o = seen; {more} }} return o;"
    )


def host_max_loop(compared_as):
    return (
        f"T o = __atomic_load_n(p, 0); while (({compared_as})o < ({compared_as})v && "
        "!__atomic_compare_exchange_n(p, &o, v, 1, 0, 0)) {} return o;"
    )


def findings(cli, folder, element, op, old, changes, on_gpu=True):
    """The gate's reason against each change, or None. One run judges them all."""
    c_type, place = ELEMENTS[element].c_names[0], "__device__" if on_gpu else ""
    head = f"using T = {c_type}; using U = {ELEMENTS[element].bits.c_names[0]}; {place} int g;\n"
    head += f"{place} __attribute__((noinline)) T helper(T* p, T v) {{ {old} }}\n"
    names = []
    for number, body in enumerate([old, *changes]):
        names.append(f"v{number}.hpp")
        (folder / names[-1]).write_text(f"{head}{place} T atomic_{op}(T* p, T v) {{ {body} }}")
    where = ("--arch", "sm_80,sm_90") if on_gpu else ("--device", "cpu")
    options = "--types", element, "--ops", op, "--backends", ",".join(names), "--fail-above", "10%"
    done = cli("inspect", *where, *options, "--format", "json", cwd=folder)
    assert {result["status"] for result in done.results()} == {"ok"}, done.out
    found = []
    for name in names[1:]:
        reasons = [f["reason"] for f in done.json["gate"]["findings"] if f["backend"] == name]
        assert len(reasons) in (0, len(done.json["cases"])), (name, reasons)
        found.append(reasons[-1] if reasons else None)
    assert done.status == int(any(found))
    return dict(zip(changes, found, strict=True))


ON_A_GPU = {
    "more atomics": ("int32", "add", ADD, {
        f"atomicAdd(p, 1); atomicSub(p, 1); {ADD}": "a call has 3 atomics, and had 1",
        f"if (v == 7) atomicAdd(&g, 1); {ADD}": "a call has 2 atomics, and had 1",
        "helper(p, 1); helper(p, -1); return helper(p, v);": "a call has 3 atomics, and had 1",
        "T o = 0; _Pragma(\"unroll 1\") for (int n = 0; n < v; ++n) o = atomicAdd(p, 1); return o;": "a call now has its atomic in a loop",
        "return atomicAdd((float*)p, v);": "its atomic, REDG.ADD.F32, works on floats",
        "return helper(p, v);": None,
        "return v < 0 ? atomicSub(p, -v) : atomicAdd(p, v);": None,
        "return atomicAdd((U*)p, v);": None,
    }),
    "signed": ("int64", "max", MAX, {
        "return atomicMax((U*)p, v);": "its atomic, REDG.MAX.64, compares as unsigned",
        "return atomicMax((int*)p, v);": "its atomic, REDG.MAX.S32, is narrower than the slot",
        "return atomicMin(p, v);": "its atomic, REDG.MIN.S64, is no max",
        f"T o = *(volatile T*)p; if (o >= v) return o; {MAX}": None,
    }),
    "unsigned": ("uint32", "max", MAX, {
        "return atomicMax((int*)p, v);": "its atomic, REDG.MAX.S32, compares as signed",
    }),
    "signed loop": ("int64", "max", gpu_max_loop("T"), {
        gpu_max_loop("U"): "it now compares with the wrong signedness",
        MAX: None,
    }),
    "unsigned loop": ("uint32", "max", gpu_max_loop("T"), {
        gpu_max_loop("int"): "it now compares with the wrong signedness",
        gpu_max_loop("T", "if (++n > 4) __nanosleep(n);"): None,
    }),
    "float": ("float32", "add", ADD, {
        "return atomicAdd((int*)p, __float_as_int(v));": "its atomic, REDG.ADD, adds integers",
    }),
    "lock": ("int32", "add", lock(), {
        lock("", ""): "its lock lost its fences",
        lock(first=""): "its lock lost its acquire fence",
        lock(second=""): "its lock lost its release fence",
        lock(second="", after=FENCE): "its lock lost its release fence",
        lock(BLOCK_FENCE, BLOCK_FENCE): "its lock lost its fences",
        lock_with_flag(second=""): "its lock lost its release fence",
        lock(second="", give="*(volatile int*)&g = 0;"): "its lock lost its release fence",
        lock_with_flag(): None,
        lock(give="*(volatile int*)&g = 0;"): None,
        lock("", "", take=ACQUIRE, give=RELEASE): None,
        lock(take="while (atomicCAS(&g, 0, 1)) __nanosleep(32);"): None,
        ADD: None,
    }),
    "weaker order": ("int32", "add", f"{FENCE} {ADD}", {ADD: None}),
}  # fmt: skip


@needs_cuda_packages
@pytest.mark.parametrize("name", ON_A_GPU)
def test_gpu_code(cpu, tmp_path, name):
    element, op, old, expected = ON_A_GPU[name]
    assert findings(cpu, tmp_path, element, op, old, list(expected)) == expected


HOST_ADD = "return __atomic_fetch_add(p, v, 0);"
SWAP = "__atomic_compare_exchange_n(p, &o, o + v, 1, 0, 0)"
HOST_LOOP = f"T o = __atomic_load_n(p, 0); while (!{SWAP}) {{}} return o;"
ON_THE_CPU = {
    "more atomics": ("int64", "add", HOST_ADD, {
        f"__atomic_fetch_add(p, 1, 0); __atomic_fetch_sub(p, 1, 0); {HOST_ADD}": "a call has 3 atomics, and had 1",
        "return __atomic_fetch_add((int*)p, v, 0);": "its atomic, lock xaddl, is narrower than the slot",
        "return v & 1 ? __atomic_fetch_sub(p, -v, 0) : __atomic_fetch_add(p, v, 0);": None,
    }),
    "more loops": ("int32", "add", HOST_LOOP, {
        "helper(p, 1); helper(p, -1); return helper(p, v);": "a call has 3 atomics, and had 1",
        f"T o = __atomic_load_n(p, 0); if ({SWAP}) return o; do __builtin_ia32_pause(); while (!{SWAP}); return o;": None,
    }),
    "signed loop": ("int64", "max", host_max_loop("T"), {
        host_max_loop("U"): "it now compares with the wrong signedness",
    }),
}  # fmt: skip


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names x86-64's instructions")
@pytest.mark.parametrize("name", ON_THE_CPU)
def test_host_code(cpu, tmp_path, name):
    element, op, old, expected = ON_THE_CPU[name]
    assert findings(cpu, tmp_path, element, op, old, list(expected), on_gpu=False) == expected


def test_a_change_to_long_alone_is_not_passed(cpu, tmp_path):
    both = "template <class T> T atomic_add(T* p, T v) { " + HOST_ADD + " }\n"
    (tmp_path / "old.hpp").write_text(both)
    (tmp_path / "new.hpp").write_text(
        f"{both}using T = long; T atomic_add(T* p, T v) {{ {HOST_LOOP} }}"
    )
    options = "inspect", "--device", "cpu", "--backends", "old.hpp,new.hpp", "--ops", "add"
    said = [
        cpu(*options, "--types", types, "--fail-above", "10%", cwd=tmp_path).out.splitlines()[0]
        for types in ("int64", "int64,long")
    ]
    assert "could not be judged" in said[0]
    assert "native → cas-loop" in said[1]


@needs_cuda_packages
def test_a_half_add_and_its_undoing_are_two_calls(cpu):
    options = "--arch", "sm_90", "--types", "float16x2", "--ops", "add", "--backends", "cupy"
    (result,) = cpu("inspect", *options, "--format", "json").results()
    assert (result["atomics"], result["atomics_per_call"]) == (2, 1)


def on_aarch64(lines, mechanism, op, element):
    assembly = "\n".join(["entry:", "1:", *lines, "subs x9, x9, 1", "b.ne 1b", "ret"])
    return call_facts(
        host.read(assembly, "entry"), mechanism, Shape(ELEMENTS[element], OPERATIONS[op])
    )


def test_aarch64_signs():
    found = [
        on_aarch64([f"{name} x1, x2, [x0]"], "native", "max", "int64")
        for name in ("ldsmax", "ldumax")
    ]
    assert [facts.type_mismatch for facts in found] == [None, "compares as unsigned"]


@pytest.mark.parametrize(
    ("take", "give", "orders"),
    [
        ("swpa", "stlr", ["acquire", "release"]),
        ("swp", "stlr", ["release"]),
        ("swpa", "str", ["acquire"]),
    ],
)
def test_aarch64_locks(take, give, orders):
    lines = [
        "2:",
        f"{take} w3, w4, [x5]",
        "cbnz w4, 2b",
        "ldr w1, [x0]",
        "str w1, [x0]",
        f"{give} wzr, [x5]",
    ]
    assert on_aarch64(lines, "lock", "add", "int32").lock_orders == orders
