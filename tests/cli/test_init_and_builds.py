"""Getting a library to build: `init`, failed builds and `--compile-commands`."""

import json
import re
import subprocess

import pytest
from conftest import ONE, needs_cuda_packages


@pytest.mark.parametrize("python", [False, True])
def test_init_writes_a_screenful_that_works(device, tmp_path, python):
    on_cpu = device.cxx == "cxx"
    name = "mine" + (".py" if python else ".hpp" if on_cpu else ".cuh")
    said = device("init", name, "--device", "cpu" if on_cpu else "cuda", cwd=tmp_path).out
    text = (tmp_path / name).read_text()
    assert (text.count("\n") <= 40, "mylib" in text) == (True, True)
    on_model = f"atomicbench check --device model --backends {name}"
    assert (on_model in said, on_model in text) == (not on_cpu, not on_cpu)
    done = device.sweep("--backends", name, "--types", "float32", "--ops", "add,cas", cwd=tmp_path)
    assert [r["status"] for r in done.results(name)] == ["ok", "ok"]
    assert "already exists" in device("init", name, cwd=tmp_path).refusal()


def test_init_refuses_another_kind_of_file(cpu, tmp_path):
    assert "end it in .cuh" in cpu("init", "mine.txt", cwd=tmp_path).refusal()
    assert [*tmp_path.iterdir()] == []


def test_a_failed_build_is_shown_once_from_the_users_file(cpu, tmp_path):
    (tmp_path / "mine.hpp").write_text("\nint broken() { return no_such_name; }\n")
    options = "inspect", "--device", "cpu", "--backends", "cxx,mine.hpp", "--types", "int32"
    done = cpu(*options, "--ops", "add,max", "--verbose", cwd=tmp_path)
    assert (done.status, done.out.count("mine.hpp:2:")) == (1, 1)
    assert "did not build in any case" in done.out
    assert "return no_such_name;" in done.out
    command = re.search(r"did not build:\n(.*?\n  END)\n", done.err, re.S)[1].replace("\n  ", "\n")
    again = subprocess.run(["bash", "-c", command], cwd=tmp_path, capture_output=True, text=True)
    assert "no_such_name" in again.stderr


@needs_cuda_packages
@pytest.mark.parametrize(
    ("header", "cure"), [("vector", "--compiler nvcc"), ("a/b.h", "--include")]
)
def test_a_header_that_nvrtc_lacks(cpu, tmp_path, header, cure):
    (tmp_path / "mine.cuh").write_text(f"#include <{header}>\n")
    done = cpu("inspect", "--arch", "sm_90", *ONE, "--backends", "mine.cuh", cwd=tmp_path)
    assert cure in done.out


def test_compile_commands(cpu, tmp_path):
    (tmp_path / "my lib").mkdir()
    (tmp_path / "my lib/lib.hpp").write_text("static_assert(__cplusplus == 201703L && ORDER == 0);")
    (tmp_path / "mine.hpp").write_text(
        "#include <lib.hpp>\nint atomic_add(int* p, int v) { return __atomic_fetch_add(p, v, ORDER); }"
    )
    entries = [
        {"file": "other.cpp", "arguments": ["c++", "-DORDER=5", "-std=c++23", "-c", "other.cpp"]},
        {"file": "a.cpp", "command": 'c++ -isystem "my lib" -DORDER=0 -std=gnu++17 -O0 -c a.cpp'},
    ]
    path = tmp_path / "compile_commands.json"
    path.write_text(json.dumps([entry | {"directory": str(tmp_path)} for entry in entries]))
    options = *ONE, "--backends", tmp_path / "mine.hpp", "--compile-commands", path
    done = cpu.check(*options)
    built = done.json["context"]["backends"]["mine.hpp"]
    assert (done.status, built["define"], built["flags"]) == (0, ["ORDER=0"], ["-std=gnu++17"])
    path.write_text("{}")
    assert "CMAKE_EXPORT_COMPILE_COMMANDS" in cpu.check(*options).refusal()
