"""A hint, and the list of them that JSON has under `hints`."""

from collections.abc import Iterable
from typing import NamedTuple

from atomicbench.results.run import Result


class Hint(NamedTuple):
    rule: str
    text: str
    code: str | None = None  # to paste
    sweep: str | None = None  # a sentence with the command that would measure it


def keys_of_hints(hints: Iterable[Hint]) -> list[dict[str, str]]:
    return [{key: text for key, text in hint._asdict().items() if text} for hint in hints]


def hints_in(value: object) -> list[Hint]:
    """A file from before there were hints has none. One of the wrong form is left out."""
    listed = value if isinstance(value, list) else []
    complete = (keys for keys in listed if isinstance(keys, dict) and {"rule", "text"} <= {*keys})
    return [
        Hint(**{key: str(keys[key]) for key in Hint._fields if key in keys}) for keys in complete
    ]


def attach_hints(result: Result, hints: Iterable[Hint]) -> None:
    result.extra["hints"] = keys_of_hints(hints)


def hints_of(result: Result) -> list[Hint]:
    return hints_in(result.extra.get("hints"))
