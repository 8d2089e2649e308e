"""A result's hints, which its JSON has as a list under `hints`."""

from typing import NamedTuple

from atomicbench.machine_code.hints.compiled import CompiledAtomic
from atomicbench.machine_code.hints.rules import hints_for
from atomicbench.results.run import Result


class Hint(NamedTuple):
    rule: str
    text: str


def attach_hints(result: Result, atomic: CompiledAtomic, with_sweep: bool = False) -> None:
    """`with_sweep` ends each hint with a command that would measure it."""
    result.extra["hints"] = hints_for(atomic, with_sweep)


def hints_of(result: Result) -> list[Hint]:
    """None in a file from before there were hints. One of the wrong form is left out."""
    found = result.extra.get("hints")
    listed = found if isinstance(found, list) else []
    complete = (keys for keys in listed if isinstance(keys, dict) and {"rule", "text"} <= {*keys})
    return [Hint(str(keys["rule"]), str(keys["text"])) for keys in complete]
