"""What two runs were made with, and how that differs."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from atomicbench.results.run import Run, code_of, context_of

Difference = tuple[str, Any, Any]  # what differs, its old value and its new one


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in nested dictionaries, under all of its keys joined by spaces."""
    for key, value in values.items():
        name = f"{prefix}{key}".lower()
        if isinstance(value, dict):
            yield from _flat(value, f"{name} ")
        elif isinstance(value, list) and len(value) == 1:  # the same as its one value
            yield name, value[0]
        else:
            yield name, value


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[Difference]:
    """The values that differ between two nested dictionaries."""
    old, new = dict(_flat(before)), dict(_flat(after))
    return [(key, old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)]


def _set_up_of(run: Run) -> dict[str, Any]:
    """The machine, the tools and the inputs."""
    facts = run.context.get("device", {}).items()
    device = {key: value for key, value in facts if key not in ("monitored", "cautions")}
    files = context_of(run).index_files or {}
    return {
        "device": device,
        "system": run.context.get("system"),
        **run.context.get("versions", {}),
        "backend": run.context.get("backends", {}),
        "index file": {name: {"digest": facts.digest} for name, facts in files.items()},
    }


def library_versions(run: Run) -> dict[str, str]:
    """By backend, the libcu++ that it was compiled with."""
    return {r.backend: version for r in run.results() if (version := code_of(r).libcudacxx)}


def has_provenance(run: Run) -> bool:
    """Whether it records commits and digests of its inputs, as the first release did not."""
    return run.kind == "probe" or any(b.headers_digest for b in context_of(run).backends.values())


def set_up_differences(before: Run, after: Run) -> list[Difference]:
    """How two runs' machines, tools and inputs differ, as far as both record them."""
    found = differences(_set_up_of(before), _set_up_of(after))
    if has_provenance(before) and has_provenance(after):
        return found
    later = re.compile(r"index file .*|.* (commit|dirty|headers_digest)")
    return [difference for difference in found if not later.fullmatch(difference[0])]
