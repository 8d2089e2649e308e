"""`scan`: the kinds of file that it reads, its gate, its report, and saved scans."""

import csv
import io
import json
import shlex
import shutil
import subprocess
import zipfile
from unittest.mock import Mock

import pytest
from conftest import needs, needs_cuda_packages, needs_triton

import atomicbench
from atomicbench import UsageError, load, render
from atomicbench.errors import Failure
from atomicbench.readers import sources
from atomicbench.results.run import Case

pytestmark = needs_cuda_packages
pytest.importorskip("pycxxfilt")

KERNELS = """
namespace mine {
template <class T> __global__ void count(T* bins) {
  atomicAdd(bins + threadIdx.x, T(1));
}
template __global__ void count(int*);
template __global__ void count(float*);
}
extern "C" __global__ void total(int* slot, int value) {
#ifdef FIXED
  atomicAdd(slot + threadIdx.x, value);
#else
  for (int old = *slot, now; (now = atomicCAS(slot, old, old + value)) != old;) old = now;
#endif
}
extern "C" __global__ void idle() {}
"""
FOUND = {
    "void mine::count<int>(int*)": "native",
    "void mine::count<float>(float*)": "native",
    "total": "cas-loop",
}


def mechanisms(run, **params):
    cases = [case for case in run.cases if params.items() <= case.params.items()]
    found = {case.params["kernel"]: case.results[0].extra["mechanism"] for case in cases}
    assert len(found) == len(cases)
    return found


def refusal(*files, **options):
    with pytest.raises(UsageError) as raised:
        atomicbench.scan(*files, **options)
    assert "\n" not in str(raised.value)
    return str(raised.value)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("scan")
    (made / "a.cu").write_text(KERNELS)
    (made / "a.cubin").write_bytes(sources.with_nvrtc(KERNELS, "sm_80", []))
    return made


@pytest.fixture(scope="module")
def saved(folder):
    """A scan of the source, which is also in before.json."""
    options = {"arch": "sm_90", "compiler": "nvrtc", "output": folder / "before.json"}
    return atomicbench.scan(folder / "a.cu", **options)


@pytest.fixture(scope="module")
def built(folder):
    """An object with machine code for two architectures and PTX, and what is made from it."""
    codes = (
        "-gencode=arch=compute_80,code=[sm_80,compute_80]",
        "-gencode=arch=compute_90,code=sm_90",
    )
    for command in (
        ["nvcc", "-c", *codes, "-Xcompiler=-fPIC", "--keep", "a.cu", "-o", "a.o"],
        ["ar", "rc", "liba.a", "a.o"],
        ["gcc", "-shared", "a.o", "-o", "liba.so"],
        ["gcc", "a.o", "-Wl,--unresolved-symbols=ignore-all", "-o", "program"],
    ):
        subprocess.run(command, cwd=folder, check=True)
    with zipfile.ZipFile(folder / "a.whl", "w") as wheel:
        wheel.write(folder / "liba.so", "a/liba.so.1")
        wheel.write(shutil.which("true"), "a/host")
        wheel.writestr("a/__init__.py", "raise SystemExit")
    return folder


def test_source_has_lines_and_the_one_json_shape(saved, folder):
    assert mechanisms(saved) == FOUND
    document = json.loads((folder / "before.json").read_text())
    (case,) = (case for case in document["cases"] if case["params"]["kernel"] == "total")
    assert (document["kind"], document["complete"]) == ("scan", True)
    assert case["params"] == {
        "file": str(folder / "a.cu"),
        "arch": "sm_90",
        "kernel": "total",
        "symbol": "total",
        "line": 13,
    }
    (result,) = case["results"]
    code = [result[key] for key in ("instruction", "mechanism", "scope", "fences")]
    assert code == ["ATOMG.CAS", "cas-loop", "device", None]
    assert [sorted(hint) for hint in result["hints"]] == [["rule", "sweep", "text"]]
    read = {"file": str(folder / "a.cu"), "arch": "sm_90", "kernels": 4}
    assert document["scanned"] == [read | {"names": ["idle", "mine::count", "total"], "fenced": []}]


@needs("nvcc")
def test_every_kind_of_binary(built):
    files = [built / name for name in ("a.fatbin", "a.o", "liba.a", "liba.so", "program", "a.whl")]
    run = atomicbench.scan(*files, arch="sm_90", kernel="total")
    names = [*map(str, files[:-1]), f"{files[-1]}/a/liba.so.1"]
    assert [(case.params["file"], case.params["arch"]) for case in run.cases] == [
        (name, "sm_90") for name in names
    ]


@needs("nvcc")
def test_architectures_are_chosen_as_a_driver_would(built):
    every = atomicbench.scan(built / "a.o")
    assert mechanisms(every, arch="sm_80") == mechanisms(every, arch="sm_90") == FOUND
    assert len(every.cases) == 6
    chosen = atomicbench.scan(built / "a.o", arch="sm_86,sm_120")
    assert mechanisms(chosen, arch="sm_80") == mechanisms(chosen, arch="sm_120") == FOUND
    assert "On sm_86, the code for sm_80 is what runs." in chosen.context["notes"]
    (built / "cut.so").write_bytes((built / "liba.so").read_bytes()[:-3000])
    assert "cut.so: it is damaged or cut short" in refusal(built / "cut.so")
    assert "no code for sm_75, only for sm_80, sm_90" in refusal(built / "a.o", arch="sm_75")


@needs("nvcc")
def test_ptx_alone_with_and_without_ptxas(built, monkeypatch):
    (ptx,) = built.glob("a.compute_80.ptx")
    assert mechanisms(atomicbench.scan(ptx, arch="sm_90"), arch="sm_90") == FOUND
    monkeypatch.setattr(sources, "run_compiler", Mock(side_effect=Failure("it is too old")))
    linked = atomicbench.scan(ptx, arch="sm_90")
    assert mechanisms(linked) == FOUND
    assert "nvJitLink" in linked.context["notes"][0]


@needs("nvcc")
def test_nvcc_takes_host_code_and_the_build_options(cpu, tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/step.cuh").write_text("\n__device__ void step(int* p) { STEP(p, 1); }")
    (tmp_path / "a.cu").write_text(
        '#include <cstdio>\n#include "step.cuh"\n'
        "template <int n> __global__ void k(int* p) { step(p + n * threadIdx.x); }\n"
        "int main() { k<3><<<1, 1>>>(nullptr); }"
    )
    options = "--include", "include", "--define", "STEP=atomicAdd_block", "--format", "json"
    done = cpu("scan", "a.cu", *options, "--fail-on", "block-scope", cwd=tmp_path)
    (result,) = done.results()
    assert (result["kernel"], result["line"]) == ("void k<3>(int*)", 2)
    assert result["source"].endswith("step.cuh")
    assert (done.status, done.json["gate"]["passed"]) == (1, False)
    assert done.err.endswith("Failed. For `k (step.cuh:2)`: it has a hint of block-scope.\n")
    assert shlex.split(done.json["context"]["command"])[-4:] == [*options[:4]]


def test_a_folder_and_cupys_cache(folder, tmp_path):
    (tmp_path / "cached.cubin").write_bytes(b"0" * 40 + (folder / "a.cubin").read_bytes()[:-1])
    (tmp_path / "notes.txt").write_text("nothing")
    assert mechanisms(atomicbench.scan(tmp_path), arch="sm_80") == FOUND


def test_the_gate(cpu, folder, tmp_path):
    failed = cpu("scan", "a.cubin", "--fail-on", "wide-scope,native-exists", cwd=folder)
    assert failed.status == 1
    first_line = "**Failed.** For `total (kernel.cu:13)`: it has a hint of native-exists.\n"
    assert failed.out.startswith(first_line)
    passed = cpu("scan", "a.cubin", "--fail-on", "all", "--kernel", "count", cwd=folder)
    assert (passed.status, passed.out[:11]) == (0, "**Passed.**")
    assert "did you mean native-exists?" in cpu("scan", "a", "--fail-on", "native-exist").refusal()

    with zipfile.ZipFile(tmp_path / "a.whl", "w") as wheel:
        wheel.write(folder / "a.cubin", "good.cubin")
        wheel.writestr("cut.cubin", (folder / "a.cubin").read_bytes()[:999])
    text = render(atomicbench.scan(tmp_path / "a.whl", fail_on="wide-scope"))
    assert text.startswith("**Failed.** 1 file could not be judged.")
    assert "a.whl/cut.cubin" in text.splitlines()[0]


def test_what_cannot_be_scanned_is_refused(folder, tmp_path):
    def holding(name, data):
        (tmp_path / name).write_bytes(data)
        return refusal(folder / "a.cubin", tmp_path / name, compiler="nvrtc")

    assert "true has no GPU code" in refusal(shutil.which("true"), fail_on="all")
    assert "no code for sm_90, only for sm_80" in refusal(folder / "a.cubin", arch="sm_90")
    assert "sm_60 is too old" in refusal(folder / "a.cubin", arch="sm_60")
    assert "no kernel matches sum" in refusal(folder / "a.cubin", kernel="sum")
    assert "there is no file" in refusal(tmp_path / "missing.cu")
    assert "nothing to scan" in refusal()
    assert "not the binary that its name suggests" in holding("empty.so", b"")
    assert "has no GPU code" in holding("empty.whl", b"PK\5\6" + bytes(18))
    assert "is damaged" in holding("cut.whl", b"PK\3\4")
    assert "cut short" in holding("cut.cubin", (folder / "a.cubin").read_bytes()[:999])
    assert "no `.target` line" in holding("a.ptx", b"hello")
    assert "for k, it is a template with no instance" in holding(
        "a.cu", b"template <int> __global__ void k() {}"
    )
    assert "b.cu(2): error" in holding("b.cu", b"\n__global__ void k() { oops; }")


def test_the_report_leads_with_the_fix_and_groups_instances(saved):
    _, _, summary, _, hint, _, _, _, *rows = render(saved).splitlines()
    assert summary == (
        "Read 4 kernels for sm_90. There are atomics in 3, and **1 could be improved.** "
        "`scan` does not look for data races."
    )
    assert hint.startswith("- **native-exists**, in `total` (`a.cu:13`). ")
    assert "`atomicAdd(slot, value)`" in hint
    cells = [[cell.strip(" `") for cell in row.split("|")[1:3]] for row in rows if "|" in row]
    assert cells == [["total", ""], ["mine::count", "2"]]


def test_a_kernel_with_a_lock_or_a_fence_is_sent_to_simulate(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my sum.cu").write_text("""
    __global__ void publish(volatile int* p) { p[0] = 1; __threadfence(); p[1] = 1; }
    __global__ void locked(int* p) { while (atomicCAS(p, 0, 1)); p[1]++; atomicExch(p, 0); }""")
    text = render(atomicbench.scan("my sum.cu", arch="sm_90", compiler="nvrtc"))
    (line,) = (line for line in text.splitlines() if "simulate" in line)
    assert "in `locked`, `publish`." in line
    assert line.endswith("run `atomicbench simulate 'my sum.cu' --kernel locked`.")
    assert "simulate" not in render(saved)


def test_thousands_of_kernels_fit_a_screen_and_the_json_has_them_all(saved, folder, tmp_path):
    run = load(folder / "before.json")
    run.cases = [
        Case(case.params | {"kernel": f"void k{n // 4}<{n}>()", "symbol": f"k{n}"}, case.results)
        for n in range(2000)
        for case in saved.cases
    ]
    text = render(run)
    assert len(text.splitlines()) < 35
    assert "| k0 " in text
    assert " 4 |" in text
    assert "more rows, 485 with a hint" in text
    (tmp_path / "many.json").write_text(render(run, "json"))
    assert len(load(tmp_path / "many.json").cases) == 6000


def test_a_saved_scan_reports_and_exports(cpu, saved, folder):
    assert load(folder / "before.json") == saved
    assert cpu("report", folder / "before.json").out == render(saved)
    rows = list(csv.DictReader(io.StringIO(render(saved, "csv"))))
    assert {row["kernel"]: row["hints"] for row in rows}["total"] == "native-exists"
    assert "no times" in cpu("report", folder / "before.json", "--format", "gbench").refusal()
    with pytest.raises(UsageError):
        atomicbench.plot(saved)


def test_a_saved_hint_cannot_inject_markup(folder, saved):
    run = load(folder / "before.json")
    for result in run.results():
        result.extra["hints"] = [{"rule": "r", "text": "@all [see](http://a.b) <img>"}, 3]
    assert "`@all [see](http://a.b) <img>`" in render(run)


def test_a_python_file_that_fails(tmp_path):
    (tmp_path / "mine.py").write_text("\nlaunch()")
    assert "running it failed at line 2 (NameError" in refusal(tmp_path / "mine.py")


def test_python_objects():
    import cupy

    code = 'extern "C" __global__ void k(int* p) { atomicOr(p + threadIdx.x, BIT); }'
    run = atomicbench.scan([cupy.RawKernel(code, "k", ("-DBIT=4",))], arch="sm_90")
    assert mechanisms(run) == {"k": "native"}
    elementwise = cupy.ElementwiseKernel("int32 k", "raw T y", "atomicAdd(&y[k], 1)", "scatter")
    assert "scan `~/.cupy/kernel_cache`" in refusal(elementwise)
    assert "has no GPU code" in refusal(object())


@needs_triton
def test_triton_and_its_signatures():
    import triton
    import triton.language as tl

    @triton.jit
    def scatter(out: "*bf16", keys: "*i32", x: "*bf16", BLOCK: tl.constexpr = 128):  # noqa: F722
        at = tl.arange(0, BLOCK)
        tl.atomic_add(out + tl.load(keys + at), tl.load(x + at))

    @triton.jit
    def rows(out, x, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        tl.atomic_add(out + at, tl.load(x + at), sem="relaxed")

    assert "for rows, it has no signature; annotate" in refusal(rows)
    signature = {"out": "*bf16", "x": "*bf16", "BLOCK": "constexpr"}
    source = triton.compiler.ASTSource(rows, signature, {"BLOCK": 1024})
    scattered, contiguous = atomicbench.scan(scatter, source, arch="sm_90").results()
    halves, order = scattered.extra["hints"]
    assert (halves["rule"], order["rule"]) == ("pack-halves", "strong-order")
    assert "contiguous" in halves["text"]
    assert 'sem="relaxed"' in order["text"]
    assert (contiguous.extra["instruction"], contiguous.extra["hints"]) == ("REDG.ADD.BF16x8", [])
