"""What two runs were made with, and how that differs."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from atomicbench.results.run import Run, code_of, context_of

_INDEX_FILES = "index_files"
_PROVENANCE = ("commit", "dirty", "headers_digest", _INDEX_FILES)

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


def _set_up_of(run: Run, unseen: Collection[str]) -> dict[str, Any]:
    """The machine, the tools and the inputs, less the facts about inputs that are `unseen`."""
    facts = run.context.get("device", {}).items()
    device = {key: value for key, value in facts if key not in ("monitored", "cautions")}
    builds = {
        label: {key: value for key, value in build.items() if key not in unseen}
        for label, build in run.context.get("backends", {}).items()
    }
    files = {} if _INDEX_FILES in unseen else context_of(run).index_files or {}
    return {
        "device": device,
        "system": run.context.get("system"),
        **run.context.get("versions", {}),
        "backend": builds,
        "index file": {name: {"digest": facts.digest} for name, facts in files.items()},
    }


def library_versions(run: Run) -> dict[str, str]:
    """By backend, the libcu++ that it was compiled with."""
    return {r.backend: version for r in run.results() if (version := code_of(r).libcudacxx)}


def has_provenance(run: Run) -> bool:
    """Whether it records commits and digests of its inputs."""
    return not run.gaps.lacks_provenance


def set_up_differences(before: Run, after: Run, ignored: Collection[str] = ()) -> list[Difference]:
    """How two runs' machines, tools and inputs differ, as far as both record them.

    `ignored` are keys of `BuildFacts` that are not compared.
    """
    if not (has_provenance(before) and has_provenance(after)):
        ignored = (*ignored, *_PROVENANCE)
    return differences(_set_up_of(before, ignored), _set_up_of(after, ignored))
