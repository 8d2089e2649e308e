"""Our time for one-thread int32 add over the peers', which run right after each of our cases."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterator

from atomicbench import Sweep
from atomicbench.devices.cpu import machine
from benchmarks.tools import Row, finished, output, peer, ratio

ROUNDS = 40


def _peer(*options: str) -> str:
    return output("taskset", "-c", machine.cores()[0], peer(), *options)


def _google_ns(*options: str) -> list[float]:
    text = _peer("--benchmark_filter=a/.*threads:1", "--benchmark_format=json", *options)
    return [r["real_time"] for r in json.loads(text)["benchmarks"] if r["run_type"] == "iteration"]


def rows() -> Iterator[Row]:
    """One long repetition is a mean, which holds the interruptions that a median leaves out."""
    pairs = defaultdict(list)
    for _ in range(ROUNDS):
        (case,) = finished(
            "sweep", Sweep(device="cpu", types="int32", ops="add", budget=0.04)
        ).cases
        bare = float(_peer("--bare"))
        (long,) = _google_ns("--benchmark_min_time=0.03")
        short = _google_ns("--benchmark_min_time=0.0001", "--benchmark_repetitions=150")
        for result in case.results:
            mean = statistics.fmean(result.samples)
            for name, pair in {
                "our median, a bare C loop's median": (result.value, bare),
                "our median, Google Benchmark's median": (result.value, statistics.median(short)),
                "our mean, Google Benchmark's mean": (mean, long),
                "our median, Google Benchmark's mean": (result.value, long),
            }.items():
                pairs[result.backend, name].append(pair)
    for (backend, name), times in pairs.items():
        ours, theirs = map(statistics.median, zip(*times, strict=True))
        yield {
            "backend": backend,
            "compared": name,
            "ours (ns)": f"{ours:.3f}",
            "peer's (ns)": f"{theirs:.3f}",
            "paired ratio": ratio([ours / theirs for ours, theirs in times]),
        }
