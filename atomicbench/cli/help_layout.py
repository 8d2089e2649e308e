"""Help with its options in groups. Typer groups them only through Rich, which is slow to start."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

# The parameters under each title. One that is not listed goes under Workload.
_GROUPS = {
    "What to compare": "backends device types ops order scope arch",
    "Workload": "",
    "Judging a change": "against control fail_above strict",
    "Building C++": "include define flags compiler compile_commands",
    "Sampling": "iterations samples budget timeout threshold seed",
    "Output": "emit format output plot label all_rows bytes listing",
    "Other options": "config dry_run resume verbose version help",
}
_TITLES = {name: title for title, names in _GROUPS.items() for name in names.split()}


def _write_options(command: Any, context: Any, formatter: Any) -> None:
    groups: dict[str, list[Any]] = {title: [] for title in _GROUPS}
    for parameter in command.get_params(context):
        if parameter.param_type_name == "option" and (row := parameter.get_help_record(context)):
            groups[_TITLES.get(parameter.name, "Workload")].append(row)
    if len(groups["What to compare"]) == 1:  # a lone --arch only says what to build for
        groups["Workload"] += groups.pop("What to compare")
    for title, rows in groups.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows)


class CommandWithHelp(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_options(self, ctx, formatter)


class Group(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        self.format_commands(ctx, formatter)
        _write_options(self, ctx, formatter)
