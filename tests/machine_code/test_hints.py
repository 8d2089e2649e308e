"""Each hint's fix works: with it applied the hint goes, and the check still passes."""

import platform
import re
import shlex
from dataclasses import replace

import pytest
from conftest import ONE, needs_cuda_packages, needs_mlir, needs_triton

from atomicbench import Sweep, load, render
from atomicbench.machine_code.hints.compiled import CUDA, HOST_CXX, MLIR, NUMBA, CompiledAtomic
from atomicbench.machine_code.hints.rules import RULES, hints_for
from atomicbench.results.hints import hints_of

LOOP = CompiledAtomic(
    language=CUDA,
    arch="sm_90",
    op="add",
    element="float32",
    memory="global",
    instruction="ATOMG.CAS",
    mechanism="cas-loop",
    scope="device",
    fences=None,
)
FENCED = {"mechanism": "native", "fences": "MEMBAR.SC.GPU + CCTL.IVALL"}


@pytest.mark.parametrize(
    ("changes", "rules"),
    [
        ({}, ["native-exists"]),
        ({"op": None, "element": None}, []),
        ({"op": "mul"}, []),
        ({"element": "int8"}, []),
        ({"memory": "shared", "scope": "block"}, []),
        ({"memory": "shared", "scope": "block", "op": "max"}, ["native-exists"]),
        ({"memory": "shared", "scope": "block", "element": "int64"}, []),
        ({"element": "uint32", "op": "inc-wrap"}, ["native-exists"]),
        ({"element": "uint64", "op": "inc-wrap"}, []),
        ({"element": "bfloat16x2"}, ["native-exists"]),
        ({"element": "bfloat16x2", "arch": "sm_80"}, []),
        ({"element": "bfloat16"}, ["pack-halves"]),
        ({"element": "float16", "op": "max"}, []),
        ({"language": MLIR, "op": "cas"}, ["native-exists"]),
        (FENCED, ["strong-order"]),
        (FENCED | {"mechanism": "lock"}, []),
        (FENCED | {"op": "load"}, []),
        (FENCED | {"waits": True}, []),
        (FENCED | {"fences": "BAR.SYNC"}, []),
        ({"mechanism": "native", "scope": "system"}, ["wide-scope"]),
        ({"mechanism": "native", "scope": "block"}, ["block-scope"]),
        ({"mechanism": "native", "scope": "block", "memory": None}, []),
        ({"language": HOST_CXX, "instruction": "lock cmpxchgl"}, []),
        ({"language": HOST_CXX, "instruction": "stlxr", "element": "int32"}, []),
    ],
    ids=str,
)
def test_when_each_rule_applies(changes, rules):
    assert [hint["rule"] for hint in hints_for(replace(LOOP, **changes))] == rules


@pytest.mark.parametrize("language", [CUDA, NUMBA])
@pytest.mark.parametrize("op", ["add", "min or max"])
def test_a_scans_hint_ends_with_a_sweep_that_is_valid(language, op):
    atomic = replace(LOOP, language=language, op=op, scope="system")
    for rule in RULES:
        case = replace(atomic, element="float16") if rule.name == "pack-halves" else atomic
        _, *words = shlex.split(re.search("`(.*?)`", rule.sweep(case))[1])
        options = {flag[2:]: value for flag, value in zip(words[::2], words[1::2], strict=True)}
        sweep = Sweep(**options)
        sides = (sweep.backends, sweep.order, sweep.scope, sweep.types)
        assert [len(side or ()) for side in sides].count(2) == 1


def applied(cli, folder, name, slow, fix, *options, device="model"):
    """Inspect a slow file, then check what `fix` makes of the code that its hints quote.

    Returns the rules that each operation had before.
    """
    (folder / name).write_text(slow)
    common = "--backends", name, *options, "--format", "json"
    inspected = cli("inspect", *common, "--device", device.replace("model", "cuda"), cwd=folder)
    before = [result for result in inspected.results() if result["status"] != "unsupported"]
    calls = {
        (r["type"], r["op"]): re.findall("`(.*?)`", " ".join(h["text"] for h in r["hints"]))
        for r in before
    }
    (folder / name).write_text(fix(calls))
    checked = cli("check", *common, "--device", device, cwd=folder)
    after = [result for result in checked.results() if result["status"] != "unsupported"]
    assert [(r["status"], r["hints"]) for r in after] == [("ok", [])] * len(before), after
    assert not any("known fault" in note for result in after for note in result["notes"])
    return {(r["type"], r["op"]): [hint["rule"] for hint in r["hints"]] for r in before}


CUDA_LOOPS = """
using u64 = unsigned long long;
template <class Next> __device__ u64 update(void* slot, Next next) {
  for (u64 seen = *(u64*)slot, found;; seen = found)
    if ((found = atomicCAS((u64*)slot, seen, next(seen))) == seen) return found;
}
__device__ long long atomic_sub(long long* slot, long long value) {
  return update(slot, [=](u64 old) { return old - value; });
}
__device__ double atomic_max(double* slot, double value) {
  return __longlong_as_double(update(
      slot, [=](u64 old) { return __double_as_longlong(fmax(__longlong_as_double(old), value)); }));
}
"""


@needs_cuda_packages
def test_native_calls_in_cuda(cpu, tmp_path):
    def fix(calls):
        signed, unsigned = calls["float64", "max"]
        return f"""
        __device__ long long atomic_sub(long long* slot, long long value) {{
          return {calls["int64", "sub"][0]};
        }}
        __device__ double atomic_max(double* slot, double value) {{
          const long long bits = __double_as_longlong(value);
          if (bits >= 0) return __longlong_as_double({signed}((long long*)slot, bits));
          return __longlong_as_double({unsigned}((unsigned long long*)slot, bits));
        }}"""

    options = "--types", "long long,float64", "--ops", "sub,max"
    rules = applied(cpu, tmp_path, "a.cuh", CUDA_LOOPS, fix, *options)
    assert list(rules.values()) == [["native-exists"]] * 2


@needs_cuda_packages
def test_orders_and_scopes_in_cuda(cpu, tmp_path):
    text = """#include <cuda/atomic>
    __device__ int atomic_add(int* slot, int value) {{
      return cuda::atomic_ref<int{}>(*slot).fetch_add(value{});
    }}
    __device__ int atomic_or(int* slot, int value) {{
      return cuda::atomic_ref<int, {}>(*slot).fetch_or(value, cuda::memory_order_relaxed);
    }}"""

    def fix(calls):
        order, _, scope, _ = calls["int32", "add"]
        return text.format(f", {scope}", f", {order}", calls["int32", "or"][0])

    slow = text.format("", "", "cuda::thread_scope_block")
    rules = applied(cpu, tmp_path, "a.cuh", slow, fix, "--types", "int32", "--ops", "add,or")
    assert list(rules.values()) == [["strong-order", "wide-scope"], ["block-scope"]]


@needs_cuda_packages
def test_pairs_of_halves(cpu, tmp_path):
    text = "__device__ {0} atomic_add({0}* slot, {0} value) {{ return {1}(slot, value); }}"

    def fix(calls):
        call, pair = calls["float16", "add"]
        return text.format(pair, call)

    slow = text.format("__half", "atomicAdd")
    rules = applied(
        cpu, tmp_path, "a.cuh", slow, fix, "--types", "float16,float16x2", "--ops", "add"
    )
    assert rules == {("float16", "add"): ["pack-halves"]}


NUMBA_FILE = """
import numpy as np
from numba import cuda

def atomic_sub(array, index, value):
    return {}

def atomic_max(array, index, value):
    {}
"""
NUMBA_ON_BITS = """bits = np.float32(value).view(np.int32)
    if bits >= 0:
        return np.int32({}(array.view(np.int32), index, bits)).view(np.float32)
    return np.uint32({}(array.view(np.uint32), index, np.uint32(bits))).view(np.float32)"""
NUMBA_MAX = "return cuda.atomic.max(array, index, value)"


@needs_cuda_packages
def test_numba(cpu, tmp_path):
    def fix(calls):
        assert calls["float32", "sub"] == ["cuda.atomic.add(array, index, -value)"]
        on_bits = NUMBA_ON_BITS.format(*calls["float32", "max"])
        return NUMBA_FILE.format(calls["float32", "sub"][0], on_bits)

    slow = NUMBA_FILE.format("cuda.atomic.sub(array, index, value)", NUMBA_MAX)
    rules = applied(cpu, tmp_path, "a.py", slow, fix, "--types", "float32", "--ops", "sub,max")
    assert list(rules.values()) == [["native-exists"]] * 2


@needs_cuda_packages
def test_a_fence_in_numba(cpu, tmp_path):
    text = """from numba import cuda
def atomic_add(array, index, value):
    {}
    return cuda.atomic.add(array, index, value)
"""

    def fix(calls):
        _, fence = calls["int32", "add"]
        return slow.replace(fence, "")

    slow = text.format("cuda.threadfence()")
    assert applied(cpu, tmp_path, "a.py", slow, fix, *ONE) == {("int32", "add"): ["strong-order"]}


@needs_cuda_packages
def test_a_half_in_numba_becomes_a_float32(cpu, tmp_path):
    """Numba has no add for a half, so the file has its own in PTX."""
    (tmp_path / "a.py").write_text("""
from llvmlite import ir
from numba import types
from numba.cuda.extending import intrinsic

@intrinsic
def atomic_add(typing, array, index, value):
    def generate(context, builder, signature, arguments):
        slots, at, operand = arguments
        slot = builder.gep(context.make_array(array)(context, builder, slots).data, [at])
        kind = ir.FunctionType(operand.type, [slot.type, operand.type])
        name, registers = ("noftz.f16", "=h,l,h") if value == types.float16 else ("f32", "=f,l,f")
        text = f"atom.add.{name} $0, [$1], $2;"
        return builder.asm(kind, text, registers, [slot, operand], True)

    return value(array, types.uint64, value), generate
""")
    options = "--backends", "a.py", "--types", "float16,float32", "--ops", "add", "--format", "json"
    half, single = cpu("check", "--device", "model", *options, cwd=tmp_path).results()
    (hint,) = half["hints"]
    assert (hint["rule"], hint["text"][-20:]) == ("pack-halves", " the sum in float32.")
    assert (single["status"], single["hints"]) == ("ok", [])


@needs_cuda_packages
@needs_mlir
def test_numba_cuda_mlirs_loops_are_native_in_numba_cuda(cpu, tmp_path):
    slow = """from numba_cuda_mlir import cuda
def atomic_cas(array, index, expected, value):
    return cuda.atomic.cas(array, index, expected, value)
def atomic_inc_wrap(array, index, value):
    return cuda.atomic.inc(array, index, value)
"""

    def fix(calls):
        return slow.replace("numba_cuda_mlir", "numba")

    rules = applied(cpu, tmp_path, "a.py", slow, fix, "--types", "uint32", "--ops", "cas,inc-wrap")
    assert list(rules.values()) == [["native-exists"]] * 2


@needs_cuda_packages
def test_numbas_system_scope_on_new_gpus(cpu):
    """With a scope, `numba-native` is the inline PTX that the hint asks for."""
    options = "--arch", "sm_120", "--types", "int32", "--ops", "add", "--format", "json"
    (slow,) = cpu("inspect", "--backends", "numba", *options).results()
    (hint,) = slow["hints"]
    assert (hint["rule"], "inline PTX" in hint["text"]) == ("wide-scope", True)
    (fixed,) = cpu("check", "--backends", "numba-native", "--scope", "device", *options).results()
    assert (fixed["status"], fixed["hints"]) == ("ok", [])


@needs_cuda_packages
def test_a_file_that_calls_numbas_float_max_is_told_of_its_fault(cpu, tmp_path):
    (tmp_path / "a.py").write_text(NUMBA_FILE.format("0", NUMBA_MAX))
    options = "--device", "model", "--types", "float32", "--ops", "max", "--format", "json"
    (result,) = cpu("check", "--backends", "a.py", *options, cwd=tmp_path).results()
    assert result["status"] == "ok"
    assert "first value that it loaded, a known fault of Numba's" in " ".join(result["notes"])


TRITON_ADD = """import triton
import triton.language as tl

@triton.jit
def atomic_add(slot, value):
    return tl.atomic_add(slot, value, {})
"""


@needs_cuda_packages
@needs_triton
def test_triton(cpu, tmp_path):
    def fix(calls):
        assert calls["int32", "add"] == ['sem="relaxed"', 'scope="gpu"']
        return TRITON_ADD.format(", ".join(calls["int32", "add"]))

    slow = TRITON_ADD.format('scope="sys"')
    rules = applied(cpu, tmp_path, "a.py", slow, fix, "--types", "int32", "--ops", "add")
    assert rules == {("int32", "add"): ["strong-order", "wide-scope"]}


@needs_cuda_packages
@needs_triton
def test_block_scope_in_triton(cpu, tmp_path):
    text = TRITON_ADD.format('sem="relaxed", {}')

    def fix(calls):
        return text.format(*calls["int32", "add"])

    rules = applied(cpu, tmp_path, "a.py", text.format('scope="cta"'), fix, *ONE)
    assert rules == {("int32", "add"): ["block-scope"]}


@needs_cuda_packages
@needs_triton
def test_loops_in_triton(cpu, tmp_path):
    imports = "import triton\nimport triton.language as tl\n"
    function = "@triton.jit\ndef atomic_{}(slot, value):\n    return {}\n"
    loop = """@triton.jit
def update(slot, value, IS_SUB: tl.constexpr):
    word = slot.to(tl.pointer_type(tl.int32))
    seen = tl.load(word, volatile=True)
    pending = tl.full(seen.shape, 1, tl.int32)
    while tl.max(pending) != 0:
        old = seen.to(tl.float32, bitcast=True)
        new = old - value if IS_SUB else tl.maximum(old, value)
        wanted = tl.where(pending != 0, new.to(tl.int32, bitcast=True), seen)
        found = tl.atomic_cas(word, seen, wanted, sem="relaxed")
        pending = tl.where(found == seen, 0, pending)
        seen = tl.where(pending != 0, found, seen)
    return seen.to(tl.float32, bitcast=True)
"""
    slow = imports + loop + function.format("sub", "update(slot, value, True)")
    slow += function.format("max", "update(slot, value, False)")

    def fix(calls):
        maximum = f'{calls["float32", "max"][1]}(slot, value, sem="relaxed")'
        sub = calls["float32", "sub"][0]
        return imports + function.format("sub", sub) + function.format("max", maximum)

    rules = applied(cpu, tmp_path, "a.py", slow, fix, "--types", "float32", "--ops", "sub,max")
    assert list(rules.values()) == [["native-exists"]] * 2


on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="others may have no CAS")
HOST_NUMBA_FILE = """
from numba.extending import intrinsic
from atomicbench.devices.cpu.backends.numba_llvm import _cas_loop

@intrinsic
def atomic_add(typing, array, index, value):
    def generate(context, builder, signature, arguments):
        slots, at, value = arguments
        slot = builder.gep(context.make_array(array)(context, builder, slots).data, [at])
        old = {}
        {}
        return old

    return array.dtype(array, index, array.dtype), generate
"""


@on_x86
def test_numba_on_the_cpu(cpu, tmp_path):
    loop = '_cas_loop(builder, slot, lambda old: builder.add(old, value), "monotonic")'
    slow = HOST_NUMBA_FILE.format(loop, 'builder.fence("seq_cst")')

    def fix(calls):
        call, ordering = calls["int32", "add"]
        assert ordering in call
        return HOST_NUMBA_FILE.format(call, "")

    rules = applied(cpu, tmp_path, "a.py", slow, fix, *ONE, device="cpu")
    assert rules == {("int32", "add"): ["native-exists", "strong-order"]}


@on_x86
def test_the_cpu(cpu, tmp_path):
    slow = """int atomic_add(int* slot, int value) {
      int seen = __atomic_load_n(slot, __ATOMIC_RELAXED);
      while (!__atomic_compare_exchange_n(slot, &seen, unsigned(seen) + value, 1, 0, 0)) {}
      __atomic_thread_fence(__ATOMIC_SEQ_CST);
      return seen;
    }"""

    def fix(calls):
        return f"int atomic_add(int* slot, int value) {{ return {calls['int32', 'add'][0]}; }}"

    rules = applied(cpu, tmp_path, "a.hpp", slow, fix, *ONE, device="cpu")
    assert rules == {("int32", "add"): ["native-exists", "strong-order"]}


def test_a_sweeps_report_gives_each_hint_once(scripted, tmp_path):
    loops = {"cxx": "2: lock cmpxchgl %ecx, (%rdi); jne 2b"}
    options = "--types", "int32,int64", "--ops", "add", "--output", tmp_path / "a.json"
    text = scripted(loops=loops)(*options).out
    assert text.count("__atomic_fetch_add") == 1
    assert "- **native-exists**, in cxx (add on int32, int64). One instruction" in text
    run = load(tmp_path / "a.json")
    assert [len(hints_of(result)) for result in run.results()] == [0, 1, 0, 1]
    assert render(run) == text
