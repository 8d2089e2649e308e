"""A full temporary disk is named as the cause, and a hang-up leaves no temporary file."""

import os
import signal
import time

import pytest
from conftest import ONE, linux_only, needs_cuda_packages

FULL = "echo 'cc1plus: fatal error: error writing to x.s: No space left on device' >&2; exit 1"
SLOW = 'touch "$TMPDIR/half-written" "$(dirname "$0")/started"; exec sleep 60'
COMMANDS = [
    ("check", "--device", "cpu", "--backends", "cxx", *ONE),
    ("advise", "--device", "cpu", "--n", "9", "--backends", "runs"),
    pytest.param(("scan", "k.cu"), marks=needs_cuda_packages),
]


def with_compiler(folder, does):
    """The options and the environment for a compiler that only does this."""
    compiler = folder / "compiler"
    compiler.write_text(f'#!/bin/sh\n[ "$1" = --version ] && exec echo 1.0\n{does}\n')
    compiler.chmod(0o755)
    (folder / "k.cu").touch()
    (folder / "temporary").mkdir()
    return ("--compiler", compiler), {"TMPDIR": str(folder / "temporary")}


@pytest.mark.parametrize("command", COMMANDS, ids=lambda words: words[0])
def test_a_full_disk_is_not_blamed_on_the_users_file(cpu, tmp_path, command):
    options, environment = with_compiler(tmp_path, FULL)
    done = cpu(*command, *options, cwd=tmp_path, env=environment)
    assert done.status == 2
    assert f"the disk for temporary files is full ({tmp_path / 'temporary'});" in done.err


@linux_only
@pytest.mark.parametrize("command", COMMANDS[::2], ids=lambda words: words[0])
def test_a_hang_up_leaves_no_temporary_file(cpu, tmp_path, command):
    options, environment = with_compiler(tmp_path, SLOW)
    process = cpu.start(
        *command,
        *options,
        cwd=tmp_path,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # nohup would ignore it
    )
    while not (tmp_path / "started").exists():
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    process.send_signal(signal.SIGHUP)
    process.communicate()
    assert (process.returncode, os.listdir(tmp_path / "temporary")) == (130, [])
