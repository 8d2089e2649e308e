"""No stream and no backend's file can keep a command from ending."""

import os
import subprocess

import pytest
from conftest import BACKENDS, ONE

from atomicbench.toolchains import helper_process

TWO_CASES = "--types", "int32,int64", "--ops", "add"


def with_worker_patched(folder, statement):
    """An environment whose worker runs this statement as it starts."""
    (folder / "sitecustomize.py").write_text(
        "import sys\n"
        "if 'atomicbench.worker.process' in sys.orig_argv:\n"
        "    from atomicbench.worker import watch\n"
        f"    {statement}\n"
    )
    return {"PYTHONPATH": f"{folder}{os.pathsep}{BACKENDS.parent.parent}"}


@pytest.mark.parametrize("lines_read", [0, 1])
def test_a_reader_that_leaves_early_ends_the_command(cpu, tmp_path, lines_read):
    (tmp_path / "bad.hpp").write_text("this is no C++\n")
    command = "check", "--device", "cpu", "--backends", "bad.hpp", "--verbose", *ONE
    with cpu.start(*command, cwd=tmp_path, stderr=subprocess.STDOUT) as process:
        for _ in range(lines_read):
            process.stdout.readline()
        process.stdout.close()
        try:
            assert process.wait(120) != 0
        finally:
            process.kill()


@pytest.mark.parametrize("closed", [(0,), (1,), (2,), (0, 1, 2)])
def test_a_run_is_saved_whichever_standard_streams_are_closed(scripted, tmp_path, closed):
    def close():
        for number in closed:
            os.close(number)

    saved = tmp_path / "run.json"
    done = scripted()(*ONE, "--format", "json", "--output", saved, preexec_fn=close)
    assert done.status == 0
    assert '"complete": true' in saved.read_text()
    assert done.out == "" if 1 in closed else done.json["complete"]


def test_an_import_that_blocks_is_that_backends_error_after_one_wait(cpu, tmp_path):
    (tmp_path / "stuck.py").write_text(
        "import threading\nprint('x', file=open('tries', 'a'), flush=True)\n"
        "threading.Event().wait()\n"
    )
    env = with_worker_patched(tmp_path, "watch.MIN_IMPORT_S = 0")
    options = "--backends", "cxx,stuck.py", "--timeout", "4"
    done = cpu.sweep(*TWO_CASES, *options, cwd=tmp_path, env=env)
    said = "importing stuck.py did not end within 4 s; see what it waits for, or raise --timeout"
    assert [(r["status"], r["notes"]) for r in done.results("stuck.py")] == [("error", [said])] * 2
    assert [r["status"] for r in done.results("cxx")] == ["ok", "ok"]
    assert (tmp_path / "tries").read_text() in ("", "x\n")


@pytest.mark.parametrize("command", ["check", "inspect"])
def test_a_compiler_that_never_returns_is_waited_for_once(cpu, tmp_path, command):
    compiler = tmp_path / "stuck"
    compiler.write_text('#!/bin/sh\ncase "$*" in *-S*) exec sleep 600;; esac\nexec g++ "$@"\n')
    compiler.chmod(0o755)
    env = with_worker_patched(tmp_path, "watch.COMPILE_S = 3")
    options = "--device", "cpu", "--backends", "cxx", "--compiler", compiler, "--format", "json"
    first, second = cpu(command, *TWO_CASES, *options, env=env).results()
    assert first["notes"] == ["its build did not return within 3 s"]
    assert second["notes"] == [f"it was not tried, since in another case {first['notes'][0]}"]


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("input()", "EOFError"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("import os, time; os.closerange(3, 1024); time.sleep(600)", "crashed"),
        ("import os, time; os._exit(3) if os.fork() else time.sleep(600)", "exit status 3"),
    ],
)
def test_a_file_that_upsets_the_worker_is_that_backends_error(cpu, tmp_path, statement, said):
    in_worker = "import sys\nif 'atomicbench.worker.process' in sys.orig_argv:\n"
    (tmp_path / "odd.py").write_text(f"{in_worker}    {statement}\natomic_add = None\n")
    good, odd = cpu.sweep(*ONE, "--backends", "cxx,odd.py", cwd=tmp_path).results()
    assert (good["status"], odd["status"]) == ("ok", "error")
    assert said in odd["notes"][0]


def test_a_helper_that_cannot_start_says_why_and_the_next_one_starts(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(FileNotFoundError, match="no-such-python"):
        patch.setattr("sys.executable", "no-such-python")
        helper_process.call_once(abs, -1)
    assert helper_process.call_once(abs, -1) == 1
