"""What `check` and the gates cover with no --ops or --types: all that the user's files have."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import product

from atomicbench.devices.cuda.installation import gpu_set_up
from atomicbench.errors import Failure
from atomicbench.gate.strays import strays_in
from atomicbench.jobs import changed_code
from atomicbench.jobs.building import Strays
from atomicbench.jobs.changed_code import Defined
from atomicbench.jobs.resolving import AnySweep
from atomicbench.options.backends import Backend
from atomicbench.options.settings import UnaskedList
from atomicbench.options.sweep import Sweep
from atomicbench.results.gate_facts import Stray
from atomicbench.toolchains import builds, survey
from atomicbench.worker.watch import limiting_import
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS


def widened(
    sweep: AnySweep, backends: Sequence[Backend], archs: Sequence[str], is_check: bool = False
) -> tuple[AnySweep, Strays]:
    """The sweep with the operations and types that it must also cover, and what no case can.

    Only `check` and a gate are widened.
    """
    is_gate = bool(sweep.fail_above or (is_check and sweep.against))
    # A built-in backend is the user's under --against, where it stands for their library.
    own = [backend for backend in backends if backend.compared_commit or not backend.is_built_in]
    if not own or not (is_gate or is_check):
        return sweep, {}
    wants_ops = isinstance(sweep.ops, UnaskedList) or len(sweep.ops) == len(OPERATIONS)
    wants_types = is_gate and isinstance(sweep.types, UnaskedList)
    strays: Strays = {backend.label: {} for backend in own}
    with gpu_set_up() if own[0].device != "cpu" else nullcontext():
        defined = _operations_defined(sweep, own, archs) if wants_ops or wants_types else {}
        if isinstance(sweep.ops, UnaskedList):
            wanted = {*sweep.ops}.union(*defined.values())
            sweep = replace(sweep, ops=UnaskedList(op for op in OPERATIONS if op in wanted))
        if wants_types:
            added = _added_cases(sweep, backends, defined, archs, is_check)
            sweep = replace(sweep, added_cases=added)
        for backend, arch in product(own if is_gate else (), archs):
            for name in changed_code.in_other_orders(sweep, backend, arch):
                strays[backend.label][name] = Stray.OTHER_ORDER
    for backend, ops in defined.items():
        if wants_ops and not (backend.is_built_in or backend.checkout):
            strays[backend.label] |= strays_in(backend, [OPERATIONS[op].function for op in ops])
    return sweep, {label: found for label, found in strays.items() if found}


def _operations_defined(sweep: Sweep, backends: Sequence[Backend], archs: Sequence[str]) -> Defined:
    """A backend whose file is broken is left out. Its rows will say why."""
    found = {}
    for backend in backends:
        shapes = list(changed_code.shapes_of(sweep, backend, [*OPERATIONS]))
        is_imported = backend.language != "c++"
        limit = limiting_import(backend, sweep.timeout) if is_imported else nullcontext()
        with suppress(Failure), limit:
            offered = [survey.offered(backend, arch, shapes) for arch in archs]
            found[backend] = {shape.op.name for some in offered for shape in some}
            for arch, some in zip(archs, offered, strict=True):
                builds.note_lacking(backend, arch, shapes, some)
    return found


def _added_cases(
    sweep: Sweep,
    backends: Sequence[Backend],
    defined: Defined,
    archs: Sequence[str],
    is_check: bool,
) -> list[tuple[str, str]]:
    found = [changed_code.in_other_types(sweep, backends, defined, a, is_check) for a in archs]
    names = [name for e in ELEMENTS.values() for name in (e.name, *e.c_names[1:])]
    return [case for case in product(names, sweep.ops) if any(case in some for some in found)]
