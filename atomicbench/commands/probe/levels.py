"""Choosing a working set that lies in one cache level, and checking afterwards that it did."""

from collections.abc import Callable
from typing import Any

from atomicbench import units
from atomicbench.options.cases import level_bytes

OVER_PREVIOUS = 4  # times the level before, which then holds next to none of it
STEP = 1.4  # latencies this far apart are not on one plateau
# Two levels are further apart than this. Missing the TLB alone can make a STEP on a CPU.
GAP = {"cpu": 2, "cuda": STEP}


def working_set(name: str, device: Any, flag: str) -> int:
    """The bytes for a size or a level that `flag` names.

    A level gets much less than it holds, since its latency climbs long before it is full.
    """
    caches = device.caches()
    if name not in caches:
        return level_bytes(name, caches, flag)
    nearer = [size for size in caches.values() if size < caches[name]]
    if not nearer:
        return int(caches[name] // 2)
    if device.kind == "cuda":  # a large L2 is two halves, and each keeps a copy of what is read
        return int(caches[name] // 4)
    return int(min(OVER_PREVIOUS * max(nearer), caches[name] // 2))


def doubts(name: str, device: Any, read_ns: Callable[[int], float], shown_ns: float) -> list[str]:
    """A note, if reads show that a level's working set did not really lie in that level.

    `read_ns` measures a working set's read latency again, and `shown_ns` is the one in the table.
    """
    caches = device.caches()
    if name not in caches:
        return []
    size, levels = working_set(name, device, ""), [*caches, "memory"]
    beyond = levels[levels.index(name) + 1]
    here, smaller = read_ns(size), size * 5 // 8
    again = f"measured again, a read took {units.figure(here)} ns"
    if here > STEP * read_ns(smaller):
        seen = f"{again} here and {units.figure(read_ns(smaller))} ns in {units.size(smaller)}"
    elif GAP[device.kind] * max(here, shown_ns) > read_ns(working_set(beyond, device, "")):
        seen = f"reads are nearly as slow as in {beyond}"
    elif shown_ns > STEP * here:
        seen = again
    else:
        return []
    return [f"this is not {name}'s own figure: {seen}; give --sizes 4KiB..256MiB for the curve"]
