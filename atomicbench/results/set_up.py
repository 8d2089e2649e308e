"""What two runs were made with, and how that differs."""

from collections.abc import Iterator, Mapping
from typing import Any

from atomicbench.results.run import Run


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


def set_up_of(run: Run) -> dict[str, Any]:
    """The machine and the tools."""
    device = {
        key: value for key, value in run.context.get("device", {}).items() if key != "monitored"
    }
    return {
        "device": device,
        "system": run.context.get("system"),
        **run.context.get("versions", {}),
        "backend": run.context.get("backends", {}),
    }
