"""A warm `simulate` beside Numba's simulator, and with ten times the threads."""

import json
import sys
from collections.abc import Iterator

from atomicbench.model.launch.description import SCHEDULES
from benchmarks.tools import Row, output

BLOCKS = 16
_CHECKS = {
    "histogram, as by default: one schedule proves that all are alike": ("histogram",),
    f"histogram, with --schedules {SCHEDULES}": ("histogram", SCHEDULES),
    f"a fence and a ticket for every thread, on {SCHEDULES} schedules": ("tickets", SCHEDULES),
}


def _timed(kernel: object, blocks: int, *schedules: object, by_numba: bool = False) -> list[float]:
    """The median seconds, and the most bytes that the process held."""
    python = "env", f"NUMBA_ENABLE_CUDASIM={int(by_numba)}", sys.executable
    found = output(*python, "-m", "benchmarks.simulate.timed", kernel, blocks, *schedules)
    return list(json.loads(found))


def rows() -> Iterator[Row]:
    """The targets are to be ahead of Numba's, and 12 times as long at most, in under 1 GB."""
    by_numba, _ = _timed("histogram", BLOCKS, by_numba=True)
    yield {
        "run": "histogram, once and unchecked in Numba's simulator",
        "16 × 256": f"{by_numba:.2f} s",
    }
    for name, (kernel, *schedules) in _CHECKS.items():
        small, _ = _timed(kernel, BLOCKS, *schedules)
        large, most_bytes = _timed(kernel, 10 * BLOCKS, *schedules)
        yield {
            "run": name,
            "16 × 256": f"{small:.2f} s",
            "160 × 256": f"{large:.2f} s",
            "times as long": f"{large / small:.1f}",
            "memory": f"{most_bytes / 1e6:.0f} MB",
        }
