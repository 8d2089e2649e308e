"""Our time for one-thread int32 add over the peers', which run right after each of our cases."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterator

from atomicbench.devices.cpu import machine
from benchmarks.tools import Row, output, peer, ratio, repeated

ROUNDS = 150


def rows() -> Iterator[Row]:
    pinned = "taskset", "-c", machine.cores()[0], peer()
    google = "--benchmark_filter=a/.*threads:1", "--benchmark_min_time=0.03"
    pairs = defaultdict(list)
    for case in repeated(ROUNDS, types="int32", ops="add"):
        bare = float(output(*pinned, "--bare"))
        (run,) = json.loads(output(*pinned, *google, "--benchmark_format=json"))["benchmarks"]
        for result in case.results:
            pairs[result.backend, "a bare C loop"].append((result.value, bare))
            pairs[result.backend, "Google Benchmark"].append((result.value, run["real_time"]))
    for (backend, name), times in pairs.items():
        ours, theirs = map(statistics.median, zip(*times, strict=True))
        yield {
            "backend": backend,
            "peer": name,
            "ours (ns)": f"{ours:.3f}",
            "peer's (ns)": f"{theirs:.3f}",
            "paired ratio": ratio([ours / theirs for ours, theirs in times]),
        }
