"""Asking the compiler what a file defines, and whose code a change touched."""

import pytest
from conftest import needs, needs_cuda_packages

from atomicbench.options.backends import Build, find_backends
from atomicbench.toolchains import survey
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.work import Shape

COMPILERS = [
    ("cpu", None),
    pytest.param("cpu", "clang++", marks=needs("clang++")),
    pytest.param("cuda", None, marks=needs_cuda_packages),
    pytest.param("cuda", "nvcc", marks=[needs_cuda_packages, needs("nvcc")]),
]
# `add` goes through a function that is not inlined, and `sub` through a table. `xor` takes no int8.
LIBRARY = """
#ifndef __CUDACC__
#define __device__
#endif
{more}
template <class T> __device__ __attribute__((noinline)) T helper(T* p, T v) {{
  return *p += v * (sizeof(T) == 2 ? {factor} : 3);
}}
__device__ int table[2] = {{1, {entry}}};
template <class T> __device__ T atomic_add(T* p, T v) {{ return helper(p, v); }}
__device__ short atomic_sub(short* p, short v) {{ return *p -= table[v & 1]; }}
template <class T> __device__ void atomic_or(T* p, T v) {{ while (*(volatile T*)p != v) *p |= v; }}
template <class T> __device__ auto atomic_xor(T* p, T v) {{
  static_assert(sizeof(T) > 1, "");
  return *p ^= v;
}}
"""
SHAPES = {
    f"{name} {op}": Shape(ELEMENTS[name], OPERATIONS[op])
    for name in ("int8", "int16")
    for op in ("add", "sub", "or", "xor", "mul")
}


@pytest.mark.parametrize(("device", "compiler"), COMPILERS)
def test_only_what_a_change_reaches_has_another_fingerprint(tmp_path, device, compiler):
    def fingerprints(name, **edits):
        (tmp_path / name).write_text(LIBRARY.format(**edits))
        (backend,) = find_backends([str(tmp_path / name)], device, Build(compiler=compiler), {})
        found = survey.fingerprints_of(backend, "sm_90", [*SHAPES.values()])
        return {name: found[shape] for name, shape in SHAPES.items() if shape in found}

    unrelated = "__device__ int other(int* p) { while (*p) ++p; return p[1]; }\n\n"
    old = fingerprints("old.hpp", more="", factor=5, entry=2)
    new = fingerprints("new.hpp", more=unrelated, factor=7, entry=4)
    assert {*SHAPES} - {*new} == {"int8 sub", "int8 mul", "int16 mul"}
    assert [name for name in new if new[name] == survey.BROKEN] == ["int8 xor"]
    assert [name for name in new if new[name] != old[name]] == ["int16 add", "int16 sub"]


def test_a_file_that_refuses_one_order_is_broken_for_that_alone(tmp_path):
    refusal = "#if ATOMICBENCH_ORDER == 5\n#error\n#endif\n"
    (tmp_path / "mine.hpp").write_text(refusal + "int atomic_add(int* p, int v) { return v; }")
    (backend,) = find_backends([str(tmp_path / "mine.hpp")], "cpu", Build(), {})
    shapes = [Shape(ELEMENTS["int32"], OPERATIONS["add"], order=o) for o in ("relaxed", "seq_cst")]
    found = survey.fingerprints_of(backend, "host", shapes)
    assert [found[shape] == survey.BROKEN for shape in shapes] == [False, True]
