"""The command that repeats a run."""

import shlex
from dataclasses import fields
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
    """None if the run has backend tables and no config file holds them."""
    words = ["atomicbench", *[kind] * (kind != "sweep")]
    words += [options["probe"]] if kind == "probe" else []
    if c_types := options.get("c_types"):
        types = [word for name in options["types"] for word in spellings(c_types, name) or [name]]
        options = options | {"types": types}
    tables = bool(options.get("backend"))
    if tables:  # flags cannot say what a table does
        if config is None:
            return None
        words += ["--config", config]
    # What to measure comes first, as in the help.
    for spec in sorted(fields(asked), key=lambda spec: hasattr(Settings, spec.name)):
        value, always = options[spec.name], spec.name in _ALWAYS and kind in ("sweep", "probe")
        usual = spelt(value) == spelt(spec.default) and not (always or tables)
        if isinstance(spec.default, Unasked):
            usual = isinstance(getattr(asked, spec.name), Unasked)
        if spec.name == "budget" and kind == "sweep":  # a given one is spent in full: see sweep.py
            usual = asked.budget is None
        if "parse" not in spec.metadata or value in (None, [], "") or value is False or usual:
            continue
        if value is True:
            words.append(flag(spec.name))
        elif spec.name == "flags":
            words.append(f"--flags={shlex.join(value)}")
        elif spec.name in ("include", "define"):
            words += [word for item in value for word in (flag(spec.name), item)]
        else:
            words += [flag(spec.name), spelt(value)]
    return shlex.join(words)
