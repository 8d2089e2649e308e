"""The bytes that one pass touches, in RAJAPerf's classes. Each byte counts once, in one class."""

from typing import Any

import numpy as np

from atomicbench.workload.patterns import Ints, Pattern
from atomicbench.workload.work import CopySplit, Launch, Work

CLASSES = ("read", "written", "modify_written", "atomic_modify_written")


def visits_of(pattern: Pattern, launch: Launch, split: CopySplit) -> tuple[Ints, Ints]:
    """Each slot's visits in the launch, and those of the pass up to then: a row for each copy."""
    edges = np.minimum(np.arange(split.copies + 1) * split.span, launch.size)
    before = pattern.visits_before(launch.first + edges)
    return before[1:] - before[:-1], before[1:]


def count_bytes(work: Work, size: int, split: CopySplit) -> dict[str, Any]:
    """The counts for a launch of `size` operations from the start of the pattern."""
    pattern, slot_bytes = work.pattern, work.element.size
    hit = int(np.count_nonzero(visits_of(pattern, Launch(0, size), split)[0])) * slot_bytes
    arrays = {"slots": {"atomic_modify_written": hit}}
    if work.shared:  # each block loads its copy from global memory, and stores it back
        copies = split.copies * pattern.array_size * slot_bytes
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
