"""The report goes to stdout, and everything else to stderr."""

import logging
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from atomicbench.options.settings import Output
from atomicbench.report import gate_line, render, require_picture_file
from atomicbench.report.markup import printable
from atomicbench.results.gate import Gate
from atomicbench.results.run import Run

GITHUB_COMMENT_CHARACTERS = 65_536


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def require_plottable(output: Output, taken: Sequence[str | None]) -> None:
    """Refuse now what would otherwise fail after the run, or overwrite one of its files."""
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
    text = render(runs, output.format, bytes=output.bytes, all_rows=output.all_rows)
    print_report(text, output.format)
    if output.plot:
        # It remarks on its font cache and on missing glyphs, and neither is ours to mend.
        logging.getLogger("matplotlib").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            from atomicbench.report import plot

            plot.save(runs, Path(output.plot), wait=not interrupted)


def judge(gate: Gate, format: str) -> int:
    """The exit status. A format that has no first line for the gate leaves it to stderr."""
    if format != "markdown" and (gate.is_asked_for or not gate.passed):
        say(gate_line.render(gate).replace("**", ""))
    return int(not gate.passed)
