"""The report goes to stdout, and everything else to stderr."""

import logging
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from atomicbench.commands import runs as any_runs
from atomicbench.gate.conclusion import Conclusion
from atomicbench.options.settings import Output
from atomicbench.report import require_picture_file
from atomicbench.report.markup import printable
from atomicbench.results.run import Run

GITHUB_COMMENT_CHARACTERS = 65_536
REFUSED = 2  # the exit status for bad usage, input or set-up
INTERRUPTED = 130


def say(line: str) -> None:
    """Print one line on stderr."""
    print(printable(line), file=sys.stderr, flush=True)


def require_plottable(output: Output, taken: Sequence[str | None]) -> None:
    """Refuse a --plot that would fail after the run, or overwrite one of the `taken` files."""
    if output.plot:
        require_picture_file(output.plot, [*taken, output.output])


def print_report(text: str, format: str) -> None:
    print(text, end="", flush=True)
    if format == "markdown" and len(text) > GITHUB_COMMENT_CHARACTERS:
        say(
            f"Warning: at {len(text):,} characters this report will not fit a GitHub comment "
            f"({GITHUB_COMMENT_CHARACTERS:,}); attach it as a file, or sweep less."
        )


def deliver(runs: Sequence[Run], output: Output, interrupted: bool = False) -> None:
    """Print the report, and save the plot if one was asked for."""
    print_report(any_runs.render(runs, output), output.format)
    if output.plot:
        # Matplotlib warns of its font cache and of missing glyphs, which a user cannot act on.
        logging.getLogger("matplotlib").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            any_runs.draw(runs).save(Path(output.plot), wait=not interrupted)


def exit_status(conclusion: Conclusion, format: str) -> int:
    """Only markdown has a gate's first line, so with another format stderr gets it."""
    if format != "markdown" and conclusion.first_line:
        say(conclusion.first_line.replace("**", ""))
    return 0 if conclusion.passed else 1
