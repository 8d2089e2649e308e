"""A probe, in the worker."""

from collections.abc import Sequence
from dataclasses import replace

from atomicbench import units
from atomicbench.devices import select
from atomicbench.devices.cpu import machine
from atomicbench.devices.interface import Pace
from atomicbench.errors import UsageError
from atomicbench.measure.batch import go_round
from atomicbench.measure.job import describe
from atomicbench.measure.pulse import Faults
from atomicbench.measure.subject import Observer
from atomicbench.measure.timed_job import TimedJob
from atomicbench.options.cases import require_few_enough
from atomicbench.options.probe import TAKES, Probe
from atomicbench.probes import alloc, chase, compute, memory
from atomicbench.probes.kernels import CpuKernels, GpuKernels, Kernels
from atomicbench.results.records import BuildFacts, Context
from atomicbench.results.run import Case, Result

_CASES = {
    "memory": memory.cases,
    "compute": compute.cases,
    "chase": chase.cases,
    "alloc": alloc.cases,
}
# Longer than a sweep's on the CPU, so that refilling the caches after Python has run is negligible.
_PACE = {"cpu": Pace(0.005, 0.005, 1), "cuda": Pace(0.005, 0.05, 2), "alloc": Pace(0.001, 0.01, 1)}


class ProbeJob(TimedJob):
    patience_s = 120  # one operation can be slow: a virtual machine may take long to fault in 2 GiB

    def __init__(self, probe: Probe) -> None:
        self.device = device = select.open_device(probe.device)
        on_cpu, threaded = device.kind == "cpu", "threads" in TAKES[probe.probe]
        if probe.compiler and not on_cpu:
            raise UsageError("--compiler is for probes on the CPU; drop it, or add --device cpu")
        threads = probe.threads or ((1, "all") if on_cpu and threaded else None)
        self.settings = probe = self.resolved(replace(probe, threads=threads))
        self._kernels: Kernels = (
            CpuKernels(device, probe.compiler) if on_cpu else GpuKernels(device)
        )
        self._cases = list(_CASES[probe.probe](probe, device, self._kernels))
        require_few_enough(len(self._cases))
        self.groups = [[case.params] for case in self._cases]
        self.labels = alloc.LABELS[device.kind] if probe.probe == "alloc" else [self._kernels.label]
        self.pace = _PACE["alloc" if probe.probe == "alloc" else device.kind]

    def context(self) -> Context:
        self.device.warm_up()
        kernels = BuildFacts(compiler=self._kernels.describe())
        return describe(self.device.describe(), {"kernels": kernels}, self.notes)

    def measure(
        self, groups: Sequence[int], faults: Faults, observer: Observer
    ) -> list[list[Case]]:
        """One at a time, since a case holds its own buffers, and must keep them in the caches."""
        group, device = groups[0], self.device
        case, free = self._cases[group], min(device.free_bytes(), machine.free_bytes())
        if case.nbytes > free:
            note = f"skipped: it needs {units.size(case.nbytes)}, and {units.size(free)} is free"
            return [
                [Case(case.params, [Result(name, "unsupported", [note]) for name in self.labels])]
            ]
        measurement = self.prepared(group, case.subjects(), faults, observer)
        go_round([measurement], device, observer)
        found = self.cases_of(group, measurement, case.metric)
        del measurement
        for result in found[0].results:
            if result.value and case.doubts:
                result.notes += case.doubts(result.value)
        device.rest()
        return [found]
