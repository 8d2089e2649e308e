"""Compilers that are Python packages: whether each is installed, and what its files are."""

from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from atomicbench.cache import stamp
from atomicbench.errors import UsageError
from atomicbench.options.backends import Backend


def release(backend: Backend, distribution: str, extra: str) -> str:
    """The compiler's name and version, such as `triton 3.6.0`. Refuses one that is missing."""
    try:
        if find_spec(backend.language):
            return f"{distribution} {version(distribution)}"
    except PackageNotFoundError:  # PyTorch ships it under other names too
        return f"{distribution}, of unknown version"
    raise UsageError(
        f"{backend.label} needs {distribution}, which is not installed; run "
        f'`pip install ".[{extra}]"` in the atomicbench checkout'
    )


def files_stamp(package: str) -> str:
    """For a cache key: the state of a package's files, which can change under one version."""
    spec = find_spec(package)
    return stamp([Path(spec.origin).parent] if spec and spec.origin else [])
