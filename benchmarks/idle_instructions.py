"""Verdicts on backends that differ only by `nop`s. Up to three must make no winner."""

import statistics
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from atomicbench import Sweep
from atomicbench.results.run import Case, Result, launch_of
from atomicbench.results.statistics import ratios
from benchmarks.tools import HERE, SCRATCH, Row, finished

OPS = "add", "max", "exchange", "cas", "load", "store"
# By the baseline's `nop`s, how many more each other backend has. A wide processor hides the first
# dozen or so beside a load or a store, so one baseline starts beyond them.
MORE_NOPS = {0: (1, 2, 3, 300), 18: (1, 2, 3)}
CXX = HERE.parent / "atomicbench/devices/cpu/backends/cxx.hpp"
_FUNCTION = """template <class T, class... Values>
inline auto atomic_{op}(T* slot, Values... values) {{
  asm volatile(".rept {nops}\\nnop\\n.endr");
  return good::atomic_{op}(slot, values...);
}}
"""


def _cxx_with(nops: int) -> Path:
    functions = "".join(_FUNCTION.format(op=op, nops=nops) for op in OPS)
    path = SCRATCH / f"nops_{nops}.hpp"
    path.write_text(f'namespace good {{\n#include "{CXX}"\n}}\n{functions}')
    return path


def _unpadded_ratio(case: Case, result: Result) -> float:
    """What the loops with no padding of ours gave."""
    paired = ratios(result.samples, case.results[0].samples)
    return statistics.median(paired[:: launch_of(result).paddings])


def rows() -> Iterator[Row]:
    for nops, extras in MORE_NOPS.items():
        backends = [_cxx_with(nops + more) for more in (0, *extras)]
        sweep = Sweep(device="cpu", backends=backends, types="int32,float64", ops=OPS, n=2 * 10**6)
        cases = finished("sweep", sweep).cases
        for at, more in enumerate(extras, start=1):
            results = [case.results[at] for case in cases]
            tally = Counter(result.verdict for result in results)
            unpadded = [_unpadded_ratio(case, case.results[at]) for case in cases]
            found = [result.ratio for result in results]
            yield {
                "nops": f"{nops + more} against {nops}",
                "ratios without padding": f"{min(unpadded):.3f}–{max(unpadded):.3f}",
                "ratios": f"{min(found):.3f}–{max(found):.3f}",
                "winners": f"{tally['faster'] + tally['slower']} of {len(cases)}",
                "`same`": str(tally["same"]),
            }
