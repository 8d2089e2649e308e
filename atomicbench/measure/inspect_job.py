"""An inspection, in the worker: compile each timed kernel and read it. Nothing is run."""

import itertools
import platform
from dataclasses import replace
from typing import Any

from atomicbench.devices import select
from atomicbench.devices.cpu import machine
from atomicbench.devices.interface import Reader
from atomicbench.errors import Failure, UsageError
from atomicbench.listing import sass
from atomicbench.measure.job import Faults, Job, add_code_facts, describe, describe_backends
from atomicbench.measure.protocol import COMPILE_S, Observer
from atomicbench.results.run import Case, Result
from atomicbench.sweep import cases
from atomicbench.sweep.backends import is_for_gpu_only
from atomicbench.sweep.sweep import Inspection, backends_of

DEFAULT_ARCH = "sm_90"


class InspectJob(Job):
    def __init__(self, inspection: Inspection) -> None:
        named = inspection.device != "auto"
        implied = not named and _is_about_a_gpu(inspection)
        self._kind = "cuda" if implied else select.device_kind(inspection.device)
        inspection, self._notes = cases.with_backends(inspection, self._kind)
        inspection = inspection if named else replace(inspection, device=self._kind)
        self._backends = backends_of(inspection, self._kind)
        self.labels = [backend.label for backend in self._backends]
        axes = {"type": inspection.types, "op": inspection.ops, "pattern": inspection.pattern}
        axes["result"] = inspection.result
        if self._kind == "cpu":
            self._readers = _host_reader(inspection)
        else:
            self._readers = _gpu_readers(inspection)
            inspection = replace(inspection, arch=tuple(self._readers))
            axes["memory"] = inspection.memory
        self.settings = self._inspection = inspection
        rest = [key for key in axes if key != "type"]
        self.groups = [
            [
                {"type": element, **dict(zip(rest, values, strict=True)), "arch": arch}
                for values in itertools.product(*(axes[key] for key in rest))
            ]
            for arch, element in itertools.product(self._readers, inspection.types)
        ]
        cases.require_few_enough(sum(map(len, self.groups)))

    def context(self) -> dict[str, Any]:
        device = {"arch": ", ".join(self._readers)}
        if self._kind == "cpu":
            device["name"] = machine.model()
        reader = next(iter(self._readers.values()))
        context = describe(self._kind, device, self._notes)
        return context | {"backends": describe_backends(reader, self._backends)}

    def measure(self, group: int, faults: Faults, observer: Observer) -> list[Case]:
        found = [
            Case(params, [Result(label) for label in self.labels]) for params in self.groups[group]
        ]
        reader = self._readers[found[0].params["arch"]]
        codes = {}
        for number, (case, backend) in enumerate(itertools.product(found, self._backends)):
            observer.step(number, COMPILE_S)
            try:
                if number in faults:
                    raise Failure(faults[number])
                codes[id(case), backend.label] = reader.code(backend, cases.shape_of(case.params))
            except Failure as failure:
                result = case.results[number % len(self.labels)]
                result.status, result.notes = failure.status, [str(failure)]
        observer.step(None, COMPILE_S)
        listings = dict(zip(codes, reader.listings(list(codes.values())), strict=True))
        for case in found:
            own = {label: listings[at, label] for at, label in listings if at == id(case)}
            add_code_facts(case, own)
            for result in case.results:
                if self._inspection.listing and result.backend in own:
                    result.extra["listing"] = [line.text for line in own[result.backend].loop]
        return found


def _is_about_a_gpu(inspection: Inspection) -> bool:
    tables = inspection.backend
    files = [tables.get(name, {}).get("file", name) for name in inspection.backends or tables]
    return bool(inspection.arch) or any(map(is_for_gpu_only, files))


def _host_reader(inspection: Inspection) -> dict[str, Reader]:
    from atomicbench.devices.cpu.reader import CpuReader

    if inspection.arch:
        raise UsageError("--arch names a GPU architecture; drop it, or use --device cuda")
    cases.refuse_gpu_axes(inspection)
    return {platform.machine(): CpuReader()}


def _gpu_readers(inspection: Inspection) -> dict[str, Reader]:
    select.require_gpu_packages()
    with select.gpu_set_up():
        from atomicbench.devices.cuda.cxx_build import architectures
        from atomicbench.devices.cuda.reader import CudaReader

        known = [arch for arch in architectures() if int(arch.removeprefix("sm_")) >= 75]
        sass.find_nvdisasm()
    wanted = inspection.arch or [_arch_at_hand(inspection.device)]
    if unknown := [arch for arch in wanted if arch not in known]:
        raise UsageError(
            f"--arch: this compiler has no {unknown[0]}; use one of {', '.join(known)}"
        )
    return {arch: CudaReader(arch) for arch in wanted}


def _arch_at_hand(device: str) -> str:
    if select.find_driver().gpus:
        return str(select.open_device(device).describe()["arch"])
    return DEFAULT_ARCH
