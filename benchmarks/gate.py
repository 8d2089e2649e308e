"""How often a 10% gate is right, on a scratch repository beside a busy neighbour."""

import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from atomicbench.workload.operations import DEFAULT_OPS
from benchmarks.tools import ATOMICBENCH, HERE, SCRATCH, Row, Unfinished, neighbour, output

RUNS = 20
ADAPTER = """#include <atomics.hpp>
template <class T> T atomic_add(T* slot, T value) { return add(slot, value); }
template <class T> T atomic_sub(T* slot, T value) { return sub(slot, value); }
"""
LIBRARY = """namespace base {{
#include "benchmarks/extra.hpp"
}}
template <class T> T add(T* slot, T value) {{ return base::{}; }}
template <class T> T sub(T* slot, T value) {{ return base::{}; }}
"""
AS_IT_WAS = "good::atomic_add(slot, value)", "good::atomic_sub(slot, value)"
CHANGES = {
    "add and sub, each by the other": (
        ("good::atomic_sub(slot, T(-value))", "good::atomic_add(slot, T(-value))"),
        ("--ops", "add,sub"),
    ),
    "a second atomic in enough calls to cost 15%": (
        ("atomic_add(slot, value)", AS_IT_WAS[1]),
        ("--ops", "add", "--types", "int32"),
    ),
}


def _run(command: list[str], repository: Path, extra: int) -> dict:
    done = subprocess.run(
        [*command, f"--define=EXTRA={extra}"], cwd=repository, capture_output=True
    )
    run = json.loads(done.stdout)
    if run["gate"]["passed"] == bool(done.returncode):
        raise Unfinished("the exit status contradicts the gate")
    return run


def _commit(repository: Path) -> None:
    git = "git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for words in ("init -b main", "add .", "commit -m library"):
        output(*git, *words.split())


def rows() -> Iterator[Row]:
    repository = SCRATCH / "library"
    header = repository / "include/atomics.hpp"
    for name in ("benchmarks/extra.hpp", "atomicbench/devices/cpu/backends/cxx.hpp"):
        (header.parent / name).parent.mkdir(parents=True)
        shutil.copy(HERE.parent / name, header.parent / name)
    header.write_text(LIBRARY.format(*AS_IT_WAS))
    _commit(repository)
    (repository / "adapter.hpp").write_text(ADAPTER)
    gate = [
        "--against",
        "main",
        "--backends",
        "adapter.hpp",
        "--include",
        "include",
        "--fail-above",
        "10%",
    ]
    for change, (calls, cases) in CHANGES.items():
        header.write_text(LIBRARY.format(*calls))
        command = [*ATOMICBENCH, *gate, *cases, "--device", "cpu", "--format", "json"]
        extra = 15
        for _ in range(3 * ("15%" in change)):  # what one costs depends on the processor
            (case,) = _run(command, repository, extra)["cases"]
            extra = round(extra * 0.15 / (case["results"][1]["ratio"] - 1))
        with neighbour("busy"):
            runs = [_run(command, repository, extra) for _ in range(RUNS)]
        pairs = [case["results"] for run in runs for case in run["cases"]]
        slower = (any(f["code"] == "slower" for f in run["gate"]["findings"]) for run in runs)
        changed = sum(old["code_digest"] != new["code_digest"] for old, new in pairs)
        ratios = [new["ratio"] or 1 for _, new in pairs]  # identical code is not timed
        yield {
            "change": change,
            "cases whose code differs": f"{changed // RUNS} of {len(pairs) // RUNS}",
            "median slowdown": f"{statistics.median(ratios) - 1:+.1%}",
            "passed": f"{sum(run['gate']['passed'] for run in runs)} of {RUNS}",
            "failed as slower": str(sum(slower)),
        }


def time_rows() -> Iterator[Row]:
    """How long a gate takes, with an empty cache, on a change to one of a file's 16 operations."""
    repository = SCRATCH / "whole-library"
    repository.mkdir()
    text = (HERE.parent / "atomicbench/devices/cpu/backends/cxx.hpp").read_text()
    (repository / "mine.hpp").write_text(text)
    _commit(repository)
    changed = text.replace("__atomic_fetch_sub(slot, value", "__atomic_fetch_add(slot, T(-value)")
    (repository / "mine.hpp").write_text(changed)
    gate = "--against main --backends mine.hpp --fail-above 10% --device cpu --format json"
    for number, options in enumerate(["", f"--ops {','.join(DEFAULT_OPS)}"]):
        environment = os.environ | {"ATOMICBENCH_CACHE": str(SCRATCH / f"gate-cache-{number}")}
        command = [*ATOMICBENCH, *gate.split(), *options.split()]
        start_s, cpu_start_s = time.perf_counter(), _children_cpu_s()
        done = subprocess.run(command, cwd=repository, env=environment, capture_output=True)
        seconds = time.perf_counter() - start_s
        cases = json.loads(done.stdout)["cases"]
        yield {
            "options": options or "none",
            "cases": str(len(cases)),
            "timed": str(sum(bool(case["results"][0]["samples"]) for case in cases)),
            "seconds": f"{seconds:.0f}",
            "CPU seconds": f"{_children_cpu_s() - cpu_start_s:.0f}",
        }


def _children_cpu_s() -> float:
    times = os.times()
    return times.children_user + times.children_system
