"""`inspect`: compile each timed kernel and read it. Nothing is run."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass, replace

from atomicbench.commands.inspect.options import Inspection
from atomicbench.devices import select
from atomicbench.devices.cpu import machine
from atomicbench.errors import Failure, UsageError
from atomicbench.jobs import coverage, resolving
from atomicbench.jobs.building import BackendJob, build, requests_for
from atomicbench.jobs.context import context_with_backends
from atomicbench.jobs.kernel_facts import attach_code
from atomicbench.options import cases
from atomicbench.options.backends import is_for_gpu_only
from atomicbench.results.records import Context, DeviceFacts
from atomicbench.results.run import Result
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import TIMED
from atomicbench.worker.job import BUILDING, CasesByGroup, Faults, Observer
from atomicbench.worker.watch import COMPILE_S, blaming


@dataclass(frozen=True, kw_only=True)
class InspectJob(BackendJob):
    settings: Inspection
    kind: str  # of device
    archs: list[str]


def resolve(inspection: Inspection) -> InspectJob:
    notes: list[str] = []
    is_auto = inspection.device == "auto"
    is_implied = is_auto and _is_about_a_gpu(inspection)
    kind = "cuda" if is_implied else select.device_kind(inspection.device)
    inspection, backends = resolving.choose_backends(inspection, kind, notes)
    if is_auto:
        inspection = replace(inspection, device=kind)
    if kind == "cpu":
        archs = _host_arch(inspection)
    else:
        archs = resolving.gpu_archs(inspection.arch, inspection.device)
        inspection = replace(inspection, arch=archs)
    inspection, strays = coverage.widened(inspection, backends, archs)
    groups = [
        [params | {"arch": arch} for params in group]
        for arch in archs
        for group in cases.kernel_groups(inspection, kind)
    ]
    cases.require_few_enough(sum(map(len, groups)))
    return InspectJob(
        settings=inspection,
        groups=groups,
        labels=[backend.label for backend in backends],
        notes=notes,
        backends=backends,
        strays=strays,
        kind=kind,
        archs=archs,
    )


def describe(job: InspectJob) -> Context:
    name = machine.model() if job.kind == "cpu" else None
    device = DeviceFacts(kind=job.kind, name=name, arch=", ".join(job.archs))
    return context_with_backends(job, device, job.archs)


def measure(
    job: InspectJob, groups: Sequence[int], faults: Faults, observer: Observer
) -> CasesByGroup:
    """Start building all these groups, then read and record the first."""
    requests = requests_for(job, groups, (TIMED,))
    if not faults:  # after a crash, building one at a time shows whose it is
        for request in requests.values():
            builds.start(request)

    results = {key: Result(key.backend) for key in job.keys(groups[:1])}
    for key, result in results.items():
        with blaming(result, observer, key):
            if key in faults:
                raise Failure(faults[key].reason)
            observer.step(key, COMPILE_S, BUILDING)
            program = build(requests[key], observer)
            if requests[key].shape.op.returns and not program.returns:
                result.notes.append("it returns nothing")

    attach_code(results, requests, with_listing=job.settings.listing)
    return job.cases(results)


def _is_about_a_gpu(inspection: Inspection) -> bool:
    tables = inspection.backend
    files = [tables.get(name, {}).get("file", name) for name in inspection.backends or tables]
    return bool(inspection.arch) or any(map(is_for_gpu_only, files))


def _host_arch(inspection: Inspection) -> list[str]:
    if inspection.arch:
        raise UsageError("--arch names a GPU architecture; drop it, or use --device cuda")
    cases.refuse_axes_of("cuda", inspection)
    return [platform.machine()]
