"""Carrying on from an interrupted run, where that gives one honest table."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from atomicbench.errors import UsageError
from atomicbench.results.run import Run, device_of


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key} ".lower())
        else:  # a list of one is the same as its value
            yield (
                f"{prefix}{key}".lower(),
                value[0] if isinstance(value, list) and len(value) == 1 else value,
            )


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    """Each leaf that differs, with its two values."""
    old, new = dict(_flat(before)), dict(_flat(after))
    return [(key, old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)]


def setting_of(run: Run) -> dict[str, Any]:
    """The machine and the tools."""
    device = {key: value for key, value in device_of(run).items() if key != "monitored"}
    return {
        "device": device,
        "system": run.context.get("system"),
        **run.context.get("versions", {}),
        "backend": run.context.get("backends", {}),
    }


def resume(run: Run, saved: Run, path: Path) -> None:
    """Give the fresh `run` the cases of `saved`."""
    # An option that a later release adds is missing from the file, and has its default.
    options = {key: value for key, value in run.options.items() if key in saved.options}
    found = differences(
        {"kind": saved.kind, "option": saved.options, **setting_of(saved)},
        {"kind": run.kind, "option": options, **setting_of(run)},
    )
    if found:
        key, old, new = found[0]
        raise UsageError(
            f"--resume: {key} was {old} in {path}, and is now {new}; repeat that run's command on "
            "its machine, or start again without --resume"
        )
    run.cases, run.context, run.extra = saved.cases, saved.context, saved.extra
