"""Which of a run's cases race against each other, and the kernels through which they do."""

import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from atomicbench.devices.interface import Device
from atomicbench.errors import Failure
from atomicbench.measure.job import Key
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import RECORDED, Callee, HostKernel, Request
from atomicbench.toolchains.scenario_kernel import SCENARIO

Unit = dict[Key, Request]  # the cases of one backend that differ only in their operation

_WRITABLE_DATA = re.compile(r"^\s*(\.section\s+)?\.l?(bss|data|comm)\b(?!\.rel\.ro)", re.MULTILINE)


def units_of(requests: Mapping[Key, Request]) -> list[Unit]:
    """Group the requests that were built. They must all have been tried."""
    units: dict[Hashable, Unit] = {}
    for key, request in requests.items():
        with suppress(Failure):
            builds.program(request)
            but_for_op = tuple(value for name, value in vars(request.shape).items() if name != "op")
            name = key.group, key.backend, but_for_op, _kept_apart(request)
            units.setdefault(name, {})[key] = request
    return list(units.values())


def _kept_apart(request: Request) -> Hashable:
    """Operations of a Python file share a unit only if this is the same for them."""
    backend, shape = request.backend, request.shape
    if backend.language == "c++":
        return None
    kernel = builds.program(request).kernels[RECORDED]
    if isinstance(kernel, HostKernel):
        # Each is compiled alone, so a lock in a variable of its own would not be shared.
        return shape.op if _WRITABLE_DATA.search(kernel.assembly) else None
    # A GPU kernel takes the slots as one type.
    on_bits = backend.declares("integer-view", shape.op.name, shape.element.name) is not None
    return on_bits and shape.element.is_float


def request_for(unit: Unit) -> Request | None:
    """For the unit's scenario kernel. Numba on the CPU needs none: its recording kernels serve."""
    first = next(iter(unit.values()))
    if first.backend.device == "cpu" and first.backend.language != "c++":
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
