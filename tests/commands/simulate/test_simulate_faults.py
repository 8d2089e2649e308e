"""What `simulate` says of each kind of fault, and that its fixes work."""

import re

import pytest
from conftest import blocks, needs_cuda_packages
from simulating import faults_in, simulate, statuses

from atomicbench.commands import runs
from atomicbench.commands.simulate import wording
from atomicbench.model.launch import description
from atomicbench.model.launch.outcome import FaultCode, NoteCode
from atomicbench.options.settings import Output

pytestmark = needs_cuda_packages
TWO_ARRAYS = "--grid 2 --block-size 4 --arg int32:8 --arg int32:8"


def kernel(*lines):
    """The first of these is line 2."""
    return "\n".join(["__global__ void k(int* data, int* flag) {", *lines, "}"])


def mended(text, report):
    """The text with each of the report's fixes applied, as its words say."""
    lines = text.split("\n")
    for call, number in set(re.findall(r"a `(\S+)` is missing after line (\d+)", report)):
        lines[int(number) - 1] += f" {call};"
    for number in re.findall(r"line (\d+) has block scope", report):
        lines[int(number) - 1] = lines[int(number) - 1].replace("_block", "")
    for number in re.findall(r"make line (\d+) atomic", report):
        lines[int(number) - 1] = re.sub(
            r"(\S+) \+= (.*);", r"atomicAdd(&\1, \2);", lines[int(number) - 1]
        )
    for number in re.findall(r"ordinary load at line (\d+)", report):
        lines[int(number) - 1] = lines[int(number) - 1].replace("__ldg", "*")
    return "\n".join(lines)


FIXABLE = {
    "message with no fences": kernel(
        "if (threadIdx.x) return;",
        "if (blockIdx.x == 0) {",
        "  data[0] = 7;",
        "  atomicExch(flag, 1);",
        "} else {",
        "  while (!atomicAdd(flag, 0)) {}",
        "  data[1] = data[0];",
        "}",
    ),
    "lock with narrow fences": kernel(
        "while (atomicCAS(flag, 0, 1)) {}",
        "__threadfence_block();",
        "data[0] += 1;",
        "__threadfence_block();",
        "atomicExch(flag, 0);",
    ),
    "neighbour in shared memory": kernel(
        "__shared__ int tile[4];",
        "tile[threadIdx.x] = threadIdx.x;",
        "data[4 * blockIdx.x + threadIdx.x] = tile[3 - threadIdx.x];",
    ),
    "plain counter": kernel("data[0] += threadIdx.x;"),
    "counter of block scope": kernel("atomicMax_block(data, blockIdx.x);"),
    "only atomics": kernel(
        "if (threadIdx.x) return;",
        "atomicMax(data, blockIdx.x + 1);",
        "if (atomicAdd(flag, 1) == 0) return;",
        "data[1] = atomicAdd(data, 0);",
    ),
    "read-only load of a written element": kernel(
        "data[4 * blockIdx.x + threadIdx.x] = 1;",
        "__syncthreads();",
        "flag[4 * blockIdx.x + threadIdx.x] = __ldg(&data[4 * blockIdx.x]);",
    ),
}


@pytest.mark.parametrize("name", FIXABLE)
def test_a_fault_is_wrong_until_its_fix_is_applied(name):
    run = simulate(FIXABLE[name], TWO_ARRAYS)
    assert (run.exit_status, statuses(run)) == (1, ["wrong"])
    assert all(len(fault["sites"]) == 2 for fault in faults_in(run))
    again = simulate(mended(FIXABLE[name], run.report), TWO_ARRAYS)
    assert (again.exit_status, statuses(again)) == (0, ["ok"]), run.report + again.report
    ran = re.search(r"no fault in (\d+) schedules? of 2 blocks of 4 threads", again.report)
    assert int(ran[1]) >= 12 or "so every schedule does the same" in again.report


def test_a_race_of_many_threads_is_told_once_with_its_threads_lines_and_element():
    text = """__device__ void put(int* at, int value) { *at = value; }
    __global__ void k(int width, int* table) {
      put(&table[width + threadIdx.y], blockIdx.y);
    }"""
    run = simulate(text, "--grid 1x2 --block-size 1x3 --arg 3 --arg int32:2x3")
    (fault,) = faults_in(run)
    place = {"space": "global", "name": "table", "argument": 1, "index": [1, 0], "elements": 6}
    assert (fault["code"], fault["place"]) == ("data_race", place)
    assert "Data race on `table[1, 0]` (argument 1)" in run.report
    assert "Block (0, 1), thread (0, 0) writes at line 1 (called from line 3): `__dev" in run.report
    assert runs.render([run], Output()) == run.report
    assert "Data race on `table[1, 0]`" in runs.render([run], Output(format="csv"))


@pytest.mark.parametrize(
    ("line", "flags", "code", "said"),
    [
        ("data[8] = 1;", "", "out_of_bounds", "`data[8]` (argument 0) is out of bounds: it has 8"),
        ("*(int*)(long)data[0] = 1;", "", "out_of_bounds", "the address 0x0 is outside every"),
        ("extern __shared__ int s[]; data[0] = s[0];", "", "out_of_bounds", "`--shared-bytes`"),
        ("*(long*)(data + 1) = 1;", "", "illegal", "misaligned"),
        ("assert(threadIdx.x < 3);", "", "stopped", "thread 3 stops at line 2: `assert("),
        ("while (!atomicOr(flag, 0)) {}", "", "never_ends", "waits on `flag[0]` (argument 1)"),
        ("for (;;) __nanosleep(1);", "", "never_ends", "can fail to end"),
        (
            "if (threadIdx.x) { data[threadIdx.x] = 1; __syncthreads(); atomicOr(flag, 1); }\n"
            "else { __syncthreads(); __nanosleep(1); }",
            "--grid 1",
            "illegal",
            "wait at different barriers, here and at line 3",
        ),
        ("atomicAdd(data, 1);", "--expect 0=0", "unexpected_result", "`8` where the expected"),
        (
            "atomicExch(data, atomicOr(data, 0) + 1);",
            "--expect data=8,0,0,0,0,0,0,0",
            "unexpected_result",
            "an update that takes several steps",
        ),
    ],
)
def test_other_faults(line, flags, code, said):
    run = simulate(kernel(line), f"{TWO_ARRAYS} {flags}")
    assert [fault["code"] for fault in faults_in(run)] == [code]
    assert (run.exit_status, said in run.report) == (1, True), run.report


@pytest.mark.parametrize(
    ("line", "is_wrong"),
    [
        ("atomicAdd(&s[0], 1); __syncthreads(); *own = s[0];", True),
        ("*own = max(s[0], 1);", True),  # the model's own filling would lose
        ("*own = __float_as_int(__int_as_float(s[0]) * 0 + 1);", True),  # only NaN shows
        ("*own = __shfl_sync(15, s[1 + threadIdx.x], 0);", False),  # only s[1] is kept
    ],
)
def test_unset_shared_memory_is_a_fault_only_if_the_result_depends_on_it(line, is_wrong):
    text = kernel(
        "__shared__ int s[8]; int* own = &data[4 * blockIdx.x + threadIdx.x];",
        "if (!threadIdx.x) s[1 + *flag] = 5; __syncthreads();",
        "if (((volatile int*)s)[7] == 5) __nanosleep(1);",  # this read changes nothing
        line,
    )
    run = simulate(text, TWO_ARRAYS)
    found = [(one["code"], one["sites"][0]["source"]["line"]) for one in faults_in(run)]
    assert found == [("unset_shared_memory", 5)] * is_wrong, run.report


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("if (!data[0]) data[0] = threadIdx.x + 1;", "use_atomic"),
        ("if (threadIdx.x) { while (!*flag) {} *data = 1; } else *flag = 1;", "wait_atomically"),
    ],
)
def test_a_race_that_no_barrier_cures_gets_another_fix(line, fix):
    run = simulate(kernel(line), f"{TWO_ARRAYS} --grid 1 --block-size 2")
    assert [one["code"] for one in faults_in(run)[0]["fixes"]] == [fix], run.report


def test_code_that_one_warp_runs_gets_a_barrier_of_the_warp():
    text = kernel(
        "__shared__ int s[64]; int t = threadIdx.x; s[t] = t; __syncthreads();",
        "if (t < 32) for (int i = 0; i < *flag; i++) {",
        "  s[t] = i + t; __syncwarp();",
        "  data[t] += s[31 - t];",
        "} __syncthreads();",
    )
    flags = "--grid 1 --block-size 64 --arg int32:32 --arg int32=2"
    report = simulate(text, flags).report
    assert "`__syncwarp()` is missing after line 5, before line 4 comes round again" in report
    assert statuses(simulate(mended(text, report), flags)) == ["ok"]


def test_each_launch_has_a_case_and_none_after_a_fault_is_ok():
    text = kernel("if (atomicAdd(flag, 1) == 8) assert(false);")
    run = simulate(text, f"{TWO_ARRAYS} --launches 3")
    assert statuses(run) == ["ok", "wrong", "unknown"]
    assert [case.params["launch"] for case in run.cases] == [1, 2, 3]
    assert (run.exit_status, "in launch 2" in run.report) == (1, True)


def test_a_note_is_no_fault():
    run = simulate(kernel("data[atomicAdd(flag, 1)] = threadIdx.x;"), TWO_ARRAYS)
    assert (run.exit_status, statuses(run)) == (0, ["ok"])
    assert run.cases[0].results[0].notes[0].startswith("The result depends on the schedule")
    assert "Note: The result depends on the schedule, first at `data[" in run.report


def test_every_code_has_its_words():
    by_reason = {"never_ends", "out_of_bounds", "illegal", "stopped"}
    assert {*FaultCode, *NoteCode} == {*wording._TITLES, *by_reason}


@pytest.mark.parametrize(
    ("line", "flags", "said"),
    [
        ('if (threadIdx.x == 3) asm volatile("pmevent 1;");', "", "the instruction in `pmevent 1`"),
        ("", "--grid 1e6", "threads, and this one needs 4,000,000; use a smaller grid"),
        ("for (;;) atomicAdd(data, 1);", "", "look for a loop with no end"),
        ("for (;;) atomicAdd(data, 1);", "", "makes an atomic update at line 2"),
    ],
)
def test_what_cannot_be_run_is_unknown(monkeypatch, line, flags, said):
    monkeypatch.setattr(description, "MAX_STEPS", 1000)
    run = simulate(kernel(line), f"{TWO_ARRAYS} {flags}")
    assert (run.exit_status, statuses(run), said in run.report) == (1, ["unknown"], True), (
        run.report
    )


def test_only_what_the_kernel_reaches_can_be_unknown():
    text = """__device__ __managed__ int count;
    __device__ int own(int n) { return n; }
    __device__ int (*chosen)(int) = own;
    __global__ void k(int* data, int*) { atomicAdd(&count, data[0] ? chosen(1) : 1); }
    __global__ void __cluster_dims__(2) clustered(int*, int*) {}"""
    assert statuses(simulate(text, f"{TWO_ARRAYS} --kernel k")) == ["ok"]
    run = simulate(text, f"{TWO_ARRAYS} --kernel clustered")
    assert (statuses(run), ".explicitcluster" in run.report) == (["unknown"], True)


def test_an_array_past_the_limit_is_never_made():
    run = simulate(kernel(), "--grid 1 --block-size 1 --arg int32:1e12=1 --arg 0 --expect 0=1")
    assert (statuses(run), "bytes of memory" in run.report) == (["unknown"], True)


def test_ptx_with_no_source_lines_is_told_by_its_own():
    text = """.version 8.0 /* a comment
    of two lines */ .target sm_80
    .entry k(.param .u64 out) { .reg .b64 %a; ld.param.u64 %a, [out];
      st.global.u32 [%a], %tid.x;
    }"""
    run = simulate(text, "--grid 1 --block-size 2 --arg int32:1", "kernel.ptx")
    assert "for sm_80" in run.report
    assert "Data race on element 0 of argument 0" in run.report
    assert "thread 1 writes at line 4: `st.global.u32 [%a], %tid.x;`" in run.report


@pytest.mark.parametrize("page", ["README.md", "docs/simulate.md"])
def test_the_manuals_race_is_real(page):
    (example,) = (one for one in blocks(page, "console") if "atomicbench simulate" in one)
    command, shown = example.split("\n", 1)
    source = blocks("docs/simulate.md", "cpp")[0]
    _, _, _, file, flags = command.split(" ", 4)
    report = simulate(source, flags, file).report
    assert shown.replace("1", "0") in report.replace("1", "0")  # either block may come last
    assert statuses(simulate(mended(source, report), flags, file)) == ["ok"]
