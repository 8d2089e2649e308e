"""When each hint is given: only where the code shows that its fix is safe."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import needs_cuda_packages

from atomicbench import Sweep, load, render
from atomicbench.machine_code.classifier.cas_loop import Extreme
from atomicbench.machine_code.hints.compiled import (
    CUDA,
    HOST_CXX,
    MLIR,
    NUMBA,
    TRITON,
    CompiledAtomic,
)
from atomicbench.machine_code.hints.rules import RULES, hints_for
from atomicbench.machine_code.kernels.atomics import CubinReader
from atomicbench.report import hint_lines
from atomicbench.results.hints import Hint, hints_in, hints_of, keys_of_hints

LOOP = CompiledAtomic(
    language=CUDA,
    arch="sm_90",
    op="add",
    element="float32",
    memory="global",
    instruction="ATOMG.CAS",
    mechanism="cas-loop",
    scope="device",
    fences=None,
)
FENCED = {"mechanism": "native", "fences": "MEMBAR.SC.GPU", "may_order_other_data": False}
DEFAULTS = FENCED | {"instruction": "ATOM.ADD", "scope": "system", "fences": "MEMBAR.SC.SYS"}
GREATEST = {"op": "max", "extreme": Extreme("max", nans="number-wins")}
IN_NUMBA = {"language": NUMBA, "mechanism": "native", "scope": "system"}


@pytest.mark.parametrize(
    ("changes", "rules"),
    [
        ({}, ["native-exists"]),
        ({"op": None, "element": None}, []),
        ({"op": "mul"}, []),
        ({"element": "int8"}, ["narrow-add"]),
        ({"element": "uint16", "op": "max"}, []),
        ({"op": "max"}, []),
        (GREATEST, ["native-exists"]),
        (GREATEST | {"language": MLIR}, []),
        (GREATEST | {"language": TRITON}, []),
        ({"language": MLIR, "op": "max", "element": "uint32"}, []),
        ({"fences": "MEMBAR.ALL.GPU"}, []),
        ({"asked_order": "acquire"}, []),
        ({"language": NUMBA, "scope": "system"}, []),
        ({"memory": "shared", "scope": "block"}, []),
        (GREATEST | {"memory": "shared", "scope": "block"}, ["native-exists"]),
        ({"memory": "shared", "scope": "block", "element": "int64"}, []),
        ({"element": "uint32", "op": "inc-wrap"}, ["native-exists"]),
        ({"element": "uint64", "op": "inc-wrap"}, []),
        ({"element": "bfloat16x2"}, ["native-exists"]),
        ({"element": "bfloat16x2", "arch": "sm_80"}, []),
        ({"element": "bfloat16"}, ["pack-halves"]),
        ({"element": "float16", "op": "max"}, []),
        ({"language": MLIR, "op": "cas"}, ["native-exists"]),
        (FENCED, ["strong-order"]),
        (FENCED | {"mechanism": "lock"}, []),
        (FENCED | {"op": "load"}, []),
        (FENCED | {"may_order_other_data": True}, []),
        (FENCED | {"asked_order": "acq_rel"}, []),
        (FENCED | {"fences": "BAR.SYNC"}, []),
        ({"mechanism": "native", "scope": "system"}, []),
        (DEFAULTS, ["strong-order", "wide-scope"]),
        (DEFAULTS | {"asked_scope": "system"}, ["strong-order"]),
        (DEFAULTS | {"may_order_other_data": True}, []),
        (IN_NUMBA, []),
        (IN_NUMBA | {"arch": "sm_120"}, ["wide-scope"]),
        ({"mechanism": "native", "scope": "block", "asked_scope": "block"}, []),
        ({"mechanism": "native", "scope": "block"}, ["block-scope"]),
        ({"mechanism": "native", "scope": "block", "memory": None}, []),
        ({"language": HOST_CXX, "instruction": "lock cmpxchgl"}, []),
        ({"language": HOST_CXX, "instruction": "stlxr", "element": "int32"}, []),
    ],
    ids=str,
)
def test_when_each_rule_applies(changes, rules):
    assert [hint.rule for hint in hints_for(replace(LOOP, **changes))] == rules


@pytest.mark.parametrize("language", [CUDA, NUMBA])
@pytest.mark.parametrize("op", ["add", "min or max"])
def test_a_scans_hint_ends_with_a_sweep_that_is_valid(language, op):
    atomic = replace(LOOP, language=language, op=op, scope="system")
    for rule in RULES:
        element = {"pack-halves": "float16", "narrow-add": "int8"}.get(rule.name, "float32")
        case = replace(atomic, element=element)
        _, *words = shlex.split(re.search("`(.*?)`", rule.sweep(case))[1])
        options = {flag[2:]: value for flag, value in zip(words[::2], words[1::2], strict=True)}
        sweep = Sweep(**options)
        sides = (sweep.backends, sweep.order, sweep.scope, sweep.types)
        assert [len(side or ()) for side in sides].count(2) == 1


@pytest.mark.parametrize(
    ("changes", "order"),
    [
        ({"is_ordered_itself": True}, "SEQ_CST"),
        ({"is_ordered_itself": True, "asked_order": "acq_rel"}, "ACQ_REL"),
        ({}, "RELAXED"),
    ],
)
def test_a_cpus_fix_keeps_the_loops_order(changes, order):
    loop = replace(LOOP, language=HOST_CXX, instruction="cas", element="int32", scope=None)
    (hint,) = hints_for(replace(loop, **changes))
    assert f"`__atomic_fetch_add(slot, value, __ATOMIC_{order})`" in hint.text


def read(name, arch, folder):
    """By kernel: the comment above it, up to any colon, and its atomics."""
    from atomicbench.toolchains import nvrtc

    source = Path(__file__).with_name(name).read_text()
    (folder / "a.cubin").write_bytes(nvrtc.cubin_of(source, arch))
    comments = {name: said for said, name in re.findall(r"// ([^:\n]*).*\nKERNEL (\w+)", source)}
    kernels = CubinReader().kernels_in(folder / "a.cubin", arch, lambda symbol: True)
    return comments, {kernel.symbol: kernel.atomics for kernel in kernels}


def what_it_does(found):
    if extreme := found.extreme:
        element = f"u{found.element}" if extreme.is_unsigned else found.element
        return f"{extreme.op} {element} {extreme.nans or ''}".strip()
    return f"{found.op} {found.element}" if found.op else "nothing"


@needs_cuda_packages
@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
def test_only_a_loop_that_is_understood_in_full_has_a_hint(arch, tmp_path):
    expected, kernels = read("loops.cu", arch, tmp_path)
    found = {name: ", ".join(sorted({*map(what_it_does, own)})) for name, own in kernels.items()}
    assert len(found) > 40
    assert found == expected
    for name, atomics in kernels.items():
        rules = {hint.rule for atomic in atomics for hint in atomic.hints(CUDA, arch)}
        rule = "narrow-add" if found[name].endswith(("int8", "int16")) else "native-exists"
        assert rules == ({rule} if found[name] != "nothing" else set()), name


@needs_cuda_packages
def test_a_fence_that_may_order_other_data_has_no_hint(tmp_path):
    expected, kernels = read("fences.cu", "sm_80", tmp_path)
    found = {}
    for name, atomics in kernels.items():
        assert any(atomic.fences for atomic in atomics) or name == "is_published", name
        rules = {hint.rule for atomic in atomics for hint in atomic.hints(CUDA, "sm_80")}
        found[name] = " ".join(sorted(rules)) or "none"
    assert found == expected


def test_code_to_paste_is_saved_and_stays_in_its_block():
    hint = Hint("native-exists", "Call it.", "int f() {\n  return ```;\n}", "Time it.")
    assert hints_in(keys_of_hints([hint])) == [hint]
    assert hint_lines.line(hint, "k") == (
        "**native-exists**, in k. Call it. Time it.\n\n"
        "  ````cpp\n  int f() {\n    return ```;\n  }\n  ````\n"
    )


def test_a_sweeps_report_gives_each_hint_once(scripted, tmp_path):
    loops = {"cxx": "2: lock cmpxchgl %ecx, (%rdi); jne 2b"}
    options = "--types", "int32,int64", "--ops", "add", "--output", tmp_path / "a.json"
    text = scripted(loops=loops)(*options).out
    assert text.count("__atomic_fetch_add") == 1
    assert "- **native-exists**, in cxx (add on int32, int64). One instruction" in text
    run = load(tmp_path / "a.json")
    assert [len(hints_of(result)) for result in run.results()] == [0, 1, 0, 1]
    assert render(run) == text
