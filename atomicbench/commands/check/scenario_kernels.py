"""The further kernels that a check needs: those of scenarios, and the loop at each block size."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from atomicbench.commands.check.runner import Unit
from atomicbench.devices.interface import Device
from atomicbench.errors import Failure
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import RECORDED, Callee, HostKernel, Request
from atomicbench.toolchains.scenario_kernel import SCENARIO
from atomicbench.worker.job import Faults

_WRITABLE_DATA = re.compile(r"^\s*(\.section\s+)?\.l?(bss|data|comm)\b(?!\.rel\.ro)", re.MULTILINE)


def built_part(unit: Unit, faults: Faults) -> Unit:
    """The results that have kernels. Their builds must all have been tried."""
    return {key: one for key, one in unit.items() if key not in faults and _is_built(one)}


def _is_built(request: Request) -> bool:
    try:
        builds.program(request)
    except Failure:
        return False
    return True


def _is_compiled_alone(request: Request) -> bool:
    """Numba on the CPU needs no scenario kernel, since its recording kernels serve."""
    return request.backend.device == "cpu" and request.backend.language != "c++"


def has_its_own_globals(request: Request) -> bool:
    """Whether separately compiled operations would each get their own copy of a global.

    If that is a lock, they could not exclude each other here as they do in the user's program.
    """
    if not (_is_compiled_alone(request) and _is_built(request)):
        return False
    kernel = builds.program(request).kernels[RECORDED]
    return isinstance(kernel, HostKernel) and bool(_WRITABLE_DATA.search(kernel.assembly))


def loop_request(request: Request, block_size: int) -> Request:
    """For the timed loop. It needs a build of its own if the block size is compiled in."""
    return replace(request, block_size=block_size) if request.block_size else request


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
