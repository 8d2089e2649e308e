"""What the parts share."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from atomicbench import Sweep
from atomicbench.commands.execution import CommandInWorker
from atomicbench.commands.registry import command_of
from atomicbench.options.settings import Settings
from atomicbench.results.run import Case, Run
from atomicbench.results.statistics import estimate

Row = dict[str, str]
HERE = Path(__file__).parent
ATOMICBENCH = sys.executable, "-m", "atomicbench"
_scratch = tempfile.TemporaryDirectory()
SCRATCH = Path(_scratch.name)


class Unfinished(Exception):
    """A part cannot go on. The other parts still run."""


def output(*command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        raise Unfinished(f"{words[0]} failed: {done.stderr.strip()[-500:]}")
    return done.stdout


def require(path: str, package: str) -> str:
    if not (shutil.which(path) or Path(path).exists()):
        raise Unfinished(f"{path} is missing; install {package}")
    return path


@cache
def peer() -> Path:
    require("/usr/include/benchmark/benchmark.h", "libbenchmark-dev")
    flags = "-O2", "-march=native", "-lbenchmark", "-pthread"
    output("g++", HERE / "peer.cpp", *flags, "-o", SCRATCH / "peer")
    return SCRATCH / "peer"


def counts(times: int, n: int = 10**7) -> list[int]:
    """Values of N that are all but equal, since an axis takes no value twice."""
    return [n + extra for extra in range(times)]


def repeated(times: int, **options: Any) -> list[Case]:
    """A CPU sweep's cases, `times` over."""
    return finished("sweep", Sweep(device="cpu", n=counts(times), **options)).cases


def ratio(values: list[float]) -> str:
    found = estimate(values)
    assert found and found.interval
    return f"{found.median:.3f} ({found.interval[0]:.3f}–{found.interval[1]:.3f})"


_NEIGHBOURS = {
    "idle": "pass",
    "busy": "while True: pass",
    # Work and rest in spells of up to 3 s, on either core.
    "comes and goes": """
import os, random, time
cores = sorted(os.sched_getaffinity(0))
while True:
    os.sched_setaffinity(0, [random.choice(cores)])
    end = time.monotonic() + random.uniform(0.2, 3)
    while time.monotonic() < end:
        bytes(1 << 22).count(1)
    time.sleep(random.uniform(0.2, 3))
""",
}


@contextmanager
def neighbour(kind: str) -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", _NEIGHBOURS[kind]]) as process:
        try:
            yield
        finally:
            process.kill()


def finished(kind: str, sweep: Settings) -> Run:
    with CommandInWorker(command_of(kind), sweep) as execution:
        list(execution.measure())
    return execution.run
