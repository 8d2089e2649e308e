"""CUDA files as editors save them and as people name them, and builds that fail."""

import codecs
import gc
import re
import weakref

import pytest
from conftest import ONE, needs, needs_cuda_packages, needs_triton

from atomicbench.errors import Failure, Wrong
from atomicbench.files import unescaped_name
from atomicbench.options.backends import Build, find_backends
from atomicbench.readers import sources
from atomicbench.toolchains import builds, cuda_triton
from atomicbench.toolchains.interface import TIMED, Request
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.work import Shape

MARK = codecs.BOM_UTF8
ADD = Shape(ELEMENTS["int32"], OPERATIONS["add"])


def write(folder, texts):
    for name, data in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)


@needs_cuda_packages
def test_nvrtc_takes_byte_order_marks_in_a_file_and_its_headers(tmp_path):
    """Two headers share a name, one is reached in two ways, and the file between has no mark."""
    texts = {
        "k.cu": MARK + b'#include "a/one.h"\r\n#include <same.h>\r\n#include "b/same.h"\r\n'
        b"static_assert(A + B + C + D == 15);\r\n__global__ void k() {}  // Latin-1: \xe9\r\n",
        "a/one.h": b'#include "same.h"\n',
        "a/same.h": MARK + b'#include "plain.h"\nconstexpr int A = 1;\n',
        "a/plain.h": b"constexpr int C = 4;\n",
        "b/same.h": MARK + b"#pragma once\nconstexpr int B = 2;\n",
        "b/first.h": MARK + b"constexpr int D = 8;\n",
    }
    write(tmp_path, texts)
    options = [f"-I{tmp_path / 'b'}", "--pre-include=first.h"]
    cubin = sources.with_nvrtc(f'#include "{tmp_path / "k.cu"}"\n', "sm_90", options)
    assert b"_Z1kv" in cubin


@needs_cuda_packages
def test_nvrtc_ends_a_line_at_a_lone_cr(tmp_path):
    """Otherwise each file would be one comment, which compiles."""
    texts = {"k.cu": b'// a\r#include "k.h"\r', "k.h": b"// b\r__global__ void k() {}\r"}
    write(tmp_path, texts)
    assert b"_Z1kv" in sources.with_nvrtc(f'#include "{tmp_path / "k.cu"}"\n', "sm_90", [])


@needs_cuda_packages
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (MARK + b"\n\nint x = nothing;\n", r'k\.cu\(3\): error: identifier "nothing"'),
        (b'#define NAME "m.h"\n#include NAME\n', r"m\.h\(1\).*with no byte-order mark"),
        ("__global__ void k() {}\r\n".encode("utf-16"), "that file is UTF-16"),
        ("__global__ void größe() {}\n".encode(), "only ASCII .* --compiler nvcc"),
    ],
)
def test_what_nvrtc_still_refuses_is_named(tmp_path, data, message):
    write(tmp_path, {"k.cu": data, "m.h": MARK + b"\n"})
    with pytest.raises(Failure, match=message):
        sources.with_nvrtc(f'#include "{tmp_path / "k.cu"}"\n', "sm_90", [])


@needs("nvcc")
@pytest.mark.cuda
def test_nvcc_runs_no_part_of_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "$HOME $(touch ran) `touch ran`/k$1.cu"
    write(tmp_path, {name: b"__global__ void k() {}\n"})
    assert b"_Z1kv" in sources.with_nvcc("nvcc", tmp_path / name, "sm_90", [], tmp_path)
    for option in ("-I`touch ran`", "-DX=$(touch ran)"):
        with pytest.raises(Failure, match="nvcc would let a shell expand"):
            sources.with_nvcc("nvcc", tmp_path / name, "sm_90", [option], tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("written", "name"),
    [
        (r"/d\303\251/gr\303\266\303\237e.cu", "/dé/größe.cu"),
        (r"/a/gr\303\266\303/237e.cu", "/a/größe.cu"),
        (r"/a/\346\225/260.cu", "/a/数.cu"),
        (r"/a/\360\237\230/200.cu", "/a/😀.cu"),
        (r"/d\303\251/251.cu", "/dé/251.cu"),
        ("/größe/237.cu", "/größe/237.cu"),
    ],
)
def test_a_name_outside_ascii_is_read_back(written, name):
    assert unescaped_name(written) == name


@needs_cuda_packages
def test_scan_and_a_schedule_name_a_marked_file_outside_ascii(cpu, tmp_path):
    code = b"""__device__ int atomic_add(int* at, int v) { return atomicExch(at, *at + v); }
               __global__ void k(int* slot) { atomic_add(slot, 1); }"""
    write(tmp_path, {"dé/größe.cuh": MARK + code})
    scanned = cpu("scan", "dé/größe.cuh", "--compiler", "nvrtc", cwd=tmp_path)
    assert "`größe.cuh:1`" in scanned.out
    checked = cpu("check", "--device", "model", "--backends", "dé/größe.cuh", *ONE, cwd=tmp_path)
    assert re.search(r"^thread 1 .* dé/größe\.cuh:1$", checked.out, re.MULTILINE)


@needs_triton
@needs_cuda_packages
def test_triton_keeps_to_cuda_12_under_that_extra(monkeypatch):
    for name in ("TRITON_PTXAS_BLACKWELL_PATH", "TRITON_CACHE_DIR"):  # so that they are put back
        monkeypatch.setenv(name, "")
        monkeypatch.delenv(name)
    monkeypatch.setattr(cuda_triton, "version", lambda name: "12.9.1")
    (backend,) = find_backends(["triton"], "cuda", Build(), {})
    program = cuda_triton._compile(Request(backend, ADD, "sm_90", (TIMED,), 32, with_ptx=True))
    assert re.search(r"\.version (\d+)", program.kernels[TIMED].ptx)[1] == "8"  # CUDA 13 has 9


def test_a_stored_failure_keeps_no_frame_alive(tmp_path):
    class Arrays:
        pass

    write(tmp_path, {"takes_no_order.hpp": b""})
    (backend,) = find_backends([str(tmp_path / "takes_no_order.hpp")], "cpu", Build(), {})
    unbuildable = Request(backend, Shape(ADD.element, ADD.op, order="acquire"), "x", (TIMED,))

    def case():
        arrays = Arrays()
        for _ in range(2):  # the second time, it is raised from the cache
            try:
                builds.program(unbuildable)
            except Failure as failure:
                kept = failure.detached()
        return kept, weakref.ref(arrays)

    kept, arrays = case()
    gc.collect()
    assert arrays() is None
    assert (kept.status, kept.__traceback__) == ("unsupported", None)


def test_a_detached_failure_says_all_that_the_first_did():
    copy = Wrong("it lost one").of_build("k.cu(1)", ["a line"], "a log").detached()
    assert (type(copy), str(copy)) == (Wrong, "it lost one")
    assert (copy.diagnostics, copy.log) == (["a line"], "a log")
