"""What NVML says about a GPU. It is only ever read, and a run goes on without it."""

from contextlib import suppress
from typing import Any

# Bits of nvmlClocksEventReasons. An idle GPU and clocks that the user has set are no disturbance.
_THROTTLES = {0x4: "its power cap", 0x8: "a hardware slowdown", 0x60: "heat", 0x80: "a power brake"}


class Monitor:
    def __init__(self, pci_bus_id: str) -> None:
        self.driver: str | None = None
        self._handle: Any = None
        with suppress(Exception):  # no package, no library, or no permission
            import pynvml

            pynvml.nvmlInit()
            self._nvml = pynvml
            self.driver = pynvml.nvmlSystemGetDriverVersion()
            self._handle = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)

    @property
    def works(self) -> bool:
        return self._handle is not None

    def throttles(self) -> set[str]:
        if self.works:
            with suppress(self._nvml.NVMLError):
                reasons = self._nvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._handle)
                return {
                    f"the GPU was throttled by {cause}"
                    for bits, cause in _THROTTLES.items()
                    if reasons & bits
                }
        return set()

    def sharing(self) -> set[str]:
        if self.works:
            with suppress(self._nvml.NVMLError):
                if len(self._nvml.nvmlDeviceGetComputeRunningProcesses(self._handle)) > 1:
                    return {"another process had the GPU open; stop it and run again"}
        return set()
