"""Writing the code that `advise` found fastest."""

from collections.abc import Sequence
from pathlib import Path

from atomicbench import files
from atomicbench.commands.advise.options import SORT
from atomicbench.commands.advise.winner import choice
from atomicbench.errors import UsageError
from atomicbench.results.run import Run, strategy_of


def require_free(name: str | None, taken: Sequence[str | None]) -> None:
    """Refuse to replace a file. Even one that we emitted may have been edited since."""
    if name:
        files.require_writable(Path(name), "--emit", taken)
        if files.holds_data(Path(name)):
            raise UsageError(
                f"--emit: {name} already exists; name another file, or delete it first"
            )


def write(run: Run, path: Path) -> str:
    """Write the best strategy that has source, and return a sentence on what was written.

    Whoever asks for `sort` alone wants a result that repeats, so they get it even if it lost.
    """
    (case,) = run.cases
    with_source = [result for result in case.results if strategy_of(result).source]
    if run.options.get("backends") == [SORT]:
        written = next((result for result in with_source if result.backend == SORT), None)
    else:
        written = choice(case, with_source) if with_source else None
    winner = choice(case)
    if not (winner and written):
        return f"{path} was not written, since no strategy that could be written passed."
    lines = strategy_of(written).source or ()
    data = "".join(f"{line}\n" for line in lines).encode()
    if files.holds_data(path):
        files.refuse_and_write_beside(path, data, "--emit")
    files.replace(path, data)
    done = f"Wrote {written.backend} to {path}."
    if winner is written:
        return done
    if call := (strategy_of(winner).settings or {}).get("function"):
        return f"{done} {call} won, and is called from Python; --emit FILE.py writes that call."
    return f"{done} It did not beat {winner.backend}, but its result is the same on every run."
