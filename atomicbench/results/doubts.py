"""The notes that cast doubt on atomicity. Reports repeat them beside a win, for any file."""

from atomicbench.results.run import Result

UNCHECKED = "atomicity is unchecked"
BLOCK_SCOPE = "not atomic between blocks"


def doubt_of(result: Result) -> str | None:
    starts = (note.partition(":")[0] for note in result.notes if result.status == "ok")
    return max((start for start in starts if start in (UNCHECKED, BLOCK_SCOPE)), default=None)
