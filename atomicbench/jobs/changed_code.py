"""The code that a change touched, and that a gate's default cases would not reach."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product

from atomicbench.errors import Failure
from atomicbench.options.backends import CODE_SUFFIXES, Backend
from atomicbench.options.sweep import Sweep
from atomicbench.toolchains import survey
from atomicbench.toolchains.survey import BROKEN, Fingerprints
from atomicbench.workload.elements import DEFAULT_TYPES, ELEMENTS
from atomicbench.workload.operations import OPERATIONS, ORDERS, SCOPES
from atomicbench.workload.work import Shape

Defined = Mapping[Backend, set[str]]  # the operations of each of the user's files that is whole


def shapes_of(sweep: Sweep, backend: Backend, ops: Sequence[str]) -> Iterator[Shape]:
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


def in_other_types(
    sweep: Sweep, backends: Sequence[Backend], defined: Defined, arch: str, with_all_ops: bool
) -> set[tuple[str, str]]:
    """Each type beyond the default ones, with each operation whose code for it changed.

    `with_all_ops` adds the other operations of such a type, since they must be atomic together.
    """
    pairs = [(backend.baseline, backend) for backend in backends if backend.baseline]
    changed: set[tuple[str, str]] = set()
    present: set[tuple[str, str]] = set()
    for old, new in pairs or product(backends[:1], backends[1:]):
        if new not in defined or _is_untouched(new):
            continue
        ops = [op for op in sweep.ops if op in defined[new] | defined.get(old, set())]
        shapes = [shape for shape in shapes_of(sweep, new, ops) if _is_surveyed(shape, new)]
        was, now = _both_fingerprints(old if old in defined else None, new, arch, shapes)
        if old not in defined:  # then nothing says that a broken one was ever whole
            now = {shape: code for shape, code in now.items() if code != BROKEN}
        for shape in filter(_is_extra, shapes):
            case = shape.c_type or shape.element.name, shape.op.name
            if {was.get(shape), now.get(shape)} - {None, BROKEN}:
                present.add(case)
            if _has_changed(shape, was, now):
                changed.add(case)
    types = {name for name, _ in changed}
    return changed | {case for case in present if with_all_ops and case[0] in types}


def in_other_orders(sweep: Sweep, new: Backend, arch: str) -> Iterator[str]:
    """Such as "atomic_add with --order release", if its code changed for no order that is covered.

    This is for C++ under --against, where it costs one compile for each order or scope.
    """
    if not new.baseline or new.language != "c++":
        return
    types = sweep.types[:2]  # an order is seldom written anew for each type
    covered = [shape for shape in shapes_of(sweep, new, sweep.ops) if shape.element.name in types]
    others: dict[Shape, str] = {}
    for shape in covered:
        if "order" in new.takes and not sweep.order:
            orders = (order for order in ORDERS if order in shape.op.orders)
            others |= {replace(shape, order=order): f"--order {order}" for order in orders}
        if "scope" in new.takes and not sweep.scope and new.device != "cpu":
            others |= {replace(shape, scope=scope): f"--scope {scope}" for scope in SCOPES}
    if not others:
        return
    was, now = _both_fingerprints(new.baseline, new, arch, [*covered, *others])
    seen = {shape.op for shape in covered if was.get(shape) != now.get(shape)}
    for shape, option in others.items():
        if shape.op not in seen and was.get(shape) != now.get(shape):
            yield f"{shape.op.function} with {option}"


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
