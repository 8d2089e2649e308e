"""The default sweep's wall time, beside its target."""

import compileall
import shutil
import statistics
from collections.abc import Iterator

import atomicbench
from benchmarks.speed import CACHE, wall_seconds
from benchmarks.tools import HERE, SCRATCH, Row

FIXED_S, FACTOR, COMPILING_S = (
    3,
    1.5,
    8,
)  # the target is FIXED_S + FACTOR × what the operations need


def _row(cache: str, runs: int) -> Row:
    saved, took_s, needed_s, target_s = SCRATCH / "answer.json", [], [], []
    for _ in range(runs):
        if cache == "empty":
            shutil.rmtree(CACHE, ignore_errors=True)
        took_s.append(wall_seconds("--device", "cpu", "--output", saved))
        cases = atomicbench.load(saved).cases
        needed_s.append(sum(c.params["n"] * r.value / 1e9 for c in cases for r in c.results))
        target_s.append(FIXED_S + FACTOR * needed_s[-1] + (COMPILING_S if cache == "empty" else 0))
    met = sum(took <= target for took, target in zip(took_s, target_s, strict=True))
    return {
        "cache": cache,
        "seconds": f"{statistics.median(took_s):.1f}",
        "range": f"{min(took_s):.1f}–{max(took_s):.1f}",
        "the operations need": f"{statistics.median(needed_s):.1f}",
        "target": f"{statistics.median(target_s):.1f}",
        "runs within their target": f"{met} of {runs}",
    }


def rows() -> Iterator[Row]:
    compileall.compile_dir(HERE.parent / "atomicbench", quiet=1)  # as pip does on installing
    yield _row("empty", runs=3)
    yield _row("warm", runs=5)
