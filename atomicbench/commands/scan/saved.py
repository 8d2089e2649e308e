"""An inventory as the keys of a saved run, and back. docs/format.md describes those keys.

In the shape that all commands share, an atomic is a case with one result, whose `backend` is its
language. No other file of this command knows that.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

from atomicbench.commands.scan.records import Inventory, Scanned, ScannedAtomic, Skipped, Unread
from atomicbench.results import records
from atomicbench.results.hints import hints_of, keys_of_hints
from atomicbench.results.run import Case, Result, Run

R = TypeVar("R")


@dataclass(frozen=True)
class _Params:
    file: str = ""
    arch: str = ""
    kernel: str = ""
    symbol: str = ""
    line: int | None = None


@dataclass(frozen=True)
class _Facts:
    instruction: str | None
    mechanism: str | None
    scope: str | None
    fences: str | None
    source: str | None = None
    memory: str | None = None
    op: str | None = None
    element: str | None = None
    copies: int = 1


def as_run(inventory: Inventory, options: dict[str, Any], context: dict[str, Any]) -> Run:
    cases = [_case(atomic) for atomic in inventory.atomics]
    extra = {
        "scanned": [records.keys_of(one) for one in inventory.scanned],
        "unread": [records.keys_of(one) for one in inventory.unread],
        "skipped": [records.keys_of(one) for one in inventory.skipped],
        "unmatched_globs": inventory.unmatched_globs,
    }
    return Run("scan", options, context, cases, inventory.complete, extra)


def _case(atomic: ScannedAtomic) -> Case:
    params, facts = (
        records.keys_of(records.read(kind, vars(atomic))) for kind in (_Params, _Facts)
    )
    facts["hints"] = keys_of_hints(atomic.hints)
    return Case(params, [Result(atomic.language, notes=list(atomic.notes), extra=facts)])


def inventory_of(run: Run) -> Inventory:
    return Inventory(
        atomics=[_atomic(case, result) for case in run.cases for result in case.results],
        scanned=_records(Scanned, run.extra.get("scanned")),
        unread=_records(Unread, run.extra.get("unread")),
        skipped=_records(Skipped, run.extra.get("skipped")),
        unmatched_globs=strings(run.extra.get("unmatched_globs")),
        complete=run.complete,
    )


def _atomic(case: Case, result: Result) -> ScannedAtomic:
    return ScannedAtomic(
        **vars(records.read(_Params, case.params)),
        **vars(records.read(_Facts, result.extra)),
        language=result.backend,
        notes=tuple(result.notes),
        hints=tuple(hints_of(result)),
    )


def _records(kind: type[R], listed: object) -> list[R]:
    found = listed if isinstance(listed, list) else []
    return [records.read(kind, keys if isinstance(keys, dict) else {}) for keys in found]


def strings(listed: object) -> list[str]:
    """A saved list of strings, whatever a file has in its place."""
    return [str(one) for one in listed] if isinstance(listed, list | tuple) else []
