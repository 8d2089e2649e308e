"""The figures that the manual wants from a GPU."""

import os
import time
from importlib.util import find_spec

from atomicbench.commands.advise.options import Advice
from atomicbench.commands.advise.winner import choice
from atomicbench.report import causes
from atomicbench.report import result_phrases as phrases
from atomicbench.report.axis_labels import case_name
from atomicbench.report.workload_lines import percent
from atomicbench.results.run import Case, advice_of, case_key
from benchmarks.gpu.record import INT32_ADD, TINY, Record, notes, rate, rates
from benchmarks.tools import SCRATCH

# From the start of the slots' allocation. The second is on another page, and elsewhere in a page.
OFFSETS_BYTES = 0, (3 << 20) + 0x2A00
ARRAY_SIZES = sorted({100, *(4**k for k in range(9))})
VARIANTS = [
    {"backends": "cupy,numba-native", "types": "float32,float64", "ops": "sub,min"},
    {"backends": "cupy,triton", "types": "int32,float32", "ops": "add,max"},
    {"backends": "cupy,triton", "types": "float32,float16,bfloat16,float16x2,bfloat16x2", "ops": "add", "order": "relaxed"},
    {"backends": "cupy,libcu++", "order": "relaxed,acquire,release,acq_rel,seq_cst", **INT32_ADD},
    {"backends": "cupy", "order": "relaxed,acq_rel", "scope": "block,device,system", **INT32_ADD},
    {"backends": "cupy", "types": "uint32", "ops": "load,store,inc-wrap,and,xor"},
]  # fmt: skip


def _verdict(case: Case) -> str:
    return "".join(phrases.verdict(case, result, str) for result in case.results[1:])


def _time_ratios(first: Case, second: Case) -> str:
    pairs = zip(first.results, second.results, strict=True)
    return " / ".join(
        f"{b.value / a.value:.3f}" if a.value and b.value else "n/a" for a, b in pairs
    )


def headline(record: Record) -> None:
    """The default sweep from an empty kernel cache, and then again."""
    os.environ["ATOMICBENCH_CACHE"] = str(SCRATCH / "cache")
    options = INT32_ADD if record.tiny else {"n": 1e9, "block_size": 256}
    start, earlier = time.monotonic(), {}
    for case in record.sweep(**options):
        row = {
            "case": case_name(case.params, ["type", "op"]),
            **rates(case),
            "changed": " / ".join(percent(result.changed) for result in case.results),
            "verdict": _verdict(case),
        }
        record.add(row)
        earlier[case_key(case.params)] = case, row
    wall_time = {"case": "wall time", "verdict": f"{time.monotonic() - start:.0f} s"}
    record.add(wall_time)

    start = time.monotonic()
    for case in record.sweep(**options):
        first, row = earlier[case_key(case.params)]
        cells = {"again": _verdict(case), "second times over first": _time_ratios(first, case)}
        record.extend_row(row, cells)
    record.extend_row(wall_time, {"again": f"{time.monotonic() - start:.0f} s"})
    record.require_right()


def contention(record: Record) -> None:
    """From one slot to one for each thread, at each of two addresses."""
    options = {"backends": "cupy", "n": 2e8, "budget": 0.5, **INT32_ADD}
    (usual,) = record.sweep(**options)
    record.require_right()
    threads = usual.results[0].extra["blocks"] * usual.params["block_size"]
    sizes = [1, threads] if record.tiny else sorted({*ARRAY_SIZES, threads})
    rows = {slots: {"slots": f"{slots:,}"} for slots in sizes}
    for row in rows.values():
        record.add(row)
    for offset in OFFSETS_BYTES:
        os.environ["ATOMICBENCH_SKIPPED_WORDS"] = str(offset // 8)
        for case in record.sweep(array_size=sizes, **options):
            cell = {f"Gop/s at byte {offset:,}": rate(case.results[0])}
            record.extend_row(rows[case.params["array_size"]], cell)
    record.require_right()


def _one_case_of(options: dict[str, str]) -> dict[str, str]:
    """For a rehearsal: the first backend, and the last value of each other list."""
    last = {name: values.split(",")[-1] for name, values in options.items()}
    return last | {"backends": options["backends"].split(",")[0]}


def variants(record: Record) -> None:
    for options in VARIANTS:
        if "triton" in options["backends"] and not find_spec("triton"):
            record.add({"case": "triton", "notes": "it is not installed"})
            options = options | {"backends": "cupy"}
        if record.tiny:
            options = _one_case_of(options)
        for case in record.sweep(n=2e8, budget=0.5, timeout=4, **options):
            row = {
                "case": case_name(case.params, ["type", "op", "order", "scope"]),
                "Gop/s": ", ".join(f"{r.backend} {rate(r)}" for r in case.results),
                "verdict": _verdict(case),
                "why": causes.cause(case, str),
                "notes": notes(case),
            }
            record.add(row)
    record.require_right()


def advice(record: Record) -> None:
    options = {"pattern": "random,zipf,runs", "array_size": "256,1e6", "n": 5e7, "budget": 1}
    if record.tiny:
        options = TINY | {"pattern": "zipf", "array_size": 5, "backends": "private"}
    for case in record.cases("advise", Advice(device="cuda", **options)):
        chosen, ceiling = choice(case), advice_of(case).ceiling
        row = {
            "keys": case_name(case.params, ["pattern", "array_size"]),
            "use": chosen.backend if chosen else "",
            **rates(case),
            "ceiling": f"{1 / ceiling:.3g}" if ceiling else "",
        }
        record.add(row)
    record.require_right()
