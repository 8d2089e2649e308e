"""Each Python backend has its own copy of the user's modules, so two versions never mix."""

import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from atomicbench.options.backends import Backend
from atomicbench.repository.checkout import Checkout
from atomicbench.toolchains.interface import PACKAGE

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()

# The backend whose code this thread is running, if its reads are kept.
_watched: ContextVar[Backend | None] = ContextVar("watched", default=None)


def is_users(path: Path) -> bool:
    """Whether a file is neither installed, nor Python's own, nor ours."""
    installed = "site-packages" in path.parts or "dist-packages" in path.parts
    return not (installed or path.is_relative_to(_STANDARD_LIBRARY) or path.is_relative_to(PACKAGE))


def _location(spec: ModuleSpec | None) -> str | None:
    """The module's file, or the folder of a package that has none."""
    if spec is None:
        return None
    if spec.has_location:
        return spec.origin
    return next(iter(spec.submodule_search_locations or ()), None)


def _location_of(name: str) -> str | None:
    return _location(getattr(sys.modules[name], "__spec__", None))


def _loaded_locations() -> list[str]:
    return [location for name in list(sys.modules) if (location := _location_of(name))]


def user_files() -> list[Path]:
    """The files of the user's modules that are loaded now."""
    paths = (Path(location).resolve() for location in _loaded_locations())
    return [path for path in paths if path.is_file() and is_users(path)]


def files_read(backend: Backend) -> frozenset[Path]:
    """Under --against, all that was loaded or opened while the backend's kernels were built."""
    return frozenset(filter(None, map(_existing_file, backend.state.files_read)))


@cache
def _existing_file(name: str) -> Path | None:
    return Path(name).resolve() if os.path.isfile(name) else None


@cache
def _start_watching() -> None:
    """Also see the files that a module runs with `exec`, or hands to its compiler."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str) and (backend := _watched.get()):
            backend.state.files_read.add(os.path.abspath(arguments[0]))

    sys.addaudithook(on_event)


@contextmanager
def _keeping_reads(backend: Backend) -> Iterator[None]:
    if not backend.compared_commit:
        yield
        return
    _start_watching()
    token = _watched.set(backend)
    try:
        yield
    finally:
        _watched.reset(token)
        backend.state.files_read.update(_loaded_locations())


class _CommitFinder:
    """An import hook: whatever would be imported from the working tree comes from the commit."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout

    def find_spec(
        self, name: str, path: Sequence[str] | None, _: object = None
    ) -> ModuleSpec | None:
        if path is not None or name == "atomicbench":  # a package's modules follow the package
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, _CommitFinder))
        location = _location(next(filter(None, (f.find_spec(name, None) for f in others)), None))
        if not location or not is_users(Path(location).resolve()):
            return None
        old = self._checkout.counterpart_by_name(location)
        if not old.is_relative_to(self._checkout.tree):
            return None
        folder = old.parents[1] if old.stem == "__init__" else old.parent
        if spec := PathFinder.find_spec(name, [str(folder)]):
            return spec
        raise ModuleNotFoundError(f"{self._checkout.ref} has no module {name}", name=name)


@contextmanager
def own_imports(backend: Backend) -> Iterator[None]:
    """Within this, the backend sees the user's modules that it imported before, and no other's."""
    from unittest.mock import patch  # slow to import, and a cached kernel does not need it

    loaded_before = set(sys.modules)
    search_path, finders = [*sys.path], [*sys.meta_path]
    if not backend.is_built_in:  # for a neighbour that is imported inside a function
        search_path.append(str(backend.path.parent))
    if checkout := backend.checkout:
        finders.insert(0, _CommitFinder(checkout))
        # For a module that the change has removed.
        search_path += [str(checkout.counterpart(Path(folder).resolve())) for folder in sys.path]
    sys.modules.update(backend.state.modules)
    try:
        with (
            patch.multiple(sys, path=search_path, meta_path=finders, dont_write_bytecode=True),
            _keeping_reads(backend),
        ):
            yield
    finally:
        _put_modules_away(backend, loaded_before)


def _put_modules_away(backend: Backend, loaded_before: set[str]) -> None:
    """Take the modules that are this backend's own out of `sys.modules`, and keep them for it."""
    folders = [backend.path.parent]
    if checkout := backend.compared_commit:
        folders += [checkout.root, checkout.tree]
    fresh = [name for name in sys.modules if name.partition(".")[0] not in loaded_before]
    locations = {name: _location_of(name) for name in fresh}  # these need the parent packages
    for name, location in locations.items():
        if not location:
            continue
        paths = Path(location), Path(location).resolve()
        is_near = any(path.is_relative_to(folder) for path in paths for folder in folders)
        if is_near and is_users(paths[1]):
            backend.state.modules[name] = sys.modules.pop(name)
