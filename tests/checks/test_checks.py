"""Wrong code of each kind is failed, on both devices, and right code of any style is not."""

import os
import re

import pytest
from conftest import BACKENDS, ONE, ROOT, linux_only, two_cores

from atomicbench.checks.histories import NO_RETRIES

ADD = "T atomic_add(T* p, T v)"
MAX = "T atomic_max(T* p, T v)"
CAS = "T atomic_cas(T* p, T e, T v)"
SWAP = "T old = peek(p); for (int i = 0; {}; ++i) {{ T found = good::atomic_cas(p, old, v); {} }}"
SWAPPED = "if (!(found != old)) break;"
STORE = "*(volatile T*)p ="

# Each is a function, its body and the types that it is wrong for.
WRONG_ALONE = {
    "returns the new value": (ADD, "return good::atomic_add(p, v) + v;", "int32,float64"),
    "returns a flag": (CAS, "return good::atomic_cas(p, e, v) == e;", "uint32"),
    "returns its operand early": (MAX, "return v < peek(p) ? v : good::atomic_max(p, v);", "int64"),
    "narrows": (ADD, "return good::atomic_add(p, T(float(v)));", "int32,float64"),
    "compares as double": (MAX, "return double(v) == peek(p) ? peek(p) : good::atomic_max(p, v);", "uint64"),
    "ignores the sign": (CAS, "return good::atomic_cas(p, peek(p) == -e ? -e : e, v);", "float32"),
    "loses -0.0": (MAX, "return v == 0 && peek(p) < 0 ? good::atomic_max(p, T(0)) : good::atomic_max(p, v);", "float32"),
    "loses a NaN": (ADD, "return v != v ? peek(p) : good::atomic_add(p, v);", "float64"),
}  # fmt: skip
WRONG_IN_A_RACE = {
    "reads apart": (ADD, "T old = peek(p); good::atomic_add(p, v); return old;", "int32,float64"),
    "races for large operands": (ADD, f"if (v < 1 << 30) return good::atomic_add(p, v); T old = peek(p); {STORE} old + v; return old;", "uint64"),
    "races for 1": (ADD, f"if (v != 1) return good::atomic_add(p, v); T old = peek(p); {STORE} old + v; return old;", "float32"),
    "races below zero": (MAX, f"if (v >= 0) return good::atomic_max(p, v); T old = peek(p); if (old < v) {STORE} v; return old;", "int64,float32"),
    "gives up": (MAX, SWAP.format("i < 2 && old < v", SWAPPED + "old = found;") + "return old;", "int32,float64"),
    "retries blindly": (MAX, "if (v <= peek(p)) return good::atomic_max(p, v);" + SWAP.format("", SWAPPED + "old = found;") + "return old;", "uint32"),
}  # fmt: skip


def header(folder, function, body):
    text = (
        f'#include "{BACKENDS / "common.hpp"}"\ntemplate <class T> ANYWHERE {function} {{ {body} }}'
    )
    (folder / "mine.hpp").write_text(text)
    return "--backends", folder / "mine.hpp", "--ops", re.search(r"atomic_(\w+)", function)[1]


@pytest.mark.parametrize("name", WRONG_ALONE)
def test_a_wrong_single_operation_is_not_called_a_race(device, tmp_path, name):
    function, body, types = WRONG_ALONE[name]
    done = device.check(*header(tmp_path, function, body), "--types", types)
    assert (done.status, {r["status"] for r in done.results()}) == (1, {"wrong"})
    for result in done.results():
        pattern = r"atomic_\w+\(slot, .*\) on a slot with .* left .* and returned .*; it should "
        assert re.match(pattern, result["notes"][0])


@two_cores
@pytest.mark.parametrize("name", WRONG_IN_A_RACE)
def test_a_race_is_found(device, tmp_path, name):
    function, body, types = WRONG_IN_A_RACE[name]
    done = device.check(*header(tmp_path, function, body), "--types", types)
    for result in done.results():
        if name == "gives up" and result["status"] == "ok":  # a virtual machine's cores, at times
            assert result["notes"] == [NO_RETRIES]
        else:
            assert (done.status, result["status"]) == (1, "wrong")
            assert re.match(r"not atomic: as \d+ threads took a slot from ", result["notes"][0])


@pytest.mark.parametrize("distant", [False, True])
def test_cores_that_force_no_retries_are_noted(scripted, tmp_path, distant):
    (tmp_path / "mine.hpp").write_text("int atomic_add(int* slot, int value);")
    options = "--backends", tmp_path / "mine.hpp", "--types", "int32", "--ops", "add,min,max"
    notes = [r["notes"] for r in scripted(distant_cores=distant).check(*options).results()]
    assert notes == [[], *[[NO_RETRIES] * distant] * 2]


def test_a_sweep_does_not_recommend_what_check_fails(device, tmp_path):
    options = header(tmp_path, ADD, "good::atomic_add(p, v); return 0;")
    (result,) = device.sweep(*options, "--types", "int32").results()
    assert (result["status"], result["value"]) == ("wrong", None)
    assert result["notes"][0].startswith(
        "atomic_add(slot, 1) on a slot with 1 left 2 and returned 0; it should leave 2 and return 1"
    )


def test_a_hang_is_blamed_on_one_call(cpu, tmp_path):
    body = "while (peek(p) != peek(p)) {} return good::atomic_add(p, v);"
    done = cpu.check(*header(tmp_path, ADD, body), "--types", "float32,int32")
    floats, integers = done.results()
    assert (floats["status"], integers["status"]) == ("error", "ok")
    assert floats["notes"] == [
        "atomic_add(slot, 0.0) on a slot with NaN (0x7fc00000) did not return within 5 s"
    ]
    assert [note for note in integers["notes"] if "mechanism" not in note] == []


def test_a_crash_in_a_sweep_is_blamed_on_one_call(cpu, tmp_path):
    body = "return good::atomic_add(v == 65536 ? p + (1ull << 44) : p, v);"
    (result,) = cpu.sweep(*header(tmp_path, ADD, body), "--types", "int32").results()
    assert result["notes"][0].startswith("atomic_add(slot, 65536) on a slot with 1 crashed")


@two_cores
def test_right_code_of_other_styles_passes(cpu):
    files = ",".join(
        str(ROOT / f"benchmarks/right/{n}.hpp") for n in ("spin_lock", "no_early_exit")
    )
    done = cpu.check("--backends", files, "--types", "int64,float32")
    assert (done.status, {r["status"] for r in done.results()}) == (0, {"ok"})
    assert {r["mechanism"] for r in done.results("spin_lock.hpp")} == {"lock"}
    assert {r["mechanism"] for r in done.results("no_early_exit.hpp")} == {"cas-loop"}


def test_special_values_are_as_the_manual_says(device):
    text = (ROOT / "docs/backends.md").read_text()
    lines = text[text.index("| backends | a NaN operand") :].split("\n\n")[0].splitlines()
    (_, *topics), _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    word = "CPU" if device.cxx == "cxx" else "GPU"
    said = {
        name: dict(zip(topics, cells, strict=True))
        for names, *cells in rows
        for name in re.findall("`(.*?)`", names) * names.startswith(word)
    }
    assert len(said) == (3 if word == "CPU" else 4)
    options = "--types", "float32", "--ops", "min"
    for result in device.check("--backends", ",".join(said), *options).results():
        for topic, cell in said[result["backend"]].items():
            assert result["special_values"][topic] in cell.split(", or "), result


def test_what_may_rightly_differ_is_noted_and_not_failed(cpu, tmp_path):
    body = "for (;;) { T old = peek(p); if (old != e || good::atomic_cas(p, old, v) == old) return old; }"
    _, file, *op = header(tmp_path, CAS, body)
    for backends, other in ((file, "plain C++"), (f"cxx,{file}", "cxx")):
        done = cpu(*cpu.small, "--backends", backends, *op, "--types", "float64")
        assert (done.status, f"the comparison is of values ({other}: is of bits)" in done.out) == (
            0,
            True,
        )


def test_flushed_subnormals_are_noted(cpu, tmp_path):
    body = "auto flush = [](T x) { return __builtin_fabsf(x) < __FLT_MIN__ ? x * 0 : x; };"
    body += "return good::builtin::update(p, [](T) { return true; },"
    body += " [=](T old) { return flush(flush(old) + flush(v)); });"
    (result,) = cpu.check(*header(tmp_path, ADD, body), "--types", "float32").results()
    assert (result["status"], result["special_values"]["subnormals"]) == ("ok", "are flushed")


@two_cores
def test_a_function_that_returns_nothing(device, tmp_path):
    """Add and max are right, sub races, and min is wrong."""
    (tmp_path / "void.hpp").write_text(
        f'#include "{BACKENDS / "common.hpp"}"\n#define VOID template <class T> ANYWHERE void\n'
        "VOID atomic_add(T* p, T v) { good::atomic_add(p, v); }\n"
        "VOID atomic_max(T* p, T v) { good::atomic_max(p, v); }\n"
        f"VOID atomic_sub(T* p, T v) {{ {STORE} peek(p) - v; }}\n"
        "VOID atomic_min(T* p, T v) { good::atomic_max(p, v); }\n"
    )
    options = "--backends", "void.hpp", "--types", "int32,float32", "--ops", "add,max,sub,min"
    results = device.sweep(*options, cwd=tmp_path).results()
    assert [r["status"] for r in results] == ["ok", "ok", "wrong", "wrong"] * 2
    add, most, sub, _ = results[4:]
    assert (add["value"] > 0, add["changed"]) == (True, None)
    assert add["notes"][0] == "it returns nothing, so only its slots were checked"
    doubted = ["atomicity is unchecked" in "".join(r["notes"]) for r in (add, most)]
    assert (doubted, sub["notes"][0][:10]) == ([False, True], "not atomic")
    (used,) = device.sweep(*options[:2], *ONE, "--result", "used", cwd=tmp_path).results()
    assert used["status"] == "unsupported"


def test_a_python_function_that_returns_nothing(device, tmp_path):
    source, add = ("numba import cuda", "cuda.atomic.add")
    if device.cxx == "cxx":
        source, add = "atomicbench.devices.cpu.backends import numba_llvm", "numba_llvm.atomic_add"
    (tmp_path / "void.py").write_text(
        f"from {source}\ndef atomic_add(a, i, v):\n    {add}(a, i, v)"
    )
    (result,) = device.sweep("--backends", tmp_path / "void.py", *ONE).results()
    assert (result["status"], result["notes"][0][:18]) == ("ok", "it returns nothing")


def test_the_table_of_check(scripted):
    cli = scripted(faults={"cxx float32 max": "error", "numba int32 add": "unsupported"})
    done = cli("check", "--types", "int32,float32", "--ops", "add,max")
    assert done.status == 1
    assert "6 of 7 results passed. 1 more is unsupported." in done.out
    rows = [line.replace(" ", "") for line in done.out.splitlines() if line.startswith("| ")]
    assert rows[:5] == [
        "|backend|type|add|max|",
        "|numba|int32|unsupported[1]|ok|",
        "|numba|float32|ok|ok|",
        "|cxx|int32|ok|ok|",
        "|cxx|float32|ok|**error**[1]|",
    ]


def test_check_saves_reports_and_compares(scripted, tmp_path):
    for name, faults in (("before", {}), ("after", {"cxx": "error"})):
        cli = scripted(faults=faults)
        done = cli("check", *ONE, "--output", tmp_path / name)
        assert cli("report", tmp_path / name).out == done.out
    assert cli("check", *ONE, "--format", "csv").out.startswith("run,device,type,op,backend")
    assert "no times" in cli("check", "--format", "gbench").refusal()
    assert cli("compare", tmp_path / "before", tmp_path / "before").status == 0
    assert cli("compare", tmp_path / "before", tmp_path / "after").status == 1


def test_check_does_not_pass_a_backend_that_it_never_ran(scripted):
    done = scripted(faults={"cxx": "unsupported"})("check", *ONE)
    assert (done.status, "Nothing was checked of cxx" in done.out) == (1, True)


def test_unchecked_atomicity_stands_beside_a_win(scripted):
    cli = scripted(one_core=True, ns={"numba": 2})
    text = cli(*ONE).out
    assert "cxx 2.00× faster (1.99–2.01), but atomicity is unchecked |" in text
    assert "**In 1 of 1 win, atomicity is unchecked.**" in text.partition("|")[0]
    assert "**In 2 of those: atomicity is unchecked.**" in cli("check", *ONE).out
    assert "unchecked" not in scripted(ns={"numba": 2})(*ONE).out


@linux_only
def test_on_one_core_a_race_is_not_called_atomic(cpu):
    core = min(os.sched_getaffinity(0))
    options = *ONE, "--backends", BACKENDS / "racy.hpp"
    done = cpu.check(*options, preexec_fn=lambda: os.sched_setaffinity(0, {core}))
    assert done.results()[0]["notes"] == [
        "atomicity is unchecked: it takes two cores, and there is one"
    ]
