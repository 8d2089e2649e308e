"""What a run records for its gate alone. docs/format.md explains each key."""

from dataclasses import dataclass
from enum import StrEnum

from atomicbench.results import records
from atomicbench.results.run import Result, Run, keys_in


@dataclass(frozen=True)
class PairFacts:
    """Of a result and its baseline."""

    not_compared_cure: str | None = None  # for the reason in `not_compared`
    same_sources: bool | None = None  # whether both sides of --against read the same bytes
    is_new_file: bool | None = (
        None  # whether the commit lacks the file, so both sides have this one
    )
    withdrawn_code: str | None = None  # a digest of code that lacks the order or scope of its case


class Stray(StrEnum):
    """Why no kernel calls a function that a backend's file defines."""

    UNKNOWN_NAME = "unknown-name"
    UNKNOWN_TYPE = "unknown-type"
    NOT_CALLABLE = "not-callable"
    OTHER_ORDER = "other-order"  # its code changed only for an order or a scope that no case has


@dataclass(frozen=True)
class GateContext(records.Context):
    strays: dict[str, dict[str, Stray]] | None = None  # by backend and function
    named_axes: list[str] | None = None  # the options whose values the user listed


def pair_of(result: Result) -> PairFacts:
    return records.read(PairFacts, keys_in(result))


def strays_of(run: Run, backend: str) -> dict[str, str]:
    found = (records.read(GateContext, run.context).strays or {}).get(backend)
    return {name: str(why) for name, why in found.items()} if isinstance(found, dict) else {}


def named_axes_of(run: Run) -> list[str]:
    return [str(name) for name in records.read(GateContext, run.context).named_axes or ()]
