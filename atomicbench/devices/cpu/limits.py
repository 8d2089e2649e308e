"""What control groups, of either version, and Slurm allow this process."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

CGROUPS, OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# In version 2 and in version 1: the limits, the use, and the part of it that would be given back.
_MEMORY = (
    (("memory.max", "memory.high"), "memory.current", "inactive_file"),
    (("memory.limit_in_bytes",), "memory.usage_in_bytes", "total_inactive_file"),
)


def read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _folders(controller: str) -> Iterator[Path]:
    """Our group and those above it, any of which may set a limit. A container sees only the top."""
    for names, group in re.findall(r"^\d+:([^:]*):/(.*)$", read(OWN_GROUPS), re.MULTILINE):
        if not names or controller in names.split(","):
            root = CGROUPS / controller if names else CGROUPS
            yield from (root / folder for folder in (Path(group), *Path(group).parents))


def _setting(*names: str) -> int:
    return next((int(os.environ[name]) for name in names if os.environ.get(name, "").isdigit()), 0)


def _slurm_cores() -> int:
    return _setting("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")


def cores() -> Iterator[int]:
    for folder in _folders("cpu"):
        version_1 = [read(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        for words in (version_1, read(folder / "cpu.max").split()):
            if len(words) == 2 and all(word.isdigit() for word in words):
                yield max(1, int(words[0]) // int(words[1]))
    yield from filter(None, [_slurm_cores()])  # not every cluster enforces what it allocates


def free_bytes() -> Iterator[int]:
    for folder in _folders("memory"):
        for names, usage, idle in _MEMORY:
            for limit in filter(str.isdigit, (read(folder / name) for name in names)):
                cached = re.search(rf"^{idle} (\d+)", read(folder / "memory.stat"), re.MULTILINE)
                used = int(read(folder / usage) or 0) - int(cached[1] if cached else 0)
                yield max(0, int(limit) - used)
    per_core = _setting("SLURM_MEM_PER_CPU") * (_setting("SLURM_CPUS_ON_NODE") or _slurm_cores())
    yield from filter(None, [(_setting("SLURM_MEM_PER_NODE") or per_core) << 20])
