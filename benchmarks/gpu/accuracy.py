"""Our GPU times beside an nvcc-built program and cupyx.profiler.benchmark, and our verdicts."""

import sys
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from atomicbench import Sweep
from atomicbench.results.run import Case
from atomicbench.results.statistics import verdict
from atomicbench.results.verdicts import estimate_of
from benchmarks.gpu.record import INT32_ADD, TINY, Record
from benchmarks.tools import SCRATCH, Unfinished, counts, output, require

C_TYPES = {"int32": "int", "float64": "double"}
PEER = Path(__file__).with_name("peer.cu")
# N for each array size. A peer times one launch, latency and all, so it must last milliseconds.
N_FOR_SLOTS = {1: 5 * 10**7, 100: 10**9, 10**6: 2 * 10**9}
REPEATS = 11
PLANTED_SLOWDOWNS, THRESHOLD = (0, 0.025, 0.03), 0.02


class PeerWork(NamedTuple):
    """The first arguments of either peer's program."""

    n: int
    blocks: int
    block_size: int
    slots: int


@cache
def _nvcc_program(element: str, arch: str) -> Path:
    nvcc, path = require("nvcc", "the CUDA toolkit"), SCRATCH / element
    options = "-O2", f"-arch={arch}", f"-DELEMENT={C_TYPES[element]}"
    output(nvcc, *options, "-o", path, PEER)
    return path


def nvcc_ns(element: str, arch: str, work: PeerWork) -> float:
    return float(output(_nvcc_program(element, arch), *work, REPEATS))


def profiler_ns(element: str, work: PeerWork) -> float:
    program = sys.executable, "-m", "benchmarks.gpu.profiler_peer"
    return float(output(*program, element, C_TYPES[element], *work, REPEATS))


def accuracy(record: Record) -> None:
    """Each sweep and each peer is a process that ends before the next takes the GPU."""
    n_for_slots, options = N_FOR_SLOTS, {"types": list(C_TYPES), "budget": 1}
    if record.tiny:
        n_for_slots, options = {5: 600}, {"types": "float64", "block_size": 32, "samples": 1}
    nvcc_problems = []
    for slots, n in n_for_slots.items():
        sweep = Sweep(device="cuda", n=n, ops="add", array_size=slots, **options)
        cases = list(record.cases("sweep", sweep))
        record.require_right()
        arch = record.runs[-1].context["device"]["arch"]
        for case in cases:
            element = case.params["type"]
            work = PeerWork(n, case.results[0].extra["blocks"], case.params["block_size"], slots)
            peers = {"cupyx": profiler_ns(element, work)}
            try:
                peers["nvcc"] = nvcc_ns(element, arch, work)
            except Unfinished as problem:
                nvcc_problems.append(problem)
            for result in case.results:
                row = {
                    "case": f"{element} add, array {slots:,}",
                    "backend": result.backend,
                    "ours (Gop/s)": f"{1 / result.value:.4g}",
                }
                ratios = {f"over {name}": f"{result.value / ns:.3f}" for name, ns in peers.items()}
                record.add(row | ratios)
    if nvcc_problems:
        raise nvcc_problems[0]


def _verdict_with_slowdown(case: Case, slowdown: float) -> str:
    """Scaling samples does not change when a case stops, so a real run would have said this."""
    first, second = case.results
    slowed = replace(second, samples=[sample * (1 + slowdown) for sample in second.samples])
    return verdict(estimate_of(case, slowed, first), THRESHOLD)


def verdicts(record: Record) -> None:
    """How often `cupy,cupy` gets each verdict, as it ran and with the second one made slower."""
    options = {"n": counts(3, 2 * 10**7), "budget": 0.3, "timeout": 2}
    if record.tiny:
        options = TINY | INT32_ADD | {"n": 64, "samples": 8}
    rows = {slowdown: {"planted slowdown": f"{slowdown:.1%}"} for slowdown in PLANTED_SLOWDOWNS}
    tallies = {slowdown: Counter[str]() for slowdown in PLANTED_SLOWDOWNS}
    for row in rows.values():
        record.add(row)
    for case in record.cases("sweep", Sweep(device="cuda", backends="cupy,cupy", **options)):
        record.require_right()
        for slowdown, tally in tallies.items():
            tally[_verdict_with_slowdown(case, slowdown)] += 1
            cells = {word: str(tally[word]) for word in ("slower", "faster", "same", "unclear")}
            record.extend_row(rows[slowdown], cells)
