"""A hint keeps the code's results: applied to sound code, its fix compiles and is still `ok`."""

import platform
import re

import numpy as np
import pytest
from conftest import ONE, needs_cuda_packages, needs_mlir, needs_triton

from atomicbench.machine_code.hints.fixes import LEAST_SAFE_ADDEND


def applied(cli, folder, name, slow, fix, *options, device="model", is_sound=True):
    """Check a slow file, and then what `fix` makes of the code that its hints quote or give.

    Returns the rules that each operation had before. A slow file that is not sound is only read.
    """

    def passed(text, command="check"):
        (folder / name).write_text(text)
        arguments = "--backends", name, *options, "--format", "json"
        arguments += "--device", device if command == "check" else "cuda"
        arguments += ("--arch", "sm_90") if device == "model" else ()
        results = cli(command, *arguments, cwd=folder).results()
        results = [result for result in results if result["status"] != "unsupported"]
        assert {result["status"] for result in results} == {"ok"}, results
        return results

    before = passed(slow, "check" if is_sound else "inspect")
    calls = {
        (r["type"], r["op"]): [
            *re.findall("`(.*?)`", " ".join(hint["text"] for hint in r["hints"])),
            *(hint["code"] for hint in r["hints"] if "code" in hint),
        ]
        for r in before
    }
    after = passed(fix(calls))
    for old, new in zip(before, after, strict=True):
        assert (new["hints"], new["mechanism"]) == ([], "native"), new
        assert not any("known fault" in note for note in new["notes"])
        if old["op"] in ("min", "max"):  # what it does with a NaN, the zeros and subnormals
            assert new.get("special_values") == old.get("special_values"), new
    return {(r["type"], r["op"]): [hint["rule"] for hint in r["hints"]] for r in before}


CUDA_LOOP = """
using u64 = unsigned long long;
template <class To, class From> __device__ To bits(From from) {
  union { From from; To to; } both = {from};
  return both.to;
}
template <class Word, class T, class Next> __device__ T update(T* slot, Next next) {
  for (Word seen = *(volatile Word*)slot, found;; seen = found)
    if ((found = CAS((Word*)slot, seen, bits<Word>(T(next(bits<T>(seen)))))) == seen)
      return bits<T>(found);
}
"""


def cuda_file(functions, head=""):
    """`functions` has the expression that each C type and operation returns."""
    return head + "\n".join(
        f"__device__ {c_type} atomic_{op}({c_type}* slot, {c_type} value) {{ return {result}; }}"
        for (c_type, op), result in functions.items()
    )


def cuda_loops(updates, cas="atomicCAS"):
    """`updates` has the new value of `old` for each C type and operation."""
    words = {"double": "u64", "long": "u64", "unsigned long": "u64"}
    functions = {
        (c_type, op): f"update<{words.get(c_type, 'int')}>(slot, [=](auto old) {{ return {new}; }})"
        for (c_type, op), new in updates.items()
    }
    return cuda_file(functions, CUDA_LOOP.replace("CAS", cas))


@needs_cuda_packages
def test_native_calls_in_cuda(cpu, tmp_path):
    """On Linux `int64_t` is `long`, for which CUDA has no atomics."""
    updates = {
        ("long", "sub"): "u64(old) - value",
        ("long", "max"): "value > old ? value : old",
        ("unsigned long", "max"): "value > old ? value : old",
        ("int", "sub"): "unsigned(old) - value",
    }
    names = {"long": "int64", "unsigned long": "uint64", "int": "int32"}

    def fix(calls):
        return cuda_file({(c_type, op): calls[names[c_type], op][0] for c_type, op in updates})

    options = "--types", ",".join(names), "--ops", "sub,max"
    rules = applied(cpu, tmp_path, "a.cuh", cuda_loops(updates), fix, *options)
    assert list(rules.values()) == [["native-exists"]] * 4


@needs_cuda_packages
@pytest.mark.parametrize(
    ("least", "greatest"),
    [
        (("float", "fminf(old, value)"), ("double", "value > old ? value : old")),
        (("double", "old != old || old <= value ? old : value"), ("float", "fmaxf(old, value)")),
    ],
)
def test_float_min_and_max_in_cuda_keep_what_a_nan_does(cpu, tmp_path, least, greatest):
    updates = {(least[0], "min"): least[1], (greatest[0], "max"): greatest[1]}

    def fix(calls):
        pasted = "\n".join(code for _, code in calls.values())
        names = {op: name for (_, op), (name, _) in calls.items()}
        return cuda_file({key: f"{names[key[1]]}(slot, value)" for key in updates}, pasted)

    options = "--types", "float32,float64", "--ops", "min,max"
    rules = applied(cpu, tmp_path, "a.cuh", cuda_loops(updates), fix, *options)
    assert list(rules.values()) == [["native-exists"]] * 2


@needs_cuda_packages
def test_a_loops_system_scope_is_kept(cpu, tmp_path):
    def fix(calls):
        assert calls["int32", "add"] == ["atomicAdd_system(slot, value)"]
        return cuda_file({("int", "add"): calls["int32", "add"][0]})

    slow = cuda_loops({("int", "add"): "unsigned(old) + value"}, cas="atomicCAS_system")
    assert applied(cpu, tmp_path, "a.cuh", slow, fix, *ONE) == {("int32", "add"): ["native-exists"]}


@needs_cuda_packages
def test_a_narrow_add_becomes_one_of_32_bits(cpu):
    options = (
        "--backends",
        "cupy",
        "--types",
        "uint8,int16,int32",
        "--ops",
        "add",
        "--arch",
        "sm_90",
    )
    results = cpu("inspect", *options, "--format", "json").results()
    rules = [(r["mechanism"], *(hint["rule"] for hint in r["hints"])) for r in results]
    assert rules == [("cas-loop", "narrow-add"), ("cas-loop", "narrow-add"), ("native",)]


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
    rules = applied(
        cpu, tmp_path, "a.cuh", slow, fix, "--types", "int32", "--ops", "add,or", is_sound=False
    )
    assert list(rules.values()) == [["strong-order", "wide-scope"], ["block-scope"]]


@needs_cuda_packages
def test_no_hint_takes_away_what_was_asked_for(cpu):
    options = "--backends", "cupy", "--types", "float32", "--ops", "add,max", "--arch", "sm_90"
    asked = "--order", "acq_rel", "--scope", "block,system"
    results = cpu("inspect", *options, *asked, "--format", "json").results()
    assert [(bool(result["fences"]), result["hints"]) for result in results] == [(True, [])] * 4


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


def numba_file(op, call, pasted=""):
    imports = "import numpy as np\nfrom numba import cuda\n"
    return f"{imports}{pasted}\ndef atomic_{op}(array, index, value):\n    return {call}\n"


@needs_cuda_packages
def test_a_float_sub_in_numba(cpu, tmp_path):
    def fix(calls):
        return numba_file("sub", calls["float32", "sub"][0])

    slow = numba_file("sub", "cuda.atomic.sub(array, index, value)")
    rules = applied(cpu, tmp_path, "a.py", slow, fix, "--types", "float32", "--ops", "sub")
    assert list(rules.values()) == [["native-exists"]]


@needs_cuda_packages
@pytest.mark.parametrize(("call", "element"), [("min", "float32"), ("nanmax", "float64")])
def test_float_min_and_max_in_numba_keep_what_a_nan_does(cpu, tmp_path, call, element):
    op = call.removeprefix("nan")

    def fix(calls):
        name, pasted = calls[element, op]
        return numba_file(op, f"{name}(array, index, value)", pasted)

    slow = numba_file(op, f"cuda.atomic.{call}(array, index, value)")
    rules = applied(cpu, tmp_path, "a.py", slow, fix, "--types", element, "--ops", op)
    assert list(rules.values()) == [["native-exists"]]


@needs_cuda_packages
def test_a_fence_that_a_function_has_for_its_callers_gets_no_hint(cpu, tmp_path):
    results = {
        ("int", "add"): "__threadfence(), atomicAdd(slot, value)",
        ("int", "or"): "ordered_or(slot, value)",
    }
    head = """__device__ int ordered_or(int* slot, int value) {
      asm volatile("atom.acq_rel.gpu.or.b32 %0, [%1], %0;" : "+r"(value) : "l"(slot) : "memory");
      return value;
    }"""
    (tmp_path / "a.cuh").write_text(cuda_file(results, head))
    options = "--types", "int32", "--ops", "add,or", "--arch", "sm_90", "--format", "json"
    found = cpu("inspect", "--backends", "a.cuh", *options, cwd=tmp_path).results()
    assert [(bool(result["fences"]), result["hints"]) for result in found] == [(True, [])] * 2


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

    rules = applied(
        cpu,
        tmp_path,
        "a.py",
        slow,
        fix,
        "--types",
        "uint32",
        "--ops",
        "cas,inc-wrap",
        is_sound=False,
    )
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
    (tmp_path / "a.py").write_text(numba_file("max", "cuda.atomic.max(array, index, value)"))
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
        assert calls["int32", "add"] == ['sem="relaxed"']
        return TRITON_ADD.format(f'{calls["int32", "add"][0]}, scope="sys"')

    slow = TRITON_ADD.format('scope="sys"')  # somebody chose that, so it stays
    rules = applied(cpu, tmp_path, "a.py", slow, fix, "--types", "int32", "--ops", "add")
    assert rules == {("int32", "add"): ["strong-order"]}


@needs_cuda_packages
@needs_triton
def test_block_scope_in_triton(cpu, tmp_path):
    text = TRITON_ADD.format('sem="relaxed", {}')

    def fix(calls):
        return text.format(*calls["int32", "add"])

    rules = applied(cpu, tmp_path, "a.py", text.format('scope="cta"'), fix, *ONE, is_sound=False)
    assert rules == {("int32", "add"): ["block-scope"]}


@needs_cuda_packages
@needs_triton
def test_loops_in_triton(cpu, tmp_path):
    imports = "import triton\nimport triton.language as tl\n"
    function = "@triton.jit\ndef atomic_{}(slot, value):\n    return {}\n"
    loop = """@triton.jit
def update(slot, value):
    word = slot.to(tl.pointer_type(tl.int32))
    seen = tl.load(word, volatile=True)
    pending = tl.full(seen.shape, 1, tl.int32)
    while tl.max(pending) != 0:
        old = seen.to(tl.float32, bitcast=True)
        new = old - value
        wanted = tl.where(pending != 0, new.to(tl.int32, bitcast=True), seen)
        found = tl.atomic_cas(word, seen, wanted, sem="relaxed")
        pending = tl.where(found == seen, 0, pending)
        seen = tl.where(pending != 0, found, seen)
    return seen.to(tl.float32, bitcast=True)
"""
    slow = imports + loop + function.format("sub", "update(slot, value)")

    def fix(calls):
        return imports + function.format("sub", calls["float32", "sub"][0])

    rules = applied(cpu, tmp_path, "a.py", slow, fix, "--types", "float32", "--ops", "sub")
    assert list(rules.values()) == [["native-exists"]]


on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="others may have no CAS")
HOST_NUMBA_FILE = """
from numba.extending import intrinsic
from atomicbench.devices.cpu.backends.numba_llvm import _cas_loop

@intrinsic
def atomic_add(typing, array, index, value):
    def generate(context, builder, signature, arguments):
        slots, at, value = arguments
        slot = builder.gep(context.make_array(array)(context, builder, slots).data, [at])
        return {}

    return array.dtype(array, index, array.dtype), generate
"""


@on_x86
def test_numba_on_the_cpu(cpu, tmp_path):
    loop = '_cas_loop(builder, slot, lambda old: builder.add(old, value), "monotonic")'
    slow = HOST_NUMBA_FILE.format(loop)

    def fix(calls):
        return HOST_NUMBA_FILE.format(*calls["int32", "add"])

    rules = applied(cpu, tmp_path, "a.py", slow, fix, *ONE, device="cpu")
    assert rules == {("int32", "add"): ["native-exists"]}


@on_x86
def test_the_cpu(cpu, tmp_path):
    slow = """int atomic_add(int* slot, int value) {
      int seen = __atomic_load_n(slot, __ATOMIC_RELAXED);
      while (!__atomic_compare_exchange_n(slot, &seen, unsigned(seen) + value, 1, 0, 0)) {}
      return seen;
    }"""

    def fix(calls):
        return f"int atomic_add(int* slot, int value) {{ return {calls['int32', 'add'][0]}; }}"

    rules = applied(cpu, tmp_path, "a.hpp", slow, fix, *ONE, device="cpu")
    assert rules == {("int32", "add"): ["native-exists"]}


def test_flushing_cannot_show_in_a_float32_add_of_the_size_that_the_hint_names():
    def flushed(numbers):
        return np.where(abs(numbers) < np.finfo(np.float32).tiny, 0 * numbers, numbers)

    def differs(value):
        near = (np.float32([value]).view(np.int32) + np.arange(-99, 100, dtype=np.int32)).view("f4")
        subnormals = np.arange(0, 2**23, 4093, dtype=np.int32).view("f4")
        olds, values = np.concatenate([-near, subnormals, -subnormals]), near[:, None]
        return (flushed(flushed(olds) + values) != olds + values).any()

    assert not any(differs(LEAST_SAFE_ADDEND * times) for times in (1, 1.3, 1.58, 2, -1))
    assert differs(LEAST_SAFE_ADDEND / 16)
