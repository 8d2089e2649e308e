"""No test can hang or leave a process, and a warm start is the real command."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from conftest import ONE, ROOT, linux_only, needs

from harness import time_limits, warm_start

pytestmark = linux_only

TESTS = """
import signal, subprocess, pytest

def note(process):
    with open("pids", "a") as file:
        print(process, file=file)

@pytest.mark.time_limit(1)
def test_hangs():
    with subprocess.Popen(["sleep", "1000"], start_new_session=True) as process:
        note(process.pid)

def test_leaves_an_orphan():
    note(int(subprocess.check_output("sleep 1000 >/dev/null & echo $!", shell=True)))

def test_interrupts_a_child():
    with subprocess.Popen(["sleep", "1000"]) as process:
        process.send_signal(signal.SIGINT)
"""


def is_running(pid):
    command = Path(f"/proc/{pid}/cmdline")
    return command.exists() and bool(command.read_bytes())


def test_no_test_hangs_or_leaves_a_process_even_with_sigint_ignored(tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS)
    plugins = {"PYTHONPATH": str(ROOT / "tests"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    plugins["PYTEST_ADDOPTS"] = ""  # the outer run's options could change the summary
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "harness.time_limits", "-q"],
        cwd=tmp_path,
        env=os.environ | plugins,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),
        capture_output=True,
        text=True,
    )
    assert "test_hangs - Failed: it did not end within 1 s" in done.stdout
    assert "1 failed, 2 passed" in done.stdout
    assert [is_running(pid) for pid in (tmp_path / "pids").read_text().split()] == [False, False]


def test_a_warm_start_gives_what_a_cold_one_does(scripted, tmp_path):
    cli = scripted(ns={"cxx": 2}, faults={"numba int32 add": "crash"})
    found = []
    for popen in (subprocess.Popen, warm_start.Popen):
        with cli.start(*ONE, "--format", "csv", cwd=tmp_path, popen=popen) as process:
            is_our_child = process.pid in time_limits.children(os.getpid())
            out, err = process.communicate()
        rows = [row.partition(",")[2] for row in out.splitlines()]  # without the run's date
        found.append((is_our_child, process.returncode, rows, err))
    (cold_is_our_child, *cold), (warm_is_our_child, *warm) = found
    assert (cold_is_our_child, warm_is_our_child) == (True, False)
    assert (warm, warm[0], len(warm[1])) == (cold, 1, 3)


def test_a_tool_that_is_there_but_does_not_start_is_skipped():
    assert needs(sys.executable, "-c", "import no_such_module").args == (True,)
    assert needs("no-such-tool").args == (True,)
    assert needs(sys.executable).args == (False,)
