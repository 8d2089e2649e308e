"""The report goes to stdout, and everything else to stderr."""

import sys
from collections.abc import Sequence
from pathlib import Path

from atomicbench import files
from atomicbench.errors import UsageError
from atomicbench.options.settings import Output
from atomicbench.report import render
from atomicbench.report.markup import printable
from atomicbench.results.run import Run

GITHUB_COMMENT_CHARACTERS = 65_536


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def require_usable(output: Output, inputs: Sequence[str | None]) -> None:
    """Refuse now what would otherwise fail after the run, or overwrite one of its inputs."""
    taken = {Path(name).resolve() for name in inputs if name and Path(name).is_file()}
    for flag, name in (("--output", output.output), ("--plot", output.plot)):
        if name:
            files.require_writable(Path(name), flag)
            if Path(name).resolve() in taken:
                raise UsageError(
                    f"{flag}: {name} is already used by this command; name another file"
                )
            taken.add(Path(name).resolve())
    if output.plot and Path(output.plot).suffix.lower() not in (".png", ".svg"):
        raise UsageError(f"--plot: {output.plot} is no .png or .svg; give it one of those endings")


def print_report(text: str, format: str) -> None:
    print(text, end="", flush=True)
    if format == "markdown" and len(text) > GITHUB_COMMENT_CHARACTERS:
        say(
            f"Warning: at {len(text):,} characters this report will not fit a GitHub comment "
            f"({GITHUB_COMMENT_CHARACTERS:,}); attach it as a file, or sweep less."
        )


def deliver(runs: Sequence[Run], output: Output) -> None:
    print_report(render(runs, output.format, bytes=output.bytes), output.format)
    if output.plot:
        from atomicbench.report import plot

        plot.save(runs, Path(output.plot))
