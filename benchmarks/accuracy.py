"""Our time for one-thread int32 add over the peers', which run right after each of our cases."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterator

from atomicbench import Sweep
from atomicbench.devices.cpu import machine
from atomicbench.results.paddings import fastest_times
from atomicbench.results.run import Result, visits_of
from atomicbench.toolchains.interface import PADDED
from benchmarks.tools import Row, finished, output, peer, ratio

ROUNDS = 40


def _peer(nops: int, *options: str) -> str:
    return output("env", f"PEER_NOPS={nops}", "taskset", "-c", machine.cores()[0], peer(), *options)


def _fastest_padding() -> int:
    """Our figure is that of the fastest paddings, so the peer gets its own fastest too."""
    paddings = range(len(PADDED))
    turns = [[float(_peer(nops, "--bare")) for nops in paddings] for _ in range(9)]
    return min(paddings, key=lambda nops: statistics.median(t[nops] / t[0] for t in turns))


def _mean(result: Result) -> float:
    """Of the samples that the figure is the median of."""
    kept = fastest_times(result.samples, visits_of(result) or (), len(PADDED))
    return statistics.fmean(filter(None, kept))


def _google_ns(nops: int, *options: str) -> list[float]:
    text = _peer(nops, "--benchmark_filter=a/.*threads:1", "--benchmark_format=json", *options)
    return [r["real_time"] for r in json.loads(text)["benchmarks"] if r["run_type"] == "iteration"]


def rows() -> Iterator[Row]:
    """One long repetition is a mean, which holds the interruptions that a median leaves out."""
    pairs, nops = defaultdict(list), _fastest_padding()
    for _ in range(ROUNDS):
        (case,) = finished(
            "sweep", Sweep(device="cpu", types="int32", ops="add", budget=0.04)
        ).cases
        bare = float(_peer(nops, "--bare"))
        (long,) = _google_ns(nops, "--benchmark_min_time=0.03")
        short = _google_ns(nops, "--benchmark_min_time=0.0001", "--benchmark_repetitions=150")
        for result in case.results:
            mean = _mean(result)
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
