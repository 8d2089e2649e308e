"""`--against REF`: each of the user's backends gets a baseline that is built from that commit."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import pairwise
from pathlib import Path

from atomicbench.errors import UsageError
from atomicbench.options.backends import SUFFIXES, Backend, read_source
from atomicbench.repository import git
from atomicbench.repository.checkout import Checkout, check_out
from atomicbench.workload.operations import OPERATIONS

_FLAG_WITH_PATH = re.compile(
    r"(?P<option>-[IL]|-isystem=?|-iquote|-idirafter|-include|--[\w-]+=|@|)(?P<path>[^-].*)"
)
_FUNCTION = "(?:" + "|".join(op.function for op in OPERATIONS.values()) + ")"
# As C++ defines a function, and as Python defines, assigns or imports one.
_DEFINITION = re.compile(
    rf"[\w>] +{_FUNCTION} *\([^;{{}}]*\)[^;{{}}]*\{{|^(def +)?{_FUNCTION} *[(=]"
    rf"|^from .* import .*\b{_FUNCTION}\b",
    re.MULTILINE,
)


def with_baselines(backends: Sequence[Backend], ref: str) -> list[Backend]:
    """Put each of the user's backends after itself as it was at `ref`."""
    own = [backend for backend in backends if not backend.is_built_in]
    if not own:  # then the library is behind a built-in one, such as libcu++
        own = [backend for backend in backends if backend.has_includes and backend.build.include]
    if not own:
        raise UsageError("--against: there is no file of yours to build; name it with --backends")
    found = []
    try:
        checkout = check_out(_repository(own), ref)
        for backend in backends:
            if backend in own:
                baseline = _baseline(backend, checkout)
                found += [baseline, replace(backend, baseline=baseline)]
            else:
                found.append(backend)
    except UsageError as error:
        raise UsageError(f"--against: {error}") from None
    return found


def _repository(backends: Sequence[Backend]) -> Path:
    """The repository that holds their files.

    That of the current folder comes first, so that a submodule has the commit that its parent had.
    """
    given = [folder for backend in backends for folder in backend.build.include]
    given += [backend.build.file for backend in backends if not backend.is_built_in]
    paths = [Path(name).resolve() for name in given]
    links = [Path(name).parent.resolve() for name in given if Path(name).is_symlink()]
    here = git.root_of(Path.cwd())
    if here and any(path.is_relative_to(here) for path in paths + links):
        return here
    if root := next(filter(None, map(git.root_of, paths)), here):
        return root
    raise UsageError("neither the backend nor its headers are in a git repository; run this in one")


def _baseline(backend: Backend, checkout: Checkout) -> Backend:
    build = backend.build
    include = [str(checkout.counterpart_by_name(folder)) for folder in build.include]
    flags = [_old_flag(flag, before, checkout) for before, flag in pairwise(("", *build.flags))]
    return Backend(
        label=f"{backend.label} at {checkout.ref}",
        path=backend.path if backend.is_built_in else _old_file(backend, checkout),
        build=replace(build, include=tuple(include), flags=tuple(flags)),
        device=backend.device,
        checkout=checkout,
    )


def _old_file(backend: Backend, checkout: Checkout) -> Path:
    """The backend's file as the commit has it, under whatever name. A new one is copied in."""
    path = checkout.counterpart_by_name(backend.build.file)
    if path.is_symlink() and checkout.is_ignored(path.resolve()):
        path.unlink()  # a copy finds the commit's files beside it, as the original would not
    if path.exists():
        return path.resolve()
    if former := _before_rename(backend, checkout):
        return former
    path.parent.mkdir(parents=True, exist_ok=True)
    checkout.borrowed.add(Path(shutil.copyfile(backend.path, path)).resolve())
    return path.resolve()


def _before_rename(backend: Backend, checkout: Checkout) -> Path | None:
    """Of the files that lost their atomic_ functions in the change, the one most like this backend.

    Git's own search for renames misses a file that was not yet added, or was mostly rewritten.
    """

    def defines_operations(path: Path | None) -> bool:
        return bool(path and _DEFINITION.search(read_source(path)))

    def likeness(path: Path) -> float:
        return SequenceMatcher(a=read_source(path).split(), b=backend.text.split()).ratio()

    candidates = [
        changed.old
        for changed in checkout.changed_files
        if changed.old
        and changed.name.suffix.lower() in SUFFIXES[backend.device]
        and defines_operations(changed.old)
        and not defines_operations(changed.new)
    ]
    return max(candidates, key=likeness, default=None)


def _old_flag(flag: str, flag_before: str, checkout: Checkout) -> str:
    """The flag with the commit's path, if it names one in the working tree."""
    match = _FLAG_WITH_PATH.fullmatch(flag)
    if not match or not Path(match["path"]).exists():
        return flag
    path, old = Path(match["path"]).resolve(), checkout.counterpart_by_name(match["path"])
    is_linked = "-L" in (flag_before, match["option"]) or path.suffix in (".a", ".o", ".so")
    is_committed = old.exists() and not checkout.is_in_working_tree(old.resolve())
    if is_linked and checkout.is_in_working_tree(path) and not is_committed:
        raise UsageError(
            f"{match['path']} is built from the working tree, and {checkout.ref} has none of its "
            "own; build both, and give each a [backend.NAME] table"
        )
    return f"{match['option']}{old}"
