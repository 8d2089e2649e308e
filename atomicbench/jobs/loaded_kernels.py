"""What a sweep has loaded and checked so far. Many of its cases share one kernel."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from atomicbench.checks.tape import why_unreliable
from atomicbench.checks.verify import Announce, Verified, verify
from atomicbench.devices.interface import Device
from atomicbench.errors import Failure
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import COUNTED, TIMED, Request
from atomicbench.workload.work import Work


class LoadedKernels:
    """The kernels on one device. Each is loaded once, and checked once."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._timed: dict[tuple[Request, int], Sequence[Any]] = {}
        self._counting: dict[Request, Any] = {}
        self._verified: dict[Hashable, Verified] = {}

    def timed(self, request: Request, copy: int = 0) -> Sequence[Any]:
        """The timed loop with each padding. Each `copy` has its own place in memory."""
        if (request, copy) not in self._timed:
            kernel = builds.program(request).kernels[TIMED]
            self._timed[request, copy] = self.device.load_timed(kernel)
        return self._timed[request, copy]

    def counting(self, request: Request) -> Any:
        if request not in self._counting:
            self._counting[request] = self.device.load(builds.program(request).kernels[COUNTED])
        return self._counting[request]

    def verified(self, request: Request, seed: int, announce: Announce) -> Verified:
        """What a change left as it was is checked for one side, and that holds for both."""
        key: Hashable = request
        if request.backend.compared_commit and (unit := builds.program(request).unit_digest):
            key = unit, request.shape, request.backend.is_built_in, why_unreliable(request)
        if key not in self._verified:
            self._verified[key] = verify(self.device, request, seed, announce)
        return self._verified[key]

    def with_room_for(self, requests: Iterable[Request], work: Work) -> Work:
        """Limit the work to a grid that all these backends fit, so that they contend alike."""
        rooms = []
        for request in requests:
            with suppress(Failure):
                rooms.append(self.device.room_for(self.timed(request)[0], work))
        return replace(work, most_blocks=min(filter(None, rooms), default=None))
