"""What moves from one run of a command to the next."""

import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import atomicbench
from atomicbench.results.run import Result
from benchmarks.tools import ATOMICBENCH, HERE, SCRATCH, Row, neighbour, output

RUNS, TRIALS = 10, 10


def _row(by_case: list[list[Result]]) -> Row:
    said = [[result.verdict for result in case] for case in by_case]
    held = [
        low <= statistics.median(result.ratio for result in case) <= high
        for case in by_case
        for low, high in (result.interval for result in case)
    ]
    won = [{"faster", "slower"} & set(case) for case in said]
    return {
        "opposite winners": str(sum(len(winners) == 2 for winners in won)),
        "a winner and `same`": str(
            sum(bool(w) and "same" in s for w, s in zip(won, said, strict=True))
        ),
        "intervals that hold the median": f"{statistics.fmean(held):.1%}",
        "decided": f"{statistics.fmean(word != 'unclear' for case in said for word in case):.0%}",
    }


def repeats(thread_counts: tuple[int, ...]) -> Iterator[Row]:
    """How far runs of the default sweep contradict each other, of 36 cases."""
    for machine in ("idle", "comes and goes"):
        for threads in thread_counts:
            runs, seconds = [], []
            with neighbour(machine):
                for number in range(RUNS):
                    start, saved = time.monotonic(), SCRATCH / f"{machine} {threads} {number}.json"
                    output(*ATOMICBENCH, "--device", "cpu", "--threads", threads, "--output", saved)
                    seconds.append(time.monotonic() - start)
                    runs.append(atomicbench.load(saved).cases)
            by_case = [[case.results[1] for case in cases] for cases in zip(*runs, strict=True)]
            took = {"seconds": f"{statistics.median(seconds):.1f}"}
            yield {"neighbour": machine, "threads": str(threads)} | _row(by_case) | took


def comparisons() -> Iterator[Row]:
    def run(name: str, extra: int) -> Path:
        options = "--types", "int32,float64", "--ops", "add,max,cas", "--define", f"EXTRA={extra}"
        backends = "--backends", f"cxx,{HERE / 'extra.hpp'}"
        output(*ATOMICBENCH, "--device", "cpu", *backends, *options, "--output", SCRATCH / name)
        return SCRATCH / name

    failures: Counter[tuple[int, bool]] = Counter()
    with neighbour("comes and goes"):
        for _ in range(TRIALS):
            before = run("before.json", 0)
            for extra in (0, 35):
                after = run("after.json", extra)
                for control in ([], ["--control", "cxx"]):
                    command = [*ATOMICBENCH, "compare", before, after, "--fail-above", "10%"]
                    done = subprocess.run([*command, *control], capture_output=True)
                    failures[extra, bool(control)] += done.returncode == 1
    for (extra, controlled), count in failures.items():
        yield {
            "second run": f"{extra}% more atomics" if extra else "the same command",
            "--control": "cxx" if controlled else "none",
            "exit 1": f"{count} of {TRIALS}",
        }
