"""The compilers that come with an extra."""

from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from atomicbench.cache import stamp
from atomicbench.errors import UsageError
from atomicbench.options.backends import Backend


def release(backend: Backend, distribution: str, extra: str) -> str:
    """Such as `triton 3.6.0`."""
    try:
        if find_spec(backend.language):
            return f"{distribution} {version(distribution)}"
    except PackageNotFoundError:  # PyTorch ships it under other names too
        return f"{distribution}, of unknown version"
    raise UsageError(
        f"{backend.label} needs {distribution}, which is not installed; run "
        f'`pip install ".[{extra}]"` in the atomicbench checkout'
    )


def files_stamp(*packages: str) -> str:
    """For a key. An edit leaves a package's version as it was."""
    return stamp(path for package in packages for path in _files(package))


def _files(package: str) -> Iterator[Path]:
    spec = find_spec(package)
    assert spec and spec.origin
    paths = Path(spec.origin).parent.rglob("*")
    return (path for path in paths if path.suffix != ".pyc" and not path.is_dir())
