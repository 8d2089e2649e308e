"""Which of a run's cases race against each other, and the kernels through which they do."""

import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from atomicbench.devices.interface import Device
from atomicbench.errors import Failure
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import RECORDED, Callee, HostKernel, Request
from atomicbench.toolchains.scenario_kernel import SCENARIO
from atomicbench.worker.job import Key

Unit = dict[Key, Request]  # the cases of one backend that differ only in their operation

_WRITABLE_DATA = re.compile(r"^\s*(\.section\s+)?\.l?(bss|data|comm)\b(?!\.rel\.ro)", re.MULTILINE)


def units_of(requests: Mapping[Key, Request]) -> list[Unit]:
    """Group the requests that were built. They must all have been tried."""
    units: dict[Hashable, Unit] = {}
    for key, request in requests.items():
        with suppress(Failure):  # it was not built
            shape = request.shape
            name = key.group, key.backend, shape.shared, shape.order, shape.scope
            if _would_not_share_its_data(request):
                units[key] = {key: request}
            else:
                units.setdefault(name, {})[key] = request
    return list(units.values())


def _is_compiled_alone(request: Request) -> bool:
    """Numba on the CPU needs no scenario kernel, since its recording kernels serve."""
    return request.backend.device == "cpu" and request.backend.language != "c++"


def _would_not_share_its_data(request: Request) -> bool:
    """Such as a lock in a global variable. It must then race against no other operation."""
    kernel = builds.program(request).kernels[RECORDED]
    has_data = isinstance(kernel, HostKernel) and _WRITABLE_DATA.search(kernel.assembly)
    return bool(has_data) and _is_compiled_alone(request)


def request_for(unit: Unit) -> Request | None:
    """For the unit's scenario kernel, if it needs one."""
    first = next(iter(unit.values()))
    if _is_compiled_alone(first):
        return None
    callees = []
    for request in unit.values():
        program = builds.program(request)
        callees.append(Callee(request.shape.op, program.c_type, program.returns))
    shape = replace(first.shape, c_type=callees[0].c_type)
    return replace(first, shape=shape, entries=(SCENARIO,), callees=tuple(callees))


def load_kernels(device: Device, unit: Unit) -> Sequence[Any]:
    """The kernel that makes each operation's calls. Raises `Failure`."""
    if request := request_for(unit):
        return [device.load(builds.program(request).kernels[SCENARIO])] * len(unit)
    return [device.load(builds.program(own).kernels[RECORDED]) for own in unit.values()]
