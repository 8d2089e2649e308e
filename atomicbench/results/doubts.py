"""The two notes that cast doubt on a result's atomicity. A report repeats them beside a win."""

from atomicbench.results.run import Result

UNCHECKED = "atomicity is unchecked"
BLOCK_SCOPE = "not atomic between blocks"


def doubt_of(result: Result) -> str | None:
    """The graver doubt that starts one of an `ok` result's notes, if any does."""
    if result.status != "ok":
        return None
    starts = {note.partition(":")[0] for note in result.notes}
    return next((doubt for doubt in (BLOCK_SCOPE, UNCHECKED) if doubt in starts), None)
