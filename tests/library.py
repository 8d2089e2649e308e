"""A scratch repository with a header library, as a maintainer of one has it."""

import subprocess

NATIVE = "return __atomic_fetch_add(p, v, __ATOMIC_RELAXED);"
LOOP = "T old = __atomic_load_n(p, 0); while (!__atomic_compare_exchange_n(p, &old, old + v, 1, 0, 0)) {} return old;"  # noqa: E501
WRONG = "return __atomic_add_fetch(p, v, __ATOMIC_RELAXED);"
ADAPTER = """#include <atomics.hpp>
template <class T> T atomic_add(T* slot, T value) { return mylib::fetch_add(slot, value); }
"""


def git(folder, *words):
    settings = "user.name=test", "user.email=test@example.invalid", "protocol.file.allow=always"
    command = ["git", *(word for one in settings for word in ("-c", one)), *map(str, words)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder):
    if not (folder / ".git").exists():
        git(folder, "init", "-b", "main")
    git(folder, "add", "--all")
    git(folder, "commit", "-m", "A change")
    return git(folder, "rev-parse", "HEAD").strip()


def write(folder, body, qualifier=""):
    (folder / "include").mkdir(parents=True, exist_ok=True)
    (folder / "include/atomics.hpp").write_text(
        f"namespace mylib {{ template <class T> {qualifier} T fetch_add(T* p, T v) {{ {body} }} }}"
    )


def make(folder):
    """The library is committed, and the adapter is new."""
    write(folder, NATIVE)
    commit(folder)
    (folder / "adapter.hpp").write_text(ADAPTER)
    return folder


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
