"""The commands that make a run. A new command adds its row here."""

from importlib import import_module
from typing import cast

from atomicbench.commands.interface import Command
from atomicbench.errors import UsageError

# Each is a folder beside this file. It is imported only when needed, so that --help is quick.
KINDS = (
    "sweep",
    "check",
    "inspect",
    "scan",
    "simulate",
    "advise",
    "probe",
)


def command_of(kind: str) -> Command:
    """The command that makes runs of this kind."""
    if kind not in KINDS:
        raise UsageError(f"this release has no command `{kind}`; upgrade atomicbench")
    return cast(Command, import_module(f"atomicbench.commands.{kind}.command").COMMAND)
