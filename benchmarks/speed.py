"""How long the commands take. answer.py has the default sweep."""

import compileall
import copy
import os
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import atomicbench
from benchmarks.tools import ATOMICBENCH, HERE, SCRATCH, Row, Unfinished, counts

CACHE = SCRATCH / "cache"
ONE_CASE = "--device", "cpu", "--types", "int32", "--ops", "add"


def _start(*arguments: object) -> subprocess.Popen[bytes]:
    """The cache starts empty, and is kept from one command to the next."""
    environment = os.environ | {"ATOMICBENCH_CACHE": str(CACHE)}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([*ATOMICBENCH, *map(str, arguments)], env=environment, **quiet)


def wall_seconds(*arguments: object) -> float:
    began = time.monotonic()
    if _start(*arguments).wait():
        raise Unfinished(f"atomicbench {arguments} failed")
    return time.monotonic() - began


def _peak_megabytes(pid: int) -> int:
    """The peaks of a process and its descendants, summed."""
    try:
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
        children = [f.read_text() for f in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:
        return 0
    own = int(peak[1]) * 1024 // 10**6 if peak else 0
    return own + sum(_peak_megabytes(int(child)) for child in " ".join(children).split())


def cost(*arguments: object) -> tuple[float, int]:
    """A command's seconds and megabytes."""
    began, process, megabytes = time.monotonic(), _start(*arguments), 0
    while process.poll() is None:
        megabytes = max(megabytes, _peak_megabytes(process.pid))
        time.sleep(0.1)
    if process.returncode:
        raise Unfinished(f"atomicbench {arguments} failed")
    return time.monotonic() - began, megabytes


def _row(what: str, *arguments: object, times: int = 1, cold: bool = False) -> Row:
    seconds = []
    for _ in range(times):
        if cold:
            shutil.rmtree(CACHE, ignore_errors=True)
        seconds.append(wall_seconds(*arguments))
    spread = f"{min(seconds):.2f}–{max(seconds):.2f} in {times}" if times > 1 else ""
    return {"command": what, "seconds": f"{statistics.median(seconds):.2f}", "range": spread}


def rows() -> Iterator[Row]:
    saved, large, indices = (SCRATCH / name for name in ("run.json", "large.json", "indices.txt"))
    compileall.compile_dir(HERE.parent / "atomicbench", quiet=1)  # as pip does on installing
    yield _row("`--help`", "--help", times=9)
    wall_seconds("--device", "cpu", "--output", saved)
    wall_seconds("--device", "cpu", "--ops", "all")
    yield _row("`--ops all`, cached", "--device", "cpu", "--ops", "all")
    wall_seconds("check", "--device", "cpu")
    yield _row("`check`, cached", "check", "--device", "cpu", times=5)
    yield _row("one case, cached", *ONE_CASE, times=5)
    tenfold = ",".join(map(str, counts(10)))
    yield _row("ten times the default's cases", "--device", "cpu", "--n", tenfold)
    yield _row("`inspect --arch sm_90`, 72 kernels, empty cache", "inspect", "--arch", "sm_90")
    yield _row("the same, cached", "inspect", "--arch", "sm_90")
    library = "inspect", "--arch", "sm_90", "--types", "int32", "--backends", "libcu++"
    yield _row("`inspect` of 6 libcu++ kernels, empty cache", *library)
    yield _row("the same, cached", *library)
    contention = HERE.parent / "configs/contention.toml"
    yield _row("`--config configs/contention.toml`", "--device", "cpu", "--config", contention)

    indices.write_text("\n".join(map(str, np.random.default_rng(0).integers(10**6, size=10**7))))
    yield _row("`--dry-run` with 1e7 indices as text", *ONE_CASE, "--pattern", indices, "--dry-run")
    run = atomicbench.load(saved)
    run.cases = [copy.copy(run.cases[number % 36]) for number in range(10_000)]
    for number, case in enumerate(run.cases):
        case.params = case.params | {
            "array_size": 100 + number // 360,
            "threads": 1 + number // 36 % 10,
        }
    large.write_text(atomicbench.render(run, "json"))
    yield _row("`report` of 10,000 cases", "report", large, times=3)
    for probe in ("memory", "compute", "chase", "alloc"):
        yield _row(f"`probe {probe}`", "probe", probe, "--device", "cpu")


def billion() -> Iterator[Row]:
    saved = SCRATCH / "billion.json"
    options = "--device", "cpu", "--n", "1e9", "--block-size", "256", "--output", saved
    seconds, megabytes = cost(*options)
    results = list(atomicbench.load(saved).results())
    needed = sum(result.value for result in results)  # nanoseconds each, so seconds for 1e9
    yield {
        "results with all 1e9": f"{sum(r.operations >= 10**9 for r in results)} of {len(results)}",
        "seconds": f"{seconds:.0f}",
        "the operations alone": f"{needed:.0f}",
        "ratio": f"{seconds / needed:.2f}",
        "all processes (MB)": str(megabytes),
    }
