"""What NVML says about a GPU. It is only ever read, and a run goes on without it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from atomicbench import units

# Bits of nvmlClocksEventReasons. An idle GPU and clocks that the user has set are no disturbance.
_THROTTLES = {0x4: "its power cap", 0x8: "a hardware slowdown", 0x60: "heat", 0x80: "a power brake"}
# The first name came with driver 535, and CUDA 14 drops the second.
_REASONS = "nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"
_PROCESSES = "nvmlDeviceGetComputeRunningProcesses"
_CLOCK, _SM, _MEMORY = "nvmlDeviceGetClockInfo", 1, 2
PID_NAMESPACE, _FIRST_PID_NAMESPACE = Path("/proc/self/ns/pid"), 0xEFFFFFFC
IDLE_BYTES = 128 << 20  # a process with a context holds more


def _query(nvml: Any, names: Sequence[str], *arguments: Any) -> Callable[[], Any] | None:
    """The first of the named NVML functions that works here, bound to `arguments`."""
    for name in names:
        with suppress(AttributeError, nvml.NVMLError):
            query = partial(getattr(nvml, name), *arguments)
            query()
            return query
    return None


def _is_in_container() -> bool:
    """Whether we may be in a container, where NVML does not list the processes outside it."""
    try:
        return PID_NAMESPACE.stat().st_ino != _FIRST_PID_NAMESPACE
    except OSError:
        return True


class Monitor:
    """Make it before taking the GPU, so that all the memory then in use is someone else's."""

    def __init__(self, pci_bus_id: str) -> None:
        self.driver: str | None = None
        self._reasons = self._processes = None
        self._is_split, self._held_by_others = False, 0
        self._clocks: Sequence[Callable[[], Any] | None] = None, None
        with suppress(Exception):  # no package, no library, or no permission
            import pynvml

            pynvml.nvmlInit()
            self._error = pynvml.NVMLError
            self.driver = pynvml.nvmlSystemGetDriverVersion()
            handle = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)
            self._reasons = _query(pynvml, _REASONS, handle)
            self._processes = _query(pynvml, [_PROCESSES], handle)
            self._clocks = [_query(pynvml, [_CLOCK], handle, kind) for kind in (_SM, _MEMORY)]
            mig = _query(pynvml, ["nvmlDeviceGetMigMode"], handle)
            self._is_split = bool(mig and mig()[0])
            # The second version of this leaves out what the driver reserves.
            memory = _query(pynvml, ["nvmlDeviceGetMemoryInfo"], handle, pynvml.nvmlMemory_v2)
            self._held_by_others = memory().used if memory else 0

    @property
    def works(self) -> bool:
        """Whether both throttling and other processes would be seen."""
        return bool(self._reasons and self._processes)

    def cautions(self) -> list[str]:
        """Sentences for the report on why we may not have had the GPU to ourselves."""
        found = []
        if self._held_by_others > IDLE_BYTES:
            held = units.size(self._held_by_others)
            found.append(f"Something else held {held} of the GPU's memory when this run began.")
        if self._is_split:
            found.append("The GPU is split by MIG, so we cannot tell whether others were using it.")
        elif self._processes and _is_in_container():
            found.append("From a container, we cannot tell whether others were using the GPU.")
        return found

    def throttles(self) -> set[str]:
        """A note for each cause that is lowering the GPU's clocks now."""
        if self._reasons:
            with suppress(self._error):
                reasons = self._reasons()
                return {
                    f"the GPU was throttled by {cause}"
                    for bits, cause in _THROTTLES.items()
                    if reasons & bits
                }
        return set()

    def clocks_mhz(self) -> tuple[int, int] | None:
        """The clocks of the SMs and of the memory now."""
        cores, memory = self._clocks
        if cores and memory:
            with suppress(self._error):
                return cores(), memory()
        return None

    def sharing(self) -> set[str]:
        """A note if another process has the GPU open now."""
        if self._processes:
            with suppress(self._error):
                if len(self._processes()) > 1:
                    return {"another process had the GPU open; stop it and run again"}
        return set()
