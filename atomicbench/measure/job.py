"""What the worker is asked to do, and what every job records of the machine and the code."""

import platform
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import TypeVar

from atomicbench.devices.cuda.installation import gpu_set_up
from atomicbench.measure.protocol import Observer
from atomicbench.measure.pulse import Faults
from atomicbench.options.backends import DEFAULT, Backend
from atomicbench.options.cases import Params, refuse_axes_of
from atomicbench.options.settings import Settings
from atomicbench.options.sweep import Sweep
from atomicbench.results.records import BuildFacts, Context, DeviceFacts
from atomicbench.results.run import Case
from atomicbench.toolchains import builds, host_cxx
from atomicbench.version import __version__

S = TypeVar("S", bound=Sweep)
T = TypeVar("T", bound=Settings)

_PACKAGES = {
    "cpu": ("numpy", "numba", "llvmlite"),
    "cuda": ("numpy", "numba", "numba-cuda", "cupy", "cupy-cuda12x", "cupy-cuda13x"),
}


class Job(ABC):
    """Making one refuses bad input and compiles nothing."""

    settings: Settings  # as resolved
    groups: list[list[Params]]
    labels: list[str]

    @abstractmethod
    def context(self) -> Context:
        """The machine and the tools. This proves that the tools work."""

    @abstractmethod
    def measure(self, group: int, faults: Faults, observer: Observer) -> list[Case]:
        """Entries are numbered through the group's cases, backend by backend."""


def on_device(settings: T, device: str) -> tuple[T, list[str]]:
    """The settings with `auto` made explicit, and a note if that meant the CPU."""
    refuse_axes_of("cuda" if device == "cpu" else "cpu", settings)
    if settings.device != "auto":
        return settings, []
    notes = ["No GPU was found, so this ran on the CPU."] if device == "cpu" else []
    return replace(settings, device=device), notes


def with_backends(sweep: S, device: str) -> tuple[S, list[str]]:
    """The sweep with its default backends made explicit, and a note if one had to be left out."""
    if sweep.backends or sweep.backend:
        return replace(sweep, backends=sweep.backends or tuple(sweep.backend)), []
    if device == "cpu" and not (sweep.compiler or host_cxx.default_compiler()):
        note = f"This has numba alone, because {host_cxx.GET_A_COMPILER}."
        return replace(sweep, backends=("numba",)), [note]
    return replace(sweep, backends=DEFAULT[device]), []


def describe(device: DeviceFacts, backends: dict[str, BuildFacts], notes: list[str]) -> Context:
    versions = {"atomicbench": __version__, "Python": platform.python_version()}
    for package in _PACKAGES[str(device.kind)]:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    date = datetime.now(UTC).isoformat(timespec="seconds")
    return Context(date, device, platform.system(), versions, notes, backends)


def describe_backends(backends: Sequence[Backend]) -> dict[str, BuildFacts]:
    with gpu_set_up() if backends[0].device == "cuda" else nullcontext():
        return {backend.label: builds.describe(backend) for backend in backends}
