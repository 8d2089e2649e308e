"""`check --device model`, on right CUDA files and on those files with one fault put in."""

import json
from unittest.mock import Mock

import library
import pytest
from conftest import ONE, ROOT, needs, needs_cuda_packages, needs_mlir, needs_triton

import atomicbench
from atomicbench.commands.check import work
from atomicbench.commands.check.options import Check
from atomicbench.model import search
from benchmarks.model_mutants import options_of

pytestmark = needs_cuda_packages
RIGHT = ROOT / "benchmarks/cuda"


def flags_of(name):
    """A lock's loop takes long in a large block."""
    options = options_of(RIGHT / f"{name}.cuh") | ({"block-size": 64} if "lock" in name else {})
    return [f"--{flag}={value}" for flag, value in options.items()]


@pytest.fixture
def check(cpu):
    """On the model, for one architecture."""
    return lambda *options, **more: cpu("check", "--arch", "sm_90", *options, **more)


def edited(folder, name, old, new, nth=0):
    """A copy of a right file, with one occurrence of a text replaced."""
    pieces = (RIGHT / f"{name}.cuh").read_text().split(old)
    assert len(pieces) > nth + 1
    path = folder / f"{name}.cuh"
    path.write_text(old.join(pieces[: nth + 1]) + new + old.join(pieces[nth + 1 :]))
    return path


@pytest.mark.parametrize("name", sorted(path.stem for path in RIGHT.glob("*.cuh")))
def test_a_right_file_is_ok_with_no_note(check, name):
    done = check("--backends", RIGHT / f"{name}.cuh", *flags_of(name), "--format", "json")
    notes = [note for r in done.results() for note in r["notes"] if "mechanism" not in note]
    assert ({r["status"] for r in done.results()}, notes, done.status) == ({"ok"}, [], 0)


FENCE = "__threadfence();"
# fmt: off
FAULTS = {
    "no acquire": ("spin_lock", FENCE, "", 0, "add", "took the lock, and still read the old value of slot 0: no fence orders that load"),
    "no release": ("spin_lock", FENCE, "", 1, "add", "no fence of thread 0 releases its write"),
    "block fence": ("spin_lock", FENCE, "__threadfence_block();", 0, "add", "a fence of block scope"),
    "a lock that gives up": ("spin_lock", "!= 0; ++", "!= 0 && tries < 1000; ++", 0, "add", "gave up after 1001 failed tries on locks[0]"),
    "plain unlock": ("ticket_lock", "st.release.gpu", "fence.sc.gpu; st", 0, "add", "not atomic"),
    "an unlock that is never seen": ("simple_lock", "atomicExch(&lock, 0)", "lock = 0", 0, "mul", "plain store, which it need never see"),
    "an unlock of block scope": ("simple_lock", "atomicExch", "atomicExch_block", 0, "mul", "write of block scope"),
    "only a second call hangs": ("ticket_lock", "ticket + 1", "ticket + 2", 0, "add", "it may never return"),
    "plain wait": ("spin_lock", "if (tries > 50)", "while (*lock)", 0, "add", "waits on locks[0] with a plain load"),
    "third ticket": ("ticket_lock", "turn != ticket", "(turn ^ ticket) & 1", 0, "add", "took the lock, and still read the old value of served"),
    "two waiters": ("ticket_lock", "unsigned turn;", "if (ticket - atomicAdd(&served, 0u) == 2 && blockIdx.x == 2) *slot = 0; unsigned turn;", 0, "add", "with 3 threads"),
    "block scope": ("cas_loop", "atomicCAS", "atomicCAS_block", 0, "add", "has block scope"),
    "a loop that gives up": ("cas_loop", "seen = found;", "seen = found; if (tries == 40) break;", 0, "add", "gave up after 41 failed tries"),
    "a NaN never equals": ("cas_loop", "found == seen", "as<T>(found) == as<T>(seen)", 0, "add", "it may never return: with one call on a slot that holds NaN"),
    "a fast path": ("cas_loop", "  for (", "  if (seen == 0) { *(volatile T*)slot = next(T(0)); return 0; }\n  for (", 0, "add", "on a slot with 0.0"),
    "a second read": ("cas_loop", "next(as<T>(seen))", "next(*(volatile T*)slot)", 0, "add", "a value that changes and comes back"),
    "too wide": ("warp", "  unsigned lower = 0", "  (void)*(volatile long long*)((size_t)slot & ~7ull);\n  unsigned lower = 0", 0, "add", "reaches outside its array"),
    "a full mask": ("warp", "__activemask()", "~0u", 0, "add", "waits for lanes that make no call"),
    "one slot assumed": ("warp", "__match_any_sync(active, (unsigned long long)slot)", "active", 0, "add", "of a warp on different slots"),
    "a full warp assumed": ("warp", "31 - __clz(peers)", "__popc(peers) - 1", 0, "add", "two lanes of a warp"),
    "stale neighbour": ("word_cas", "(seen & ~", "(first & ~", 0, "add", "also changed slot"),
    "no retry for a neighbour": ("word_cas", "found == seen", "true", 0, "cas", "not atomic"),
    "misaligned": ("word_cas", "slot & 3", "slot & 1", 0, "add", "is misaligned"),
    "no acquire in a load": ("fences", FENCE, "", 1, "load", "not ordered"),
    "no release in a store": ("fences", FENCE, "", 2, "store", "not ordered"),
    "store buffering": ("fences", FENCE, "", 0, "load,store", "write one slot and then read the other"),
    "no fence on a retry": ("fences", "const long long old = atomicOr(slot, value);", "const long long seen = *(volatile long long*)slot, found = atomicCAS((unsigned long long*)slot, seen, seen | value);\n if (found != seen) return atomicOr(slot, value);\n const long long old = found;", 0, "or", "not ordered"),
    "a plain load": ("fences", "volatile ", "", 0, "load", "atomic_load is a plain access"),
    "a torn store": ("fences", "*(volatile long long*)slot = value;", "for (int i = 0; i < 2; ++i) ((volatile int*)slot)[i] = value >> 32 * i;", 0, "store", "not atomic"),
    "a failed assert": ("ordinary", "slot != nullptr", "value != 2", 0, "add", "an assertion failed"),
}
# fmt: on


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_wrong_for_its_reason(check, tmp_path, fault):
    name, old, new, nth, ops, reason = FAULTS[fault]
    options = options_of(RIGHT / f"{name}.cuh") | {"ops": ops}
    options = {
        flag: value if flag == "ops" else value.split(",")[0] for flag, value in options.items()
    }
    flags = [f"--{flag}={value}" for flag, value in options.items()]
    done = check("--backends", edited(tmp_path, name, old, new, nth), *flags, "--format", "json")
    first = done.results()[0]
    assert (first["status"], done.status) == ("wrong", 1)
    assert reason in " ".join(first["notes"])
    assert f"{name}.cuh" in {step.get("file") for step in first["schedule"]}


@pytest.mark.parametrize("compiler", ["nvrtc", pytest.param("nvcc", marks=needs("nvcc"))])
def test_two_operations_share_a_static_lock_unless_each_has_its_own(check, tmp_path, compiler):
    (tmp_path / "hidden.cuh").write_text(
        (RIGHT / "spin_lock.cuh")
        .read_text()
        .replace(
            "static __device__ unsigned locks[2];", "namespace { __device__ unsigned locks[2]; }"
        )
        .replace("    if (tries > 50) __nanosleep(100);", "{}")
    )
    two_locks = edited(tmp_path, "spin_lock", "locks + 0", "locks + 1")
    options = "--backends", f"{tmp_path / 'hidden.cuh'},{two_locks}", "--compiler", compiler
    done = check(*options, *flags_of("spin_lock"), "--format", "json")
    assert [r["status"] for r in done.results()] == ["ok", "wrong"] * 2
    assert "took the lock locks[0], but thread 1 took locks[1]" in done.results()[1]["notes"][1]


def test_the_report_tells_the_schedule_and_the_limits_and_is_saved_whole(cpu, tmp_path):
    edited(tmp_path, "spin_lock", FENCE, "", 0)
    options = "--backends", "spin_lock.cuh", *ONE, "--arch", "sm_80", "--output", "run.json"
    done = cpu("check", *options, cwd=tmp_path)
    lines = [" ".join(line.split()) for line in done.out.splitlines()]
    assert lines[0] == "### Atomics checked on the model of a GPU: sm_80"
    stale = "thread 1 reads 5 from slot 0, missing thread 0's write ld.global.u32 spin_lock.cuh:9"
    assert stale in lines
    assert "no proof" in done.out and "nothing was timed" in done.out
    assert cpu("report", "run.json", cwd=tmp_path).out == done.out
    (result,) = atomicbench.load(tmp_path / "run.json").results()
    assert (result.value, result.samples, len(result.extra["schedule"])) == (None, [], 10)


DOUBTFUL = """// atomicbench: takes order
__device__ int atomic_min(int* slot, int value) {
  const int seen = *(volatile int*)slot;
  if (seen <= value) return seen;
  if (ATOMICBENCH_ORDER) __threadfence();
  const int old = atomicMin(slot, value);
  __threadfence();
  return old;
}
"""


def test_an_early_exit_may_skip_the_release_but_not_the_acquire(check, tmp_path):
    (tmp_path / "min.cuh").write_text(DOUBTFUL)
    options = "--types", "int32", "--ops", "min", "--order", "release,acquire", "--format", "json"
    release, acquire = check("--backends", tmp_path / "min.cuh", *options).results()
    assert (release["status"], acquire["status"]) == ("ok", "wrong")
    assert release["notes"] == ["a call that leaves the slot as it was does not release"]


def test_what_returns_nothing_is_judged_by_its_slots(check, tmp_path):
    for name, body in [("right", "atomicMax(p, v);"), ("racy", "if (*p < v) atomicExch(p, v);")]:
        (tmp_path / f"{name}.cuh").write_text(
            f"__device__ void atomic_max(int* p, int v) {{ {body} }}"
        )
    options = "--backends", "right.cuh,racy.cuh", "--types", "int32", "--ops", "max"
    right, racy = check(*options, "--format", "json", cwd=tmp_path).results()
    assert (right["status"], racy["status"]) == ("ok", "wrong")
    assert right["notes"] == [
        "only the values that it leaves were judged, since it returns nothing"
    ]


def test_block_scope_is_right_where_it_was_asked_for(check):
    options = "--backends", "cupy", *ONE, "--scope", "block", "--order", "acq_rel"
    done = check(*options, "--memory", "global,shared", "--format", "json")
    assert [r["status"] for r in done.results()] == ["ok", "ok"]


UNMODELLED = 'if (v == 12345) asm volatile("pmevent 1;"); return atomicAdd(p, v);'


@needs("git")
def test_the_gate_passes_fails_and_does_not_judge_what_is_unknown(cpu, tmp_path):
    library.write(tmp_path, "return atomicAdd(p, v);", "__device__")
    (tmp_path / "adapter.cuh").write_text(
        library.ADAPTER.replace("T atomic_", "__device__ T atomic_")
    )
    library.commit(tmp_path)
    options = "--backends", "adapter.cuh", "--include", "include", *ONE, "--against", "main"
    options += "--arch", "sm_90"
    for body, status, said in [
        ("return atomicSub(p, -v);", 0, "**Passed.**"),
        ("return atomicAdd_block(p, v);", 1, "it is wrong"),
        (UNMODELLED, 1, "could not be judged"),
    ]:
        library.write(tmp_path, body, "__device__")
        done = cpu("check", "--device", "model", *options, cwd=tmp_path)
        assert (done.status, said in done.out.splitlines()[0]) == (status, True), done.out
    assert "the model does not know the instruction in" in done.out


def test_unknown_exits_1(check, tmp_path):
    (tmp_path / "event.cuh").write_text(
        f"__device__ int atomic_add(int* p, int v) {{ {UNMODELLED} }}"
    )
    done = check("--backends", tmp_path / "event.cuh", *ONE)
    assert (done.status, "**1 result is unknown.**" in done.out) == (1, True)


def test_an_endless_wait_that_counts_its_turns_is_unknown(check, tmp_path):
    """It might do something else at a later turn, so it cannot be called wrong."""
    path = edited(tmp_path, "spin_lock", "atomicExch(lock, 0u)", "*lock = 0")
    (result,) = check("--backends", path, *ONE, "--format", "json").results()
    assert (result["status"], "counts its turns" in result["notes"][0]) == ("unknown", True)


def test_a_search_that_hits_its_limit_is_unknown(monkeypatch):
    job = work.resolve(Check(device="model", backends="cupy", types="float32", ops="max"))
    monkeypatch.setattr(search, "MAX_WORLDS", 30)
    ((case,),) = work.measure(job, [0], {}, Mock()).values()
    (result,) = case.results
    assert result.status == "unknown"
    assert "limit of 30 states, with 3 threads" in result.notes[0]


LOCKED = """static __device__ unsigned lock;
__device__ int atomic_add(int* slot, int value) {{
  while (atomicExch(&lock, 1u)) {{}}
  {}
  atomicExch(&lock, 0u);
  return old;
}}"""
BY_ATOMICS = "const int old = atomicOr(slot, 0); atomicExch(slot, old + value);"
BY_A_TABLE = """{} volatile int table[{}];
__device__ int atomic_add(int* slot, int value) {{
  volatile int& own = table[{}];
  own = value;
  return atomicAdd(slot, own);
}}"""
BY_A_POINTER = """struct Locks {{ unsigned count; unsigned* words; }};
__constant__ Locks locks;
__device__ int atomic_add(int* slot, int value) {{
  {}
  return atomicAdd(slot, value);
}}"""
# fmt: off
KINDS = {
    "fenced_atomics": (LOCKED.format(FENCE + BY_ATOMICS + FENCE), "ok", ""),
    "no_release": (LOCKED.format(FENCE + BY_ATOMICS), "wrong", "on lock took effect before its earlier atom.global.exch"),
    "no_acquire": (LOCKED.format(BY_ATOMICS + FENCE), "wrong", "write had landed: no fence orders that atomic"),
    "block_fences": (LOCKED.format(BY_ATOMICS.join(["__threadfence_block();"] * 2)), "wrong", "a fence of block scope"),
    "read_only": (LOCKED.format(f"{FENCE} int old = __ldg(slot); *slot = old + value; {FENCE}"), "wrong", "through the read-only cache"),
    "read_only_guess": ("__device__ int atomic_add(int* p, int v) { for (int a = __ldg(p), b;; a = b) if ((b = atomicCAS(p, a, a + v)) == a) return a; }", "ok", ""),
    "whole_block": (BY_A_TABLE.format("__shared__", 256, "threadIdx.x"), "ok", ""),
    "small_block": (BY_A_TABLE.format("__shared__", 255, "threadIdx.x"), "wrong", "the last thread of 1,056 blocks of 256"),
    "masked_thread": (BY_A_TABLE.format("__shared__", 128, "threadIdx.x % 128"), "wrong", "threads 0 and 128 of one block"),
    "small_grid": (BY_A_TABLE.format("__device__", 1 << 16, "blockIdx.x * 256 + threadIdx.x"), "wrong", "reaches outside its array"),
    "masked_block": (BY_A_TABLE.format("__device__", 1 << 12, "blockIdx.x % 16 * 256 + threadIdx.x"), "wrong", "blocks 0 and 1,024"),
    "unset_pointer": (BY_A_POINTER.format("atomicAdd(locks.words + (size_t)slot % 999, 1u);"), "unknown", "the pointer locks[1] points to"),
    "checked_pointer": (BY_A_POINTER.format("if (!locks.words) __trap(); atomicAdd(locks.words, 1u);"), "unknown", "no host has set it"),
    "optional_pointer": (BY_A_POINTER.format("if (locks.words) *locks.words = 1; if (value == 2) __trap();"), "wrong", "trap"),
}
# fmt: on


def test_each_kind_of_lock_table_and_pointer_gets_its_status_for_its_reason(check, tmp_path):
    for name, (text, _, _) in KINDS.items():
        (tmp_path / f"{name}.cuh").write_text(text)
    files = ",".join(f"{name}.cuh" for name in KINDS)
    results = check("--backends", files, *ONE, "--format", "json", cwd=tmp_path).results()
    for (name, (_, status, reason)), result in zip(KINDS.items(), results, strict=True):
        notes = " ".join(result["notes"])
        assert (result["status"], reason in notes) == (status, True), (name, notes)


def test_the_block_size_is_the_one_that_was_asked_for(check, tmp_path):
    (tmp_path / "a.cuh").write_text(BY_A_TABLE.format("__shared__", 48, "threadIdx.x"))
    options = "--backends", tmp_path / "a.cuh", *ONE, "--memory", "global,shared"
    assert check(*options, "--block-size", "48").status == 0
    assert check(*options, "--block-size", "16,49").status == 1
    assert "at most 1024" in check(*options, "--block-size", "2048").refusal()


def test_a_read_that_leaves_its_lock_is_wrong(check, tmp_path):
    (
        tmp_path / "a.cuh"
    ).write_text("""static __device__ unsigned drawn; static __device__ volatile unsigned served;
    __device__ void enter() { const unsigned own = atomicAdd(&drawn, 1u); while (served != own) {} __threadfence(); }
    __device__ long long atomic_load(long long* slot) {
      enter(); const unsigned low = ((volatile unsigned*)slot)[0], high = ((volatile unsigned*)slot)[1];
      served = served + 1;
      return (long long)high << 32 | low;
    }
    __device__ void atomic_store(long long* slot, long long value) {
      enter(); *slot = value; __threadfence(); served = served + 1;
    }""")
    options = "--backends", tmp_path / "a.cuh", "--types", "int64", "--ops", "load,store"
    load, _ = check(*options, "--block-size", "32", "--format", "json").results()
    assert load["status"] == "wrong"
    assert "on served took effect before its earlier ld.volatile" in load["notes"][1]


def test_each_architecture_that_the_code_tells_apart_is_checked(cpu, tmp_path):
    (tmp_path / "detail.h").write_text("""__device__ int add(int* slot, int value) {
    #if __CUDA_ARCH__ < 800
      return newer_than_this_card(slot);
    #elif __CUDA_ARCH__ >= 1000
      return *slot += value;
    #endif
      return atomicAdd(slot, value);
    }""")
    (tmp_path / "a.cuh").write_text(
        '#include "detail.h"\n__device__ int atomic_add(int* p, int v) { return add(p, v); }'
    )
    done = cpu("check", "--device=model", "--backends=a.cuh", *ONE, "--format=json", cwd=tmp_path)
    found = {result["arch"]: result["status"] for result in done.results()}
    assert found == {"sm_90": "ok", "sm_75": "unsupported", "sm_100": "wrong"}


def test_only_cupy_flushes_subnormals_and_a_packed_max_compares_halves(check, tmp_path):
    (tmp_path / "a.cuh").write_text("""__device__ float atomic_max(float* slot, float value) {
      const bool is_negative = value < 0 || __float_as_uint(value) == 1u << 31;
      if (is_negative) return __uint_as_float(atomicMin((unsigned*)slot, __float_as_uint(value)));
      return __int_as_float(atomicMax((int*)slot, __float_as_int(value)));
    }
    __device__ short atomic_max(short* slot, short value) {
      unsigned* const word = (unsigned*)((size_t)slot & ~3ull);
      const unsigned shift = 8 * ((size_t)slot & 2), both = (unsigned short)value << shift | 0x80000000u >> shift;
      for (unsigned seen = *word, found;; seen = found)
        if ((found = atomicCAS(word, seen, __vmaxs2(seen, both))) == seen) return seen >> shift;
    }""")
    options = "--backends", "a.cuh,cupy", "--types", "float32,int16", "--ops", "max"
    assert check(*options, "--output", "run.json", cwd=tmp_path).status == 0
    backends = json.loads((tmp_path / "run.json").read_text())["context"]["backends"]
    assert ["-ftz=true" in backends[name]["compiler"] for name in backends] == [False, True]


def test_the_model_is_taken_only_where_it_was_asked_for_or_needed(cpu):
    from atomicbench.devices.cuda.installation import find_driver

    def device(*options):
        return cpu("check", *ONE, *options, "--dry-run").out.split(",")[0].split()[-1]

    has_gpu = bool(find_driver().gpus)
    assert device("--arch", "sm_80") == "model"
    assert device("--backends", RIGHT / "warp.cuh") == ("cuda" if has_gpu else "model")
    assert device() == ("cuda" if has_gpu else "cpu")
    assert "times nothing" in cpu("--device", "model").refusal()
    assert "--arch is for the model" in cpu("check", "--device", "cpu", "--arch", "sm_90").refusal()
    if not has_gpu:
        assert "no NVIDIA GPU" in cpu("check", "--device", "cuda").refusal()


def statuses(done):
    return {(r["type"], r["op"]): r["status"] for r in done.results()}


def test_numbas_float_max_repeats_itself_after_another_operation(check):
    """Its loop has no way out after a swap that succeeds, only after a comparison that fails."""
    options = "--backends", "numba", "--types", "float32", "--ops", "sub,max", "--format", "json"
    done = check(*options)
    assert statuses(done) == {("float32", "sub"): "ok", ("float32", "max"): "wrong"}
    assert "went on after its swap had succeeded" in done.results()[1]["notes"][1]


@needs_triton
def test_triton(cpu):
    options = "--backends", "triton", "--types", "float32", "--ops", "max", "--arch", "sm_120"
    assert statuses(cpu("check", *options, "--format", "json")) == {("float32", "max"): "ok"}


@needs_mlir
def test_numba_mlir(check):
    options = "--backends", "numba-mlir", "--types", "uint32", "--ops", "add,max"
    found = statuses(check(*options, "--format", "json"))
    assert found == {("uint32", "add"): "ok", ("uint32", "max"): "wrong"}


def test_cupys_own_float64_max_rounds_to_float32(check):
    from importlib.util import find_spec
    from pathlib import Path

    include = Path(find_spec("cupy").origin).parent / "_core/include"
    options = "--backends", ROOT / "benchmarks/adapters/cupy_atomics.cuh", "--include", include
    done = check(*options, "--types", "float32,double", "--ops", "max", "--format", "json")
    assert statuses(done) == {("float32", "max"): "ok", ("float64", "max"): "wrong"}
