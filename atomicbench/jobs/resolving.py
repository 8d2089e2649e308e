"""The steps that commands share in making their options explicit for one device."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from atomicbench.devices import select
from atomicbench.devices.cpu import machine
from atomicbench.devices.cuda import installation
from atomicbench.devices.interface import Device
from atomicbench.errors import UsageError
from atomicbench.gate.versions.baselines import with_baselines
from atomicbench.machine_code import sass
from atomicbench.options.backends import DEFAULT, Backend
from atomicbench.options.cases import Capacity, refuse_axes_of
from atomicbench.options.settings import Settings
from atomicbench.options.sweep import Sweep, backends_of
from atomicbench.toolchains import host_cxx

DEFAULT_ARCH = "sm_90"

AnySettings = TypeVar("AnySettings", bound=Settings)
AnySweep = TypeVar("AnySweep", bound=Sweep)


def on_device(settings: AnySettings, kind: str, notes: list[str]) -> AnySettings:
    """Replace `auto` with this kind of device, and add to `notes` if that means the CPU."""
    refuse_axes_of("cuda" if kind == "cpu" else "cpu", settings)
    if settings.device != "auto":
        return settings
    if kind == "cpu":
        notes.append("No GPU was found, so this ran on the CPU.")
    return replace(settings, device=kind)


def with_timing_defaults(settings: AnySettings, device: Device) -> AnySettings:
    """Replace `--threads all` with a number, and a missing budget with the device's."""
    if settings.threads:
        threads = [machine.usable_cores() if t == "all" else t for t in settings.threads]
        settings = replace(settings, threads=threads)
    if settings.budget is None:
        settings = replace(settings, budget=device.default_budget_s)
    return settings


def choose_backends(sweep: AnySweep, kind: str, notes: list[str]) -> tuple[AnySweep, list[Backend]]:
    """Return the sweep with its backends named, and those backends. This may add to `notes`."""
    if sweep.backends or sweep.backend:
        names = sweep.backends or tuple(sweep.backend)
    elif kind == "cpu" and not (sweep.compiler or host_cxx.default_compiler()):
        names = ("numba",)
        notes.append(f"This has numba alone, because {host_cxx.GET_A_COMPILER}.")
    else:
        names = DEFAULT[kind]
    sweep = replace(sweep, backends=names)
    backends = backends_of(sweep, kind, notes)
    if sweep.against:
        backends = with_baselines(backends, sweep.against)
    if sweep.fail_above and len(backends) == 1:
        raise UsageError(
            "--fail-above needs a baseline; add --against REF, or a first name in --backends"
        )
    return sweep, backends


def gpu_archs(asked: Sequence[str] | None, device: str) -> list[str]:
    """The architectures to compile for where no GPU is needed: by default, that of any GPU here."""
    installation.require_gpu_packages()
    with installation.gpu_set_up():
        from atomicbench.toolchains.nvrtc import architectures

        known = [arch for arch in architectures() if sass.capability(arch) >= sass.OLDEST]
        sass.find_nvdisasm()
    if not asked:
        has_gpu = installation.find_driver().gpus
        asked = [select.open_device(device).arch if has_gpu else DEFAULT_ARCH]
        try:
            sass.require_readable(asked[0])
        except UsageError as error:
            raise UsageError(f"{error}; name a newer one with --arch") from None
    if unknown := [arch for arch in asked if arch not in known]:
        raise UsageError(
            f"--arch: this compiler has no {unknown[0]}; use one of {', '.join(known)}"
        )
    return list(asked)


def capacity_of(device: Device) -> Capacity:
    facts = device.describe()
    return Capacity(
        kind=device.kind,
        default_n=device.default_n,
        caches=device.caches(),
        free_bytes=device.free_bytes(),
        host_free_bytes=machine.free_bytes(),
        max_block_size=facts.max_block_size or math.inf,
        max_shared_bytes=facts.max_shared_bytes or 0,
    )
