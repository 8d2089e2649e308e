"""The command line as a user meets it, on the CPU."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest
from conftest import BACKENDS, ONE, ROOT, linux_only

import atomicbench


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--n 1,000,000", "write 1e6"),
        ("--n -1", "no whole number"),
        ("--types in32", "did you mean int32"),
        ("--types quad", "float16x2; choose from those"),
        ("--blocksize 3", "--block-size"),
        ("--n", "requires an argument"),
        ("insepct", "No such command"),
        ("--n 5 inspect", "put it after `inspect`"),
        ("--output missing/run.json", "does not exist"),
        ("--plot run.pdf", "no .png or .svg"),
        ("--resume", "--output"),
        ("--config missing.toml", "cannot read missing.toml"),
        ("--config c.toml --output c.toml", "already used"),
        ("--stride 2", "add --pattern strided"),
        ("--device cpu --backends cupy", "needs a GPU"),
        ("--device cpu --backends nmba", "did you mean numba"),
        ("--device cpu --backends missing.hpp", "no file missing.hpp"),
        ("--device cpu --backends declared.py", "cannot read 'atomicbench: unreliable mni'"),
        ("--device cpu --compiler missing++", "cannot run missing"),
        ("--device cpu --memory shared", "--memory shared needs a GPU"),
        ("--device cpu --array-size 1TiB", "use 1 to 2"),
        ("--device cpu --pattern keys.txt --array-size 5", "entry 2 is 7"),
        ("--device cpu --pattern strided --request-size 6", "multiple of 4"),
        ("--device cpu --n 1..1e15 --array-size 1..1e6 --block-size 1..4", "limit of 50,000"),
        ("inspect --device cpu --arch sm_90", "GPU architecture"),
        ("report c.toml", "not JSON"),
    ],
)
def test_bad_input_gets_one_line_before_anything_is_compiled(cpu, tmp_path, arguments, message):
    (tmp_path / "c.toml").write_text("n = 5")
    (tmp_path / "keys.txt").write_text("1\n7\n")
    (tmp_path / "declared.py").write_text("# atomicbench: unreliable mni\n")
    done = cpu(*arguments.split(), cwd=tmp_path, env={"ATOMICBENCH_CACHE": str(tmp_path / "cache")})
    assert message in done.refusal()
    assert not (tmp_path / "cache").exists()


def test_the_printed_command_repeats_the_run(cpu, tmp_path):
    options = "--define", "A=b c", "--flags", "-O1 '-DB=x y'", "--label", "it's mine", "--seed", "7"
    first = cpu.sweep(*ONE, *options, "--array-size", "L1,5", "--output", tmp_path / "run.json")
    again = cpu(*shlex.split(first.json["context"]["command"])[1:], "--format", "json")
    assert again.json["options"] == first.json["options"]
    assert (tmp_path / "run.json").read_text() == first.out
    assert "[2/2] int32 add, array 5: numba " in first.err


def test_one_sample_is_strict_json_and_unclear(cpu):
    done = cpu.sweep(*ONE, "--samples", "1")
    assert not re.search("NaN|Infinity", done.out)
    assert [done.results()[1][key] for key in ("interval", "verdict")] == [None, "unclear"]


def test_an_index_file_sets_the_array_size_and_n_grows_to_cover_it(cpu, tmp_path):
    (tmp_path / "keys.txt").write_text("1\n20000000\n")
    listed = cpu("--device", "cpu", *ONE, "--pattern", tmp_path / "keys.txt", "--dry-run").out
    assert listed.count("20000001") == 2
    notes = cpu.sweep(*ONE, "--array-size", "1e5").results()[0]["notes"]
    assert "N does not cover the array; raise --n or drop it" in notes


def test_flags_win_over_a_config(cpu):
    done = cpu(
        "--config", ROOT / "configs/quick.toml", "--device", "cpu", "--ops", "cas", "--dry-run"
    )
    assert done.out.startswith("2 cases on cpu, with numba, cxx")


def test_without_a_compiler_numba_runs_alone(cpu):
    done = cpu("--device", "cpu", *ONE, "--n", "1e4", env={"PATH": "/nonexistent", "CXX": ""})
    assert (done.status, "cxx (Mop/s)" in done.out) == (0, False)
    assert "apt install g++" in done.out


def test_python_files_that_lack_something_or_are_mistaken(cpu, tmp_path):
    (tmp_path / "helper.py").write_text("from atomicbench.devices.cpu.backends.numba_llvm import *")
    (tmp_path / "mine.py").write_text(
        "import helper\nprint('chatter')\n"
        "def atomic_add(array, index, value):\n"
        "    return helper.atomic_add(array, index, value << 0)\n"
        "def atomic_sub(array, index, value):\n    return typo\n"
    )
    (tmp_path / "broken.py").write_text("\n\ndef atomic_add(:\n")
    options = "--types", "int32,float32", "--ops", "add,sub,min"
    done = cpu.sweep("--backends", "mine.py,broken.py", *options, cwd=tmp_path)
    mine = done.results("mine.py")
    assert [r["status"] for r in mine] == [
        "ok",
        "error",
        "unsupported",
        "unsupported",
        "error",
        "unsupported",
    ]
    assert re.match(r"mine.py:6: .*typo", mine[1]["notes"][0])
    assert done.results("broken.py")[0]["notes"][0].startswith("broken.py:3: SyntaxError")


def test_the_cache_sees_an_included_header_change_and_survives_damage(cpu, tmp_path):
    (tmp_path / "mine.hpp").write_text(
        "#include <step.h>\n"
        "int atomic_add(int* p, int v) { return __atomic_fetch_add(p, STEP, 0); }"
    )
    cache = tmp_path / "cache"

    def status(step):
        (tmp_path / "step.h").write_text(f"#define STEP {step}")
        options = *ONE, "--backends", "mine.hpp", "--include", "."
        done = cpu.sweep(*options, cwd=tmp_path, env={"ATOMICBENCH_CACHE": str(cache)})
        return done.results()[0]["status"]

    assert [status("v"), status("2 * v")] == ["ok", "wrong"]
    written = {path: path.stat().st_mtime_ns for path in cache.iterdir()}
    assert status("v") == "ok"
    assert {path: path.stat().st_mtime_ns for path in cache.iterdir()} == written
    for path in written:
        path.write_bytes(path.read_bytes()[:-100])
    assert status("v") == "ok"


def test_two_runs_at_once_share_a_cache(cpu, tmp_path):
    environment = {"ATOMICBENCH_CACHE": str(tmp_path)}
    both = [cpu.start(*cpu.small, *ONE, env=environment) for _ in range(2)]
    assert [(process.communicate(), process.returncode)[1] for process in both] == [0, 0]


def test_a_home_that_cannot_be_written(cpu):
    environment = {"ATOMICBENCH_CACHE": "", "XDG_CACHE_HOME": "", "HOME": os.devnull}
    assert cpu.sweep(*ONE, env=environment).status == 0


@linux_only
def test_a_full_disk_loses_no_result(cpu):
    done = cpu.sweep("--types", "int32", "--ops", "add,sub", "--output", "/dev/full")
    assert (done.status, len(done.results()), done.err.count("No space left")) == (2, 4, 1)


@linux_only
def test_one_usable_core(cpu):
    core = min(os.sched_getaffinity(0))
    done = cpu.sweep(*ONE, "--threads", "all,2", preexec_fn=lambda: os.sched_setaffinity(0, {core}))
    assert [(r["threads"], r["status"]) for r in done.results("cxx")] == [(1, "ok"), (2, "ok")]
    assert "atomicity is unchecked" in done.results()[0]["notes"][0]
    assert any("more threads than cores" in note for note in done.results()[2]["notes"])


def interrupt_while_hung(cpu, tmp_path, number):
    """The second case's kernel never returns. Returns the process, its output and its worker."""
    options = "--backends", BACKENDS / "faulty.hpp", "--types", "float32", "--ops", "add,min"
    process = cpu.start(
        *(*cpu.small, *options, "--output", tmp_path / "run.json"),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # `&` would ignore it
    )
    next(line for line in process.stderr if line.startswith("[1/2]"))
    (worker,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    time.sleep(1)
    process.send_signal(number)
    return process, process.communicate()[0], worker  # the pipes close when the worker is gone too


@linux_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_keeps_the_finished_cases_and_leaves_no_worker(cpu, tmp_path, number):
    process, out, worker = interrupt_while_hung(cpu, tmp_path, number)
    saved = atomicbench.load(tmp_path / "run.json")
    assert (len(saved.cases), saved.complete) == (1, False)
    assert process.returncode == (-9 if number == signal.SIGKILL else 130)
    assert ("Incomplete" in out) == (number != signal.SIGKILL)
    command = Path(f"/proc/{worker}/cmdline")
    assert not command.exists() or not command.read_bytes()


def test_resume(cpu, tmp_path):
    path = tmp_path / "run.json"
    options = "--types", "int32", "--ops", "add,sub,max", "--output", path
    first = cpu.sweep(*options).json["cases"][0]
    saved = atomicbench.load(path)
    saved.cases, saved.complete = saved.cases[:1], False
    interrupted = atomicbench.render(saved, "json")

    for old, new, message in [
        ('"samples": 2', '"samples": 3', "option samples was 3"),
        ('"numba": "', '"numba": "0+', "numba was 0+"),
        ('"name": "', '"name": "Other ', "device name was Other"),
        ('"digest": "', '"digest": "0', "digest was 0"),
    ]:
        path.write_text(changed := interrupted.replace(old, new))
        assert message in cpu.sweep(*options, "--resume").refusal()
        assert path.read_text() == changed
    path.write_text(interrupted)
    done = cpu.sweep(*options, "--resume")
    assert (done.json["complete"], done.json["cases"][0]) == (True, first)
    assert [case.params["op"] for case in atomicbench.load(path).cases] == ["add", "sub", "max"]


def test_a_long_run_says_so_early_with_a_quicker_command(scripted):
    slow, options = scripted(ns={"numba": 10, "cxx": 10}), ("--device", "cpu", "--types", "int32")
    assert "Quicker" not in slow(*options, "--n", "1e6").err
    with slow.start(*options, "--n", "1e11") as process:
        lines = [process.stderr.readline() for _ in range(2)]
        process.terminate()
    quicker = re.fullmatch(r"This will take about .* Quicker: atomicbench (.*)\n", lines[1])
    assert slow(*quicker[1].split(), "--dry-run").status == 0


@pytest.mark.parametrize("command", ["report", "compare"])
def test_reading_runs_imports_nothing_heavy(command):
    files = [ROOT / "tests/data/version-1.json"] * 2
    call = [sys.executable, "-X", "importtime", "-m", "atomicbench", command, *files]
    done = subprocess.run(call, cwd=ROOT, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "tabulate" in imported
    assert not imported & {"numba", "cupy", "numpy", "matplotlib"}


def test_doctor_with_no_gpu_and_no_extras(cpu, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['cupy'] = None")
    done = cpu("doctor", env={"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": f"{tmp_path}:{ROOT}"})
    assert done.status == 0
    assert re.search(r"^ok  CPU backend numba: numba \d", done.out, re.MULTILINE)
    assert re.search(r"^no  GPU: .*no NVIDIA GPU was found", done.out, re.MULTILINE)
    assert re.search(r"^no  inspect --device cuda, triton: .*pip install", done.out, re.MULTILINE)


@pytest.mark.gpu
def test_doctor_with_a_gpu(gpu):
    works = {
        line[4:].partition(":")[0]: line[:2] == "ok" for line in gpu("doctor").out.splitlines()
    }
    wanted = dict.fromkeys(("numba", "cupy", "numba-native", "libcu++"), True)
    wanted |= {
        "triton": bool(find_spec("triton")),
        "numba-mlir": bool(find_spec("numba_cuda_mlir")),
    }
    assert {name: works[f"GPU backend {name}"] for name in wanted} == wanted
    assert works["inspect --compiler nvcc"] == bool(shutil.which("nvcc"))


def test_from_python(tmp_path):
    sweep = atomicbench.Sweep(device="cpu", n=1e4, types="int32", ops=["add"], samples=9)
    run = atomicbench.run(sweep, output=tmp_path / "run.json")
    assert atomicbench.load(tmp_path / "run.json") == run
    assert [len(result.samples) for result in run.cases[0].results] == [9, 9]
    assert run._repr_markdown_() == atomicbench.render(run)
    assert {"Run", "Sweep", "UsageError", "load", "render", "run"} <= {*atomicbench.__all__}
