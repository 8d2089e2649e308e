"""Reading a git repository. Its files, its index and its refs are never changed."""

import hashlib
import os
import re
import shlex
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from atomicbench.errors import UsageError

# A hook sets these, and they would send every command to its repository.
_UNSET = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
# No hook or monitor runs, and an index of our own is one file that lists the whole commit.
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
)
_SUBMODULE_MODE = "160000"


class GitError(UsageError):
    pass


def _git(folder: Path, *words: object, **environment: str) -> str:
    inherited = {key: value for key, value in os.environ.items() if key not in _UNSET}
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *settings, "-C", folder, *map(str, words)],
            env=inherited | {"GIT_LFS_SKIP_SMUDGE": "1"} | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError:
        raise GitError("git cannot be run; install it") from None
    if done.returncode:
        raise GitError(f"git says: {' '.join(done.stderr.decode(errors='replace').split())}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def _records(folder: Path, command: str, *words: object) -> list[str]:
    """The output of a command that takes -z, which lets a file's name hold any character."""
    return _git(folder, command, "-z", *words).split("\0")[:-1]


def root_of(path: Path) -> Path | None:
    """The top of the working tree that holds `path`. Raises `GitError` if git will not read it."""
    folder = path if path.is_dir() else path.parent
    if not any((place / ".git").exists() for place in (folder, *folder.parents)):
        return None
    return Path(_git(folder, "rev-parse", "--show-toplevel"))


def _find_commit(root: Path, ref: str) -> str | None:
    if ref.startswith("-"):  # git would take it for an option
        return None
    with suppress(GitError):
        return _git(root, "rev-parse", "--verify", f"{ref}^{{commit}}")
    return None


def state(path: Path, used: Iterable[Path] = ()) -> tuple[str | None, str | None]:
    """The commit of the working tree that holds `path`, and a digest of its changes, if any.

    An untracked file is a change only if it is among the `used`.
    """
    with suppress(GitError):
        if (root := root_of(path)) and (commit := _find_commit(root, "HEAD")):
            # `diff` would refresh the index, and so write to it.
            changes = _git(root, "diff-index", "--patch", "--ignore-submodules=untracked", "HEAD")
            names = _records(root, "ls-files", "--others", "--exclude-standard")
            untracked = {root / name for name in names}
            changes += "".join(map(str, sorted(untracked.intersection(used))))
            return commit, hashlib.sha256(os.fsencode(changes)).hexdigest()[:8] if changes else None
    return None, None


def commit_of(root: Path, ref: str) -> str:
    """The hash that `ref` names. Raises `GitError`, with the command that would fetch it."""
    if commit := _find_commit(root, ref):
        return commit
    remotes = _git(root, "remote").split()
    for remote in remotes:
        if _find_commit(root, f"{remote}/{ref}"):
            raise GitError(f"there is no local {ref}; use --against {remote}/{ref}")

    shallow = _git(root, "rev-parse", "--is-shallow-repository") == "true"
    name = re.split(r"[~^]", ref)[0]  # `main` of `main~2`
    is_before_first_commit = name != ref and not shallow and _find_commit(root, name)
    if not remotes or ref.startswith("-") or is_before_first_commit:
        raise GitError(f"this repository has no {ref}; see `git branch --all` and `git log`")

    remote, refspecs = _what_to_fetch(root, name, remotes)
    if not shallow:
        clone, fetch = "clone", ["git", "fetch"]
    elif name == ref and refspecs:
        clone, fetch = "shallow clone", ["git", "fetch", "--depth=1"]
    else:
        clone, fetch = "shallow clone", ["git", "fetch", "--unshallow"]
    command = shlex.join([*fetch, remote, *refspecs])
    raise GitError(f"this {clone} has no {ref}; check the name, or run `{command}`")


def _what_to_fetch(root: Path, name: str, remotes: list[str]) -> tuple[str, list[str]]:
    """A remote, and the refspec that brings `name`. There is none if only more history can."""
    for remote in remotes:
        if name.startswith(f"{remote}/"):
            return remote, [f"{name.removeprefix(f'{remote}/')}:refs/remotes/{name}"]
    remote = "origin" if "origin" in remotes else remotes[0]
    if _find_commit(root, name) or re.fullmatch("[0-9a-f]{7,39}", name):  # or a short hash
        return remote, []
    if re.fullmatch("[0-9a-f]{40,64}", name):
        return remote, [name]
    return remote, [f"{name}:{name}"]


def export(repository: Path, commit: str, tree: Path) -> list[Path]:
    """Write a commit's files and its submodules' into `tree`. Returns their paths within it.

    `git archive` would leave out what is marked export-ignore, and a worktree is recorded in the
    repository. An index of our own has neither fault.
    """
    tree.mkdir(parents=True, exist_ok=True)
    index = tree.with_name(f".{tree.name}.index")
    store = Path(_git(repository, "rev-parse", "--absolute-git-dir"))
    private = {"GIT_DIR": str(store), "GIT_WORK_TREE": str(tree), "GIT_INDEX_FILE": str(index)}
    try:  # with -u, a partial clone fetches all that it lacks in one request
        _git(repository, "read-tree", "-u", "--reset", "--no-recurse-submodules", commit, **private)
    except GitError:
        _require_every_file(repository, commit)
        raise
    entries = _git(tree, "ls-files", "--stage", "-z", **private).split("\0")[:-1]
    index.unlink()

    written = []
    for entry in entries:
        facts, name = entry.split("\t", 1)
        mode, object_name, _ = facts.split()
        if mode != _SUBMODULE_MODE:
            written.append(Path(name))
        elif module := _submodule(repository, store, name, object_name):
            written += [name / path for path in export(module, object_name, tree / name)]
    return written


def _require_every_file(repository: Path, commit: str) -> None:
    objects = _git(repository, "rev-list", "--objects", "--missing=print", "--no-walk", commit)
    if any(line.startswith("?") for line in objects.splitlines()):
        raise GitError(
            f"this partial clone lacks files of {commit[:12]}, and could not fetch them; run "
            f"`git archive -o /dev/null {commit[:12]}` while its remote can be reached"
        )


def _submodule(repository: Path, store: Path, name: str, commit: str) -> Path | None:
    """The submodule's repository. None if it was never cloned, so that neither side has it."""
    checked_out = repository / name
    module = checked_out if (checked_out / ".git").exists() else store / "modules" / name
    if not module.exists():
        return None
    if not _find_commit(module, commit):
        fetch = shlex.join(["git", "-C", os.path.relpath(module), "fetch", "origin", commit])
        raise GitError(f"the submodule {name} lacks the commit that it had; run `{fetch}`")
    return module


def _submodules(root: Path) -> list[Path]:
    """The folders of the submodules that are checked out."""
    entries = _records(root, "ls-files", "--stage")
    folders = (root / e.split("\t", 1)[1] for e in entries if e.startswith(_SUBMODULE_MODE))
    return [folder for folder in folders if (folder / ".git").exists()]


def _listed_files(root: Path, *options: str) -> list[Path]:
    found = [root / name for name in _records(root, "ls-files", *options)]
    for folder in _submodules(root):
        if folder in found:
            found.remove(folder)
        found += _listed_files(folder, *options)
    return found


def tracked(root: Path) -> list[Path]:
    """The files that git tracks in a working tree and its submodules."""
    return _listed_files(root, "--cached")


def ignored(root: Path) -> list[Path]:
    """The files and whole folders that git ignores in a working tree and its submodules."""
    return _listed_files(root, "--others", "--ignored", "--exclude-standard", "--directory")
