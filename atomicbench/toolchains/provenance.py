"""What a backend is built from: its compiler, its commit, and the files that it really reads."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from atomicbench import git
from atomicbench.errors import Failure, UsageError
from atomicbench.options.backends import Backend, Past
from atomicbench.results.records import UNKNOWN, BuildFacts
from atomicbench.toolchains import builds


def digest(contents: bytes | memoryview) -> str:
    return hashlib.sha256(contents).hexdigest()[:16]


def describe(backend: Backend, archs: Sequence[str], notes: list[str]) -> BuildFacts:
    toolchain = builds.toolchain_for(backend)
    facts, read = toolchain.describe(backend), set[Path]()
    try:
        for arch in archs if backend.has_includes else ():
            read |= {path.resolve() for path in toolchain.sources(backend, arch) if path.is_file()}
        # By contents alone, so that another checkout of the same files is the same.
        each = sorted(digest(path.read_bytes()) for path in read - {backend.path})
        headers = digest("".join(each).encode())
    except Failure:  # its rows will say why
        headers = UNKNOWN
    own = digest(backend.path.read_bytes())
    facts = replace(facts, file=backend.build.file, digest=own, headers_digest=headers)
    if past := backend.past:
        notes += [] if headers == UNKNOWN else _require_from_past(backend, past, read)
        facts = replace(facts, include=_named(facts.include, past), flags=_named(facts.flags, past))
        return replace(facts, commit=past.commit, dirty=False)
    # An adapter may lie anywhere, so the library's checkout is the one that counts.
    folders = [Path(folder).resolve() for folder in backend.build.include]
    places = [folder for folder in folders if any(path.is_relative_to(folder) for path in read)]
    if backend.baseline and backend.baseline.past:
        places = [backend.baseline.past.root]
    for place in places + [backend.path] * (not backend.is_built_in):
        commit, changes = git.state(place, {*read, backend.path})
        if commit:
            return replace(facts, commit=commit, dirty=bool(changes))
    return facts


def _named(words: Iterable[str] | None, past: Past) -> list[str] | None:
    return None if words is None else [past.named(word) for word in words]


def _require_from_past(backend: Backend, past: Past, read: set[Path]) -> list[str]:
    """A baseline that reads the working tree would be the same code, and pass any gate."""
    current = sorted(path for path in read if past.place(path) != path)
    shared = [path for path in current if any(map(path.is_relative_to, past.ignored))]
    if leaked := [path for path in current if path not in shared and path != backend.path]:
        raise UsageError(
            f"--against: {backend.label} would read {os.path.relpath(leaked[0])} from the working "
            "tree; reach it through --include or a relative path"
        )
    own = {*read, backend.path.resolve()} - past.borrowed
    if not any(path.is_relative_to(past.tree) for path in own):
        raise UsageError(
            f"--against: {backend.build.file} and all that it reads are outside {past.ref}, so "
            "both sides would be one code; make it include or import your library"
        )
    names = ", ".join(os.path.relpath(path) for path in shared[:3])
    more = f" and {len(shared) - 3} more" * (len(shared) > 3)
    return [f"Both sides read what git ignores: {names}{more}."] if shared else []
