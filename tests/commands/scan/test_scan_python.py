"""Each kernel that a Python file or object holds is compiled, or named as not read."""

import runpy
from collections import deque
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from conftest import needs_cuda_packages

import atomicbench
from atomicbench.commands.scan import source_text
from atomicbench.readers.python_kernels import kernels_in

pytestmark = needs_cuda_packages

MINE = '''
import cupy, sibling
from cupy import ndarray, histogram
from numba import cuda
from numba.cuda import jit as gpu

print("this is no part of the report")

@cuda.jit
def called(array, value):
    cuda.atomic.max(array, cuda.grid(1), value)

@cuda.jit("void(float32[::1], float32)")
def drain(array, value):
    cuda.atomic.sub(array, cuda.grid(1), value)
    called(array, value)
    sibling.helper()

class Model:
    def __init__(self):
        self.stages = {"last": [cupy.RawModule(code="""
template <class T> __global__ void tell_host(T* slots) {
  atomicAdd_system(slots + threadIdx.x, 1);
}""", name_expressions=["tell_host<int>"])]}

    @staticmethod
    @cuda.jit
    def drain(array): pass

model = Model()

@cuda.jit
def sub(array): pass

@cuda.jit
def replaced(array): pass
replaced = None

def never_called():
    @gpu
    def in_a_factory(array): pass
    @gpu(device=True)
    def for_the_device(array): pass
    def wrapped(array): pass
    return cuda.jit("void(int32[::1])")(wrapped)

if __name__ == "__main__":
    cupy.RawKernel('extern "C" __global__ void under_main() {}', "under_main")
    raise SystemExit("it needs a GPU")
'''
SIBLING = """
from numba import cuda

@cuda.jit
def helper(): pass

@cuda.jit
def in_a_sibling(array): pass
"""


def test_a_python_file(cpu, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "sibling.py").write_text(SIBLING)
    options = "--arch", "sm_90", "--format", "json", "--fail-on", "block-scope"
    done = cpu("scan", "mine.py", *options, cwd=tmp_path)
    sub, most, raw = done.results()
    assert (sub["kernel"].partition("(")[0], sub["line"], sub["op"]) == ("mine::drain", 15, "sub")
    assert "`cuda.atomic.add(array, index, -value)`" in sub["hints"][0]["text"]
    assert "NaN" in most["hints"][0]["text"]
    assert (raw["kernel"], raw["line"], raw["scope"]) == ("void tell_host<int>(int*)", 23, "system")
    assert {one["kernel"]: one["code"] for one in done.json["unread"]} == {
        **dict.fromkeys(["drain", "sub", "in_a_sibling"], "no-signature"),
        **dict.fromkeys(["replaced", "in_a_factory", "wrapped", "under_main"], "not-held"),
    }
    assert done.json["unread"][0]["cure"].startswith('give it one, as in `@cuda.jit("')
    assert done.status == 1


def test_kernels_are_found_in_whatever_holds_them():
    import cupy

    def kernel(name):
        return cupy.RawKernel(f'extern "C" __global__ void {name}() {{}}', name)

    class Base:
        inherited = kernel("inherited")

    class Holder(Base):
        __slots__ = ("slot",)

        def method(self, default=kernel("default")):  # noqa: B008
            return default

        @property
        def never_asked(self):
            raise AssertionError

    holder, enclosed = Holder(), kernel("enclosed")
    holder.slot, holder.itself = kernel("slot"), holder
    package, submodule, library = map(ModuleType, ["mine", "mine.ops", "library"])
    package.ops, package.library = submodule, library
    submodule.kernel, library.kernel = kernel("submodule"), kernel("library")
    package.all = [
        holder.method,
        lambda: enclosed,
        partial(print, kernel("partial")),
        SimpleNamespace(deep={1: ({kernel("nested")},)}),
        deque([kernel("deque")]),
        np.array([kernel("array")]),
        cupy.ndarray,
        cupy._core.array,  # Cython keeps its globals, which have kernels of CuPy's own
    ]
    found = sorted(found.name for _, found in kernels_in([package]))
    names = "array default deque enclosed inherited nested partial slot submodule"
    assert found == names.split()
    holder = SimpleNamespace(kernel=kernel("k"))
    assert atomicbench.scan(holder, arch="sm_90").extra["scanned"][0]["names"] == ["k"]


def test_a_triton_kernel_that_has_moved_has_its_new_file_and_line(tmp_path):
    pytest.importorskip("triton")
    start = "import triton, triton.language as tl\n@triton.jit\n"
    kernel = 'def k(p: "*i32"):\n    tl.atomic_add(p, 1)\n'
    for name, between, line in [("old.py", "# a remark\n", 5), ("new.py", "", 4)]:
        (tmp_path / name).write_text(start + between + kernel)
        run = atomicbench.scan(runpy.run_path(str(tmp_path / name))["k"], arch="sm_90")
        assert f"`{name}:{line}`" in atomicbench.render(run)


def test_the_search_stays_out_of_numbas_compiler():
    """A function that has been compiled leads to every other, and some of those are half made."""
    from numba import cuda

    def kernel():
        pass

    enclosed = cuda.jit(kernel)
    function = cuda.jit(lambda: enclosed, device=True)
    function.compilers_state = cuda.jit(lambda: None)
    assert [found.name for _, found in kernels_in([function])] == ["kernel"]


def test_the_python_in_a_folder_that_may_have_kernels():
    with_kernels = [
        "from numba import cuda as gpu\n@gpu.jit\ndef k(): pass",
        "from triton import jit",
        "k = cp.RawKernel(open('k.txt').read(), 'k')",
        "@guvectorize(['void(f4[:])'], '(n)', target='cuda')",
        "SourceModule('__global__ void k() {}')",
    ]
    without = ["from numba import njit", "import cupy\ncupy.zeros(3)", "torch.jit.script(f)"]
    assert [*filter(source_text.may_define_kernels, with_kernels + without)] == with_kernels
