"""The command line. It parses and prints, and decides nothing."""

import io
import os
import re
import sys
from typing import NoReturn

import typer

from atomicbench.cli import compare, doctor, help_layout, init, measuring, report, scan, simulate
from atomicbench.cli.console import INTERRUPTED, REFUSED, say
from atomicbench.errors import UsageError

app = typer.Typer(
    cls=help_layout.Group,
    add_completion=False,
    rich_markup_mode=None,  # plain help appears several times sooner
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.callback(invoke_without_command=True)(measuring.sweep)
for command in (
    init.init,
    measuring.check,
    measuring.inspect,
    scan.scan,
    simulate.simulate,
    measuring.advise,
    report.report,
    compare.compare,
    measuring.probe,
    doctor.doctor,
):
    app.command(cls=help_layout.CommandWithHelp)(command)

# Typer has its own copy of Click in newer versions, and names this class in neither.
_ParserError: type[Exception] = typer.BadParameter.__mro__[1]


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        status = app(prog_name="atomicbench", standalone_mode=False)
    except UsageError as error:
        status = _refuse(str(error))
    except _ParserError as error:
        message = error.format_message().rstrip(".?")  # type: ignore[attr-defined]
        status = _refuse(f"{message}; see `atomicbench --help`")
    except typer.Abort:
        status = INTERRUPTED
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python fails again as it exits
        status = _refuse(f"{error}; check the disk and the paths")
    sys.exit(status or 0)


def _refuse(message: str) -> int:
    """Print why the command cannot run, with any endless number in it cut short."""
    say("atomicbench: " + re.sub(r"(\d{40})\d+", r"\1…", message))
    return REFUSED
