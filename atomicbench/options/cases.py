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
from atomicbench.options.sweep import AXES, PATTERNS, Sweep, spellings
from atomicbench.workload import patterns
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.index_file import IndexFile, read_indices
from atomicbench.workload.work import MAX_SLOTS, Shape, Work

Params = dict[str, Any]

DEFAULT_ARRAY_SIZE, DEFAULT_STRIDE = 100, 2
MEMORY_OVER_LAST_CACHE = 4
CHECK_BYTES_PER_ENTRY = 48  # NumPy's temporaries, for each slot and each index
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
    """This run is not on `device`, so the axes that only it has must keep their defaults."""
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
    """A type that was asked for in two C spellings is two cases, told apart by `c_type`."""
    spelt = {name: spellings(sweep.c_types, name) for name in sweep.types}
    return [
        {"type": name, **more}
        for name, names in spelt.items()
        for more in ([{"c_type": c_name} for c_name in names] if len(names) > 1 else [{}])
    ]


def kernel_groups(sweep: Sweep, device: str, without: Sequence[str] = ()) -> list[list[Params]]:
    """A case for each kernel, and a group for each type."""
    axes = {
        axis.param: getattr(sweep, name)
        for name, axis in AXES.items()
        if axis.shape and axis.device in (None, device) and name not in ("types", *without)
    }
    groups = [[element | params for params in _product(axes)] for element in _elements(sweep)]
    return _meaningful(groups, sweep)


def _product(axes: Mapping[str, Sequence[Any] | None]) -> list[Params]:
    """An axis with no values is left out of the params."""
    given = {param: values for param, values in axes.items() if values}
    return [dict(zip(given, values, strict=True)) for values in itertools.product(*given.values())]


def _meaningful(groups: list[list[Params]], sweep: Sweep) -> list[list[Params]]:
    kept = [[params for params in group if not shape_of(params, sweep).flaw] for group in groups]
    if not any(kept):
        raise UsageError(
            f"{shape_of(groups[0][0], sweep).flaw}, so there is no case; "
            "change --ops, --types, --order or --result"
        )
    return [*filter(None, kept)]


def _set_by(params: Params, part: str) -> dict[str, Any]:
    """The fields of a `shape` or of a `work` that the case's axes set."""
    found: dict[str, Any] = {}
    for axis in AXES.values():
        if sets := getattr(axis, part):
            found |= sets(params.get(axis.param, axis.version_1))
    return found


def shape_of(params: Params, sweep: Sweep) -> Shape:
    c_type = params.get("c_type") or next(iter(spellings(sweep.c_types, params["type"])), None)
    return Shape(**_set_by(params, "shape"), c_type=c_type)


@dataclass(frozen=True)
class _Layout:
    """The array and the pattern, for one element type."""

    params: Params
    period: int
    slot_bytes: int


def groups_of(sweep: Sweep, device: Capacity) -> list[list[Params]]:
    """The cases. A group is measured together: those that differ only in such axes."""
    others, together = (
        {
            axis.param: getattr(sweep, name)
            for name, axis in AXES.items()
            if name not in _ENTANGLED
            and axis.device in (None, device.kind)
            and axis.together == one
        }
        for one in (False, True)
    )
    if max(sweep.block_size) > device.max_block_size:
        raise UsageError(f"--block-size: this GPU takes at most {device.max_block_size} threads")

    strides = [
        *itertools.product(_or_default(sweep.request_size), sweep.stride or [DEFAULT_STRIDE])
    ]
    shapes = [
        (pattern, request, stride)
        for pattern in sweep.pattern
        for request, stride in (strides if pattern == "strided" else [(None, 0)])
    ]
    outer = [shapes, _or_default(sweep.array_size), _elements(sweep)]
    inner = [sweep.ops, _or_default(sweep.n)]
    simple = map(_or_default, (others | together).values())
    require_few_enough(math.prod(map(len, [*outer, *inner, *simple])))

    groups, files = [], index_files(sweep)
    for (pattern, request, stride), size, element in itertools.product(*outer):
        layout = _layout(element["type"], size, pattern, request, stride, device.caches, files)
        _require_room(layout, "shared" in sweep.memory, device)
        for op, n, rest in itertools.product(*inner, _product(others)):
            params = {**element, "op": op, "n": n or _default_n(layout, device.default_n)}
            groups.append([params | own | layout.params | rest for own in _product(together)])
    return _meaningful(groups, sweep)


def index_files(sweep: Sweep) -> dict[str, IndexFile]:
    names = (name for name in sweep.pattern if name not in PATTERNS)
    return {name: read_indices(Path(name), *_file_options(sweep)) for name in names}


def _file_options(sweep: Sweep) -> tuple[str | None, int | None, int | None]:
    return sweep.column, sweep.skip_lines, sweep.row


def _or_default(axis: Sequence[Any] | None) -> Sequence[Any]:
    return axis or [None]


def _default_n(layout: _Layout, usual: int) -> int:
    return max(usual, layout.params["array_size"], layout.period)


def _layout(
    element: str,
    size: int | str | None,
    pattern: str,
    request_size: int | None,
    stride: int,
    caches: Mapping[str, int],
    files: Mapping[str, IndexFile],
) -> _Layout:
    slot_bytes = ELEMENTS[element].size
    indices = files[pattern].indices if pattern in files else None
    if isinstance(size, str):
        slots = level_bytes(size, caches, "--array-size") // slot_bytes
    else:
        slots = size or (DEFAULT_ARRAY_SIZE if indices is None else int(indices.max()) + 1)
    if not 1 <= slots <= MAX_SLOTS:
        raise UsageError(f"--array-size: {size} is {slots:,} {element} slots; use 1 to 2^31")
    params = {"array_size": slots, **({"array": size} if isinstance(size, str) else {})}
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
    return _Layout(params | {"stride": stride}, slots, slot_bytes)


def _require_room(layout: _Layout, shared: bool, device: Capacity) -> None:
    slots, indexed = layout.params["array_size"], layout.params["pattern"] != "cyclic"
    array = slots * layout.slot_bytes
    if shared and array > device.max_shared_bytes:
        raise UsageError(
            f"--memory shared: an array of {units.size(array)} does not fit a block's "
            f"{units.size(device.max_shared_bytes)}; lower --array-size"
        )
    needed = array + 4 * layout.period * indexed
    checks = needed + CHECK_BYTES_PER_ENTRY * (slots + layout.period * indexed)
    for wanted, free in ((needed, device.free_bytes), (checks, device.host_free_bytes)):
        if wanted > free:
            raise UsageError(
                f"--array-size: {slots:,} slots need {units.size(wanted)} to run and check, and "
                f"{units.size(free)} is free; use a smaller array"
            )


@lru_cache(maxsize=2)  # cases that share a pattern are neighbours
def _pattern(
    name: str, slots: int, request_slots: int, stride: int, seed: int, *reading: Any
) -> patterns.Pattern:
    if name == "cyclic":
        return patterns.Cyclic(slots)
    if name == "strided":
        return patterns.strided(slots, request_slots, stride)
    if name in PATTERNS:
        return patterns.generate(name, slots, seed)
    return patterns.Indexed(slots, read_indices(Path(name), *reading).indices)


def work_of(params: Params, sweep: Sweep) -> Work:
    shape, seed = shape_of(params, sweep), sweep.seed
    request_slots = params.get("request_size", 0) // shape.element.size or 1
    layout = params["array_size"], request_slots, params.get("stride", 1)
    pattern = _pattern(params["pattern"], *layout, seed, *_file_options(sweep))
    return Work(shape.element, shape.op, pattern, shared=shape.shared, **_set_by(params, "work"))
