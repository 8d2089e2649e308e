"""What a backend is built from: its compiler, its commit, and the files that it really reads."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from atomicbench.errors import Failure, UsageError
from atomicbench.options.backends import Backend
from atomicbench.repository import git
from atomicbench.repository.checkout import Checkout
from atomicbench.results.records import UNKNOWN, BuildFacts
from atomicbench.toolchains import builds

MAX_NAMED = 3


def digest(contents: bytes | memoryview) -> str:
    return hashlib.sha256(contents).hexdigest()[:16]


def build_facts(backend: Backend, archs: Sequence[str], notes: list[str]) -> BuildFacts:
    """What a run records of a backend. This may add to `notes`, or refuse a false baseline."""
    facts = builds.toolchain_for(backend).compiler_facts(backend)
    read: set[Path] = set()
    try:
        if backend.has_includes:
            read = builds.read_by_file_alone(backend, archs)
        # By contents alone, so that another clone with the same files has the same digest.
        each = sorted(digest(path.read_bytes()) for path in read - {backend.path})
        headers_digest = digest("".join(each).encode())
    except Failure:  # its rows will say why
        headers_digest = UNKNOWN
    facts = replace(
        facts,
        file=backend.build.file,
        digest=digest(backend.path.read_bytes()),
        headers_digest=headers_digest,
    )
    checkout = backend.checkout
    if not checkout:
        return _with_working_commit(facts, backend, read)
    _note_new_or_renamed(backend, checkout, notes)
    if headers_digest != UNKNOWN:
        _require_built_from_commit(backend, checkout, read)
        _note_ignored_files(checkout, read, notes)
    return replace(
        facts,
        include=_with_git_names(facts.include, checkout),
        flags=_with_git_names(facts.flags, checkout),
        commit=checkout.commit,
        dirty=False,
    )


def _with_working_commit(facts: BuildFacts, backend: Backend, read: set[Path]) -> BuildFacts:
    """An adapter may lie anywhere, so the library's repository is asked before the adapter's."""
    if backend.compared_commit:
        places = [backend.compared_commit.root]
    else:
        folders = [Path(folder).resolve() for folder in backend.build.include]
        places = [folder for folder in folders if any(p.is_relative_to(folder) for p in read)]
    if not backend.is_built_in:
        places.append(backend.path)
    for place in places:
        commit, changes = git.state(place, {*read, backend.path})
        if commit:
            return replace(facts, commit=commit, dirty=bool(changes))
    return facts


def _with_git_names(words: Iterable[str] | None, checkout: Checkout) -> list[str] | None:
    return None if words is None else [checkout.with_git_names(word) for word in words]


def _require_built_from_commit(baseline: Backend, checkout: Checkout, read: set[Path]) -> None:
    """Refuse at once a set-up that can compare no change. `two_versions` judges each kernel."""
    for path in sorted(read - {baseline.path}):
        if checkout.is_in_working_tree(path) and not checkout.is_ignored(path):
            raise UsageError(
                f"--against: {baseline.label} would read {os.path.relpath(path)} from the working "
                "tree; reach it through --include or a relative path"
            )
    own = {*read, baseline.path.resolve()} - checkout.borrowed
    if not any(path.is_relative_to(checkout.tree) for path in own):
        cure = "make it include the repository's own headers, and give their folder to --include"
        if baseline.language != "c++":
            cure = "make it import the repository's own files, after `pip install -e` say"
        raise UsageError(
            f"--against: {baseline.build.file} and all that it reads are outside {checkout.ref}, "
            f"so both sides would be one code; {cure}"
        )


def _note_new_or_renamed(baseline: Backend, checkout: Checkout, notes: list[str]) -> None:
    file = baseline.build.file
    if baseline.path in checkout.borrowed:
        notes.append(f"{checkout.ref} has no {file}, so both sides use the working tree's.")
    elif not baseline.is_built_in and not checkout.counterpart_by_name(file).exists():
        former = checkout.with_git_names(str(baseline.path))
        notes.append(f"{file} is taken to be {former}, renamed.")


def _note_ignored_files(checkout: Checkout, read: set[Path], notes: list[str]) -> None:
    shared = sorted(path for path in read if checkout.is_in_working_tree(path))
    names = [os.path.relpath(path) for path in shared if checkout.is_ignored(path)]
    if not names:
        return
    listed = ", ".join(names[:MAX_NAMED])
    if len(names) > MAX_NAMED:
        listed += f" and {len(names) - MAX_NAMED} more"
    notes.append(f"Both sides read what git ignores: {listed}.")
