"""Functions that a user wrote for us, and that no kernel would call."""

# ruff: noqa: E501  (a table, a row to a line)

import pytest

from atomicbench.gate.strays import strays_in
from atomicbench.options.backends import Build, find_backends

ADD = "template <class T> T atomic_add(T* p, T v) { return v; }\n"
OR = "int atomic_or(int& slot, int v) { return v; }\n"
PYTHON_ADD = "def atomic_add(a, i, v):\n    return v\n"


@pytest.mark.parametrize(
    ("suffix", "text", "expected"),
    [
        ("hpp", ADD + "auto atomic_xorr(int* p, int v) -> decltype(f(v)) { return v; }", {"atomic_xorr": "unknown-name"}),
        ("hpp", ADD + "int atmoic_sub(int* p, int v) {}\nint atomicOr(int* p, int v) {}", {"atmoic_sub": "unknown-name", "atomicOr": "unknown-name"}),
        ("hpp", ADD + "using lib::atomic_fetch_or;", {"atomic_fetch_or": "unknown-name"}),
        ("hpp", ADD + OR, {"atomic_or": "not-callable"}),
        ("hpp", f"#ifndef GUARD\n#define GUARD\n{ADD}{OR}#endif", {"atomic_or": "not-callable"}),
        ("hpp", ADD + "__int128 atomic_add(__int128* p, __int128 v) {}", {"atomic_add": "unknown-type"}),
        ("hpp", f"{ADD}#if __CUDA_ARCH__ >= 1000\n{OR}#endif", {}),
        ("hpp", f"{ADD}/* {OR} */ // {OR}", {}),
        ("hpp", ADD + "// atomicbench: ignore atomic_nand, atomic_or\nint atomic_nand(int* p) {}" + OR, {}),
        ("hpp", "bool atomic_try(int* p) {}\nint atomic_add(int* p, int v) { while (v && atomic_try(p)) {} }", {}),
        ("hpp", "int atomic_add(int* p, int v) { if (std::atomic_load(p)) { atomic_thread_fence(v); } }", {}),
        ("hpp", ADD + "bool atomic_is_lock_free() {}\nvoid atomic_thread_fence(int order) {}\nusing std::atomic_notify_one;", {}),
        ("py", PYTHON_ADD + "def atomic_exch(a, i, v): ...\nfrom lib import x as atomic_orr", {"atomic_exch": "unknown-name", "atomic_orr": "unknown-name"}),
        ("py", PYTHON_ADD + "    def atomic_or(a, i, v): ...", {"atomic_or": "not-callable"}),
        ("py", "from lib import atomic_fetch_add\natomic_add = atomic_fetch_add", {}),
        ("py", PYTHON_ADD + "if False:\n    def atomic_or(a, i, v): ...", {}),
    ],
)  # fmt: skip
def test_which_functions_are_strays(tmp_path, suffix, text, expected):
    (tmp_path / f"mine.{suffix}").write_text(text)
    (backend,) = find_backends([str(tmp_path / f"mine.{suffix}")], "cpu", Build(), {})
    assert strays_in(backend, ["atomic_add"]) == expected
