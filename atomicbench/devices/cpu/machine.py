"""What the system says about its processor, and how much of it this process may use."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

CPUS = Path("/sys/devices/system/cpu")
CGROUPS = Path("/sys/fs/cgroup")
ASSUMED_CACHES = {"L1": 32 << 10, "L2": 1 << 20, "L3": 32 << 20}


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _sysctl(name: str) -> str:
    if platform.system() != "Darwin":
        return ""
    return subprocess.run(["sysctl", "-n", name], capture_output=True, text=True).stdout.strip()


def can_pin() -> bool:
    return hasattr(os, "sched_setaffinity")


@cache
def cores() -> list[int]:
    """The logical CPUs that we may run on: one of each physical core first, then their siblings."""
    allowed = sorted(os.sched_getaffinity(0)) if can_pin() else range(os.cpu_count() or 1)
    siblings: dict[str, list[int]] = {}
    for cpu in allowed:
        core = _read(CPUS / f"cpu{cpu}/topology/thread_siblings_list") or str(cpu)
        siblings.setdefault(core, []).append(cpu)
    return [
        cpu for _, cpu in sorted(pair for cpus in siblings.values() for pair in enumerate(cpus))
    ]


def _cgroup_folders() -> list[Path]:
    """This process's control group and those above it, any of which may set a limit."""
    own = re.search(r"^0::/(.*)$", _read(Path("/proc/self/cgroup")), re.MULTILINE)
    inner = Path(own[1] if own else "")
    return [CGROUPS / folder for folder in (inner, *inner.parents)]


def usable_cores() -> int:
    """The cores that can be kept busy at once, which a container's quota may lower."""
    limits = [len(cores())]
    version_1 = [_read(CGROUPS / f"cpu/cpu.cfs_{name}_us") for name in ("quota", "period")]
    for words in (version_1, *(_read(folder / "cpu.max").split() for folder in _cgroup_folders())):
        if len(words) == 2 and all(word.isdigit() for word in words):
            limits.append(max(1, int(words[0]) // int(words[1])))
    return min(limits)


def free_bytes() -> int:
    available = re.search(r"MemAvailable: +(\d+) kB", _read(Path("/proc/meminfo")))
    whole = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [_read(folder / "memory.max") for folder in _cgroup_folders()]
    limits.append(_read(CGROUPS / "memory/memory.limit_in_bytes"))
    free = int(available[1]) << 10 if available else whole
    return min([free, *(int(limit) for limit in limits if limit.isdigit())])


def model() -> str:
    named = re.search(r"^model name\s*: (.+)$", _read(Path("/proc/cpuinfo")), re.MULTILINE)
    return named[1] if named else _sysctl("machdep.cpu.brand_string") or platform.machine()


def reported_caches() -> dict[str, int]:
    """The data caches of the first core that we use. A size that is missing or 0 is left out."""
    sizes = {}
    for folder in (CPUS / f"cpu{cores()[0]}/cache").glob("index*"):
        size = re.fullmatch(r"(\d+)([KM])", _read(folder / "size"))
        if size and _read(folder / "type") != "Instruction":
            sizes[f"L{_read(folder / 'level')}"] = int(size[1]) << (10 if size[2] == "K" else 20)
    for level, name in (("L1", "l1d"), ("L2", "l2"), ("L3", "l3")):
        with suppress(ValueError):
            sizes.setdefault(level, int(_sysctl(f"hw.{name}cachesize")))
    return {level: size for level, size in sorted(sizes.items()) if size and level != "L4"}
