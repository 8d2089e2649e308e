"""Whether the two sides of --against were really built from the commit and from the working tree.

A side that took a changed file from anywhere else would pass any gate, since the change would not
be what was compared. This is decided from the files that each side read for the kernel at hand.
"""

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from atomicbench.gate.versions import copies, switches
from atomicbench.options.backends import PYTHON_SUFFIXES
from atomicbench.repository.checkout import ChangedFile, Checkout
from atomicbench.results.gate_facts import PairFacts
from atomicbench.results.records import BackendFacts
from atomicbench.results.run import Result, attach
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import PACKAGE, Request, Sources
from atomicbench.toolchains.python_imports import is_users

_PROSE_SUFFIXES = (".md", ".rst", ".adoc", ".png", ".svg")
_BUILD_BOTH = "build both versions, and give each a [backend.NAME] table"


@dataclass(frozen=True)
class _Side:
    checkout: Checkout
    is_old: bool
    sources: Sources

    @property
    def name(self) -> str:
        return self.checkout.ref if self.is_old else "the working tree"

    def version_of(self, changed: ChangedFile) -> Path | None:
        return changed.old if self.is_old else changed.new

    def read_its_version_of(self, changed: ChangedFile) -> bool:
        return self.version_of(changed) in self.sources.all_files

    def own_contents(self) -> set[bytes]:
        """Of the repository's files that it read, tracked or not."""
        folders = self.checkout.root, self.checkout.tree
        paths = (path for path in self.sources.all_files if any(map(path.is_relative_to, folders)))
        return {path.read_bytes() for path in paths if path.suffix != ".pyc" and is_users(path)}

    def is_own(self, path: Path) -> bool:
        """Whether git holds the file for this side."""
        if self.is_old:
            return path.is_relative_to(self.checkout.tree)
        return path in self.checkout.tracked


class NotCompared(NamedTuple):
    reason: str
    cure: str


def attach_sides(result: Result, request: Request) -> None:
    """Under --against, once a kernel and its baseline are built: record what the two sides were."""
    baseline = request.backend.baseline
    if not (baseline and (checkout := baseline.checkout)):
        return
    old = _Side(checkout, True, builds.sources_of(replace(request, backend=baseline)))
    new = _Side(checkout, False, builds.sources_of(request))
    why = _why_not_compared(old, new)
    attach(result, BackendFacts(baseline=baseline.label, not_compared=why and why.reason))
    facts = PairFacts(
        not_compared_cure=why and why.cure,
        same_sources=(not why and _read_the_same(old, new)) or None,
        is_new_file=baseline.path in checkout.borrowed or None,
    )
    attach(result, facts)
    if why and result.status == "ok":
        result.notes.append(f"the change was not compared: {why.reason}; {why.cure}")


def _why_not_compared(old: _Side, new: _Side) -> NotCompared | None:
    return (
        _copy_read_by(old)
        or _copy_read_by(new)
        or _link_bypassed(old)
        or _macro_moved(old)
        or _generated_atomics(old, new)
    )


@cache
def _read_the_same(old: _Side, new: _Side) -> bool:
    """Neither read a changed file. One that git does not track yet shows only in the contents."""
    if any(side.read_its_version_of(c) for side in (old, new) for c in old.checkout.changed_files):
        return False
    return bool(old.sources.files) and old.own_contents() == new.own_contents()


@cache
def _copy_read_by(side: _Side) -> NotCompared | None:
    """It read, from outside its own tree, something that was made from a changed file."""
    checkout, read = side.checkout, side.sources.all_files
    own_versions = {side.version_of(changed) for changed in checkout.changed_files}
    outside = sorted(
        path
        for path in read - own_versions
        if not side.is_own(path) and not path.is_relative_to(PACKAGE) and path.suffix != ".pyc"
    )
    binaries = [path for path in outside if path in side.sources.linked or _is_users_binary(path)]
    for changed in checkout.changed_files:
        # Beside its own version, a file that is only similar is some other part of the library.
        has_own_version = side.read_its_version_of(changed)
        for path in outside:
            if _is_renamed_but_not_added(path, changed, side):
                continue
            if path in binaries:
                is_copy = copies.is_built_from(path, changed, checkout)
            else:
                is_copy = copies.is_exact_copy(path, changed) or (
                    not has_own_version and copies.is_near_copy(path, changed, checkout)
                )
            if is_copy:
                return _explain(side, path, changed, path in binaries)
    return None


def _is_users_binary(path: Path) -> bool:
    """An extension module or an archive of modules, other than an installed package's."""
    return path.suffix in (".so", ".zip", ".egg", ".whl") and is_users(path)


def _is_renamed_but_not_added(path: Path, changed: ChangedFile, side: _Side) -> bool:
    checkout = side.checkout
    if side.is_old or changed.new:
        return False
    return checkout.is_in_working_tree(path) and not checkout.is_ignored(path) and is_users(path)


def _explain(side: _Side, path: Path, changed: ChangedFile, is_binary: bool) -> NotCompared:
    checkout = side.checkout
    is_near = checkout.is_in_working_tree(path)
    shown = os.path.relpath(path) if is_near else checkout.with_git_names(str(path))
    if path == changed.new:
        reason = f"{side.name} read the working tree's {changed.name}"
        return NotCompared(reason, "reach it by a relative path")
    is_generated = path.name != changed.name.name and path.name == changed.name.stem
    if is_binary or is_generated:
        reason = f"{side.name} read {shown}, which is made from the changed files"
        return NotCompared(reason, _BUILD_BOTH)
    if path.suffix in PYTHON_SUFFIXES:
        cure = "import the repository's own files, after pip install -e, say"
    else:
        cure = "include the repository's own headers, with their folder first in --include"
    if is_near and not checkout.is_ignored(path):
        cure += ", or add the copy to git"
    return NotCompared(f"{side.name} read {shown}, a copy of the changed {changed.name}", cure)


def _link_bypassed(old: _Side) -> NotCompared | None:
    """The change points a link elsewhere, and the baseline read its new target, not its old one."""
    checkout, read = old.checkout, old.sources.all_files
    for changed in checkout.changed_files:
        if not (changed.old and changed.new) or changed.old in read:
            continue
        if checkout.counterpart(changed.new) in read:
            target = os.path.relpath(changed.new)
            return NotCompared(
                f"the change links {changed.name} to {target}, and both sides read that",
                "name the link itself, not what it points to",
            )
    return None


@cache
def _macro_moved(old: _Side) -> NotCompared | None:
    """The change edits how the project's build sets a macro, but both sides get the same macros."""
    checkout, read = old.checkout, old.sources.files
    unread = [changed for changed in checkout.changed_files if _may_write_files(changed, old)]
    headers = [path for path in read if old.is_own(path)]
    generated = [path for path in sorted(read) if _is_generated(path, checkout)]
    if edit := switches.edited(unread, headers, generated):
        return NotCompared(f"{edit}, but both sides have the same macros", _BUILD_BOTH)
    return None


def _may_write_files(changed: ChangedFile, side: _Side) -> bool:
    is_prose = changed.name.suffix.lower() in _PROSE_SUFFIXES
    return not (is_prose or side.read_its_version_of(changed))


def _is_generated(path: Path, checkout: Checkout) -> bool:
    is_ignored = checkout.is_in_working_tree(path) and checkout.is_ignored(path)
    return is_ignored and not copies.is_a_dependency(path, checkout)


@cache
def _generated_atomics(old: _Side, new: _Side) -> NotCompared | None:
    """Both sides read atomics from a file that git ignores, and the change may be what writes it.

    That is any changed file that is neither prose nor itself read by a side.
    """
    checkout = old.checkout
    changes = checkout.changed_files
    writers = (c.name for c in changes if _may_write_files(c, old) and _may_write_files(c, new))
    writer = next(writers, None)
    for path in sorted(old.sources.files) if writer else ():
        if _is_generated(path, checkout) and copies.has_atomics(path):
            return NotCompared(
                f"both sides read the atomics in {os.path.relpath(path)}, which git ignores and "
                f"the change to {writer} may have rewritten",
                f"commit that file, or {_BUILD_BOTH}",
            )
    return None
