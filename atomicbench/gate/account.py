"""A gate's account of all that the user handed over: results, functions, files, kernels, globs.

Each is an item that ends as passed, failed or not judged. A gate passes only if all of them
passed, so what no rule saw cannot pass. Every command's gate, and `compare`, keeps one.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class Standing(StrEnum):
    """From the worst to the best."""

    FAILED = "failed"
    UNJUDGED = "unjudged"
    PASSED = "passed"


@dataclass(frozen=True)
class Ruling:
    """What a gate makes of one item. Decisions read `outcome` and `code`; the rest is for people.

    `reason` and `cure` are plain text, with no markup and no full stop.
    """

    outcome: Standing
    code: str  # such as "launch-bound"; it is saved, so it must not change
    reason: str = ""  # a clause about the item, such as "it is launch-bound"
    cure: str = ""  # an imperative, such as "raise --n"


def passed(code: str = "ok", reason: str = "") -> Ruling:
    return Ruling(Standing.PASSED, code, reason)


def failed(code: str, reason: str, cure: str = "") -> Ruling:
    return Ruling(Standing.FAILED, code, reason, cure)


def unjudged(code: str, reason: str, cure: str) -> Ruling:
    return Ruling(Standing.UNJUDGED, code, reason, cure)


def worst(rulings: Iterable[Ruling]) -> Ruling:
    """The first of the worst."""
    return min(rulings, key=lambda ruling: list(Standing).index(ruling.outcome))


RESULT = "result"  # the kind of item that is one backend in one case


@dataclass(frozen=True)
class Item:
    kind: str  # a noun that takes an `s`: "result", "backend", "file", "kernel", "atomic", "glob"
    name: str  # as the user knows it; of a result, its backend
    ruling: Ruling
    params: Mapping[str, Any] = field(default_factory=dict)  # its case, if it has one


def incomplete_run(name: str = "the run") -> Item:
    """Stands for all the items that a run did not reach."""
    return Item("run", name, unjudged("incomplete", "it is incomplete", "run it to its end"))


@dataclass(frozen=True)
class Account:
    items: tuple[Item, ...]
    # Only a plain `compare`, which is no gate, lets pass what was not judged.
    is_strict: bool = True

    def having(self, outcome: Standing) -> list[Item]:
        return [item for item in self.items if item.ruling.outcome is outcome]

    @property
    def passed(self) -> bool:
        if self.is_strict:
            return bool(self.items) and len(self.having(Standing.PASSED)) == len(self.items)
        return not self.having(Standing.FAILED)


def keys_of(account: Account) -> dict[str, Any]:
    """The `gate` key in JSON: whether it passed, how its items ended, and those that stopped it."""
    stopping = [*account.having(Standing.FAILED), *account.having(Standing.UNJUDGED)]
    return {
        "passed": account.passed,
        "counts": dict(Counter(item.ruling.code for item in account.items)),
        "findings": [_keys_of_item(item) for item in stopping],
    }


def _keys_of_item(item: Item) -> dict[str, Any]:
    return {
        "kind": item.kind,
        "name": item.name,
        "params": dict(item.params),
        "backend": item.name if item.kind in (RESULT, "backend") else None,
        "outcome": item.ruling.outcome.value,
        "code": item.ruling.code,
        "reason": item.ruling.reason,
        "cure": item.ruling.cure,
    }
