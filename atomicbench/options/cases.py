"""The cases that follow from a sweep on a device. Whatever cannot run is refused here."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from atomicbench import units
from atomicbench.errors import UsageError
from atomicbench.options import parsers
from atomicbench.options.settings import MAX_CASES, Settings, flag
from atomicbench.options.spellings import element_named, spellings
from atomicbench.options.sweep import AXES, PATTERNS, Sweep
from atomicbench.workload import patterns
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.index_file import IndexFile, read_indices
from atomicbench.workload.work import MAX_SLOTS, Shape, Work

Params = dict[str, Any]
_FileOptions = tuple[str | None, int | None, int | None]  # --column, --skip-lines and --row

DEFAULT_ARRAY_SIZE, DEFAULT_STRIDE = 100, 2
MEMORY_OVER_LAST_CACHE = 4
CHECK_BYTES_PER_ENTRY = 48  # NumPy's temporaries, for each slot and each index
INDEX_BYTES = 4
# These depend on each other. Any other axis simply multiplies the cases.
_ENTANGLED = ("n", "types", "ops", "array_size", "pattern", "request_size", "stride")


@dataclass(frozen=True)
class Capacity:
    """What a device can run."""

    kind: str
    default_n: int
    caches: Mapping[str, int]
    free_bytes: int
    host_free_bytes: int
    max_block_size: float = math.inf
    max_shared_bytes: int = 0


def level_bytes(name: str, caches: Mapping[str, int], flag: str) -> int:
    """Bytes for `64MiB`, for three quarters of a cache, or for several times the last one."""
    if name == "memory":
        return MEMORY_OVER_LAST_CACHE * max(caches.values())
    if name not in parsers.LEVELS:
        return parsers.nbytes(name)
    if name not in caches:
        raise UsageError(f"{flag}: this device has no {name}; use {', '.join(caches)} or memory")
    return caches[name] * 3 // 4


def require_few_enough(cases: int) -> None:
    if cases > MAX_CASES:
        raise UsageError(f"{cases:,} cases are over the limit of {MAX_CASES:,}; shorten the lists")


def refuse_axes_of(device: str, settings: Settings) -> None:
    """Refuse the types and the axes that only `device` has, for a run that is on the other one."""
    halves = [name for name in getattr(settings, "types", ()) if ELEMENTS[name].is_half]
    if halves and device == "cuda":
        raise UsageError(
            f"--types: {halves[0]} is not supported on the CPU; drop it, or read its GPU code "
            "with `atomicbench inspect --device cuda`"
        )
    for name, axis in AXES.items():
        chosen = [v for v in getattr(settings, name, None) or () if v != axis.version_1]
        if axis.device == device == "cpu" and chosen:
            raise UsageError(f"{flag(name)} is for the CPU; drop it, or add --device cpu")
        if axis.device == device and chosen:
            raise UsageError(f"{flag(name)} {chosen[0]} needs a GPU; drop it on the CPU")


def _elements(sweep: Sweep) -> list[Params]:
    """The params for each type. One that was given under two C names is two, with a `c_type`."""
    found: list[Params] = []
    for name in sweep.types:
        c_names = spellings(sweep.c_types, name)
        if len(c_names) > 1:
            found += [{"type": name, "c_type": c_name} for c_name in c_names]
        else:
            found.append({"type": name})
    for word in dict.fromkeys(word for word, _ in sweep.added_cases or ()):
        name = element_named(word)
        found.append({"type": name} if word == name else {"type": name, "c_type": word})
    return found


def _is_left_out(params: Params, sweep: Sweep) -> bool:
    """Whether a gate added its type, but only for other operations."""
    word = params.get("c_type", params["type"])
    ops = [op for added, op in sweep.added_cases or () if added == word]
    return bool(ops) and params["op"] not in ops


def kernel_groups(sweep: Sweep, device: str, without: Sequence[str] = ()) -> list[list[Params]]:
    """The cases of a command that times nothing: one for each kernel, in a group for each type."""
    axes = {
        axis.param: getattr(sweep, name)
        for name, axis in AXES.items()
        if axis.shape and axis.device in (None, device) and name not in ("types", *without)
    }
    groups = [[element | params for params in _product(axes)] for element in _elements(sweep)]
    return _meaningful(groups, sweep)


def _product(axes: Mapping[str, Sequence[Any] | None]) -> list[Params]:
    """Every combination of the axes' values. An axis with no values is left out of the params."""
    given = {param: values for param, values in axes.items() if values}
    return [dict(zip(given, values, strict=True)) for values in itertools.product(*given.values())]


def _meaningful(groups: list[list[Params]], sweep: Sweep) -> list[list[Params]]:
    """Drop the cases that make no sense, such as a bitwise operation on floats."""
    kept = [
        [p for p in group if not (shape_of(p, sweep).flaw or _is_left_out(p, sweep))]
        for group in groups
    ]
    if not any(kept):
        raise UsageError(
            f"{shape_of(groups[0][0], sweep).flaw}, so there is no case; "
            "change --ops, --types, --order or --result"
        )
    return [group for group in kept if group]


def _set_by(params: Params, part: str) -> dict[str, Any]:
    """The fields of a `shape` or of a `work` that the case's axes set."""
    found: dict[str, Any] = {}
    for axis in AXES.values():
        if sets := getattr(axis, part):
            found |= sets(params.get(axis.param, axis.version_1))
    return found


def shape_of(params: Params, sweep: Sweep) -> Shape:
    """What the case's kernel is compiled for."""
    c_type = params.get("c_type") or next(iter(spellings(sweep.c_types, params["type"])), None)
    return Shape(**_set_by(params, "shape"), c_type=c_type)


@dataclass(frozen=True)
class _Access:
    """A pattern, with the two numbers that only `strided` has."""

    pattern: str
    request_size: int | None = None
    stride: int = 0


@dataclass(frozen=True)
class _Layout:
    """The array and the pattern, for one element type."""

    params: Params
    period: int  # the operations after which the pattern repeats
    slot_bytes: int


def groups_of(sweep: Sweep, device: Capacity) -> list[list[Params]]:
    """The cases of a timed run, in groups.

    The cases of a group differ only in axes that are `together`, and take turns in one measurement.
    """
    if max(sweep.block_size) > device.max_block_size:
        raise UsageError(f"--block-size: this GPU takes at most {device.max_block_size} threads")
    between_groups = _free_axes(sweep, device.kind, together=False)
    within_group = _free_axes(sweep, device.kind, together=True)
    layout_axes = [_accesses(sweep), _or_default(sweep.array_size), _elements(sweep)]
    other_axes = [sweep.ops, sweep.n, *between_groups.values(), *within_group.values()]
    require_few_enough(math.prod(len(_or_default(axis)) for axis in layout_axes + other_axes))

    groups, files = [], index_files(sweep)
    for access, size, element in itertools.product(*layout_axes):
        layout = _layout(element["type"], size, access, device.caches, files)
        _require_room(layout, "shared" in sweep.memory, device)
        for op, n, rest in itertools.product(
            sweep.ops, _or_default(sweep.n), _product(between_groups)
        ):
            params = {**element, "op": op, "n": n or _default_n(layout, device.default_n)}
            groups.append([params | own | layout.params | rest for own in _product(within_group)])
    return _meaningful(groups, sweep)


def _free_axes(sweep: Sweep, device: str, together: bool) -> dict[str, Sequence[Any] | None]:
    """By param, the values of the device's axes that simply multiply the cases."""
    return {
        axis.param: getattr(sweep, name)
        for name, axis in AXES.items()
        if name not in _ENTANGLED and axis.device in (None, device) and axis.together == together
    }


def _accesses(sweep: Sweep) -> list[_Access]:
    found = []
    for pattern in sweep.pattern:
        if pattern != "strided":
            found.append(_Access(pattern))
            continue
        for request_size in _or_default(sweep.request_size):
            for stride in sweep.stride or [DEFAULT_STRIDE]:
                found.append(_Access(pattern, request_size, stride))
    return found


def index_files(sweep: Sweep) -> dict[str, IndexFile]:
    names = (name for name in sweep.pattern if name not in PATTERNS)
    return {name: read_indices(Path(name), *_file_options(sweep)) for name in names}


def _file_options(sweep: Sweep) -> _FileOptions:
    return sweep.column, sweep.skip_lines, sweep.row


def _or_default(axis: Sequence[Any] | None) -> Sequence[Any]:
    return axis or [None]


def _default_n(layout: _Layout, usual: int) -> int:
    return max(usual, layout.params["array_size"], layout.period)


def _layout(
    element: str,
    size: int | str | None,
    access: _Access,
    caches: Mapping[str, int],
    files: Mapping[str, IndexFile],
) -> _Layout:
    pattern, request_size = access.pattern, access.request_size
    slot_bytes = ELEMENTS[element].size
    indices = files[pattern].indices if pattern in files else None
    if isinstance(size, str):
        slots = level_bytes(size, caches, "--array-size") // slot_bytes
    elif size:
        slots = size
    else:
        slots = DEFAULT_ARRAY_SIZE if indices is None else int(indices.max()) + 1
    if not 1 <= slots <= MAX_SLOTS:
        raise UsageError(f"--array-size: {size} is {slots:,} {element} slots; use 1 to 2^31")
    params: Params = {"array_size": slots}
    if isinstance(size, str):
        params["array"] = size
    params["pattern"] = pattern
    if indices is not None:
        if indices.max() >= slots:
            at = int((indices >= slots).argmax())
            raise UsageError(
                f"{pattern}: entry {at + 1} is {indices[at]}, outside an array of {slots:,} slots; "
                "raise --array-size or drop it"
            )
        return _Layout(params, len(indices), slot_bytes)
    if pattern != "strided":
        period = slots if pattern == "cyclic" else patterns.buffer_entries(slots)
        return _Layout(params, period, slot_bytes)
    if request_size:
        params["request_size"] = request_size
        if request_size % slot_bytes or request_size > slots * slot_bytes:
            raise UsageError(
                f"--request-size: {request_size} bytes must be whole {element} slots within the "
                f"array; use a multiple of {slot_bytes} up to {slots * slot_bytes}"
            )
    return _Layout(params | {"stride": access.stride}, slots, slot_bytes)


def _require_room(layout: _Layout, shared: bool, device: Capacity) -> None:
    slots = layout.params["array_size"]
    indices = 0 if layout.params["pattern"] == "cyclic" else layout.period
    array = slots * layout.slot_bytes
    if shared and array > device.max_shared_bytes:
        raise UsageError(
            f"--memory shared: an array of {units.size(array)} does not fit a block's "
            f"{units.size(device.max_shared_bytes)}; lower --array-size"
        )
    needed = array + INDEX_BYTES * indices
    checks = needed + CHECK_BYTES_PER_ENTRY * (slots + indices)
    for wanted, free in ((needed, device.free_bytes), (checks, device.host_free_bytes)):
        if wanted > free:
            raise UsageError(
                f"--array-size: {slots:,} slots need {units.size(wanted)} to run and check, and "
                f"{units.size(free)} is free; use a smaller array"
            )


@lru_cache(maxsize=2)  # cases that share a pattern are neighbours
def _pattern(
    name: str, slots: int, request_slots: int, stride: int, seed: int, file_options: _FileOptions
) -> patterns.Pattern:
    if name == "cyclic":
        return patterns.Cyclic(slots)
    if name == "strided":
        return patterns.strided(slots, request_slots, stride)
    if name in PATTERNS:
        return patterns.generate(name, slots, seed)
    return patterns.Indexed(slots, read_indices(Path(name), *file_options).indices)


def work_of(params: Params, sweep: Sweep) -> Work:
    """What the case's kernel is launched on."""
    shape = shape_of(params, sweep)
    pattern = _pattern(
        name=params["pattern"],
        slots=params["array_size"],
        request_slots=params.get("request_size", 0) // shape.element.size or 1,
        stride=params.get("stride", 1),
        seed=sweep.seed,
        file_options=_file_options(sweep),
    )
    return Work(shape.element, shape.op, pattern, shared=shape.shared, **_set_by(params, "work"))
