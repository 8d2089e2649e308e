"""Each Python backend has its own copy of the user's modules, so two versions never mix."""

import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

from atomicbench.errors import Failure
from atomicbench.options.backends import Backend, Past

_modules: defaultdict[Backend, dict[str, ModuleType]] = defaultdict(dict)


def _is_users(path: Path) -> bool:
    shipped = Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[1]
    installed = {"site-packages", "dist-packages"} & {*path.parts}
    return not installed and not any(map(path.is_relative_to, shipped))


def _place(spec: ModuleSpec | None) -> Path | None:
    """The module's file, or the folder of a package that has none."""
    if spec is None:
        return None
    places = [spec.origin] if spec.has_location else spec.submodule_search_locations or ()
    return next((Path(place).resolve() for place in places if place), None)


def _place_of(name: str) -> Path | None:
    return _place(getattr(sys.modules[name], "__spec__", None))


def user_files() -> list[Path]:
    places = filter(None, map(_place_of, [*sys.modules]))
    return [place for place in places if place.is_file() and _is_users(place)]


class _FromPast:
    """Whatever would be imported from the working tree comes from the commit."""

    def __init__(self, past: Past) -> None:
        self._past = past

    def find_spec(
        self, name: str, path: Sequence[str] | None, _: object = None
    ) -> ModuleSpec | None:
        if path is not None or name == "atomicbench":  # a package's modules follow it
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, _FromPast))
        place = _place(next(filter(None, (f.find_spec(name, None) for f in others)), None))
        if not place or not _is_users(place) or (old := self._past.place(place)) == place:
            return None
        folder = old.parents[1] if old.stem == "__init__" else old.parent
        if spec := PathFinder.find_spec(name, [str(folder)]):
            return spec
        raise ModuleNotFoundError(f"{self._past.ref} has no module {name}", name=name)


@contextmanager
def own_imports(backend: Backend) -> Iterator[None]:
    known, own, past = set(sys.modules), _modules[backend], backend.past
    folders = [backend.path.parent, *((past.tree,) if past else ())]
    if backend.baseline and backend.baseline.past:
        folders.append(backend.baseline.past.root)
    path, finders = [*sys.path], [*sys.meta_path]
    if past:  # these come last, for a module that has since been removed
        path += [str(past.place(Path(folder).resolve())) for folder in sys.path]
        finders.insert(0, _FromPast(past))
    sys.modules.update(own)
    try:
        # No .pyc is left in the user's folders.
        with patch.multiple(sys, path=path, meta_path=finders, dont_write_bytecode=True):
            yield
    finally:
        fresh = [n for n in {*sys.modules} - known if n.partition(".")[0] not in known]
        for name, place in [(name, _place_of(name)) for name in fresh]:
            if place and _is_users(place) and any(map(place.is_relative_to, folders)):
                own[name] = sys.modules.pop(name)
    if past:
        _require_no_other_copy(past)


def _require_no_other_copy(past: Past) -> None:
    for name in [name for name in sys.modules if "." not in name and name != "atomicbench"]:
        if any((past.tree / top / name / "__init__.py").exists() for top in ("", "src")):
            raise Failure(
                f"{name} is installed or already loaded, so it does not come from {past.ref}; "
                "install it with `pip install -e`, or `compare` runs from two environments"
            )
