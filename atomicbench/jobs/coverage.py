"""What `check` and the gates cover with no --ops or --types: all that the user's files have."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import product

from atomicbench.devices.cuda.installation import gpu_set_up
from atomicbench.errors import Failure
from atomicbench.gate.strays import strays_in
from atomicbench.jobs.building import Strays
from atomicbench.jobs.resolving import AnySweep
from atomicbench.options.backends import CODE_SUFFIXES, Backend
from atomicbench.options.settings import UnaskedList
from atomicbench.options.sweep import Sweep
from atomicbench.toolchains import survey
from atomicbench.toolchains.survey import BROKEN, Fingerprints
from atomicbench.worker.watch import limiting_import
from atomicbench.workload.elements import DEFAULT_TYPES, ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.work import Shape


def widened(
    sweep: AnySweep, backends: Sequence[Backend], archs: Sequence[str], is_check: bool = False
) -> tuple[AnySweep, Strays]:
    """The sweep with the operations and types that it must also cover, and what no case can.

    Only `check` and a gate are widened.
    """
    is_gate = bool(sweep.fail_above or (is_check and sweep.against))
    # A built-in backend is the user's under --against, where it stands for their library.
    own = [backend for backend in backends if backend.compared_commit or not backend.is_built_in]
    wants_ops = isinstance(sweep.ops, UnaskedList) or len(sweep.ops) == len(OPERATIONS)
    wants_types = is_gate and isinstance(sweep.types, UnaskedList)
    if not own or not (is_gate or is_check) or not (wants_ops or wants_types):
        return sweep, {}
    with gpu_set_up() if own[0].device != "cpu" else nullcontext():
        defined = _operations_defined(sweep, own, archs)
        if isinstance(sweep.ops, UnaskedList):
            wanted = {*sweep.ops}.union(*defined.values())
            sweep = replace(sweep, ops=UnaskedList(op for op in OPERATIONS if op in wanted))
        if wants_types:
            added = _changed_cases(sweep, backends, defined, archs, is_check)
            sweep = replace(sweep, added_cases=added)
    return sweep, _strays(defined) if wants_ops else {}


def _shapes(sweep: Sweep, backend: Backend, ops: Sequence[str]) -> Iterator[Shape]:
    """These operations on every type of the device, under each C name that the backend can tell."""
    elements = [e for e in ELEMENTS.values() if backend.device != "cpu" or not e.is_half]
    as_written: list[str | None] = [None]
    axes = product(elements, ops, sweep.order or as_written, sweep.scope or as_written)
    for element, op, order, scope in axes:
        other_names = element.c_names[1:] if backend.language == "c++" else ()
        for c_type in (None, *other_names):
            shape = Shape(element, OPERATIONS[op], c_type=c_type, order=order, scope=scope)
            if not shape.flaw:
                yield shape


def _operations_defined(
    sweep: Sweep, backends: Sequence[Backend], archs: Sequence[str]
) -> dict[Backend, set[str]]:
    """A backend whose file is broken is left out. Its rows will say why."""
    found = {}
    for backend in backends:
        shapes = list(_shapes(sweep, backend, [*OPERATIONS]))
        is_imported = backend.language != "c++"
        limit = limiting_import(backend, sweep.timeout) if is_imported else nullcontext()
        with suppress(Failure), limit:
            offered = [survey.offered(backend, arch, shapes) for arch in archs]
            found[backend] = {shape.op.name for some in offered for shape in some}
    return found


def _strays(defined: dict[Backend, set[str]]) -> Strays:
    found = {
        backend.label: strays_in(backend, [OPERATIONS[op].function for op in ops])
        for backend, ops in defined.items()
        if not (backend.is_built_in or backend.checkout)
    }
    return {label: strays for label, strays in found.items() if strays}


def _changed_cases(
    sweep: Sweep,
    backends: Sequence[Backend],
    defined: dict[Backend, set[str]],
    archs: Sequence[str],
    with_all_ops: bool,
) -> list[tuple[str, str]]:
    """Each type beyond the default ones, with each operation whose code for it changed.

    `with_all_ops` adds the other operations of such a type, since they must be atomic together.
    """
    pairs = [(backend.baseline, backend) for backend in backends if backend.baseline]
    changed: set[tuple[str, str]] = set()
    present: set[tuple[str, str]] = set()
    for (old, new), arch in product(pairs or product(backends[:1], backends[1:]), archs):
        if new not in defined or _is_untouched(new):
            continue
        ops = [op for op in sweep.ops if op in defined[new] | defined.get(old, set())]
        shapes = [shape for shape in _shapes(sweep, new, ops) if _is_surveyed(shape, new)]
        was, now = _both_fingerprints(old if old in defined else None, new, arch, shapes)
        if old not in defined:  # then nothing says that a broken one was ever whole
            now = {shape: code for shape, code in now.items() if code != BROKEN}
        for shape in filter(_is_extra, shapes):
            case = shape.c_type or shape.element.name, shape.op.name
            if {was.get(shape), now.get(shape)} - {None, BROKEN}:
                present.add(case)
            if _has_changed(shape, was, now):
                changed.add(case)
    if with_all_ops:
        changed |= {case for case in present if case[0] in {name for name, _ in changed}}
    order = [name for e in ELEMENTS.values() for name in (e.name, *e.c_names[1:])]
    return [case for case in product(order, sweep.ops) if case in changed]


def _is_untouched(backend: Backend) -> bool:
    """Whether the change is to no code at all, so that a survey can be spared."""
    if not (backend.baseline and backend.compared_commit) or backend.language == "c++":
        return False
    suffixes = {changed.name.suffix for changed in backend.compared_commit.changed_files}
    return backend.text == backend.baseline.text and suffixes.isdisjoint(CODE_SUFFIXES)


def _is_extra(shape: Shape) -> bool:
    return bool(shape.c_type) or shape.element.name not in DEFAULT_TYPES


def _is_surveyed(shape: Shape, backend: Backend) -> bool:
    """`long` is set against `long long` too."""
    return _is_extra(shape) or (backend.language == "c++" and len(shape.element.c_names) > 1)


def _both_fingerprints(
    old: Backend | None, new: Backend, arch: str, shapes: Sequence[Shape]
) -> tuple[Fingerprints, Fingerprints]:
    def of(backend: Backend | None) -> Fingerprints:
        try:
            return survey.fingerprints_of(backend, arch, shapes) if backend else {}
        except Failure as failure:  # it may have changed anywhere, and the cases will show it
            return dict.fromkeys(shapes, str(failure))

    with ThreadPoolExecutor() as threads:
        was, now = threads.map(of, [old, new])
    return was, now


def _has_changed(shape: Shape, was: Fingerprints, now: Fingerprints) -> bool:
    """A second C name, such as `long`, needs no case where that of the first has the same code."""
    if was.get(shape) == now.get(shape):
        return False
    if not shape.c_type:
        return True
    first = replace(shape, c_type=None)
    if first not in was and first not in now:  # then the type's own case is built with this name
        return shape.element.name not in DEFAULT_TYPES
    return any(side.get(shape) != side.get(first) for side in (was, now))
