"""Typer flags, made from the fields of option classes so that each is described once."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import Field, fields
from typing import Annotated, Any, TypeVar

import typer

from atomicbench.options.command_line import spelt
from atomicbench.options.settings import Options, Output, Settings, flag, parsed

Decorated = TypeVar("Decorated", bound=Callable[..., Any])
Kind = TypeVar("Kind", bound=Options)

_COMMON = {spec.name for kind in (Settings, Output) for spec in fields(kind)}


def _parameter(spec: Field[Any], hidden: bool) -> inspect.Parameter:
    """One field as the keyword parameter from which Typer makes a flag."""
    help = spec.metadata["help"]
    if spec.default:
        help += f" [default: {spelt(spec.default)}]"
    option = typer.Option(
        flag(spec.name),
        help=help,
        metavar=spec.metadata["metavar"],
        show_default=False,
        hidden=hidden,
        callback=_adding_up(spec) if spec.metadata.get("adds_up") else None,
    )
    kind: Any = str | None
    if spec.default is False:
        kind = bool | None
    elif spec.metadata.get("many") or spec.metadata.get("adds_up"):
        kind = list[str] | None
    return inspect.Parameter(
        spec.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )


def _adding_up(spec: Field[Any]) -> Callable[[list[str] | None], list[str]]:
    def words(texts: list[str] | None) -> list[str]:
        return [word for text in texts or () for word in parsed(spec, text)]

    return words


def with_flags(
    *kinds: type[Options], without: Collection[str] = (), hidden: Collection[str] = ()
) -> Callable[[Decorated], Decorated]:
    """The command gets a flag for each field, in place of its `**flags`. Unset ones are None."""

    def decorate(command: Decorated) -> Decorated:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        specs = [spec for kind in kinds for spec in fields(kind) if "parse" in spec.metadata]
        specs.sort(key=lambda spec: spec.name in _COMMON)  # what to measure, then how
        parameters = [
            _parameter(spec, spec.name in hidden) for spec in specs if spec.name not in without
        ]
        positional = [p for p in own if p.kind != p.KEYWORD_ONLY]
        keywords = [p for p in own if p.kind == p.KEYWORD_ONLY]
        every = [*positional, *parameters, *keywords]
        command.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in every}
        return command

    return decorate


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that the user gave."""
    return {name: value for name, value in flags.items() if value not in (None, [], ())}


def make(kind: type[Kind], options: dict[str, Any]) -> Kind:
    """An option class, built from those of the options that are its fields."""
    return kind(**{spec.name: options[spec.name] for spec in fields(kind) if spec.name in options})
