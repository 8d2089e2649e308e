"""Which options narrow an interval, on one thread and on two."""

import statistics
from collections.abc import Iterator

from atomicbench import Sweep
from benchmarks.tools import Row, finished, neighbour

CASES = {"device": "cpu", "types": "int32,float64", "ops": "add,max,cas"}
SETTINGS = (  # a neighbour, and the options
    ("idle", {"threads": 2}),
    ("idle", {"threads": 2, "budget": 2}),
    ("idle", {"threads": 2, "n": 40_000_000}),
    ("idle", {"threads": 1}),
    ("comes and goes", {"threads": 1}),
    ("comes and goes", {"threads": 1, "budget": 2}),
)
REPEATS = 2


def rows() -> Iterator[Row]:
    results = [[] for _ in SETTINGS]
    for _ in range(REPEATS):  # the settings take turns, since the machine drifts
        for (machine, options), found in zip(SETTINGS, results, strict=True):
            with neighbour(machine):
                run = finished("sweep", Sweep(**CASES, **options))
            found += [case.results[1] for case in run.cases]
    for (machine, options), found in zip(SETTINGS, results, strict=True):
        widths = [high / low - 1 for low, high in (result.interval for result in found)]
        yield {
            "neighbour": machine,
            "options": " ".join(f"--{name} {value}" for name, value in options.items()),
            "median width": f"{statistics.median(widths):.1%}",
            "widest": f"{max(widths):.1%}",
            "decided": f"{sum(r.verdict != 'unclear' for r in found)} of {len(found)}",
        }
