"""The figures that the manual wants from a GPU."""

import os
import time
from dataclasses import replace
from importlib.util import find_spec
from unittest.mock import Mock

from atomicbench import Sweep
from atomicbench.measure import sweep as sweep_command
from atomicbench.options.advice import Advice
from atomicbench.report import causes
from atomicbench.report import result_phrases as phrases
from atomicbench.report.axis_labels import case_name
from atomicbench.report.workload_lines import percent
from atomicbench.results.advice import choice
from atomicbench.results.records import keys_of
from atomicbench.results.run import Run, advice_of
from benchmarks.gpu.runs import TINY, Items, notes, rate, require_right, sweep
from benchmarks.tools import SCRATCH, finished

# In 8-byte words: on another page, and at another place in a page.
SKIPPED = 0, (3 << 20 | 0x2A00) // 8
_ONE = {"types": "int32", "ops": "add"}
VARIANTS = [
    {"backends": "cupy,numba-native", "types": "float32,float64", "ops": "sub,min"},
    {"backends": "cupy,triton", "types": "int32,float32", "ops": "add,max"},
    {"backends": "cupy,triton", "types": "float32,float16,bfloat16,float16x2,bfloat16x2", "ops": "add", "order": "relaxed"},
    {"backends": "cupy,libcu++", "order": "relaxed,acquire,release,acq_rel,seq_cst", **_ONE},
    {"backends": "cupy", "order": "relaxed,acq_rel", "scope": "block,device,system", **_ONE},
    {"backends": "cupy", "types": "uint32", "ops": "load,store,inc-wrap,and,xor"},
]  # fmt: skip


def headline(tiny: bool) -> Items:
    os.environ["ATOMICBENCH_CACHE"], runs = str(SCRATCH / "cache"), []
    for cache in ("empty", "filled"):
        start = time.monotonic()
        runs.append(sweep(tiny, **_ONE) if tiny else sweep(tiny, n=1e9, block_size=256))
        yield runs[-1]
        yield {"case": f"wall time, {cache} cache", "verdict": f"{time.monotonic() - start:.0f} s"}
    for first, second in zip(*(run.cases for run in runs), strict=True):
        pairs = zip(first.results, second.results, strict=True)
        moved = (f"{b.value / a.value:.3f}" if a.value and b.value else "n/a" for a, b in pairs)
        yield {
            "case": case_name(first.params, ["type", "op"]),
            **{f"{result.backend} (Gop/s)": rate(result) for result in first.results},
            "verdict": phrases.verdict(first, first.results[1], str),
            "again": phrases.verdict(second, second.results[1], str),
            "second times over first": " / ".join(moved),
            "changed": " / ".join(percent(result.changed) for result in first.results),
        }
    require_right(result for run in runs for result in run.results())


def contention(tiny: bool) -> Items:
    """The job runs in this process, so that the slots can be moved."""
    options = {"device": "cuda", "backends": "cupy", "n": 2e8, "budget": 0.5, **_ONE}
    options |= TINY if tiny else {}
    probe = sweep_command.resolve(Sweep(**options))
    block_size = probe.settings.block_size[0]
    threads = probe.device.resident_blocks(block_size) * block_size
    context, cases = keys_of(sweep_command.describe(probe)), []
    for slots in [1, threads] if tiny else sorted({100, threads, *(4**k for k in range(9))}):
        row = {"slots": f"{slots:,}"}
        for skipped in reversed(SKIPPED):
            job = sweep_command.resolve(Sweep(array_size=slots, **options))
            # One allocation, so the addresses are as far apart as said.
            job = replace(job, device=probe.device)
            job.device.skipped_words = skipped // (1000 if tiny else 1)
            (case,) = sweep_command.measure(job, [0], {}, Mock())[0]
            case.params["offset_bytes"] = 8 * job.device.skipped_words
            cases.append(case)
            row[f"Gop/s at byte {case.params['offset_bytes']}"] = rate(case.results[0])
        yield row
    yield (run := Run("sweep", {}, context, cases, complete=True))
    require_right(run.results())


def variants(tiny: bool) -> Items:
    results = []
    for options in VARIANTS:
        if "triton" in options["backends"] and not find_spec("triton"):
            yield {"case": "triton", "notes": "it is not installed"}
            options = options | {"backends": "cupy"}
        if tiny:  # the first backend, and the last of the other lists
            options = {k: v.split(",")[-(k != "backends")] for k, v in options.items()}
        yield (run := sweep(tiny, n=2e8, budget=0.5, timeout=4, **options))
        results += run.results()
        for case in run.cases:
            yield {
                "case": case_name(case.params, ["type", "op", "order", "scope"]),
                "Gop/s": ", ".join(f"{r.backend} {rate(r)}" for r in case.results),
                "verdict": "".join(phrases.verdict(case, r, str) for r in case.results[1:]),
                "why": causes.cause(case, str),
                "notes": notes(case),
            }
    require_right(results)


def advice(tiny: bool) -> Items:
    options = {"pattern": "random,zipf,runs", "array_size": "256,1e6", "n": 5e7, "budget": 1}
    if tiny:
        options = TINY | {"pattern": "zipf", "array_size": 5, "backends": "private"}
    yield (run := finished("advise", Advice(device="cuda", **options)))
    for case in run.cases:
        chosen, ceiling = choice(case), advice_of(case).ceiling
        yield {
            "keys": case_name(case.params, ["pattern", "array_size"]),
            "use": chosen.backend if chosen else "",
            **{f"{result.backend} (Gop/s)": rate(result) for result in case.results},
            "ceiling": f"{1 / ceiling:.3g}" if ceiling else "",
        }
    require_right(run.results())
