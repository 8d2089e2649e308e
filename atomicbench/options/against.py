"""`--against REF`: each backend gets a twin that is built from that commit, as its baseline."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from atomicbench import git
from atomicbench.errors import UsageError
from atomicbench.options.backends import Backend, Past

_WITH_PATH = re.compile(r"(-[IL]|-isystem=?|-iquote|-idirafter|-include|--[\w-]+=|@|)([^-].*)")


def with_twins(backends: Sequence[Backend], ref: str) -> list[Backend]:
    try:
        return [*_with_twins(backends, ref)]
    except UsageError as error:
        raise UsageError(f"--against: {error}") from None


def _with_twins(backends: Sequence[Backend], ref: str) -> Iterator[Backend]:
    own = [backend for backend in backends if not backend.is_built_in]
    own = own or [b for b in backends if b.has_includes and b.build.include]  # such as libcu++
    if not own:
        raise UsageError("there is no file of yours to build; name it with --backends")
    past = _check_out(_repository(own), ref)
    for backend in backends:
        if backend in own:
            twin = _twin(backend, past)
            yield from (twin, replace(backend, baseline=twin))
        else:
            yield backend


def _repository(backends: Sequence[Backend]) -> Path:
    """The one that we are in, if it holds any of their files; so a submodule follows its parent."""
    paths = [backend.path for backend in backends if not backend.is_built_in]
    paths = [Path(f).resolve() for backend in backends for f in backend.build.include] + paths
    here = git.root_of(Path.cwd())
    if here and any(path.is_relative_to(here) for path in paths):
        return here
    if root := next(filter(None, map(git.root_of, paths)), here):
        return root
    raise UsageError("neither the backend nor its headers are in a git repository; run this in one")


def _check_out(root: Path, ref: str) -> Past:
    """In the worker's temporary folder, which goes when it does."""
    commit, tree = git.commit_of(root, ref), Path(tempfile.gettempdir()).resolve() / "against"
    ignored = [path for path in git.ignored(root) if path.name != "__pycache__"]
    git.export(root, commit, tree)
    past = Past(ref, commit, root, tree, ignored)
    for path in ignored:  # generated headers, which no commit has
        link = past.place(path)
        if link.parent.resolve().is_relative_to(tree) and not (link.exists() or link.is_symlink()):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
    return past


def _twin(backend: Backend, past: Past) -> Backend:
    path, build = backend.path if backend.is_built_in else past.place(backend.path), backend.build
    if path.is_symlink() and not path.resolve().is_relative_to(past.tree):  # git ignores it
        path.unlink()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        past.borrowed.add(Path(shutil.copyfile(backend.path, path)))
    include = tuple(str(past.place(Path(folder).resolve())) for folder in build.include)
    flags = tuple(_placed(*pair, past) for pair in pairwise(("", *build.flags)))
    label = f"{backend.label} at {past.ref}"
    return Backend(label, path, replace(build, include=include, flags=flags), backend.device, past)


def _placed(previous: str, flag: str, past: Past) -> str:
    match = _WITH_PATH.fullmatch(flag)
    if not match or not Path(match[2]).exists():
        return flag
    path = Path(match[2]).resolve()
    placed = past.place(path)
    linked = "-L" in (previous, match[1]) or path.suffix in (".a", ".o", ".so")
    if linked and placed != path and (placed.resolve() != placed or not placed.exists()):
        raise UsageError(
            f"{match[2]} is built from the working tree, and {past.ref} has none of its own; build "
            "both, and give each a [backend.NAME] table"
        )
    return f"{match[1]}{placed}"
