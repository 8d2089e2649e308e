"""16-bit floats, and pairs of them."""

import pytest
from conftest import needs_cuda_packages, needs_triton
from runs import case, run

from atomicbench import render


def test_the_cpu_has_no_halves(scripted):
    assert "float16 is not supported on the CPU" in scripted()("--types", "half").refusal()


def test_a_rate_says_what_it_counts():
    text = render(run(case({"cupy": 1.0}, type="bfloat16x2"), device="cuda"))
    assert "each of them updates two elements" in text
    assert "adds 1 and −1" in text


@pytest.mark.gpu
def test_each_is_right_and_every_timed_add_changes_its_slot(gpu):
    """Each slot gets more adds than a bfloat16 can count."""
    options = "--backends", "cupy", "--n", "1e7" if gpu.real else "2001"
    options += "--array-size", "1001" if gpu.real else "3"
    for result in gpu.sweep(
        *options, "--types", "bfloat16,float16x2", "--ops", "add,min"
    ).results():
        assert result["status"] == "ok", result["notes"]
        assert (result["changed"] == 1) == (result["op"] == "add")
        assert result["mechanism"] == "cas-loop" or result["type"] == "float16x2"


@needs_triton
@pytest.mark.gpu
def test_orders_and_triton(gpu):
    options = "--backends", "cupy,triton", "--types", "bfloat16x2", "--ops", "sub"
    for result in gpu.sweep(*options, "--order", "relaxed").results():
        assert (result["status"], result["changed"]) == ("ok", 1), result["notes"]


WORD = """
using Word = unsigned;
__device__ Word* word(__half* p) { return (Word*)((size_t)p & ~size_t(3)); }
__device__ int shift(__half* p) { return (size_t)p & 2 ? 16 : 0; }
__device__ __half lane(Word w, __half* p) { return __ushort_as_half(w >> shift(p)); }
__device__ Word with(Word w, __half* p, __half v) {
  return w & ~(0xFFFFu << shift(p)) | Word(__half_as_ushort(v)) << shift(p);
}
// It forgets the other half.
__device__ __half atomic_add(__half* p, __half v) {
  Word old = *word(p), seen;
  while ((seen = atomicCAS(word(p), old, with(0, p, lane(old, p) + v))) != old) old = seen;
  return lane(old, p);
}
// It puts back the other half as it first saw it.
__device__ __half atomic_sub(__half* p, __half v) {
  Word first = *word(p), old = first, seen;
  while ((seen = atomicCAS(word(p), old, with(first, p, lane(old, p) - v))) != old) old = seen;
  return lane(old, p);
}
// Two scalar adds are as atomic as a pair is.
__device__ __half2 atomic_add(__half2* p, __half2 v) {
  return {atomicAdd(&p->x, v.x), atomicAdd(&p->y, v.y)};
}
__device__ __half2 atomic_sub(__half2* p, __half2 v) {
  const __half y = p->y;
  p->y = y - v.y;
  return {atomicAdd(&p->x, -v.x), y};
}
"""


@pytest.mark.gpu
def test_a_damaged_neighbour_and_a_racy_half_are_found(gpu, tmp_path):
    (tmp_path / "mine.cuh").write_text(WORD)
    options = "--backends", tmp_path / "mine.cuh", "--types", "float16,float16x2"
    found = gpu.check(*options, "--ops", "add,sub").results()
    assert [(r["status"], "".join(r["notes"]).partition(":")[0]) for r in found] == [
        ("wrong", "it damages its neighbour"),
        ("wrong", "not atomic"),
        ("ok", ""),
        ("wrong", "not atomic"),
    ]


@pytest.mark.gpu
def test_a_numba_file_gets_a_scalar(gpu, tmp_path):
    (tmp_path / "mine.py").write_text("""
from llvmlite import ir
from numba import types
from numba.cuda.extending import intrinsic

@intrinsic
def atomic_add(typing, array, index, value):
    def generate(context, builder, signature, arguments):
        slot = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        kind = ir.FunctionType(ir.IntType(16), [slot.type, ir.IntType(16)])
        text = f"atom.add.noftz.{'f16' if value == types.float16 else 'bf16'} $0, [$1], $2;"
        return builder.asm(kind, text, "=h,l,h", [slot, arguments[2]], side_effect=True)

    return value(array, types.uint64, value), generate
""")
    options = "--backends", tmp_path / "mine.py", "--ops", "add", "--types", "float16,float16x2"
    assert [r["status"] for r in gpu.sweep(*options).results()] == ["ok", "unsupported"]


@needs_cuda_packages
def test_a_bfloat16_pair_is_native_from_sm_90(cpu):
    options = (
        "--backends",
        "cupy",
        "--types",
        "bfloat16x2",
        "--ops",
        "add,max",
        "--order",
        "release",
    )
    done = cpu("inspect", "--arch", "sm_80,sm_90", *options, "--format", "json")
    assert [r["mechanism"] for r in done.results()] == ["cas-loop"] * 2 + ["native", "cas-loop"]


@pytest.mark.gpu
def test_a_lost_timed_add_is_wrong_unless_rounding_could_explain_it(gpu, tmp_path):
    (tmp_path / "mine.cuh").write_text(
        "using T = __nv_bfloat16; __device__ T atomic_add(T* p, T v) {"
        " return blockDim.x == 160 && v > T(0) && threadIdx.x == 9 ? *p : atomicAdd(p, v); }"
    )
    options = "--backends", tmp_path / "mine.cuh", "--types", "bfloat16", "--ops", "add"
    options += "--block-size", "160", "--array-size", "1"
    few, many = gpu.sweep(*options, "--n", "203,1001").results()
    assert (few["status"], few["notes"][0][-11:]) == ("wrong", ".0, not 0.0")
    assert (many["changed"], many["notes"][0][:26]) == (None, "some timed calls were lost")
