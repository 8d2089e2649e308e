"""The same function has the same mechanism in every command, and on every processor."""

# ruff: noqa: E501  (tables, a row to a line)

import platform
import subprocess

import pytest
from conftest import needs, needs_cuda_packages

import atomicbench
from atomicbench.machine_code import host
from atomicbench.machine_code.facts import facts_of, may_take_a_lock, why_unknown
from atomicbench.machine_code.one_call import lock_orders
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.work import Shape

BOTH = ["acquire", "release"]
TAKE, GIVE, FENCE = "while (atomicCAS(g, 0, 1)) {}", "atomicExch(g, 0);", "__threadfence();"
PLAIN, ATOMIC = "int o = *p; *p = o + v;", "int o = atomicAdd(p, 0); atomicExch(p, o + v);"
TICKET = "int t = atomicAdd(g, 1); while (((volatile int*)g)[1] != t) {}"
BIT = "for (int w = *g & ~1, f; (f = atomicCAS(g, w, w | 1)) != w;) w = f & ~1;"
# Each adds `v` to `*p`, and has the old value in `o`. Then come its mechanism and its lock's orders.
ON_A_GPU = {
    "native": ("int o = atomicAdd(p, v);", "native", None),
    "loop": ("int o = *p; for (int f; (f = atomicCAS(p, o, o + v)) != o;) o = f;", "cas-loop", None),
    "slot_is_the_lock": ("int o; while ((o = atomicExch(p, -1)) == -1) {} atomicExch(p, o + v);", "lock", None),
    "around_plain": (f"{TAKE} {FENCE} {PLAIN} {FENCE} {GIVE}", "lock", BOTH),
    "around_atomics": (f"{TAKE} {FENCE} {ATOMIC} {FENCE} {GIVE}", "lock", BOTH),
    "around_atomics_no_acquire": (f"{TAKE} {ATOMIC} {FENCE} {GIVE}", "lock", ["release"]),
    "around_atomics_no_release": (f"{TAKE} {FENCE} {ATOMIC} {GIVE}", "lock", ["acquire"]),
    "around_atomics_no_fences": (f"{TAKE} {ATOMIC} {GIVE}", "lock", []),
    "fence_after_the_read": (f"{TAKE} int o = *(volatile int*)p; {FENCE} *p = o + v; {FENCE} {GIVE}", "lock", ["release"]),
    "ticket": (f"{TICKET} {FENCE} {PLAIN} {FENCE} atomicAdd(g + 1, 1);", "lock", BOTH),
    "bit_by_cas": (f"{BIT} {FENCE} {PLAIN} {FENCE} atomicAnd(g, ~1);", "lock", BOTH),
    "count_and_take_back": (f"while (atomicAdd(g, 1)) atomicSub(g, 1); {FENCE} {PLAIN} {FENCE} atomicSub(g, 1);", "lock", BOTH),
    "exchanges": ("int o = 0; while (v) v = atomicExch(p, (o = atomicExch(p, 0)) + v);", None, None),
}  # fmt: skip


def gpu_function(name, body):
    return f"__device__ int {name}(int* p, int v) {{ {body} return o; }}\n"


@pytest.fixture
def gpu_files(tmp_path):
    for name, (body, _, _) in ON_A_GPU.items():
        text = "__device__ int g[2];\n" + gpu_function("atomic_add", body)
        (tmp_path / f"{name}.cuh").write_text(text)
    return tmp_path


@needs_cuda_packages
def test_scan_and_inspect_agree(cpu, gpu_files):
    text = "__device__ int g[2];\n"
    for name, (body, _, _) in ON_A_GPU.items():
        text += gpu_function(f"{name}_add", body)
        text += f'extern "C" __global__ void {name}(int* p, int v) {{ {name}_add(p + threadIdx.x, v); }}\n'
    (gpu_files / "all.cu").write_text(text)
    scanned = {name: set() for name in ON_A_GPU}
    for case in atomicbench.scan(gpu_files / "all.cu", arch="sm_90", compiler="nvrtc").cases:
        scanned[case.params["kernel"]].add(case.results[0].extra["mechanism"])

    options = "--arch", "sm_90", "--types", "int32", "--ops", "add", "--format", "json"
    backends = ",".join(f"{name}.cuh" for name in ON_A_GPU)
    results = cpu("inspect", "--backends", backends, *options, cwd=gpu_files).results()
    for (name, (_, mechanism, orders)), result in zip(ON_A_GPU.items(), results, strict=True):
        assert (result["mechanism"], result.get("lock_orders")) == (mechanism, orders), name
        # A scan also lists the atomics that a lock guards.
        assert scanned[name] - {"native"} == {mechanism} - {"native"}, name
        assert scanned[name]
        assert mechanism != "lock" or result["hints"] == [], name


@needs_cuda_packages
def test_the_gate_stops_the_removal_of_a_locks_fences(cpu, gpu_files):
    names = [name for name in ON_A_GPU if name.startswith("around_atomics")]
    options = "--arch", "sm_90", "--types", "int32", "--ops", "add", "--fail-above", "10%"
    backends = ",".join(f"{name}.cuh" for name in names)
    done = cpu("inspect", "--backends", backends, *options, "--format", "json", cwd=gpu_files)
    assert [finding["reason"] for finding in done.json["gate"]["findings"]] == [
        "its lock lost its acquire fence",
        "its lock lost its release fence",
        "its lock lost its fences",
    ]


HEAD = """
#define LOAD(p, order) __atomic_load_n(p, __ATOMIC_##order)
#define STORE(p, v, order) __atomic_store_n(p, v, __ATOMIC_##order)
#define SWAP(p, v, order) __atomic_exchange_n(p, v, __ATOMIC_##order)
#define CAS(p, old, v, order) __atomic_compare_exchange_n(p, &old, v, 1, __ATOMIC_##order, 0)
extern "C" int pthread_mutex_lock(void*), pthread_mutex_unlock(void*);
int g[64], limit;
"""
SPIN, FREE = "while (SWAP(g, 1, ACQUIRE)) {}", "STORE(g, 0, RELEASE);"
IN_TABLE = "int* l = g + (unsigned long)p / 4 % 64;"
BY_ATOMICS = "int o = __atomic_fetch_add(p, 0, 0); SWAP(p, o + v, RELAXED);"
ON_A_CPU = {
    "loop": ("int o = LOAD(p, RELAXED); while (!CAS(p, o, o + v, RELAXED)) {}", "cas-loop"),
    "reloads": ("int o; do o = LOAD(p, RELAXED); while (!__sync_bool_compare_and_swap(p, o, o + v));", "cas-loop"),
    "pauses": ('int o = LOAD(p, RELAXED); while (!CAS(p, o, o + v, RELAXED)) for (int i = 0; i < limit; ++i) asm volatile("" ::: "memory");', "cas-loop"),
    "exchange_lock": (f"{SPIN} {PLAIN} {FREE}", "lock"),
    "tests_first": (f"while (SWAP(g, 1, ACQUIRE)) while (LOAD(g, RELAXED)) {{}} {PLAIN} {FREE}", "lock"),
    "table": (f"{IN_TABLE} while (SWAP(l, 1, ACQUIRE)) {{}} {PLAIN} STORE(l, 0, RELEASE);", "lock"),
    "slot_is_the_lock": ("int o; while ((o = SWAP(p, -1, ACQUIRE)) == -1) {} SWAP(p, o + v, RELEASE);", "lock"),
    "around_atomics": (f"for (int z = 0; !CAS(g, z, 1, ACQUIRE);) z = 0; {BY_ATOMICS} SWAP(g, 0, RELEASE);", "lock"),
    "names_its_owner": (f"for (int z = 0; !CAS(g, z, v | 1, ACQUIRE);) z = 0; {PLAIN} {FREE}", "lock"),
    "bit": (f"while (__atomic_fetch_or(g, 4, 2) & 4) {{}} {PLAIN} __atomic_fetch_and(g, ~4, 3);", "lock"),
    "ticket": (f"int t = __atomic_fetch_add(g, 1, 0); while (LOAD(g + 1, ACQUIRE) != t) {{}} {PLAIN} STORE(g + 1, t + 1, RELEASE);", "lock"),
    "mutex": (f"pthread_mutex_lock(g); {PLAIN} pthread_mutex_unlock(g);", "lock"),
    "waits_for_a_flag": ("while (LOAD(g, ACQUIRE)) {} int o = __atomic_fetch_add(p, v, 0);", None),
    "plain": (PLAIN, "not-atomic"),
}  # fmt: skip
X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="its flags are for x86-64")


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(command, marks=[needs(command.split()[0]), *[X86] * ("intel" in command)])
        for command in (
            "g++ -O2",
            "g++ -O0",
            "g++ -O2 -masm=intel",
            "clang++ -O2",
            "clang++ -O0",
            "clang++ -O2 -masm=intel",
            "aarch64-linux-gnu-g++ -O2 -march=armv8.1-a",
            "aarch64-linux-gnu-g++ -O2 -mno-outline-atomics",
            "aarch64-linux-gnu-g++ -O2 -moutline-atomics",
            "aarch64-linux-gnu-g++ -O0 -moutline-atomics",
        )
    ],
)
def test_the_same_rules_hold_on_a_cpu(command):
    text = HEAD
    for name, (body, _) in ON_A_CPU.items():
        text += f"""static int {name}_add(int* p, int v) {{ {body} return o; }}
        extern "C" void {name}(int* p, int v, long n) {{
          asm volatile(".p2align 6");
          do asm volatile("" :: "r"({name}_add(p + n, v))); while (--n);
        }}"""
    arguments = [*command.split(), "-fPIC", "-fno-unroll-loops", "-S", "-o-", "-xc++", "-"]
    done = subprocess.run(arguments, input=text, text=True, capture_output=True, check=True)
    listings = {name: host.read(done.stdout, name) for name in ON_A_CPU}
    shape = Shape(ELEMENTS["int32"], OPERATIONS["add"])
    found = {name: facts_of(listing, shape.op).mechanism for name, listing in listings.items()}
    assert found == {name: mechanism for name, (_, mechanism) in ON_A_CPU.items()}
    assert why_unknown(listings["waits_for_a_flag"]).startswith("it waits for another thread")
    lock_free = [name for name in ON_A_CPU if not may_take_a_lock(listings[name], shape)]
    assert lock_free == ["loop", "reloads", "pauses", "plain"]
    for name in ("exchange_lock", "tests_first", "table", "around_atomics", "bit"):
        assert lock_orders(listings[name]) == BOTH, name
