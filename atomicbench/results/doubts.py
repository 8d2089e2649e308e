"""The two doubts that can hang over an `ok` result's atomicity. A report repeats them by a win."""

from atomicbench.results.run import Result, keys_in

BLOCK_SCOPE = "not atomic between blocks"
UNCHECKED = "atomicity is unchecked"
# A result saves the code, so the words can change. The graver doubt comes first.
_CODES = {BLOCK_SCOPE: "block-scope", UNCHECKED: "unchecked"}


def cast_doubt(result: Result, doubt: str, why: str) -> None:
    """Record one of the two doubts, with a note for the reader."""
    codes = result.extra.setdefault("doubts", [])
    if _CODES[doubt] not in codes:
        codes.append(_CODES[doubt])
    result.notes.append(f"{doubt}: {why}")


def doubt_of(result: Result) -> str | None:
    """The graver doubt of an `ok` result, if it has any."""
    if result.status != "ok":
        return None
    codes = keys_in(result).get("doubts")
    if not isinstance(codes, list):
        return None
    return next((doubt for doubt, code in _CODES.items() if code in codes), None)
