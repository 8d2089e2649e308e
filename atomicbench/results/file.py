"""A run as JSON. A file that any release wrote must open, whole, in every later one."""

import json
import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from atomicbench import files
from atomicbench.errors import UsageError
from atomicbench.results import records
from atomicbench.results.run import Case, Result, Run
from atomicbench.results.upgrade import UNVALIDATED_KEYS, upgrade

FORMAT, VERSION = "atomicbench", 1

T = TypeVar("T")
_RESULT_FIELDS = [
    spec.name for spec in fields(Result) if spec.name not in ("extra", "inferred", "gaps")
]
_WORDS = {
    "status": ("ok", "wrong", "unsupported", "error", "unknown"),
    "verdict": ("baseline", "faster", "slower", "same", "unclear", None),
    "better": ("lower", "higher", None),
}
_WORD_PARAMS = ("type", "op", "result", "operand", "memory", "grid", "order")


def _encode(value: Any) -> str:
    return json.dumps(value, allow_nan=False)


def encode_case(case: Case) -> str:
    results = [
        {name: getattr(result, name) for name in _RESULT_FIELDS} | result.extra
        for result in case.results
    ]
    return _encode({"params": case.params, "results": results, **case.extra})


def encode(run: Run, cases: list[str] | None = None) -> str:
    """The run as JSON, a case to a line so that files diff well. `cases` are already encoded."""
    head = {"format": FORMAT, "version": VERSION, "kind": run.kind, "complete": run.complete}
    head |= {"options": run.options, "context": run.context, **run.extra}
    lines = [f"{_encode(key)}: {_encode(value)}" for key, value in head.items()]
    body = ",\n  ".join(map(encode_case, run.cases) if cases is None else cases)
    return "{" + ",\n ".join([*lines, f'"cases": [\n  {body}]']) + "}\n"


class Saver:
    """Saves a growing run again and again, encoding each case only once."""

    def __init__(self, path: Path, flag: str, taken: Iterable[str | None] = ()) -> None:
        files.require_writable(path, flag, taken)
        if path.is_file() and path.stat().st_size:
            try:
                runs_in(read_json(path), path)
            except UsageError:
                raise UsageError(
                    f"{flag}: {path} holds something other than a saved run; name another file, "
                    "or delete it first"
                ) from None
        self.path = path
        self._cases: list[str] = []

    def save(self, run: Run, interrupted: bool = False) -> None:
        """Write the run as it stands. A pipe cannot be rewritten, so it gets only the last."""
        is_last = not run.complete if interrupted else run.complete
        if files.is_stream(self.path) and not is_last:
            return
        self._cases += map(encode_case, run.cases[len(self._cases) :])
        files.replace(self.path, encode(run, self._cases).encode(), wait=not interrupted)


class _Damage(Exception):
    """The JSON is well formed, but is not what a run holds."""


def read_json(path: str | os.PathLike[str]) -> Any:
    text = files.read_text(Path(path))
    with _blaming(path):
        return json.loads(text, parse_constant=_refuse)


def runs_in(
    document: Any, path: object, max_cases: Callable[[str], int | None] = lambda kind: None
) -> list[Run]:
    """The runs in parsed JSON, which holds one or an array of them. `path` is for messages.

    `max_cases` gives the limit for a kind of run.
    """
    with _blaming(path):
        if not _listed(document):
            raise _Damage("the file is no object")
        return [_run(one, path, max_cases) for one in _listed(document)]


@contextmanager
def _blaming(path: object) -> Iterator[None]:
    """Turn any fault in reading a file into one line that names the file."""
    try:
        yield
    except UsageError:
        raise
    except (ValueError, RecursionError, OverflowError, _Damage) as error:
        raise UsageError(
            f"{path} is damaged or is not JSON ({error}); give a file that --output wrote"
        ) from None


def _run(value: Any, path: object, max_cases: Callable[[str], int | None]) -> Run:
    document = _object(value, "the file")
    if str(document.pop("format", "")).lower() != FORMAT:
        raise UsageError(f"{path} is no atomicbench run; give a file that --output wrote")
    version = _take(document, "version", int)
    if version > VERSION:
        raise UsageError(
            f"{path} has format version {version}, and this release reads up to {VERSION}; "
            "upgrade atomicbench"
        )
    cases = _take(document, "cases", list)
    kind = _take(document, "kind", str).lower()
    if (limit := max_cases(kind)) and len(cases) > limit:
        raise UsageError(f"{path} has over {limit:,} cases; split it")
    run = Run(
        kind=kind,
        options=_object(document.pop("options", {}), "options"),
        context=_context(document.pop("context", {})),
        cases=[_case(case, number) for number, case in enumerate(cases, 1)],
        complete=_take(document, "complete", bool),
        extra=document,
    )
    upgrade(run)
    return run


def _refuse(constant: str) -> None:
    raise _Damage(f"{constant} is no JSON number")


def _object(value: Any, what: str) -> dict[str, Any]:
    """A copy of a JSON object, with keys such as `Block-Size` written as `block_size`."""
    if not isinstance(value, dict):
        raise _Damage(f"{what} is no object")
    return dict(zip(_plain_keys(tuple(value)), value.values(), strict=True))


@lru_cache(maxsize=64)
def _plain_keys(keys: tuple[str, ...]) -> list[str]:
    return [key.lower().replace("-", "_") for key in keys]


def _take(document: dict[str, Any], key: str, kind: type[T]) -> T:
    value = document.pop(key, None)
    if not isinstance(value, kind):
        raise _Damage(f"{key} is missing or is no {kind.__name__}")
    return value


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _context(value: Any) -> dict[str, Any]:
    context = _object(value, "context")
    for key in context.keys() & {"device", "versions", "backends"}:
        if not isinstance(context[key], dict):
            raise _Damage(f"context.{key} is no object")
    if "device" in context:
        context["device"] = _object(context["device"], "device")
    if not all(isinstance(build, dict) for build in context.get("backends", {}).values()):
        raise _Damage("context.backends holds something other than objects")
    if "notes" in context:
        context["notes"] = _listed(context["notes"])
    return context


def _case(value: Any, number: int) -> Case:
    try:
        case = _object(value, "it")
        params = _object(case.pop("params", None), "params")
        for key, item in params.items():
            if isinstance(item, dict | list):
                raise _Damage(f"params.{key} is no single value")
            if key in _WORD_PARAMS and isinstance(item, str):
                params[key] = item.lower()
            elif isinstance(item, float) and item.is_integer():
                params[key] = int(item)
        results = [_result(result) for result in _listed(case.pop("results", None))]
        if not results:
            raise _Damage("it has no results")
        return Case(params, results, case)
    except _Damage as damage:
        raise _Damage(f"case {number}: {damage}") from None


def _require_amounts(name: str, numbers: list[Any]) -> None:
    try:
        valid = math.isfinite(sum(numbers)) and min(numbers, default=0) >= 0
    except TypeError:
        valid = False
    if not valid:
        raise _Damage(f"{name} holds something other than numbers of 0 or more")


def _result(value: Any) -> Result:
    extra = _object(value, "a result")
    own = {name: extra.pop(name, None) for name in _RESULT_FIELDS}
    for name, words in _WORDS.items():
        own[name] = own[name].lower() if isinstance(own[name], str) else own[name]
        if own[name] not in words:
            raise _Damage(f"{name} cannot be {own[name]!r}")
    own["notes"] = [str(note) for note in _listed(own["notes"])]
    own["samples"] = _listed(own["samples"])
    _require_amounts("samples", own["samples"])
    scalars = [own[name] for name in ("value", "operations", "changed", "ratio")]
    _require_amounts("a figure", [number for number in scalars if number is not None])
    if own["interval"] is not None:
        _require_amounts("interval", _listed(own["interval"]))
        if len(_listed(own["interval"])) != 2 or not all(own["interval"]):
            raise _Damage("interval is not two ratios")
    for kind, keys in ((Result, own), (records.CodeFacts, extra), (records.LaunchFacts, extra)):
        for name, wanted in records.misfits(kind, keys):
            if name not in UNVALIDATED_KEYS:
                raise _Damage(f"{name} is no {wanted}")
    if counts := extra.get("bytes"):
        names = (
            spec.name for spec in fields(records.ByteCounts) if spec.name not in UNVALIDATED_KEYS
        )
        _require_amounts("bytes", [*map(counts.get, names)])
    if not isinstance(own["backend"], str):
        raise _Damage("a result names no backend")
    return Result(**own, extra=extra)
