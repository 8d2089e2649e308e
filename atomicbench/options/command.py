"""The command that repeats a run."""

import shlex
from dataclasses import Field, fields
from typing import Any

from atomicbench import units
from atomicbench.options.settings import Settings, Unasked, flag
from atomicbench.options.sweep import spellings

_ALWAYS = ("device", "n", "block_size")


def spelt(value: Any) -> str:
    """An option's value as a user would type it."""
    if isinstance(value, list | tuple):
        return ",".join(map(spelt, value))
    if isinstance(value, float):
        return f"{value:g}"
    return units.count(value) if type(value) is int else str(value)


def command_for(
    kind: str, options: dict[str, Any], asked: Settings, config: str | None = None
) -> str | None:
    """A command line with the run's resolved `options`, less those that have their defaults.

    `asked` is what the user gave. Returns None if the run has backend tables and no config file
    holds them, since flags cannot say what a table does.
    """
    words = ["atomicbench"]
    if kind != "sweep":
        words.append(kind)
    if kind == "probe":
        words.append(options["probe"])
    if c_types := options.get("c_types"):
        types = [word for name in options["types"] for word in spellings(c_types, name) or [name]]
        options = options | {"types": types}
    if options.get("backend"):
        if config is None:
            return None
        words += ["--config", config]
    # What to measure comes first, as in the help.
    for spec in sorted(fields(asked), key=lambda spec: hasattr(Settings, spec.name)):
        if "parse" in spec.metadata and _is_needed(spec, kind, options, asked):
            words += _words_for(spec.name, options[spec.name])
    return shlex.join(words)


def _is_needed(spec: Field[Any], kind: str, options: dict[str, Any], asked: Settings) -> bool:
    value = options[spec.name]
    if value in (None, [], "") or value is False:
        return False
    if spec.name == "budget" and kind == "sweep":  # a given one is spent in full: see sweep.py
        return asked.budget is not None
    if isinstance(spec.default, Unasked):
        return not isinstance(getattr(asked, spec.name), Unasked)
    if options.get("backend"):  # a default may have to win over the config file
        return True
    is_always_shown = spec.name in _ALWAYS and kind in ("sweep", "probe")
    return is_always_shown or spelt(value) != spelt(spec.default)


def _words_for(name: str, value: Any) -> list[str]:
    if value is True:
        return [flag(name)]
    if name == "flags":
        return [f"--flags={shlex.join(value)}"]
    if name in ("include", "define"):
        return [word for item in value for word in (flag(name), item)]
    return [flag(name), spelt(value)]
