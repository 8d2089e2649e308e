"""Whether the two sides of --against were really built from the commit and from the working tree.

A side that took a changed file from anywhere else would pass any gate, since the change would not
be what was compared. This is decided from the files that each side read for the kernel at hand.
"""

import os
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from atomicbench.options.backends import PYTHON_SUFFIXES, read_source
from atomicbench.options.checkout import ChangedFile, Checkout
from atomicbench.toolchains import builds, copies
from atomicbench.toolchains.interface import PACKAGE, Request, Sources
from atomicbench.toolchains.python_imports import is_users

_BUILD_FILE = re.compile(r"CMakeLists\.txt|CMakePresets\.json|.*\.cmake|Makefile|meson\.build")
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:if|ifdef|ifndef|elif)\b(.*)", re.MULTILINE)
_MACRO = re.compile(r"(?:-D|\b)([A-Z][A-Z0-9_]{2,})\b")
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

    def is_own(self, path: Path) -> bool:
        """Whether git holds the file for this side."""
        if self.is_old:
            return path.is_relative_to(self.checkout.tree)
        return path in self.checkout.tracked


def why_not_compared(request: Request) -> str | None:
    """For a kernel of the working tree, once it and its baseline are built: a cause and a cure."""
    baseline = request.backend.baseline
    if not (baseline and baseline.checkout):
        return None
    old = _Side(baseline.checkout, True, builds.sources_of(replace(request, backend=baseline)))
    new = _Side(baseline.checkout, False, builds.sources_of(request))
    return _copy_read_by(old) or _copy_read_by(new) or _link_bypassed(old) or _macro_moved(old)


@cache
def _copy_read_by(side: _Side) -> str | None:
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
        has_own_version = side.version_of(changed) in read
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


def _explain(side: _Side, path: Path, changed: ChangedFile, is_binary: bool) -> str:
    checkout = side.checkout
    is_near = checkout.is_in_working_tree(path)
    shown = os.path.relpath(path) if is_near else checkout.with_git_names(str(path))
    if path == changed.new:
        return f"{side.name} read the working tree's {changed.name}; reach it by a relative path"
    is_generated = path.name != changed.name.name and path.name == changed.name.stem
    if is_binary or is_generated:
        return f"{side.name} read {shown}, which is made from the changed files; {_BUILD_BOTH}"
    if path.suffix in PYTHON_SUFFIXES:
        cure = "import the repository's own files, after `pip install -e` say"
    else:
        cure = "include the repository's own headers, with their folder first in --include"
    if is_near and not checkout.is_ignored(path):
        cure += ", or `git add` the copy"
    return f"{side.name} read {shown}, a copy of the changed {changed.name}; {cure}"


def _link_bypassed(old: _Side) -> str | None:
    """The change points a link elsewhere, and the baseline read its new target, not its old one."""
    checkout, read = old.checkout, old.sources.all_files
    for changed in checkout.changed_files:
        if not (changed.old and changed.new) or changed.old in read:
            continue
        if checkout.counterpart(changed.new) in read:
            return (
                f"the change links {changed.name} to {os.path.relpath(changed.new)}, and both "
                "sides read that; name the link itself, not what it points to"
            )
    return None


@cache
def _macro_moved(old: _Side) -> str | None:
    """The change edits how the project's build sets a macro, but both sides get the same macros."""
    build_files = [c for c in old.checkout.changed_files if _BUILD_FILE.fullmatch(c.name.name)]
    if not build_files:
        return None
    texts = (read_source(path) for path in old.sources.files if old.is_own(path))
    conditions = "\n".join(line for text in texts for line in _CONDITION.findall(text))
    tested = set(_MACRO.findall(conditions))
    for changed in build_files:
        edited_lines = _lines(changed.old) ^ _lines(changed.new)
        if macros := tested.intersection(_MACRO.findall("\n".join(edited_lines))):
            return (
                f"the change edits {min(macros)} in {changed.name}, but both sides are built with "
                f"the same macros; {_BUILD_BOTH}"
            )
    return None


def _lines(build_file: Path | None) -> set[str]:
    """Without their comments and their indentation."""
    lines = read_source(build_file).splitlines() if build_file else []
    return {line.partition("#")[0].strip() for line in lines}
