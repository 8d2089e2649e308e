"""An inspection, in the worker: compile each timed kernel and read it. Nothing is run."""

import platform
from collections.abc import Sequence
from dataclasses import replace

from atomicbench.devices import select
from atomicbench.devices.cpu import machine
from atomicbench.devices.cuda import installation
from atomicbench.errors import Failure, UsageError
from atomicbench.listing import sass
from atomicbench.measure import job
from atomicbench.measure.kernel_facts import read_code
from atomicbench.measure.pulse import Faults
from atomicbench.measure.subject import Observer
from atomicbench.measure.watch import blaming
from atomicbench.options import cases
from atomicbench.options.backends import is_for_gpu_only
from atomicbench.options.sweep import Inspection
from atomicbench.results.records import Context, DeviceFacts
from atomicbench.results.run import Case, Result
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import TIMED

DEFAULT_ARCH = "sm_90"


class InspectJob(job.BackendJob):
    kernels = (TIMED,)

    def __init__(self, inspection: Inspection) -> None:
        named = inspection.device != "auto"
        implied = not named and _is_about_a_gpu(inspection)
        self._kind = "cuda" if implied else select.device_kind(inspection.device)
        self.notes = []
        inspection = self.choose_backends(inspection, self._kind)
        inspection = inspection if named else replace(inspection, device=self._kind)
        self._archs = _host_arch(inspection) if self._kind == "cpu" else _gpu_archs(inspection)
        if self._kind != "cpu":
            inspection = replace(inspection, arch=self._archs)
        self.settings = self.sweep = self._inspection = inspection
        self.groups = [
            [params | {"arch": arch} for params in group]
            for arch in self._archs
            for group in cases.kernel_groups(inspection, self._kind)
        ]
        cases.require_few_enough(sum(map(len, self.groups)))

    def context(self) -> Context:
        name = machine.model() if self._kind == "cpu" else None
        device = DeviceFacts(kind=self._kind, name=name, arch=", ".join(self._archs))
        return self.describe(device, self._archs)

    def measure(
        self, groups: Sequence[int], faults: Faults, observer: Observer
    ) -> list[list[Case]]:
        for request in [] if faults else self.requests(groups).values():
            builds.start(request)
        found = [Case(params, [*map(Result, self.labels)]) for params in self.groups[groups[0]]]
        requests = self.requests(groups[:1])
        results = (result for case in found for result in case.results)
        for result, (number, request) in zip(results, requests.items(), strict=True):
            with blaming(result, observer, number):
                if number in faults:
                    raise Failure(faults[number].reason)
                if not job.program(request, observer).returns and request.shape.op.returns:
                    result.notes.append("it returns nothing")
        read_code(found, [*requests.values()], self._inspection.listing)
        return [found]


def _is_about_a_gpu(inspection: Inspection) -> bool:
    tables = inspection.backend
    files = [tables.get(name, {}).get("file", name) for name in inspection.backends or tables]
    return bool(inspection.arch) or any(map(is_for_gpu_only, files))


def _host_arch(inspection: Inspection) -> list[str]:
    if inspection.arch:
        raise UsageError("--arch names a GPU architecture; drop it, or use --device cuda")
    cases.refuse_axes_of("cuda", inspection)
    return [platform.machine()]


def _gpu_archs(inspection: Inspection) -> list[str]:
    installation.require_gpu_packages()
    with installation.gpu_set_up():
        from atomicbench.toolchains.nvrtc import architectures

        known = [arch for arch in architectures() if int(arch.removeprefix("sm_")) >= 75]
        sass.find_nvdisasm()
    wanted = inspection.arch or [_arch_at_hand(inspection.device)]
    if unknown := [arch for arch in wanted if arch not in known]:
        raise UsageError(
            f"--arch: this compiler has no {unknown[0]}; use one of {', '.join(known)}"
        )
    return list(wanted)


def _arch_at_hand(device: str) -> str:
    return select.open_device(device).arch if installation.find_driver().gpus else DEFAULT_ARCH
