"""The command that repeats a run."""

import shlex
from collections.abc import Sequence
from dataclasses import Field, fields
from typing import Any

from atomicbench import units
from atomicbench.options.settings import Settings, Unasked, UnaskedList, flag
from atomicbench.options.spellings import spellings


def spelt(value: Any) -> str:
    """An option's value as a user would type it."""
    if isinstance(value, list | tuple):
        return ",".join(map(spelt, value))
    if isinstance(value, float):
        return f"{value:g}"
    return units.count(value) if type(value) is int else str(value)


def command_line(
    command: Sequence[str],
    options: dict[str, Any],
    asked: Settings,
    config: str | None = None,
    always: Sequence[str] = (),
) -> str | None:
    """`atomicbench`, the words of `command`, and the run's resolved `options`.

    An option that has its default is left out, unless it is one of `always`. `asked` is what the
    user gave. Returns None if the run has backend tables and no config file holds them, since
    flags cannot say what a table does.
    """
    words = ["atomicbench", *command]
    if c_types := options.get("c_types"):
        types = [word for name in options["types"] for word in spellings(c_types, name) or [name]]
        options = options | {"types": types}
    if options.get("backend"):
        if config is None:
            return None
        words += ["--config", config]
    # What to measure comes first, as in the help.
    for spec in sorted(fields(asked), key=lambda spec: hasattr(Settings, spec.name)):
        if "parse" in spec.metadata and _is_needed(spec, options, asked, always):
            words += _words_for(spec.name, options[spec.name])
    return shlex.join(words)


def _is_needed(
    spec: Field[Any], options: dict[str, Any], asked: Settings, always: Sequence[str]
) -> bool:
    value = options[spec.name]
    if value in (None, [], "") or value is False:
        return False
    if isinstance(spec.default, Unasked | UnaskedList):
        return not isinstance(getattr(asked, spec.name), Unasked | UnaskedList)
    if options.get("backend"):  # a default may have to win over the config file
        return True
    return spec.name in always or spelt(value) != spelt(spec.default)


def _words_for(name: str, value: Any) -> list[str]:
    if value is True:
        return [flag(name)]
    if name == "flags":
        return [f"--flags={shlex.join(value)}"]
    if name in ("include", "define"):
        return [word for item in value for word in (flag(name), item)]
    return [flag(name), spelt(value)]
