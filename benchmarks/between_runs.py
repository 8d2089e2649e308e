"""What moves from one run of a command to the next."""

import json
import statistics
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import atomicbench
from atomicbench.results.run import Result
from atomicbench.results.statistics import Estimate, verdict
from benchmarks.tools import ATOMICBENCH, HERE, SCRATCH, Row, output

RUNS, TRIALS = 8, 20


def _said(result: Result, winner_past: float) -> str:
    return verdict(Estimate(result.ratio, result.interval), 0.02, winner_past)


def repeats() -> Iterator[Row]:
    """How often runs of the default sweep would contradict each other, had a winner needed less."""
    for threads in (1, 2):
        sweep = atomicbench.Sweep(device="cpu", threads=threads)
        runs = [atomicbench.run(sweep).cases for _ in range(RUNS)]
        by_case = [[case.results[1] for case in cases] for cases in zip(*runs, strict=True)]
        moves = [max(r.ratio for r in case) / min(r.ratio for r in case) - 1 for case in by_case]
        for past in (0.02, 0.05, 0.1, 0.25):
            said = [{_said(result, past) for result in case} for case in by_case]
            opposed = sum({"faster", "slower"} <= verdicts for verdicts in said)
            yield {
                "threads": str(threads),
                "a ratio's median range": f"{statistics.median(moves):.0%}",
                "its widest": f"{max(moves):.0%}",
                "a winner needs": f"{past:.0%}",
                "opposite winners": f"{opposed} of {len(said)}",
                "a winner and `same`": str(
                    sum("same" in s and not s.isdisjoint(("faster", "slower")) for s in said)
                ),
            }


def comparisons() -> Iterator[Row]:
    def run(name: str, extra: int) -> Path:
        options = "--types", "int32,float64", "--ops", "add,max,cas", "--define", f"EXTRA={extra}"
        backends = "--backends", f"cxx,{HERE / 'extra.hpp'}"
        output(*ATOMICBENCH, "--device", "cpu", *backends, *options, "--output", SCRATCH / name)
        return SCRATCH / name

    failures, ratios = Counter(), {0: [], 35: []}
    for _ in range(TRIALS):
        before = run("before.json", 0)
        for extra, found in ratios.items():
            terms = "--control", "cxx", "--fail-above", "20%", "--format", "json"
            command = [*ATOMICBENCH, "compare", before, run("after.json", extra), *terms]
            done = subprocess.run(command, capture_output=True)
            failures[extra] += done.returncode == 1
            found += filter(None, (c["ratio"] for c in json.loads(done.stdout)["changes"]))
    for extra, found in ratios.items():
        yield {
            "second run": f"{extra}% more atomics" if extra else "the same command",
            "median change": f"{statistics.median(found) - 1:+.1%}",
            "exit 1": f"{failures[extra]} of {TRIALS}",
        }
