"""Whether a result depends on what shared memory held before the kernel wrote it.

Sound kernels read such memory too, and drop the value: CUB reads its padding, and a compiler may
load before it tests. So the read alone is no fault. The schedule is run again with other contents.
"""

from collections.abc import Collection

from atomicbench.model.events import Access
from atomicbench.model.launch.altered_memory import Refill
from atomicbench.model.launch.description import ResultTest
from atomicbench.model.launch.launcher import Launcher, ScheduleRun
from atomicbench.model.launch.outcome import LaunchFault

# The model's own filling is a large negative number. These are zero, a large positive one, and NaN.
_OTHER_BYTES = b"\x00", b"\x7f", b"\xff"


def read_that_matters(
    launcher: Launcher, run: ScheduleRun, test: ResultTest | None
) -> LaunchFault | None:
    """With a `test`, results that both pass it count as the same."""

    def matters(readers: Collection[Access], byte: bytes) -> bool:
        again = launcher.refilled(run, Refill(readers, byte))
        if again.has_ended != run.has_ended:
            return True
        arrays = zip(run.arrays, again.arrays, strict=True)
        if all(one.tobytes() == other.tobytes() for one, other in arrays):
            return again.variables != run.variables
        return not test or any(test([a.copy() for a in one.arrays]) for one in (run, again))

    readers = list(run.unset_reads)
    byte = next((byte for byte in _OTHER_BYTES if readers and matters(readers, byte)), None)
    if byte is None:
        return None
    while len(readers) > 1:
        early, late = readers[: len(readers) // 2], readers[len(readers) // 2 :]
        readers = early if matters(early, byte) else late
    return run.unset_reads[readers[0]]
