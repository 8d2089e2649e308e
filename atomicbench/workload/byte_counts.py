"""The bytes that one pass touches, in RAJAPerf's classes. Each byte counts once, in one class."""

from typing import Any

import numpy as np

from atomicbench.workload.expected import visits_of
from atomicbench.workload.work import Launch, Spread, Work

CLASSES = ("read", "written", "modify_written", "atomic_modify_written")


def count_bytes(work: Work, size: int, spread: Spread) -> dict[str, Any]:
    """The counts for a launch of `size` operations from the start of the pattern."""
    pattern, slot_bytes = work.pattern, work.element.size
    hit = int(np.count_nonzero(visits_of(pattern, Launch(0, size), spread)[0])) * slot_bytes
    arrays = {"slots": {"atomic_modify_written": hit}}
    if work.shared:  # each block loads its copy from global memory, and stores it back
        copies = spread.copies * pattern.array_size * slot_bytes
        arrays = {
            "slots": {"modify_written": copies},
            "shared": {"atomic_modify_written": hit, "modify_written": copies - hit},
        }
    if pattern.indices is not None:
        arrays["indices"] = {"read": pattern.indices[:size].nbytes}
    totals = {name: sum(array.get(name, 0) for array in arrays.values()) for name in CLASSES}
    touched = sum(totals.values())
    traffic = touched + totals["modify_written"] + totals["atomic_modify_written"]
    return {**totals, "traffic": traffic, "touched": touched, "arrays": arrays}
