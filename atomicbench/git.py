"""Reading a git repository. Nothing here writes to one."""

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
_QUIET = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false")
_SUBMODULE = "160000"


class GitError(UsageError):
    pass


def _git(folder: Path, *words: object, **environment: str) -> str:
    inherited = {key: value for key, value in os.environ.items() if key not in _UNSET}
    settings = [word for setting in _QUIET for word in ("-c", setting)]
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


def _listed(folder: Path, command: str, *words: object) -> list[str]:
    return _git(folder, command, "-z", *words).split("\0")[:-1]


def root_of(path: Path) -> Path | None:
    """Raises `GitError` if there is a repository that git will not read."""
    folder = path if path.is_dir() else path.parent
    if not any((place / ".git").exists() for place in (folder, *folder.parents)):
        return None
    return Path(_git(folder, "rev-parse", "--show-toplevel"))


def _commit(root: Path, ref: str) -> str | None:
    with suppress(GitError):
        return _git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    return None


def state(path: Path, used: Iterable[Path] = ()) -> tuple[str | None, str | None]:
    """The commit of the checkout that holds `path`, and a digest of its changes if it has any.

    An untracked file is a change only if it is among the `used`.
    """
    with suppress(GitError):
        if (root := root_of(path)) and (commit := _commit(root, "HEAD")):
            # `diff` would refresh the index, and so write to it.
            changes = _git(root, "diff-index", "--patch", "--ignore-submodules=untracked", "HEAD")
            untracked = {
                root / name for name in _listed(root, "ls-files", "-o", "--exclude-standard")
            }
            changes += "".join(map(str, sorted(untracked.intersection(used))))
            return commit, hashlib.sha256(os.fsencode(changes)).hexdigest()[:8] if changes else None
    return None, None


def commit_of(root: Path, ref: str) -> str:
    """Raises `GitError` with the command that would bring it."""
    if commit := _commit(root, ref):
        return commit
    remotes = _git(root, "remote").split()
    shallow = _git(root, "rev-parse", "--is-shallow-repository") == "true"
    if known := next((f"{r}/{ref}" for r in remotes if _commit(root, f"{r}/{ref}")), None):
        raise GitError(f"there is no local {ref}; use --against {known}")
    name, steps = re.findall(r"^([^~^]*)(.*)", ref)[0]
    if not remotes or ref.startswith("-") or (steps and not shallow and _commit(root, name)):
        raise GitError(f"this repository has no {ref}; see `git branch --all` and `git log`")
    remote = next((r for r in remotes if name.startswith(f"{r}/")), None)
    if remote:
        wanted = [f"{name.removeprefix(f'{remote}/')}:refs/remotes/{name}"]
    elif _commit(root, name) or re.fullmatch("[0-9a-f]{7,39}", name):
        wanted = []
    else:
        wanted = [name if re.fullmatch("[0-9a-f]{40,64}", name) else f"{name}:{name}"]
    depth = ["--unshallow" if steps or not wanted else "--depth=1"] * shallow
    remote = remote or ("origin" if "origin" in remotes else remotes[0])
    fetch = shlex.join(["git", "fetch", *depth, remote, *wanted])
    raise GitError(
        f"this {'shallow ' * shallow}clone has no {ref}; check the name, or run `{fetch}`"
    )


def export(repository: Path, commit: str, tree: Path) -> None:
    """Write a commit's files, and its submodules', into `tree`.

    `git archive` would leave out what is marked export-ignore, and a worktree is recorded in the
    repository. An index of our own has neither fault.
    """
    tree.mkdir(parents=True, exist_ok=True)
    index = tree.with_name(f".{tree.name}.index")
    store = Path(_git(repository, "rev-parse", "--absolute-git-dir"))
    private = {"GIT_DIR": str(store), "GIT_WORK_TREE": str(tree), "GIT_INDEX_FILE": str(index)}
    _git(tree, "read-tree", "--no-recurse-submodules", commit, **private)
    _git(tree, "checkout-index", "--all", **private)
    entries = _git(tree, "ls-files", "--stage", "-z", **private).split("\0")
    index.unlink()
    for entry in filter(lambda entry: entry.startswith(_SUBMODULE), entries):
        facts, name = entry.split("\t", 1)
        wanted, checked_out = facts.split()[1], repository / name
        module = checked_out if (checked_out / ".git").exists() else store / "modules" / name
        if not module.exists():  # the working tree builds without it too
            continue
        if not _commit(module, wanted):
            fetch = shlex.join(["git", "-C", os.path.relpath(module), "fetch", "origin", wanted])
            raise GitError(f"the submodule {name} lacks the commit that it had; run `{fetch}`")
        export(module, wanted, tree / name)


def ignored(root: Path) -> list[Path]:
    """Files and whole folders, in submodules too."""
    found = [
        root / n for n in _listed(root, "ls-files", "-oi", "--exclude-standard", "--directory")
    ]
    for entry in _listed(root, "ls-files", "--stage"):
        if entry.startswith(_SUBMODULE) and (root / entry.split("\t", 1)[1] / ".git").exists():
            found += ignored(root / entry.split("\t", 1)[1])
    return found
