"""A template that fails for a type is `unsupported` there, unless it has a mistake."""

import pytest
from conftest import needs, needs_cuda_packages

from atomicbench.errors import Failure
from atomicbench.options.backends import Build, find_backends
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import Request
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.work import Shape

FILE = """
#ifndef __CUDACC__
#define __device__
#endif
__device__ inline int swap(int* p, int v) { return *p = v; }
__device__ inline unsigned swap(unsigned* p, unsigned v) { return *p = v; }
template <class T> __device__ T loop(T* p, T v) { return *p = v; }
template <class T> __device__ T atomic_exchange(T* p, T v) { return swap(p, v); }
template <class T> __device__ T atomic_add(T* p, T v) { static_assert(sizeof(T) > 2, ""); return v; }
template <class T> __device__ T atomic_sub(T* p, T v) { return swap(v, p); }
template <class T> __device__ T atomic_min(T* p, T v) {
  if constexpr (T(0.5) == 0) return swap(p, v);
  else return loop(v, p);
}
template <class T> __device__ T atomic_max(T* p, T v) {
  if constexpr (sizeof(T) == 1) return lopo(p, v);
  else return loop(p, v);
}
"""  # noqa: E501
STATUSES = {
    ("exchange", "int8"): "unsupported",  # no overload
    ("add", "int8"): "unsupported",  # an assertion
    ("min", "int8"): "unsupported",  # no overload, in a branch for all integers
    ("sub", "int8"): "error",  # it takes no type at all
    ("min", "float32"): "error",  # a mistake in the branch for floats
    ("max", "int8"): "error",  # a misspelt name
}


@pytest.mark.parametrize(
    ("device", "compiler"),
    [
        ("cpu", None),
        pytest.param("cpu", "clang++", marks=needs("clang++")),
        pytest.param("cuda", None, marks=needs_cuda_packages),
    ],
)
def test_a_missing_type_is_told_from_a_mistake(tmp_path, device, compiler):
    (tmp_path / "mine.hpp").write_text(FILE)
    (backend,) = find_backends([str(tmp_path / "mine.hpp")], device, Build(compiler=compiler), {})
    found = {}
    for op, name in STATUSES:
        with pytest.raises(Failure) as raised:
            builds.program(Request(backend, Shape(ELEMENTS[name], OPERATIONS[op]), "sm_90"))
        found[op, name] = raised.value
    assert {case: failure.status for case, failure in found.items()} == STATUSES
    lacking = found["exchange", "int8"]
    assert (lacking.place[:8], lacking.diagnostics) == ("mine.hpp", ())
