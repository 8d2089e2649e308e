"""`atomicbench compare`."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from atomicbench.cli import console
from atomicbench.cli.flags import given, make, with_flags
from atomicbench.commands import runs
from atomicbench.errors import UsageError
from atomicbench.options import parsers
from atomicbench.options.settings import Options, option


@dataclass(frozen=True, kw_only=True)
class CompareOptions(Options):
    control: str | None = option(
        None,
        parsers.text,
        "BACKEND",
        "Judge each backend relative to this one, which did not change.",
    )
    fail_above: str | None = option(
        None,
        parsers.percent,
        "PERCENT",
        "Exit 1 unless every result is shown to be right, to have no costlier atomics, and to be "
        "no slower than this.",
    )
    strict: bool = option(False, parsers.boolean, "", "The same, with no limit on time.")
    format: str = option(
        "markdown", parsers.choice(("markdown", "json", "csv")), "NAME", "markdown, json or csv."
    )


@with_flags(CompareOptions)
def compare(
    before: Annotated[str, typer.Argument()],
    after: Annotated[str | None, typer.Argument()] = None,
    **flags: Any,
) -> None:
    """Show what changed between two saved runs.

    They may be in one file.
    """
    options = make(CompareOptions, given(flags))
    limit = parsers.fraction(options.fail_above) if options.fail_above else None
    loaded = [runs.load(before), runs.load(after)] if after else runs.load_all(before)
    if len(loaded) != 2:
        raise UsageError("compare takes two runs; give BEFORE and AFTER")
    before_run, after_run = loaded
    report, concluded = runs.report_changes(
        before_run, after_run, options.control, limit, options.strict, options.format
    )
    console.print_report(report, options.format)
    raise typer.Exit(console.exit_status(concluded, options.format))
