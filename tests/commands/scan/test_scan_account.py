"""All that `scan` is handed ends as read, as skipped, or as not judged with a cure."""

import bz2
import errno
import gzip
import io
import lzma
import os
import random
import shutil
import struct
import subprocess
import tarfile
import tracemalloc
import zipfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from conftest import needs_cuda_packages

import atomicbench
from atomicbench import UsageError, render
from atomicbench.commands.scan import architectures, embedded, gathered, source_text
from atomicbench.commands.scan.records import Unreadable
from atomicbench.readers import sources

pytestmark = needs_cuda_packages
pytest.importorskip("pycxxfilt")

HOST = Path(shutil.which("true")).read_bytes()
AMD_OBJECT = HOST[:18] + (224).to_bytes(2, "little") + HOST[20:]
RUN_ME = "from numba import cuda\nopen('was-run', 'w')\n@cuda.jit\ndef k(): pass"


def ptx(name, arch="sm_80"):
    start = f".version 8.0\n.target {arch}\n.address_size 64\n"
    return f"{start}.visible .entry {name}() {{ ret; }}\n".encode()


def fatbin(*parts, unpacked=0):
    """Each part is its kind (1 is PTX, 2 a cubin and 8 LTO IR), its architecture and its bytes."""
    body = b""
    for kind, arch, data in parts:
        padded = data + bytes(8 - len(data) % 8)
        fields = kind, 0x101, 80, len(padded), 64, 8, arch, 0x11, unpacked, 72
        body += struct.pack("<HHIQ4xI2xHI8xQ8xQI12x", *fields) + padded
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def zipped(members, method=zipfile.ZIP_DEFLATED):
    """A member whose value is a Path is a link."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, contents in members.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = (0o120777 if isinstance(contents, Path) else 0o100644) << 16
            archive.writestr(
                info, str(contents) if isinstance(contents, Path) else contents, method
            )
    return data.getvalue()


def tarred(members):
    """A member whose value is a Path is a link."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, contents in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(contents, Path):
                info.type, info.linkname, contents = tarfile.SYMTYPE, str(contents), b""
            info.size = len(contents)
            archive.addfile(info, io.BytesIO(contents))
    return data.getvalue()


def write(folder, files):
    for name, contents in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, Path):
            path.symlink_to(contents)
        else:
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)


def fates(run, folder):
    """What became of each file: `read`, or the codes that it has."""
    found = {}
    for key in ("scanned", "unread", "skipped"):
        for one in run.extra[key]:
            name = os.path.relpath(one["file"], folder)
            found.setdefault(name, set()).add(one.get("code", "read"))
    return {name: " ".join(sorted(codes)) for name, codes in found.items()}


def refusal(*files, **options):
    with pytest.raises(UsageError) as raised:
        atomicbench.scan(*files, **options)
    return str(raised.value)


@pytest.fixture(scope="module")
def cubin():
    """It has no atomic, so it is quick to read."""
    return sources.with_nvrtc('extern "C" __global__ void idle() {}', "sm_80", [])


def test_every_file_link_and_member_of_a_folder(cubin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    packed, nested = fatbin((2, 80, cubin)), zipped({"deep.cubin": cubin})
    wheel = {
        "a.cubin": (cubin, "read"),
        "alias.cubin": (Path("a.cubin"), "duplicate"),
        "outside.so": (Path("/usr/lib/libk.so"), "broken-link"),
        "circle": (Path("circle"), "broken-link"),
        "kernels.py": (RUN_ME, "not-run"),
        "k.cu": ("", "not-compiled"),
        "cut.o": (HOST[:-99], "damaged"),
        "RECORD": ("", "no-gpu-code"),
        "vendor/deep/k.cu": ("", "excluded"),
    }
    folder = {
        "libk.so.1": (HOST + packed, "read"),
        "libk.so": (Path("libk.so.1"), "duplicate"),
        "behind-a-link": (Path("../elsewhere/file"), "read"),
        "sub/loop": (Path(".."), "duplicate"),
        "above": (Path(".."), "link-to-parent"),
        "dangling": (Path("nowhere"), "broken-link"),
        "ouroboros": (Path("ouroboros"), "broken-link"),
        "windows.dll": (b"MZ" + bytes(99) + packed, "read"),
        "with-a-cubin": (HOST + cubin + b"more", "read"),
        "with-ptx": (HOST + ptx("k") + b"\0more", "read"),
        "host": (HOST, "no-gpu-code"),
        "knows-of-fatbins": (HOST + packed[:8] + b"text" * 99, "no-gpu-code"),
        "cut.o": (HOST[:-99], "damaged"),
        "stub.o": (HOST[:30], "damaged"),
        "cut.cubin": (cubin[:-99], "damaged"),
        "cut.fatbin": (packed[:-99], "damaged"),
        "half-good.fatbin": (packed + b"rot!" + packed[4:], "damaged"),
        "empty.o": (b"", "damaged"),
        "pointer.so": ("version https://git-lfs.github.com/spec/v1\n", "damaged"),
        "cut.whl": (nested[:-9], "damaged"),
        "half-lto.fatbin": (packed + fatbin((8, 80, b"ir")), "intermediate-code read"),
        "bitcode.o": (b"BC\xc0\xde", "intermediate-code"),
        "k.hsaco": (AMD_OBJECT, "amd-code"),
        "libhip.so": (HOST + AMD_OBJECT, "amd-code"),
        "k.cl": ("kernel void k() {}", "not-cuda"),
        "release.zst": (b"\x28\xb5\x2f\xfd", "packed"),
        "k.cu.in": ("__global__ void made(@TYPE@* p) {}", "not-compiled"),
        "k.tpp": ("template <class T> __global__ void t(T* p) {}", "not-compiled"),
        "config.h.in": ("#cmakedefine FAST", "no-gpu-code"),
        "kernels.py": (RUN_ME, "not-run"),
        "setup.py": ("open('was-run', 'w')", "no-gpu-code"),
        "k.cu": ('#include "used.cuh"\n__global__ void k(int* p) { add(p); }', "read"),
        "used.cuh": ("__device__ void add(int* p) { atomicAdd(p + threadIdx.x, 1); }", "included"),
        "unused.h": ("__device__ void add(int* p) { atomicAdd_block(p, 1); }", "not-compiled"),
        "kernel.cpp": ("__global__ void other() {}", "not-compiled"),
        "host.h": ("// no __global__ void f() {} here\nint f();", "no-gpu-code"),
        "helpers.cu": ("__device__ void f(int* p) { atomicOr(p, 1); }", "no-instance"),
        "broken.cu": ("oops", "does-not-compile"),
        "vendor": (Path("nowhere"), "excluded"),
    }
    write(tmp_path / "build", {name: contents for name, (contents, _) in folder.items()})
    members = {name: contents for name, (contents, _) in wheel.items()} | {"inner.zip": nested}
    others = {"a.whl": zipped(members), "b.zip": zipped({"k": cubin}, zipfile.ZIP_BZIP2)}
    write(tmp_path / "build", others | {"linked": Path("../elsewhere/folder")})
    write(tmp_path / "elsewhere", {"file": cubin, "folder/k.cubin": cubin})
    os.mkfifo("build/pipe")

    run = atomicbench.scan("build", fail_on="all", compiler="nvrtc", exclude="vendor")
    expected = {name: fate for name, (_, fate) in folder.items()}
    expected |= {f"a.whl/{name}": fate for name, (_, fate) in wheel.items()}
    expected |= {"a.whl/inner.zip/deep.cubin": "read", "b.zip/k": "packed"}
    assert fates(run, "build") == expected | {"linked/k.cubin": "read", "pipe": "no-access"}
    assert not Path("was-run").exists()
    findings = run.extra["gate"]["findings"]
    assert {one["name"] for one in findings} == {one["file"] for one in run.extra["unread"]}
    assert all(one["outcome"] == "unjudged" and one["cure"] for one in findings)
    assert not run.passed
    assert render(run, all_rows=True).count("**Not read**") == len(
        {(one["reason"], one["cure"]) for one in run.extra["unread"]}
    )


def test_files_with_no_gpu_code_pass_and_are_counted(cubin, tmp_path):
    write(tmp_path, {"a.cubin": cubin, "b.cubin": Path("a.cubin"), "notes": "", "k.py": RUN_ME})
    run = atomicbench.scan(tmp_path, tmp_path / "a.cubin", fail_on="all", exclude="*.py")
    assert run.passed
    first_line, *rest = render(run).splitlines()
    assert first_line.startswith("**Passed.** Of 0 atomics, none has a hint of block-scope")
    assert first_line.endswith("`scan` does not look for data races.")
    assert "1 with no GPU code, 1 under another name, 1 left out by `--exclude`" in "".join(rest)


def test_compressed_data_in_a_wheel_passes(cubin, tmp_path):
    data = {"a.csv.gz": gzip.compress(b"1,2"), "zones.tar.xz": lzma.compress(tarred({"UTC": b""}))}
    write(tmp_path, {"a.whl": zipped({"k.cubin": cubin} | data)})
    assert atomicbench.scan(tmp_path / "a.whl", fail_on="all").passed


def test_every_member_of_a_tarball(cubin, tmp_path, monkeypatch):
    monkeypatch.setattr(gathered, "ALWAYS_ALLOWED_BYTES", 1 << 20)
    links = {"alias": Path("k.cubin"), "outside": Path("/lib/k.so"), "circle": Path("circle")}
    files = {
        "a.tar.gz": gzip.compress(tarred({"k.cubin": cubin, "k.py": RUN_ME.encode()} | links)),
        "k.cubin.bz2": bz2.compress(cubin),
        "cut.gz": gzip.compress(cubin)[:-99],
        "cut-in-a-member.tar": tarred({"a": b"a" * 999})[:999],
        "cut-between-members.tar": tarred({"a": b"a", "k": cubin})[:1024],
        "zeros.gz": gzip.compress(bytes(2 << 20)),
    }
    write(tmp_path, files)
    assert fates(atomicbench.scan(tmp_path), tmp_path) == {
        "a.tar.gz/a.tar/k.cubin": "read",
        "a.tar.gz/a.tar/k.py": "not-run",
        "a.tar.gz/a.tar/alias": "duplicate",
        "a.tar.gz/a.tar/outside": "broken-link",
        "a.tar.gz/a.tar/circle": "broken-link",
        "k.cubin.bz2/k.cubin": "read",
        "cut.gz/cut": "damaged",
        "cut-in-a-member.tar": "damaged",
        "cut-between-members.tar": "damaged",
        "zeros.gz/zeros": "too-large",
    }


def test_csv_says_that_it_is_not_everything(cpu, cubin, tmp_path):
    write(tmp_path, {"a.cubin": cubin, "cut.o": HOST[:-99]})
    assert "Some code was not read" in cpu("scan", tmp_path, "--format", "csv").err


def test_a_folder_that_cannot_be_listed(cubin, tmp_path, monkeypatch):
    write(tmp_path, {"a.cubin": cubin, "locked/b.cubin": cubin})
    iterdir = Path.iterdir

    def refusing(path):  # modes do not stop root
        if path.name == "locked":
            raise PermissionError(errno.EACCES, "Permission denied")
        return iterdir(path)

    monkeypatch.setattr(Path, "iterdir", refusing)
    assert fates(atomicbench.scan(tmp_path), tmp_path) == {"a.cubin": "read", "locked": "no-access"}


def test_each_object_of_a_static_library(cubin, tmp_path):
    long = "an-object-with-a-long-name.o"
    write(tmp_path, {"gpu.o": HOST + cubin, "host.o": HOST, long: HOST[:-99], "gone.o": HOST})
    for options, library in (("rcS", "lib.a"), ("rcST", "thin.a")):
        members = "gpu.o", "host.o", long, "gone.o"
        subprocess.run(["ar", options, library, *members], cwd=tmp_path, check=True)
    (tmp_path / "gone.o").unlink()
    for library, gone in (("lib.a", "no-gpu-code"), ("thin.a", "broken-link")):
        assert fates(atomicbench.scan(tmp_path / library), tmp_path / library) == {
            ".": "read",
            "host.o": "no-gpu-code",
            long: "damaged",
            "gone.o": gone,
        }
    write(tmp_path, {"cut.a": (tmp_path / "lib.a").read_bytes()[:-99]})
    assert fates(atomicbench.scan(tmp_path / "cut.a"), tmp_path)["cut.a"] == "damaged read"


def test_each_glob_and_each_template(tmp_path):
    text = "__global__ void good() {}\ntemplate <class T> __global__ void generic(T*) {}"
    write(tmp_path, {"a.cu": text, "b.cu": "__global__ void bad() {}"})
    files, options = [tmp_path / "a.cu", tmp_path / "b.cu"], {"compiler": "nvrtc", "fail_on": "all"}

    def stopped_by(*globs):
        run = atomicbench.scan(files, kernel=globs, **options)
        assert run.passed == (not run.extra["gate"]["findings"])
        return [(one["kind"], one["code"]) for one in run.extra["gate"]["findings"]]

    assert stopped_by("good") == []
    assert stopped_by("good", "baad*") == [("glob", "no-match")]
    assert stopped_by() == stopped_by("good", "generic<*") == [("kernel", "no-instance")]
    ungated = atomicbench.scan(files, kernel=["good", "baad*"], compiler="nvrtc")
    assert "**No kernel matches** `baad*`" in render(ungated)
    assert fates(ungated, tmp_path)["b.cu"] == "other-kernels"


def test_the_kernels_in_a_text():
    text = """
    template <class T, int n = (1 > 0)>
    __global__ void __launch_bounds__(f(256), 2) first(T* p, int (*g)(int)) {}
    template <class T> __global__ void declared(T*);
    template __global__ void first<int, 1>(int*);
    /* __global__ void commented() {} */
    #define MAKE(name) \\
      __global__ void name##_kernel() {}
    extern "C" __global__ void second(const char* s = "//") {}
    """
    assert dict(source_text.kernels_defined_in(text)) == {"first": True, "second": False}


def test_code_for_another_architecture_is_not_dropped(cubin, tmp_path):
    newer = fatbin((2, 80, cubin), (1, 80, ptx("idle")), (1, 90, ptx("idle", "sm_90")))
    write(tmp_path, {"a.fatbin": newer, "b.fatbin": fatbin((1, 90, ptx("k", "sm_90"))) + newer})
    scanned = atomicbench.scan(tmp_path / "a.fatbin").extra["scanned"]
    assert [one["arch"] for one in scanned] == ["sm_80", "sm_90"]
    (unread,) = atomicbench.scan(tmp_path / "b.fatbin", arch="sm_86").extra["unread"]
    assert (unread["kernel"], unread["reason"]) == ("k", "it has no code for sm_86")


@pytest.mark.parametrize(
    ("code", "is_ptx", "gpus"),
    [
        ("sm_80", False, [80, 86, 89]),
        ("sm_87", False, [87]),
        ("sm_100", False, [100, 103]),
        ("sm_101", False, [101]),
        ("sm_100f", True, [100, 103]),
        ("sm_90a", True, [90]),
        ("sm_86", True, [86, 87, 89, 90, 100, 101, 103, 110]),
    ],
)
def test_tegra_runs_only_its_own_machine_code(code, is_ptx, gpus):
    every = [75, 80, 86, 87, 89, 90, 100, 101, 103, 110]
    assert [gpu for gpu in every if architectures.runs_on(code, is_ptx, f"sm_{gpu}")] == gpus


def test_named_files_get_the_true_reason(cubin, tmp_path):
    bundle = b"__CLANG_OFFLOAD_BUNDLE__" + bytes(99)
    hip = "#include <hip/hip_runtime.h>\n__global__ void k() {}"
    amd = {"k.o": AMD_OBJECT, "k.hipfb": bundle, "k.hip": "", "k.cpp": hip}
    write(tmp_path, amd | {"a.cubin": cubin, "link": Path("nowhere")})
    for name in amd:
        assert "AMD code, which scan does not read" in refusal(tmp_path / name, compiler="nvrtc")
    assert "no code for sm_87, only for sm_80" in refusal(tmp_path / "a.cubin", arch="sm_87")
    assert "it is a link to no file" in refusal(tmp_path / "link")
    assert "--exclude: '.' names no file" in refusal(tmp_path, exclude=".")


def test_what_unpacks_past_the_limit_is_refused_first(cubin, tmp_path, monkeypatch):
    monkeypatch.setattr(gathered, "ALWAYS_ALLOWED_BYTES", 1 << 20)
    monkeypatch.setattr(subprocess, "run", Mock(side_effect=AssertionError("cuobjdump ran")))
    monkeypatch.setattr(shutil, "copyfileobj", Mock(side_effect=AssertionError("it unpacked")))
    bombs = {
        "one.whl": zipped({"a.cubin": cubin, "lib.so": HOST[:64] + bytes(4 << 20)}),
        "many.whl": zipped({str(number): bytes(1 << 19) for number in range(8)}),
        "a.fatbin": fatbin((2, 80, cubin), unpacked=4 << 20),
    }
    write(tmp_path, bombs)
    for name in bombs:
        said = refusal(tmp_path / name, arch="sm_80")
        assert "unpacks to over 4 MiB, and the limit for a file of its size is 1 MiB" in said


def test_archives_within_archives_share_the_limit_and_end(cubin, tmp_path, monkeypatch):
    monkeypatch.setattr(gathered, "ALWAYS_ALLOWED_BYTES", 1 << 20)
    half, deep = zipped({"zeros": bytes(600_000)}), cubin
    for _ in range(4):
        deep = zipped({"z": deep})
    write(tmp_path, {"a.whl": zipped({"k": cubin, "1": half, "2": half, "z": deep})})
    assert fates(atomicbench.scan(tmp_path / "a.whl"), tmp_path / "a.whl") == {
        "k": "read",
        "1/zeros": "no-gpu-code",
        "2": "too-large",
        "z/z/z/z": "packed",
    }


def test_no_member_is_held_whole_and_code_is_found_across_chunks(cubin, tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "CHUNK_BYTES", 1 << 16)
    size = 16 << 20
    write(tmp_path, {"a.whl": zipped({"lib.so": HOST.ljust(size - 3, b"\0") + cubin})})
    tracemalloc.start()
    try:
        run = atomicbench.scan(tmp_path / "a.whl", arch="sm_80")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert fates(run, tmp_path) == {"a.whl/lib.so": "read"}
    assert peak < size / 2


def test_a_full_disk_is_named(cubin, tmp_path, monkeypatch):
    write(tmp_path, {"a.whl": zipped({"a.cubin": cubin})})
    with monkeypatch.context() as patch:
        full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        patch.setattr(shutil, "copyfileobj", Mock(side_effect=full))
        assert "the disk for temporary files is full" in refusal(tmp_path / "a.whl")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=len(cubin) - 1))
    assert "the disk for temporary files is full" in refusal(tmp_path / "a.whl")


def test_a_search_of_any_damaged_file_ends_with_a_reason(cubin, tmp_path):
    whole, seeded, reasons = HOST + fatbin((2, 80, cubin)) + cubin, random.Random(0), set()
    tables = [*range(64), *range(len(HOST) - 2000, len(HOST) + 99), *range(-len(cubin), 0)]
    for _ in range(300):
        data = bytearray(whole[: seeded.choice([None, seeded.randrange(len(whole))])])
        for position in seeded.sample(tables, 30):
            if -len(data) <= position < len(data):
                data[position] = seeded.choice([0, 1, 255])
        (tmp_path / "file").write_bytes(data)
        with (tmp_path / "file").open("rb") as file:
            try:
                embedded.search(file)
            except Unreadable as why:
                reasons.add(why.code)
    assert reasons == {"damaged"}
