"""The limits that control groups (version 1 or 2) and Slurm set on our cores and memory."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

CGROUPS, OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


class _MemoryNames(NamedTuple):
    """What one version of control groups calls its figures."""

    limit_files: tuple[str, ...]
    usage_file: str
    reclaimable: str  # the line of memory.stat for cached files, which would be given back


_MEMORY_NAMES = (
    _MemoryNames(("memory.max", "memory.high"), "memory.current", "inactive_file"),
    _MemoryNames(("memory.limit_in_bytes",), "memory.usage_in_bytes", "total_inactive_file"),
)


def read(path: Path) -> str:
    """A system file's text, or nothing if it cannot be read."""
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
    """The first of these environment variables that holds a number, or else 0."""
    return next((int(os.environ[name]) for name in names if os.environ.get(name, "").isdigit()), 0)


def _slurm_cores() -> int:
    return _setting("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")


def cores() -> Iterator[int]:
    """Each limit on the number of cores that we may keep busy."""
    for folder in _folders("cpu"):
        version_1 = [read(folder / "cpu.cfs_quota_us"), read(folder / "cpu.cfs_period_us")]
        version_2 = read(folder / "cpu.max").split()
        for words in (version_1, version_2):
            if len(words) == 2 and all(word.isdigit() for word in words):
                quota_us, period_us = map(int, words)
                yield max(1, quota_us // period_us)
    if allocated := _slurm_cores():  # not every cluster enforces what it allocates
        yield allocated


def free_bytes() -> Iterator[int]:
    """The bytes that are left under each limit on memory."""
    for folder in _folders("memory"):
        for names in _MEMORY_NAMES:
            for file in names.limit_files:
                if (limit := read(folder / file)).isdigit():
                    yield max(0, int(limit) - _used_bytes(folder, names))
    slurm_cores = _setting("SLURM_CPUS_ON_NODE") or _slurm_cores()
    if mebibytes := _setting("SLURM_MEM_PER_NODE") or _setting("SLURM_MEM_PER_CPU") * slurm_cores:
        yield mebibytes << 20


def _used_bytes(folder: Path, names: _MemoryNames) -> int:
    found = re.search(rf"^{names.reclaimable} (\d+)", read(folder / "memory.stat"), re.MULTILINE)
    reclaimable = int(found[1]) if found else 0
    return int(read(folder / names.usage_file) or 0) - reclaimable
