"""Which axes tell a run's cases apart, and what they and the cases are called."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from atomicbench import units
from atomicbench.options.sweep import AXES
from atomicbench.results.run import DEFAULT_PARAMS, Case, Run, named

NAMING_AXES = ("type", "op", "measure")  # their values need no heading
_HEADINGS = {axis.param: axis.heading for axis in AXES.values() if axis.heading}
_HEADINGS["c_type"] = "C type"
_IN_BYTES = ("request_size", "working_set_bytes", "size_bytes")
# Of the axes that a run sweeps, the first of these goes across the table and along a plot.
_ACROSS = (
    *("measure", "block_size", "array_size", "threads", "blocks", "n", "stride", "request_size"),
    *("working_set_bytes", "pattern", "memory", "width"),
    *(axis.param for axis in AXES.values() if axis.param not in NAMING_AXES),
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
