"""The working set that shows a cache level, and whether it really did."""

from collections.abc import Callable
from typing import Any

from atomicbench import units
from atomicbench.options.cases import level_bytes

OVER_PREVIOUS = 4  # times the level before, which then holds next to none of it
STEP = 1.4  # latencies this far apart are not on one plateau


def working_set(name: str, device: Any, flag: str) -> int:
    """Well inside a level. Others share it, and its latency climbs long before it is full."""
    caches = device.caches()
    if name not in caches:
        return level_bytes(name, caches, flag)
    nearer = [size for size in caches.values() if size < caches[name]]
    if not nearer:
        return int(caches[name] // 2)
    if device.kind == "cuda":  # a large L2 is two halves, and each keeps a copy of what is read
        return int(caches[name] // 4)
    return int(min(OVER_PREVIOUS * max(nearer), caches[name] // 2))


def doubts(name: str, device: Any, read_ns: Callable[[int], float]) -> list[str]:
    """Why a level's row is not that level's figure. `read_ns` measures a working set's latency."""
    caches = device.caches()
    if name not in caches:
        return []
    size, levels = working_set(name, device, ""), [*caches, "memory"]
    beyond = levels[levels.index(name) + 1]
    here, smaller = read_ns(size), size * 5 // 8
    if here > STEP * read_ns(smaller):
        seen = f"reads take {here / read_ns(smaller):.1f} times as long as in {units.size(smaller)}"
    elif STEP * here > read_ns(working_set(beyond, device, "")):
        seen = f"reads are about as slow as in {beyond}"
    else:
        return []
    return [f"this is not {name}'s own figure: {seen}; give --sizes 4KiB..256MiB for the curve"]
