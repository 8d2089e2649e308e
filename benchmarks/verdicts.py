"""How often a verdict is right: on identical backends, on planted slowdowns, and between runs."""

import json
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from atomicbench.results.statistics import CONTENDED_THRESHOLD, paired_ratio, verdict
from benchmarks.tools import ATOMICBENCH, HERE, SCRATCH, Row, output, peer, repeated, require

TRIALS = 20
COMPARE_PY = "/usr/share/benchmark/compare.py"


@contextmanager
def _neighbour(busy: bool) -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", f"while {busy}: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def _google_winners(threads: int, interleaved: bool) -> str:
    """compare.py's U test at its default level, on 10 repetitions of each."""
    require(COMPARE_PY, "libbenchmark-tools python3-scipy")
    results, differences, winners = SCRATCH / "google.json", SCRATCH / "differences.json", 0
    for _ in range(TRIALS):
        output(
            peer(),
            f"--benchmark_filter=threads:{threads}",
            *("--benchmark_repetitions=10", "--benchmark_min_time=0.01"),
            f"--benchmark_enable_random_interleaving={str(interleaved).lower()}",
            f"--benchmark_out={results}",
        )
        output("/usr/bin/python3", COMPARE_PY, "-d", differences, "filters", results, "^a/", "^b/")
        tests = [row["utest"] for row in json.loads(differences.read_text()) if row.get("utest")]
        winners += tests[0]["time_pvalue"] < 0.05
    return f"{winners} of {TRIALS}"


def false_winners() -> Iterator[Row]:
    for busy in (False, True):
        for threads in (1, 2):
            with _neighbour(busy):
                cases = repeated(3, backends="cxx,cxx", threads=threads)
                tally = Counter(case.results[1].verdict for case in cases)
                yield {
                    "machine": "busy neighbour" if busy else "idle",
                    "threads": str(threads),
                    "our winners": f"{tally['faster'] + tally['slower']} of {tally.total()}",
                    "our `same`": str(tally["same"]),
                    "compare.py's winners": _google_winners(threads, interleaved=False),
                    "with interleaving": _google_winners(threads, interleaved=True),
                }


def scaled_slowdowns() -> Iterator[Row]:
    """Exact slowdowns, made by scaling one of two identical backends' real samples.

    Scaling does not change when a case stops, so this is what a run would have said.
    """
    for threads, slowdown in ((1, 0.025), (1, 0.03), (2, 0.1), (2, 0.3)):
        cases = repeated(3, backends="cxx,cxx", threads=threads)
        ratios = [
            paired_ratio([time * (1 + slowdown) for time in second.samples], first.samples)
            for first, second in (case.results for case in cases)
        ]
        past = CONTENDED_THRESHOLD * (threads > 1)
        found = sum(verdict(ratio, 0.02, past) == "slower" for ratio in ratios)
        row = {"threads": str(threads), "slowdown": f"{slowdown:.1%}"}
        yield row | {"called slower": f"{found} of {len(ratios)}"}


def slowdowns() -> Iterator[Row]:
    for threads, extra in ((1, 2), (1, 3), (1, 5), (1, 10), (2, 10), (2, 50)):
        options = {"backends": ["cxx", HERE / "extra.hpp"], "define": f"EXTRA={extra}"}
        results = [case.results[1] for case in repeated(3, threads=threads, **options)]
        yield {
            "threads": str(threads),
            "extra atomics": f"{extra}%",
            "median slowdown": f"{statistics.median(r.ratio for r in results) - 1:+.1%}",
            "called slower": f"{sum(r.verdict == 'slower' for r in results)} of {len(results)}",
            "interval above 1": str(sum(bool(r.interval and r.interval[0] > 1) for r in results)),
            "called faster": str(sum(r.verdict == "faster" for r in results)),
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
