"""Writing the code that `advise` found fastest."""

from collections.abc import Sequence
from pathlib import Path

from atomicbench import files
from atomicbench.errors import UsageError
from atomicbench.results.advice import choice
from atomicbench.results.run import Run, strategy_of


def require_free(name: str | None, taken: Sequence[str | None]) -> None:
    """Refuse to replace a file. Even one that we emitted may have been edited since."""
    if name:
        files.require_writable(Path(name), "--emit", taken)
        if Path(name).is_file() and Path(name).stat().st_size:
            raise UsageError(
                f"--emit: {name} already exists; name another file, or delete it first"
            )


def write(run: Run, path: Path) -> str:
    """Write the best strategy that has source. Returns a sentence on what was written."""
    (case,) = run.cases
    with_source = [result for result in case.results if strategy_of(result).source]
    winner, written = choice(case), choice(case, with_source)
    if not (with_source and winner and written):
        return f"{path} was not written, since no strategy of ours passed."
    files.replace(path, "\n".join([*map(str, strategy_of(written).source or ()), ""]).encode())
    if winner is written:
        return f"Wrote {written.backend} to {path}."
    return f"Wrote {written.backend} to {path}. {winner.backend} won, but is one call."
