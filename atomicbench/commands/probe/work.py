"""`probe`: time our own kernels, to show what the machine can do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from atomicbench import units
from atomicbench.commands.probe import alloc, chase, compute, memory
from atomicbench.commands.probe.kernels import CpuKernels, GpuKernels, Kernels, ProbeCase
from atomicbench.commands.probe.options import TAKES, Probe
from atomicbench.devices import select
from atomicbench.devices.cpu import machine
from atomicbench.devices.interface import Device, Pace
from atomicbench.errors import UsageError
from atomicbench.jobs import resolving
from atomicbench.jobs.context import new_context
from atomicbench.options.cases import require_few_enough
from atomicbench.results.records import BuildFacts, Context
from atomicbench.results.run import Result
from atomicbench.timing.protocol import Measurement, take_samples
from atomicbench.timing.record import results_of
from atomicbench.timing.rules import rules_for
from atomicbench.worker.job import CasesByGroup, Faults, Job, Observer

_CASES = {
    "memory": memory.cases,
    "compute": compute.cases,
    "chase": chase.cases,
    "alloc": alloc.cases,
}
# Longer than a sweep's on the CPU, so that refilling the caches after Python has run is negligible.
_PACE = {"cpu": Pace(0.005, 0.005, 1), "cuda": Pace(0.005, 0.05, 2), "alloc": Pace(0.001, 0.01, 1)}
_PATIENCE_S = 120  # one operation can be slow: a virtual machine may take long to fault in 2 GiB


@dataclass(frozen=True, kw_only=True)
class ProbeJob(Job):
    settings: Probe
    device: Device
    kernels: Kernels
    probe_cases: list[ProbeCase]  # each is a group of its own


def resolve(probe: Probe) -> ProbeJob:
    notes: list[str] = []
    device = select.open_device(probe.device)
    on_cpu = device.kind == "cpu"
    if probe.compiler and not on_cpu:
        raise UsageError("--compiler is for probes on the CPU; drop it, or add --device cpu")
    if on_cpu and "threads" in TAKES[probe.probe] and not probe.threads:
        probe = replace(probe, threads=(1, "all"))
    probe = resolving.on_device(probe, device.kind, notes)
    probe = resolving.with_timing_defaults(probe, device)
    kernels: Kernels = CpuKernels(device, probe.compiler) if on_cpu else GpuKernels(device)
    probe_cases = list(_CASES[probe.probe](probe, device, kernels))
    require_few_enough(len(probe_cases))
    return ProbeJob(
        settings=probe,
        groups=[[case.params] for case in probe_cases],
        labels=alloc.LABELS[device.kind] if probe.probe == "alloc" else [kernels.label],
        notes=notes,
        device=device,
        kernels=kernels,
        probe_cases=probe_cases,
    )


def describe(job: ProbeJob) -> Context:
    job.device.warm_up()
    kernels = BuildFacts(compiler=job.kernels.describe())
    return new_context(job.device.describe(), {"kernels": kernels}, job.notes)


def measure(
    job: ProbeJob, groups: Sequence[int], faults: Faults, observer: Observer
) -> CasesByGroup:
    """Check, time and record the first group alone, since its buffers must stay in the caches."""
    group, probe, device = groups[0], job.settings, job.device
    case, keys = job.probe_cases[group], job.keys([group])
    free = min(device.free_bytes(), machine.free_bytes())
    if case.nbytes > free:
        note = f"skipped: it needs {units.size(case.nbytes)}, and {units.size(free)} is free"
        return job.cases({key: Result(key.backend, "unsupported", [note]) for key in keys})

    pace = _PACE["alloc" if probe.probe == "alloc" else device.kind]
    rules = replace(rules_for(probe, device, group), pace=pace, patience_s=_PATIENCE_S)
    subjects = dict(zip(keys, case.subjects(), strict=True))
    measurement = Measurement(subjects, rules, faults, observer)
    measurement.verify()
    measurement.calibrate()
    take_samples([measurement], device, observer)

    results = results_of([measurement], case.metric)
    del measurement, subjects  # free the buffers, since `doubts` may allocate its own
    for result in results.values():
        if result.value and case.doubts:
            result.notes += case.doubts(result.value)
    device.rest()
    return job.cases(results)
