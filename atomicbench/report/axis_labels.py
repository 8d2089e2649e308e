"""Which axes tell a run's cases apart, and what they and the cases are called."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from atomicbench import units
from atomicbench.options.sweep import AXES
from atomicbench.report.markup import plain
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
    """A param's value as people read it, such as `1e9` or `64 KiB`."""
    if value is None:
        return ""
    if type(value) is int:
        return units.size(value) if axis in _IN_BYTES else units.count(value)
    return str(value).replace("_", " ") if axis == "measure" else str(value)


def cells(values: Mapping[str, Any], axes: Iterable[str]) -> dict[str, str]:
    """The cells that begin a table's row, under their headings."""
    return {plain(heading(axis)): plain(axis_value(axis, values.get(axis))) for axis in axes}


def param_cells(case: Case, axes: Iterable[str]) -> dict[str, str]:
    """Like `cells`, with each value exactly as the case has it."""
    return {plain(heading(axis)): plain(case.params.get(axis, "")) for axis in axes}


def axes_of(case: Case) -> dict[str, Any]:
    """A case's params, with a size under the name that it was asked for by, such as L2."""
    return named(case.params)


def varying(params: Iterable[Mapping[str, Any]]) -> list[str]:
    """The axes that have more than one value. Where a case lacks one, it has the default."""
    listed = list(params)
    axes = dict.fromkeys(chain.from_iterable(listed))
    return [
        axis
        for axis in axes
        if len({one.get(axis, DEFAULT_PARAMS.get(axis)) for one in listed}) > 1
    ]


def swept(run: Run) -> list[str]:
    """The axes that tell cases apart. A default N that grew with the array is not one of them."""
    axes = varying(map(axes_of, run.cases))
    n_is_default = "n" in run.options and not run.options["n"]
    return [axis for axis in axes if not (axis == "n" and n_is_default)]


def across(run: Run, skip: Sequence[str] = ()) -> str | None:
    """The swept axis that goes across the table, and along a plot."""
    axes = set(swept(run)) - set(skip)
    for axis in _ACROSS:
        if axis in axes and all(axis in case.params for case in run.cases):
            return axis
    return None


def case_name(params: Mapping[str, Any], axes: Iterable[str]) -> str:
    """A case's values on these axes, such as `int32 add, block size 64`."""
    values = named(params)
    shown = [axis for axis in axes if values.get(axis) is not None]
    bare = [axis_value(a, values[a]) for a in shown if a in NAMING_AXES]
    rest = [f"{heading(a)} {axis_value(a, values[a])}" for a in shown if a not in NAMING_AXES]
    return ", ".join(filter(None, [" ".join(bare), *rest]))
