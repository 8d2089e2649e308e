"""`atomicbench simulate` in this process, on a kernel's text."""

import io
import shlex
from contextlib import chdir, redirect_stdout
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import typer.main

from atomicbench.cli import app
from atomicbench.commands import runs


@cache
def _command():
    return typer.main.get_command(app)


def simulate(text, flags, file="kernel.cu"):
    """The run that it saved, with its `report` and its `exit_status`."""
    words = ["simulate", file, *shlex.split(flags), "--compiler", "nvrtc", "--output", "run.json"]
    with TemporaryDirectory() as folder, chdir(folder), redirect_stdout(io.StringIO()) as printed:
        Path(file).write_text(text)
        exit_status = _command().main(words, standalone_mode=False)
        saved = runs.load("run.json")
    saved.report, saved.exit_status = printed.getvalue(), exit_status
    return saved


def faults_in(run):
    return [fault for result in run.results() for fault in result.extra["faults"]]


def statuses(run):
    return [result.status for result in run.results()]
