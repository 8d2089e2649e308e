"""The commit that --against names, written out beside the working tree, and how the two differ."""

import filecmp
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from atomicbench.repository import git


@dataclass(frozen=True)
class ChangedFile:
    """A file that differs. Its versions have their links resolved, and one may be missing."""

    name: Path  # within the repository
    old: Path | None
    new: Path | None


@dataclass(frozen=True, eq=False)
class Checkout:
    ref: str
    commit: str
    root: Path  # of the working tree
    tree: Path  # the temporary folder that holds the commit's files
    committed: list[Path]  # the names of those files, within the repository
    tracked: set[Path]  # in the working tree
    ignored: list[Path]  # in the working tree; `tree` links to them
    borrowed: set[Path] = field(default_factory=set)  # copies of backend files that are new

    def is_in_working_tree(self, path: Path) -> bool:
        return path.is_relative_to(self.root) and not path.is_relative_to(self.tree)

    def is_ignored(self, path: Path) -> bool:
        return any(path.is_relative_to(ignored) for ignored in self.ignored)

    def counterpart(self, path: Path) -> Path:
        """The commit's path for an absolute one in the working tree. Any other is left as it is."""
        return self.tree / path.relative_to(self.root) if self.is_in_working_tree(path) else path

    def counterpart_by_name(self, given: str | Path) -> Path:
        """The commit's path for one that a user gave, which may lead through symbolic links.

        A link that the commit holds is followed as the commit has it, and any other as it is now.
        """
        named, real = Path(os.path.abspath(given)), Path(given).resolve()
        if named.resolve() == real:  # or else a `..` came after a link
            for start in (*reversed(named.parents), named):
                if self.is_in_working_tree(start.resolve()):
                    old = self.counterpart(start.resolve()) / named.relative_to(start)
                    if old.exists() and not self.is_in_working_tree(old.resolve()):
                        return old
        return self.counterpart(real)

    def with_git_names(self, text: str) -> str:
        """Replace the temporary folder in a message, so that its files read as `main:lib.hpp`."""
        return text.replace(f"{self.tree}/", f"{self.ref}:").replace(str(self.tree), f"{self.ref}:")

    def without_folders(self, assembly: str) -> str:
        """Drop either side's folder from the paths in its strings, such as an `assert` leaves."""
        return assembly.replace(f'"{self.tree}/', '"').replace(f'"{self.root}/', '"')

    @cached_property
    def changed_files(self) -> list[ChangedFile]:
        """The tracked files that differ, and those behind a link that now points elsewhere."""
        names = {*self.committed, *(path.relative_to(self.root) for path in self.tracked)}
        found = []
        for name in sorted({inner for outer in names for inner in self._files_at(outer)}):
            old, new = _real_file(self.tree / name), _real_file(self.root / name)
            if old != new and not (old and new and filecmp.cmp(old, new, shallow=False)):
                found.append(ChangedFile(name, old, new))
        return found

    def _files_at(self, name: Path) -> Iterator[Path]:
        """The name itself, and if it is a link to a folder that was moved, the names below it."""
        yield name
        old, new = self.tree / name, self.root / name
        if not (old.is_symlink() or new.is_symlink()):
            return
        if _real(old) != self.counterpart(_real(new)):
            for folder in filter(Path.is_dir, (old, new)):
                yield from (name / path.relative_to(folder) for path in folder.rglob("*"))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `resolve` raises on a loop of links


def _real_file(path: Path) -> Path | None:
    return _real(path) if path.is_file() else None


def check_out(root: Path, ref: str) -> Checkout:
    """Write the commit into the worker's temporary folder, which is removed when that ends."""
    commit = git.commit_of(root, ref)
    tree = Path(tempfile.gettempdir()).resolve() / "against"
    checkout = Checkout(
        ref=ref,
        commit=commit,
        root=root,
        tree=tree,
        ignored=[path for path in git.ignored(root) if path.name != "__pycache__"],
        tracked=set(git.tracked(root)),
        committed=git.export(root, commit, tree),
    )
    _mend_links(checkout)
    _link_ignored_files(checkout)
    return checkout


def _mend_links(checkout: Checkout) -> None:
    """Give an absolute link, or one out of the repository, the meaning that it has at home."""
    for name in checkout.committed:
        link = checkout.tree / name
        if link.is_symlink():
            target = Path(os.path.normpath(checkout.root / name.parent / link.readlink()))
            if link.readlink().is_absolute() or not checkout.is_in_working_tree(target):
                link.unlink()
                link.symlink_to(checkout.counterpart(target))


def _link_ignored_files(checkout: Checkout) -> None:
    """Let the commit use the working tree's generated headers, which no commit has."""
    for path in checkout.ignored:
        link = checkout.counterpart(path)
        if _real(link.parent).is_relative_to(checkout.tree) and not os.path.lexists(link):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
