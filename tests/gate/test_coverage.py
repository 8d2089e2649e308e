"""Whatever a user hands a gate is judged, or named as not judged."""

import pytest
from conftest import needs, needs_cuda_packages
from library import LOOP, NATIVE, commit

from atomicbench import Sweep
from atomicbench.errors import Unsupported
from atomicbench.gate.versions.baselines import with_baselines
from atomicbench.jobs import coverage
from atomicbench.options.cases import kernel_groups
from atomicbench.options.sweep import backends_of
from atomicbench.toolchains import builds, host_cxx
from atomicbench.toolchains.interface import Program, Request
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.work import Shape

pytestmark = needs("git")
ADD = f"template <class T> T atomic_add(T* p, T v) {{ {NATIVE} }}\n"
OR = "template <class T> T atomic_or(T* p, T v) { return __atomic_fetch_or(p, v, 0); }\n"
ASSERTING = "#include <cassert>\n" + ADD.replace("{", "{ assert(p);")
GATE = "--against", "main", "--fail-above", "10%"
SMALL = [("int8", "add"), ("uint8", "add"), ("int16", "add"), ("uint16", "add")]


def loop_for(c_type):
    return f"inline {c_type} atomic_add({c_type}* p, {c_type} v) {{ using T = {c_type}; {LOOP} }}\n"


def change(folder, old, new, name="mine.hpp"):
    (folder / name).write_text(old)
    commit(folder)
    (folder / name).write_text(new)


@pytest.fixture
def widened(tmp_path, monkeypatch):
    """What a gate on this change would cover."""

    def call(old, new, is_check=False, **options):
        repo = tmp_path / "repo"
        repo.mkdir()
        change(repo, old, new)
        monkeypatch.chdir(repo)
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
        sweep = Sweep(backends="mine.hpp", against="main", fail_above="10%", **options)
        backends = with_baselines(backends_of(sweep, "cpu", []), "main")
        return coverage.widened(sweep, backends, ["host"], is_check)[0]

    return call


@pytest.mark.parametrize(
    ("old", "new", "added"),
    [
        (ADD + OR, f"// A comment.\n{OR}{ADD}", []),
        (ASSERTING, f"{ASSERTING}// A comment.\n", []),
        (ADD, ADD + loop_for("int"), []),
        (ADD, ADD + loop_for("short"), [("int16", "add")]),
        (ADD, ADD + loop_for("long"), [("long", "add")]),
        (ADD + loop_for("char"), ADD, [("char", "add")]),
        (ADD + OR, ADD.replace(NATIVE, LOOP) + OR, SMALL),
    ],
)
def test_a_gate_adds_the_types_whose_code_changed(widened, old, new, added):
    sweep = widened(old, new)
    assert sweep.added_cases == added
    cases = [params for group in kernel_groups(sweep, "cpu") for params in group]
    extra = [p for p in cases if "c_type" in p or p["type"] not in sweep.types]
    assert [(p.get("c_type", p["type"]), p["op"]) for p in extra] == added


def test_check_takes_every_operation_of_a_changed_type(widened):
    sweep = widened(ADD + OR, ADD + OR + loop_for("short"), is_check=True)
    assert sweep.added_cases == [("int16", "add"), ("int16", "or")]


def test_an_operation_of_either_version_is_covered(widened):
    by_macro = "#define MAKE(op) int atomic_##op(int* p, int v) { return v; }\nMAKE(mul)"
    assert widened(ADD + OR, ADD + by_macro).ops == (*Sweep().ops, "or", "mul")


def test_what_the_user_lists_is_not_widened(widened):
    sweep = widened(ADD, ADD + OR + loop_for("short"), ops=",".join(Sweep().ops), types="int32")
    assert (sweep.ops, sweep.added_cases) == (Sweep().ops, None)


def test_what_the_survey_did_not_find_is_not_compiled(tmp_path, monkeypatch):
    (tmp_path / "mine.hpp").write_text(loop_for("long"))
    sweep = Sweep(backends=str(tmp_path / "mine.hpp"))
    (backend,) = backends_of(sweep, "cpu", [])
    coverage.widened(sweep, [backend], ["host"], is_check=True)
    monkeypatch.setattr(host_cxx, "build", lambda request: Program({}, notes=("compiled",)))

    def built(element, op):
        return builds.program(Request(backend, Shape(ELEMENTS[element], OPERATIONS[op]), "host"))

    assert built("int64", "add").notes == ("compiled",)
    for element, op in ("int32", "add"), ("int64", "sub"):
        with pytest.raises(Unsupported, match=f"no atomic_{op} for {element}"):
            built(element, op)


def findings(done):
    found = done.json["gate"]["findings"]
    assert done.status == bool(found)
    return {(f["params"].get("op") or f["name"], f["code"]) for f in found}


def test_check_fails_a_broken_operation_beyond_the_default_six(cpu, tmp_path):
    plain_store = "template <class T> T atomic_or(T* p, T v) { T o = *p; *p = v; return o; }\n"
    change(tmp_path, OR, plain_store + "int atomic_xorr(int* p, int v) { return v; }")
    done = cpu.check("--backends", "mine.hpp", "--types", "int32", *GATE[:2], cwd=tmp_path)
    assert findings(done) == {("or", "wrong"), ("atomic_xorr in mine.hpp", "unknown-name")}


def test_a_listed_operation_that_the_file_lacks_and_a_long_that_it_lost(cpu, tmp_path):
    change(tmp_path, loop_for("long long") + loop_for("long"), loop_for("long long"))
    options = "--device", "cpu", "--backends", "mine.hpp", "--format", "json", *GATE
    done = cpu("inspect", *options, "--ops", "add,xor", cwd=tmp_path)
    assert findings(done) == {("add", "removed"), ("--ops xor", "no-result")}


def test_code_with_an_assert_and_a_table_is_identical_until_the_table_changes(cpu, tmp_path):
    text = "#include <cassert>\nint step[2] = {0, 0};\nint atomic_add(int* p, int v) {\n"
    text += "  assert(v != 7); return __atomic_fetch_add(p, v + step[v & 1], 0); }\n"
    options = "--device", "cpu", "--backends", "mine.hpp", "--types", "int32", "--ops", "add", *GATE
    change(tmp_path, text, f"{text}// A comment.\n")
    assert "the code is identical" in cpu("inspect", *options, cwd=tmp_path).out
    (tmp_path / "mine.hpp").write_text(text.replace("{0, 0}", "{0, 1}"))
    assert "identical" not in cpu("inspect", *options, cwd=tmp_path).out


def test_a_change_for_one_order_alone_is_not_passed(cpu, tmp_path):
    store = "void atomic_store(int* p, int v) {{ __atomic_store_n(p, v, {}); }}"
    head = "// atomicbench: takes order\n"
    head += "#ifndef ATOMICBENCH_ORDER\n#define ATOMICBENCH_ORDER 0\n#endif\n"
    change(tmp_path, head + store.format("ATOMICBENCH_ORDER"), head + store.format("0"))
    options = "--device", "cpu", "--backends", "mine.hpp", "--format", "json", *GATE
    done = cpu("inspect", *options, "--types", "int32", "--ops", "store", cwd=tmp_path)
    assert ("atomic_store with --order seq_cst in mine.hpp", "other-order") in findings(done)


def test_a_python_file_is_covered_and_takes_no_macro(cpu, tmp_path):
    imports = "from atomicbench.devices.cpu.backends.numba_llvm import {} as atomic_or\n"
    change(tmp_path, imports.format("atomic_or"), imports.format("atomic_add"), "mine.py")
    options = "--device", "cpu", "--backends", "mine.py", "--format", "json", *GATE
    done = cpu("inspect", *options, "--types", "int32", "--define", "FAST", cwd=tmp_path)
    assert findings(done) == {("or", "mechanism"), ("--define", "unused-option")}


CAS_LOOP = """int o = *(volatile int*)p;
while (({0})o {1} ({0})v) {{ int seen = atomicCAS(p, o, v); if (seen == o) break; o = seen; }}
return o;"""
NEW_ON_A_GPU = {
    "sub": ("int o = *p; *p = o - v; return o;", "mechanism"),
    "or": ("return atomicOr_block(p, v);", "block-scope"),
    "xor": ("return atomicXor(p, v);", None),
    "max": (CAS_LOOP.format("unsigned", "<"), "signedness"),
    "min": (CAS_LOOP.format("int", ">"), None),
}


@needs_cuda_packages
def test_inspect_reads_a_new_function_before_it_passes_it(cpu, tmp_path):
    function = "__device__ int atomic_{}(int* p, int v) {{ {} }}\n"
    old = function.format("add", "return atomicAdd(p, v);")
    new = "".join(function.format(op, body) for op, (body, _) in NEW_ON_A_GPU.items())
    change(tmp_path, old, old + new, "mine.cuh")
    options = "--backends", "mine.cuh", "--types", "int32", "--format", "json", *GATE
    expected = {(op, code) for op, (_, code) in NEW_ON_A_GPU.items() if code}
    assert findings(cpu("inspect", *options, cwd=tmp_path)) == expected
