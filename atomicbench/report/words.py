"""Cases, figures and verdicts in words, for tables, plots and progress lines alike."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from atomicbench import units
from atomicbench.report.text import plain
from atomicbench.results.run import DEFAULT_PARAMS, Case, Result, Run, device_of, named

Quote = Callable[[object], str]

NAMING_AXES = ("type", "op", "measure")  # their values need no heading
_HEADINGS = {"n": "N", "array_size": "array", "working_set_bytes": "working set"}
_IN_BYTES = ("request_size", "working_set_bytes", "size_bytes")
# Of the axes that a run sweeps, the first of these goes across the table and along a plot.
_ACROSS = (
    *("measure", "block_size", "array_size", "threads", "blocks", "n", "stride", "request_size"),
    *("working_set_bytes", "pattern", "memory", "result", "operand", "grid", "scope"),
)


def heading(axis: str) -> str:
    return _HEADINGS.get(axis, axis.removesuffix("_bytes").replace("_", " "))


def axis_value(axis: str, value: Any) -> str:
    if type(value) is not int:
        return "" if value is None else str(value).replace("_", " " if axis == "measure" else "_")
    return units.size(value) if axis in _IN_BYTES else units.count(value)


def axes_of(case: Case) -> dict[str, Any]:
    return named(case.params)


def varying(params: Iterable[Mapping[str, Any]]) -> list[str]:
    listed = list(params)
    counts = Counter(chain.from_iterable(one.items() for one in listed))
    values: dict[str, set[Any]] = {}
    for axis, value in counts:
        values.setdefault(axis, set()).add(value)
    for axis, seen in values.items():
        if sum(counts[axis, value] for value in seen) < len(listed):  # some cases lack it
            seen.add(DEFAULT_PARAMS.get(axis))
    return [axis for axis, seen in values.items() if len(seen) > 1]


def swept(run: Run) -> list[str]:
    """The axes that tell cases apart. A default N that grew with the array is not one of them."""
    axes = varying(map(axes_of, run.cases))
    derived = "n" in run.options and not run.options["n"]
    return [axis for axis in axes if not (axis == "n" and derived)]


def across(run: Run, skip: Sequence[str] = ()) -> str | None:
    axes = set(swept(run)) - set(skip)
    candidates = (axis for axis in _ACROSS if axis in axes)
    return next((a for a in candidates if all(a in case.params for case in run.cases)), None)


def case_name(params: Mapping[str, Any], axes: Iterable[str]) -> str:
    """Such as `int32 add, block size 64`."""
    values = named(params)
    shown = [axis for axis in axes if values.get(axis) is not None]
    bare = [axis_value(a, values[a]) for a in shown if a in NAMING_AXES]
    rest = [f"{heading(a)} {axis_value(a, values[a])}" for a in shown if a not in NAMING_AXES]
    return ", ".join(filter(None, [" ".join(bare), *rest]))


def device_word(run: Run) -> str:
    return {"cpu": "CPU", "cuda": "GPU"}.get(str(device_of(run).get("kind")), "unknown device")


def run_names(runs: Sequence[Run]) -> list[str]:
    names = [str(run.options.get("label") or device_of(run).get("name") or "run") for run in runs]
    if len(set(map(device_word, runs))) > 1:  # a CPU figure must never pass for a GPU one
        names = [f"{name} ({device_word(run)})" for name, run in zip(names, runs, strict=True)]
    return [
        name if names.count(name) == 1 else f"{name} ({names[: at + 1].count(name)})"
        for at, name in enumerate(names)
    ]


def rate_unit(runs: Iterable[Run]) -> str:
    return "Gop/s" if any(device_of(run).get("kind") == "cuda" for run in runs) else "Mop/s"


def shown_value(result: Result, value: float, unit: str) -> float:
    """A time per operation is shown as a rate in `unit`. Other metrics are shown as they are."""
    if result.metric not in ("time_per_op", None):
        return value
    return (1 if unit == "Gop/s" else 1000) / value


def unit_of(result: Result, unit: str) -> str:
    return unit if result.metric in ("time_per_op", None) else result.unit or ""


def figure(result: Result, unit: str, with_unit: bool = False, quote: Quote = plain) -> str:
    """A result's figure, or its status if it has none."""
    if result.status != "ok" or not result.value:
        return "n/a" if result.status == "ok" else result.status
    text = units.figure(shown_value(result, result.value, unit))
    if with_unit or unit_of(result, unit) != unit:
        text += f" {quote(unit_of(result, unit))}"
    if rate := result.extra.get("rate"):
        text += f" ({units.figure(rate)} {quote(result.extra.get('rate_unit', ''))})"
    return text


def span(interval: Sequence[float] | None, turn: bool = False) -> str:
    if not interval:
        return ""
    low, high = sorted(1 / end for end in interval) if turn else interval
    if 0.95 < low < 1.05 or 0.95 < high < 1.05:  # here the third decimal can decide the verdict
        return f" ({low:.3f}–{high:.3f})"
    return f" ({_ratio(low)}–{_ratio(high)})"


def _ratio(value: float) -> str:
    return f"{value:.2f}" if 0.1 <= value < 10 else units.figure(value)


def gap(ratio: float) -> float:
    """How many times the larger is the smaller."""
    return max(ratio, 1 / ratio)


def times(ratio: float) -> str:
    return f"{_ratio(gap(ratio))}×"


def has_winner(result: Result) -> bool:
    return result.verdict in ("faster", "slower") and bool(result.ratio)


def winner(case: Case, result: Result) -> str:
    return result.backend if result.verdict == "faster" else case.results[0].backend


def verdict(case: Case, result: Result, quote: Quote = plain) -> str:
    """`result` against the case's baseline."""
    if has_winner(result) and result.ratio:
        interval = span(result.interval, turn=result.ratio < 1)
        return f"{quote(winner(case, result))} {times(result.ratio)} faster{interval}"
    if result.verdict == "unclear" and any(
        r.extra.get("launch_bound") for r in (result, case.results[0])
    ):
        return "launch-bound"
    return f"{result.verdict}{span(result.interval)}" if result.verdict else ""


def mechanism(result: Result, quote: Quote = plain) -> str:
    kind = result.extra.get("mechanism")
    if kind == "native":
        return quote(result.extra.get("instruction") or kind)
    return {"cas-loop": "CAS loop", "not-atomic": "not atomic"}.get(str(kind), "not read")


def cause(case: Case, quote: Quote = plain) -> str:
    """Where the backends differ in mechanism or scope, what each compiles to."""
    read = [result for result in case.results if result.extra.get("mechanism")]
    mechanisms, scopes = ({r.extra.get(key) for r in read} for key in ("mechanism", "scope"))
    scoped = len(scopes - {None}) > 1
    if len(mechanisms) < 2 and not scoped:
        return ""
    return "; ".join(
        f"{quote(r.backend)}: {mechanism(r, quote)}"
        + (f", {quote(r.extra['scope'])} scope" if scoped and r.extra.get("scope") else "")
        for r in read
    )


def notes_of(case: Case) -> list[str]:
    """Each note once, under the backends that have it unless all do."""
    owners: dict[str, list[str]] = {}
    twins: dict[str, list[str]] = {}
    for result in case.results:
        for note in result.notes:
            owners.setdefault(note, []).append(plain(result.backend))
        if digest := result.extra.get("code_digest"):
            twins.setdefault(digest, []).append(plain(result.backend))
    notes = [
        plain(note) if len(labels) == len(case.results) else f"{', '.join(labels)}: {plain(note)}"
        for note, labels in owners.items()
    ]
    same = (labels for labels in twins.values() if len(labels) > 1)
    return notes + [f"{' and '.join(labels)} compile to identical code" for labels in same]
