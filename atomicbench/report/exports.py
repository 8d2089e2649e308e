"""Runs for other programs: our JSON, CSV, and Google Benchmark's JSON."""

import csv
import io
import json
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from atomicbench.errors import UsageError
from atomicbench.report import result_phrases as phrases
from atomicbench.report.markup import printable
from atomicbench.results import file
from atomicbench.results.figures import time_of
from atomicbench.results.hints import hints_of
from atomicbench.results.run import (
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


def _is_under_a_nanosecond(run: Run, result: Result) -> bool:
    """Whether it times one byte or one GPU operation, which compare.py would print as 0 ns."""
    on_gpu = device_of(run).kind == "cuda" and result.metric == "time_per_op"
    return on_gpu or result.better == "higher"


def _family(name: str, index: int, case: Case, result: Result, per: int) -> list[dict[str, Any]]:
    """One result's rows: a repetition for each sample, and their median.

    Each gives the time of `per` operations or bytes.
    """
    times = [per * time for time in times_of(result)]
    median = per * time_of(result) if result.value else statistics.median(times)
    common = {
        "run_name": name,
        "family_index": index,
        "per_family_instance_index": 0,
        "repetitions": len(times),
        "threads": case.params.get("threads", 1),
        "time_unit": "ns",
    }
    repetitions = [
        {
            "name": name,
            "run_type": "iteration",
            "repetition_index": repetition,
            "iterations": max(1, (result.operations or 0) // len(times) // per),
            "real_time": time,
            "cpu_time": time,
        }
        for repetition, time in enumerate(times)
    ]
    aggregate = {
        "name": f"{name}_median",
        "run_type": "aggregate",
        "aggregate_name": "median",
        "aggregate_unit": "time",
        "iterations": len(times),
        "real_time": median,
        "cpu_time": median,
    }
    return [common | row for row in (*repetitions, aggregate)]


def _named_results(runs: Sequence[Run]) -> Iterator[tuple[str, Run, Case, Result]]:
    """Each result under its row name, such as `cpu/numba/int32/add/n:10000000`."""
    for run_name, run in zip(phrases.run_names(runs), runs, strict=True):
        device = str(device_of(run).kind)
        prefix = f"{run_name}/{device}" if len(runs) > 1 else device
        for case in run.cases:
            params = [
                str(value) if axis in ("type", "op") else f"{axis}:{value}"
                for axis, value in named(case.params).items()
            ]
            for result in case.results:
                yield "/".join([prefix, result.backend, *params]), run, case, result


def as_gbench(runs: Sequence[Run]) -> str:
    """Google Benchmark's JSON, with the time of one operation or byte under each result's name.

    Where that is too short to print, the time of a million follows under `NAME/per:1e6`. Each of
    the two names has been released, and scripts match on them, so both stay. Results with no
    figure are listed in the context, because compare.py would read them as times.
    """
    single, millions, left_out = [], [], {}
    for name, run, case, result in _named_results(runs):
        if result.status != "ok" or not result.samples:
            left_out[name] = result.status
            continue
        single.append((name, case, result, 1))
        if _is_under_a_nanosecond(run, result):
            millions.append((f"{name}/per:1e6", case, result, 10**6))
    benchmarks = []
    for index, (name, case, result, per) in enumerate(single + millions):
        benchmarks += _family(name, index, case, result, per)
    context = {
        "date": context_of(runs[0]).date,
        "executable": "atomicbench",
        "device": device_of(runs[0]).name,
        "complete": all(run.complete for run in runs),
        "left_out": left_out,
    }
    return json_text({"context": context, "benchmarks": benchmarks})
