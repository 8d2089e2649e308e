"""Choosing the device."""

from typing import TYPE_CHECKING, Any

from atomicbench.devices.cuda import installation
from atomicbench.devices.cuda.installation import find_driver
from atomicbench.devices.interface import Device
from atomicbench.errors import UsageError

if TYPE_CHECKING:
    from atomicbench.devices.trials import TrialRunner


def device_kind(name: str) -> str:
    """`cpu` or `cuda`, for a value of --device."""
    if name == "auto":
        return "cuda" if find_driver().gpus else "cpu"
    return name.partition(":")[0]


def open_device(name: str) -> Device:
    """The device for a value of --device. Raises `UsageError` if it cannot be used."""
    if device_kind(name) == "cpu":
        from atomicbench.devices.cpu.device import CpuDevice

        return CpuDevice()
    return _open_gpu(name)


def trial_runner_for(device: Any) -> "TrialRunner":
    """What runs scenarios on a device that `open_device` gave. Only `check` needs it."""
    if device.kind == "cpu":
        from atomicbench.devices.cpu.trial_runner import CpuTrialRunner

        return CpuTrialRunner(device)
    from atomicbench.devices.cuda.trial_runner import CudaTrialRunner

    return CudaTrialRunner(device)


def _open_gpu(name: str) -> Device:
    driver, index = find_driver(), int(name.partition(":")[2] or 0)
    if not driver.gpus:
        raise UsageError(
            f"--device {name}: no NVIDIA GPU was found; see what `nvidia-smi` says, "
            "or use --device cpu"
        )
    if index >= driver.gpus:
        raise UsageError(
            f"--device {name}: there is no such GPU; the last is cuda:{driver.gpus - 1}"
        )
    if driver.cuda < 12000:
        raise UsageError("the NVIDIA driver is too old; install 525 or newer, or add --device cpu")
    installation.require_gpu_packages(index)
    installation.require_matching_cupy(driver, index)
    with installation.gpu_set_up(index):
        from atomicbench.devices.cuda.device import CudaDevice

        return CudaDevice(index, driver)
