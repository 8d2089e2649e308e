"""What the system says about its processor, and how much of it this process may use."""

import os
import platform
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from atomicbench.devices.cpu import limits
from atomicbench.devices.cpu.limits import read
from atomicbench.toolchains.host_target import processor

CPUS = Path("/sys/devices/system/cpu")
ATOM_CORES, CPU_INFO = Path("/sys/devices/cpu_atom/cpus"), Path("/proc/cpuinfo")
ASSUMED_CACHES = {"L1": 32 << 10, "L2": 1 << 20, "L3": 32 << 20}


def _sysctl(name: str) -> str:
    """A system setting on macOS. Elsewhere, nothing."""
    if platform.system() != "Darwin":
        return ""
    return subprocess.run(["sysctl", "-n", name], capture_output=True, text=True).stdout.strip()


def can_pin() -> bool:
    return hasattr(os, "sched_setaffinity")


def _listed(text: str) -> set[int]:
    """The CPUs in a list such as `0-3,8`."""
    spans = re.findall(r"(\d+)(?:-(\d+))?", text)
    return {cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)}


def _efficiency_cores(cpus: Sequence[int]) -> set[int]:
    """Those of `cpus` that are efficiency cores.

    Intel lists them, and Arm gives them a lower capacity. The margin of 10% keeps out performance
    cores that merely boost less than their neighbours.
    """
    capacity = {cpu: int(read(CPUS / f"cpu{cpu}/cpu_capacity") or 1) for cpu in cpus}
    slower = {cpu for cpu in cpus if capacity[cpu] < 0.9 * max(capacity.values())}
    return slower | (_listed(read(ATOM_CORES)) & {*cpus})


@cache
def cores() -> list[int]:
    """The logical CPUs that we may run on.

    One of each performance core comes first, then their siblings, then the efficiency cores.
    """
    allowed = sorted(os.sched_getaffinity(0)) if can_pin() else range(os.cpu_count() or 1)
    siblings: dict[str, list[int]] = {}
    for cpu in allowed:
        core = read(CPUS / f"cpu{cpu}/topology/thread_siblings_list") or str(cpu)
        siblings.setdefault(core, []).append(cpu)
    slower = _efficiency_cores(allowed)
    place = {cpu: at for cpus in siblings.values() for at, cpu in enumerate(cpus)}  # in its core
    return sorted(allowed, key=lambda cpu: (cpu in slower, place[cpu], cpu))


@cache
def alike_cores() -> int:
    """How many of the first `cores` are of one kind."""
    return len({*cores()} - _efficiency_cores(cores())) or len(cores())


def usable_cores() -> int:
    """The cores that can be kept busy at once, which a container or a job may lower."""
    return min([len(cores()), *limits.cores()])


def free_bytes() -> int:
    available = re.search(r"MemAvailable: +(\d+) kB", read(Path("/proc/meminfo")))
    whole = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([int(available[1]) << 10 if available else whole, *limits.free_bytes()])


def model() -> str:
    """The processor's name. For an Arm processor Linux has only numbers, so LLVM is asked."""
    facts = dict(re.findall(r"^(.+?)\s*: (.+)$", read(CPU_INFO), re.MULTILINE))
    if "CPU part" in facts and (name := processor()[1]) != "generic":
        return name
    if "CPU part" in facts:
        return f"Arm, implementer {facts.get('CPU implementer')}, part {facts['CPU part']}"
    return facts.get("model name") or _sysctl("machdep.cpu.brand_string") or platform.machine()


def reported_caches() -> dict[str, int]:
    """The data caches of the first core that we use. A size that is missing or 0 is left out."""
    sizes = {}
    for folder in (CPUS / f"cpu{cores()[0]}/cache").glob("index*"):
        size = re.fullmatch(r"(\d+)([KM])", read(folder / "size"))
        if size and read(folder / "type") != "Instruction":
            sizes[f"L{read(folder / 'level')}"] = int(size[1]) << (10 if size[2] == "K" else 20)
    for level, name in (("L1", "l1d"), ("L2", "l2"), ("L3", "l3")):
        with suppress(ValueError):
            sizes.setdefault(level, int(_sysctl(f"hw.{name}cachesize")))
    return {level: size for level, size in sorted(sizes.items()) if size and level != "L4"}
