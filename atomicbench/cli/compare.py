"""`atomicbench compare`."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from atomicbench.cli import console
from atomicbench.cli.flags import given, make, with_flags
from atomicbench.options import parsers
from atomicbench.options.settings import Options, option
from atomicbench.report import changes
from atomicbench.results import comparison
from atomicbench.results.file import load


@dataclass(frozen=True, kw_only=True)
class Terms(Options):
    control: str | None = option(
        None,
        parsers.text,
        "BACKEND",
        "Judge each backend relative to this one, which did not change.",
    )
    fail_above: str | None = option(
        None, parsers.percent, "PERCENT", "Exit 1 if a result is slower by more than this."
    )
    format: str = option(
        "markdown", parsers.choice(("markdown", "json", "csv")), "NAME", "markdown, json or csv."
    )


@with_flags(Terms)
def compare(
    before: Annotated[str, typer.Argument()], after: Annotated[str, typer.Argument()], **flags: Any
) -> None:
    """Show what changed between two saved runs."""
    terms = make(Terms, given(flags))
    limit = parsers.fraction(terms.fail_above) if terms.fail_above else None
    found = comparison.compare(load(before), load(after), terms.control, limit)
    console.print_report(changes.render(found, terms.format), terms.format)
    raise typer.Exit(int(bool(found.regressions)))
