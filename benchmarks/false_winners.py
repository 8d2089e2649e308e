"""How often identical backends get a winner, from us and from Google Benchmark's compare.py."""

import json
from collections import Counter
from collections.abc import Iterator

from atomicbench.results.run import Result, launch_of
from benchmarks.tools import SCRATCH, Row, neighbour, output, peer, repeated, require

TRIALS = 20
COMPARE_PY = "/usr/share/benchmark/compare.py"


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


def _is_disturbed(result: Result) -> bool:
    return "disturbed" in (launch_of(result).timing_doubts or ())


def rows() -> Iterator[Row]:
    for busy in (False, True):
        for threads in (1, 2):
            with neighbour("busy" if busy else "idle"):
                results = [c.results[1] for c in repeated(3, backends="cxx,cxx", threads=threads)]
                tally = Counter(result.verdict for result in results)
                yield {
                    "machine": "busy neighbour" if busy else "idle",
                    "threads": str(threads),
                    "our winners": f"{tally['faster'] + tally['slower']} of {tally.total()}",
                    "our `same`": str(tally["same"]),
                    "noted as busy": str(sum(map(_is_disturbed, results))),
                    "compare.py's winners": _google_winners(threads, interleaved=False),
                    "with interleaving": _google_winners(threads, interleaved=True),
                }
