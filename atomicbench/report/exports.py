"""Runs for other programs: our JSON, CSV, and Google Benchmark's JSON."""

import csv
import io
import json
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from atomicbench import units
from atomicbench.errors import UsageError
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import printable
from atomicbench.results import file
from atomicbench.results.hints import hints_of
from atomicbench.results.run import (
    UNTIMED,
    Case,
    Result,
    Run,
    context_of,
    device_of,
    named,
    times_of,
)

_FIELDS = ("status", "metric", "value", "unit", "better", "operations", "changed", "ratio")


def as_json(runs: Sequence[Run]) -> str:
    """One run as its results file, and several as an array of those."""
    return file.encode(runs[0]) if len(runs) == 1 else f"[{','.join(map(file.encode, runs))}]\n"


def json_text(document: object, indent: int | None = None) -> str:
    try:
        return json.dumps(document, indent=indent, allow_nan=False) + "\n"
    except ValueError:
        raise UsageError(
            "a figure is too large for JSON; give a file that --output wrote"
        ) from None


def _cell(value: Any) -> Any:
    """Text that starts like a formula gets a leading `'`, or a spreadsheet would run it."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + printable(value)
    return printable(value)


def csv_text(rows: Iterable[Mapping[str, Any]], first: Sequence[str] = ()) -> str:
    """The columns are `first`, and then the rows' other keys in order of appearance."""
    listed, text = list(rows), io.StringIO()
    headers = list(dict.fromkeys([*first, *(key for row in listed for key in row)]))
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, headers))
    writer.writerows([_cell(row.get(key)) for key in headers] for row in listed)
    return text.getvalue()


def _csv_row(case: Case, result: Result) -> dict[str, Any]:
    low, high = result.interval or (None, None)
    row = {"backend": result.backend} | {name: getattr(result, name) for name in _FIELDS}
    row |= {"ratio_low": low, "ratio_high": high, "verdict": result.verdict}
    row |= {"samples": len(result.samples), "notes": "; ".join(result.notes)}
    if "hints" in result.extra:
        row["hints"] = " ".join(hint.rule for hint in hints_of(result))
    byte_counts = {f"bytes_{key}": n for key, n in (result.extra.get("bytes") or {}).items()}
    for key, value in (result.extra | byte_counts).items():
        if not isinstance(value, dict | list):
            # `scope` is both an axis and a fact of the machine code.
            row[f"compiled_{key}" if key in case.params else key] = value
    return row


def as_csv(runs: Sequence[Run]) -> str:
    """A row for each backend in each case."""
    axes = [axis for run in runs for case in run.cases for axis in case.params]
    rows = (
        {"run": name, "device": device_of(run).kind, "complete": run.complete}
        | _csv_row(case, result)
        | case.params
        for name, run in zip(phrases.run_names(runs), runs, strict=True)
        for case in run.cases
        for result in case.results
    )
    return csv_text(rows, ["run", "device", *axes, "backend"])


def _per_iteration(run: Run, result: Result) -> int:
    """compare.py prints whole nanoseconds, and a byte or a GPU's operation takes less than one."""
    on_gpu = device_of(run).kind == "cuda" and result.metric == "time_per_op"
    return 10**6 if on_gpu or result.better == "higher" else 1


def _benchmarks(
    name: str, family: int, case: Case, result: Result, per: int
) -> Iterator[dict[str, Any]]:
    """A sample is a repetition. A rate becomes the time of `per` bytes or operations."""
    times = [per * time for time in times_of(result)]
    name += f"/per:{units.count(per)}" * (per > 1)  # so that unlike times never match
    common = {
        "run_name": name,
        "family_index": family,
        "per_family_instance_index": 0,
        "repetitions": len(times),
        "threads": case.params.get("threads", 1),
        "time_unit": "ns",
    }
    for index, time in enumerate(times):
        yield common | {
            "name": name,
            "run_type": "iteration",
            "repetition_index": index,
            "iterations": max(1, (result.operations or 0) // len(times) // per),
            "real_time": time,
            "cpu_time": time,
        }
    yield common | {
        "name": f"{name}_median",
        "run_type": "aggregate",
        "aggregate_name": "median",
        "aggregate_unit": "time",
        "iterations": len(times),
        "real_time": statistics.median(times),
        "cpu_time": statistics.median(times),
    }


def as_gbench(runs: Sequence[Run]) -> str:
    """Results with no figure are listed in the context: compare.py would read them as times."""
    if any(run.kind in UNTIMED for run in runs):
        raise UsageError(
            "a check or an inspection has no times for --format gbench; use json or csv"
        )
    benchmarks: list[dict[str, Any]] = []
    left_out, family = {}, 0
    for run_name, run in zip(phrases.run_names(runs), runs, strict=True):
        prefix = [run_name] * (len(runs) > 1) + [str(device_of(run).kind)]
        for case in run.cases:
            params = [
                str(value) if axis in ("type", "op") else f"{axis}:{value}"
                for axis, value in named(case.params).items()
            ]
            for result in case.results:
                name = "/".join([*prefix, result.backend, *params])
                if result.status == "ok" and result.samples:
                    benchmarks += _benchmarks(
                        name, family, case, result, _per_iteration(run, result)
                    )
                    family += 1
                else:
                    left_out[name] = result.status
    context = {
        "date": context_of(runs[0]).date,
        "executable": "atomicbench",
        "device": device_of(runs[0]).name,
        "complete": all(run.complete for run in runs),
        "left_out": left_out,
    }
    return json_text({"context": context, "benchmarks": benchmarks})
