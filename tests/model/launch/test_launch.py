"""Whole launches of small kernels in PTX: what is a fault, what is a note, and what is neither.

A kernel is a list of lines, which are numbered from 1. It has the arrays x, y and flag, in the
registers of those names. %first is set in block 0 and %lead in thread 0.
"""

import gc
import struct
import tracemalloc

import numpy as np
import pytest

from atomicbench.errors import UsageError
from atomicbench.model.launch import description
from atomicbench.model.launch.description import (
    KernelLaunch,
    Mismatch,
    NamedArray,
    address_of_array,
)
from atomicbench.model.launch.simulation import run_schedules

HEAD = """.file 1 "k.cu"
.extern .shared .align 16 .b8 dynamic[];
.entry k(.param .u64 p0, .param .u64 p1, .param .u64 p2 {parameters}) {{
  .reg .b64 %x, %y, %flag, %at, %wide; .reg .b32 %a, %b, %c, %i; .reg .b16 %h;
  .reg .pred %p, %first, %lead; .shared .align 16 .b32 s[64]; .local .b32 own[2];
  ld.param.u64 %x, [p0]; ld.param.u64 %y, [p1]; ld.param.u64 %flag, [p2];
  setp.eq.u32 %first, %ctaid.x, 0; setp.eq.u32 %lead, %tid.x, 0;
  mad.lo.u32 %i, %ctaid.x, %ntid.x, %tid.x; mad.wide.u32 %at, %i, 4, %x;
"""
FENCE = "fence.sc.gpu"
WAIT = "{ again: ld.volatile.u32 %a, [%flag]; setp.eq.u32 %p, %a, 0; @%p bra again; }"
LOCK = "{ again: atom.cas.b32 %a, [%flag], 0, 1; setp.ne.u32 %p, %a, 0; @%p bra again; }"
UNLOCK = "atom.exch.b32 %a, [%flag], 0"
INCREMENT = "ld.u32 %b, [%y]; add.u32 %b, %b, 1; st.u32 [%y], %b"
IF_LAST = "atom.add.u32 %a, [%flag], 1; add.u32 %a, %a, 1; setp.ne.u32 %p, %a, %nctaid.x; @%p ret"


def simulated(lines, blocks=2, threads=1, dtype=np.int32, size=64, more=(), launch=None, **options):
    body = "".join(f".loc 1 {at} 1\n{line};\n" for at, line in enumerate(lines, 1))
    parameters = "".join(
        f", .param .align 8 .b8 q{at}[{len(data)}]" for at, data in enumerate(more)
    )
    arrays = [NamedArray(name, np.zeros(size, dtype)) for name in ("x", "y", "flag")]
    pointers = [struct.pack("<Q", address_of_array(at)) for at in range(3)]
    grid, block = (n if isinstance(n, tuple) else (n, 1, 1) for n in (blocks, threads))
    given = KernelLaunch(grid, block, [*pointers, *more], arrays, **launch or {})
    ptx = f"{HEAD.format(parameters=parameters)}{body} }}"
    return run_schedules(ptx, "k", given, **{"schedules": 12, **options})


def line(event):
    return event and event.source[0].line


def faults(simulation):
    return [(f.code, *sorted(line(site.event) for site in f.sites)) for f in simulation.faults]


def fixes(simulation):
    return [(fix.code, line(fix.after), line(fix.before)) for fix in simulation.faults[0].fixes]


def notes(simulation):
    assert simulation.status == "ok", (faults(simulation), simulation.limit)
    return [note.code for note in simulation.notes]


def message(send, receive, store="st.u32 [%x], 7", load="ld.u32 %b, [%x]"):
    """Block 0 stores x at line 2 and sends it. Block 1 loads it at line 8, and copies it to y."""
    sender = [store, send, "st.volatile.u32 [%flag], 1", "ret"]
    return ["@!%first bra other", *sender, f"other: {WAIT}", receive, load, "st.u32 [%y], %b"]


@pytest.mark.parametrize("fence", [FENCE, "fence.acq_rel.gpu"])
@pytest.mark.parametrize("kind", ["plain", "volatile", "atomic"])
def test_a_message_needs_a_fence_on_each_side(fence, kind):
    accesses, code = {
        "plain": ((), "data_race"),
        "volatile": (("st.volatile.u32 [%x], 7", "ld.volatile.u32 %b, [%x]"), "missing_fence"),
        "atomic": (("red.add.u32 [%x], 7", "atom.exch.b32 %b, [%x], 0"), "missing_fence"),
    }[kind]
    sound = simulated(message(fence, fence, *accesses))
    assert notes(sound) == [] and sound.arrays[1][0] == 7
    narrow = fence.replace("gpu", "cta")
    for send, receive, wanted in [
        ("", fence, [("add_fence", 2, 4)]),
        (fence, "", [("add_fence", 6, 8)]),
        ("", "", [("add_fence", 2, 4), ("add_fence", 6, 8)]),
        (narrow, fence, [("widen_scope", 3, None)]),
        (fence, narrow, [("widen_scope", 7, None)]),
    ]:
        found = simulated(message(send, receive, *accesses))
        assert (faults(found), fixes(found)) == ([(code, 2, 8)], wanted), (send, receive)


def test_a_fence_after_the_signal_does_not_hide_that_none_is_before_it():
    lines = message("", FENCE)
    lines[4] = f"{FENCE}; ret"
    assert fixes(simulated(lines, schedules=6)) == [("add_fence", 2, 4)]


def test_the_last_block_needs_its_own_fence_though_it_fenced_before_its_ticket():
    lines = ["st.u32 [%at], 1", FENCE, IF_LAST, "", "ld.u32 %b, [%x+4]; st.u32 [%y], %b"]
    assert fixes(simulated(lines, blocks=3, schedules=6)) == [("add_fence", 3, 5)]
    lines[3] = FENCE
    assert notes(simulated(lines, blocks=3)) == []


def test_whoever_draws_the_last_ticket_may_reset_it_with_a_plain_store():
    assert notes(simulated([IF_LAST, "st.u32 [%flag], 0"], blocks=9, launch={"launches": 2})) == []
    early = ["red.add.u32 [%flag], 1", "@%first st.u32 [%flag], 0"]
    assert faults(simulated(early)) == [("data_race", 1, 2)]


def test_a_counter_that_is_not_reset_shows_in_the_second_launch():
    wait = "{ again: ld.volatile.u32 %a, [%flag]; setp.lt.u32 %p, %a, 2; @%p bra again; }"
    lines = ["st.u32 [%at], 1", FENCE, "red.add.u32 [%flag], 1", wait, FENCE]
    lines.append("@%first ld.u32 %b, [%x+4]; @%first st.u32 [%y], %b")
    assert notes(simulated(lines)) == ["needs_all_blocks_at_once"]
    assert [f.launch for f in simulated(lines, launch={"launches": 2}).faults] == [1]


def test_a_race_names_its_threads_and_its_element():
    found = simulated(["st.u32 [%x+20], %tid.y"], blocks=1, threads=(1, 2, 1))
    ((first, second), location) = found.faults[0].sites, found.faults[0].location
    assert (first.block, first.thread, second.thread) == ((0, 0, 0), (0, 0, 0), (0, 1, 0))
    assert (location.name, location.array, location.index) == ("x", 0, 5)


@pytest.mark.parametrize(
    ("lines", "blocks", "threads", "fault", "fix"),
    [
        ([INCREMENT], 2, 1, ("data_race", 1, 1), ("use_atomic", 1, None)),
        (["red.cta.add.u32 [%y], 1"], 2, 9, ("data_race", 1, 1), ("widen_scope", 1, None)),
        (["st.u32 [%y], %i"], 2, 1, ("data_race", 1, 1), ("separate", 1, 1)),
        (
            ["@%lead st.u32 [s], 1", "ld.u32 %a, [s]; st.u32 [%at], %a"],
            *(1, 2, ("data_race", 1, 2), ("add_barrier", 1, 2)),
        ),
        (
            ["@%lead st.u32 [s], 1", "shfl.sync.idx.b32 %a, 0, 0, 31, -1", "ld.u32 %a, [s]"],
            *(1, 2, ("data_race", 1, 3), ("add_barrier", 1, 3)),
        ),
        (
            ["@%lead st.u32 [s], 1", "bar.warp.sync -1", "ld.u32 %a, [s]"],
            *(1, 33, ("data_race", 1, 3), ("add_barrier", 1, 3)),
        ),
        (
            ["@%lead st.u32 [%x], 1", "@%lead ret", "bar.warp.sync -1", "ld.u32 %a, [%x]"],
            *(1, 2, ("data_race", 1, 4), ("add_barrier", 1, 4)),
        ),
        (
            ["@%first st.u8 [%x+7], 1", "@!%first ld.u64 %wide, [%x]"],
            *(2, 1, ("data_race", 1, 2), ("separate", 1, 2)),
        ),
        (
            [LOCK, FENCE, INCREMENT, FENCE, "st.u32 [%flag], 0"],
            *(2, 1, ("data_race", 1, 5), ("use_atomic", 5, None)),
        ),
        (
            ["@%lead st.u32 [%x], 1", "bar.sync 0", "ld.global.nc.u32 %a, [%x]"],
            *(1, 2, ("read_only_load", 1, 3), ("use_ordinary_load", 3, None)),
        ),
    ],
)
def test_a_race_and_its_fix(lines, blocks, threads, fault, fix):
    found = simulated(lines, blocks, threads)
    assert (faults(found)[0], fixes(found)) == (fault, [fix])


CAS_LOOP = """{ again: mov.u32 %b, %a; add.u32 %c, %b, 1; atom.cas.b32 %a, [%y], %b, %c;
  setp.ne.u32 %p, %a, %b; @%p bra again; }"""


@pytest.mark.parametrize(
    ("lines", "blocks", "threads", "wanted"),
    [
        (["red.cta.add.u32 [%y], 1"], 1, 40, []),
        (["@%lead st.u32 [s], 1", "bar.warp.sync -1", "ld.u32 %a, [s]"], 2, 32, []),
        (["@%lead st.u32 [s], 1", "@%lead ret", "bar.sync 0", "ld.u32 %a, [s]"], 1, 2, []),
        (["cvt.u64.u32 %wide, %i; add.u64 %wide, %wide, %x; st.u8 [%wide], 1"], 2, 3, []),
        (["ld.global.nc.u32 %a, [%at]", "st.u32 [%at], 5"], 2, 2, []),
        (["ld.u32 %a, [%y]", CAS_LOOP], 2, 4, []),
        (["ld.volatile.u32 %a, [%y]", CAS_LOOP], 2, 4, []),
        ([LOCK, FENCE, INCREMENT, FENCE, "st.volatile.u32 [%flag], 0"], 3, 5, []),
        (
            ["ld.u32 %a, [%y]; setp.gt.u32 %p, %a, 0; @%p ret", "atom.cas.b32 %a, [%y], 0, 1"],
            2,
            4,
            ["read_decides_on_cas"],
        ),
        (["st.u32 [%y], 1"], 2, 2, ["same_value_stores"]),
        (
            ["@%first st.volatile.u32 [%y], 0", "ld.volatile.u32 %a, [%y]"],
            2,
            1,
            ["unordered_volatile"],
        ),
        (["@%first red.add.u64 [%y], 1", "red.add.u32 [%y+4], 1"], 2, 1, ["mixed_size_atomics"]),
        (["atom.add.u32 %a, [%y], 1; st.u32 [%at], %a"], 2, 3, ["depends_on_schedule"]),
        (
            ["@%first bra on; st.volatile.u32 [%flag], 1; ret", f"on: {WAIT}"],
            5,
            1,
            ["same_value_stores", "needs_all_blocks_at_once"],
        ),
    ],
)
def test_what_is_no_fault(lines, blocks, threads, wanted):
    assert notes(simulated(lines, blocks, threads)) == wanted


def test_with_replicas_a_load_may_race_only_if_its_value_is_dropped():
    def status(store, blocks=1, has_replicas=True):
        lines = ["ld.u32 %a, [%y]; add.u32 %a, %a, 1", "@%lead st.u32 [%y], %a", store]
        return simulated(lines, blocks, 3, launch={"has_replicas": has_replicas}).status

    assert status("") == "ok"
    assert status("", has_replicas=False) == status("", blocks=2) == "wrong"
    assert status("setp.eq.u32 %p, %a, 1; @%p st.u32 [%at], 1") == "wrong"


def test_a_float_sum_in_another_order_blames_no_fence():
    term = "add.u32 %a, %i, 3; cvt.rn.f32.u32 %a, %a; rcp.rn.f32 %a, %a"
    lines = [term, "red.add.f32 [%x], %a", "red.add.f32 [%y], %a"]
    assert notes(simulated(lines, 4, 16, np.float32)) == ["rounding_depends_on_schedule"]


def test_a_stale_read_that_an_interleaving_explains_blames_no_fence():
    lines = [
        "@%first red.add.u32 [%y], 1; @%first ret",
        "ld.relaxed.gpu.u32 %a, [%y]; st.u32 [%at], %a",
    ]
    assert notes(simulated(lines, schedules=2)) == ["depends_on_schedule"]


@pytest.mark.parametrize(("fence", "status"), [(FENCE, "ok"), ("fence.acq_rel.gpu", "wrong")])
def test_only_a_sequential_fence_keeps_a_store_before_a_load(fence, status):
    other = "xor.b64 %wide, %at, 4; ld.relaxed.gpu.u32 %a, [%wide]; red.or.b32 [%y], %a"
    found = simulated(["st.relaxed.gpu.u32 [%at], 1", fence, other])
    assert found.status == status


def test_a_result_that_is_not_as_expected():
    def test(arrays):
        return None if arrays[1][0] == 4 else Mismatch(1, 0, arrays[1][0], 4, 1)

    once = "add.u32 %b, %a, 1; atom.cas.b32 %a, [%y], %a, %b"
    found = simulated(["ld.u32 %a, [%y]", once], 2, 2, test=test)
    assert faults(found) == [("unexpected_result",)] and found.faults[0].mismatch.found < 4
    assert found.arrays[1][0] == 4  # as the plainest schedule left it


@pytest.mark.parametrize(
    ("lines", "threads", "fault"),
    [
        ([WAIT], 1, ("never_ends", 1)),
        ([f"@!%lead bra on; {WAIT}", "on: bar.sync 0"], 2, ("never_ends", 1, 2)),
        ([LOCK], 2, ("never_ends", 1)),
        (["again: bar.sync 0; bra again"], 2, ("never_ends", 1)),
        (["@%lead bar.sync 0", "@!%lead bar.sync 1"], 2, ("never_ends", 1, 2)),
        (["@%lead st.u32 [%x+256], 1"], 1, ("out_of_bounds", 1)),
        (["ld.u32 %a, [%x+-4]"], 1, ("out_of_bounds", 1)),
        (["ld.u32 %a, [s+256]"], 1, ("out_of_bounds", 1)),
        (["ld.u32 %a, [dynamic]"], 1, ("out_of_bounds", 1)),
        (["ld.u32 %a, [own+8]"], 1, ("out_of_bounds", 1)),
        (["ld.u32 %a, [0]"], 1, ("out_of_bounds", 1)),
        (["ld.v2.u32 {%a, %b}, [%x+4]"], 1, ("illegal", 1)),
        (["red.add.noftz.f16x2 [%x+2], %a"], 1, ("illegal", 1)),
        (["cvta.local.u64 %at, own; red.add.u32 [%at], 1"], 1, ("illegal", 1)),
        (["cvta.shared.u64 %at, s; red.add.v2.f32 [%at], {%a, %b}"], 1, ("illegal", 1)),
        (["bar.sync 1, 48"], 64, ("illegal", 1)),
        (["", "@!%first trap"], 1, ("stopped", 2)),
    ],
)
def test_what_ends_a_kernel_or_never_does(lines, threads, fault):
    assert faults(simulated(lines, threads=threads, schedules=2)) == [fault]


def test_two_locks_that_are_taken_in_opposite_orders_can_wait_for_ever():
    first, second = (LOCK.replace("%flag", place) for place in ("%at", "%wide"))
    lines = ["xor.b64 %wide, %at, 4", first, second]
    lines.append("st.volatile.u32 [%wide], 0; st.volatile.u32 [%at], 0")
    assert faults(simulated(lines)) == [("never_ends", 3)]


def test_a_wait_whose_read_was_hoisted_never_ends():
    lines = ["ld.u32 %a, [%flag]; setp.eq.u32 %p, %a, 0", "on: @%p bra on"]
    assert faults(simulated(lines, schedules=1)) == [("never_ends", 1)]


def test_a_late_write_reaches_a_wait_that_never_finds_one_value_twice():
    wait = "again: atom.add.u32 %a, [%y], 2; and.b32 %a, %a, 1; setp.eq.u32 %p, %a, 0"
    lines = ["@%first red.or.b32 [%y], 1; @%first ret", f"{wait}; @%p bra again"]
    assert simulated(lines, schedules=2).steps < 100


def test_an_access_outside_an_array_is_placed_by_that_array():
    location = simulated(["ld.u32 %a, [%y+-8]"]).faults[0].location
    assert (location.name, location.index, location.size_bytes) == ("y", -2, 256)


def test_a_counted_barrier_orders_only_the_warps_that_come_to_it():
    warp = "shr.u32 %c, %tid.x, 5; setp.eq.u32 %p, %c, {}"
    lines = ["@%lead st.u32 [s], 9", f"{warp.format(0)}; @%p bar.arrive 1, 64; @%p ret"]
    lines += [f"{warp.format(1)}; @%p bar.sync 1, 64", "ld.u32 %a, [s]; st.u32 [%at], %a"]
    sound = simulated(lines, 1, 64)
    assert notes(sound) == [] and sound.arrays[0].tolist() == [0] * 32 + [9] * 32
    assert faults(simulated(lines, 1, 96, size=96)) == [("data_race", 1, 4)]


def test_three_dimensions_a_struct_and_dynamic_shared_memory():
    block = "mad.lo.u32 %b, %ctaid.z, %nctaid.y, %ctaid.y; mad.lo.u32 %b, %b, %nctaid.x, %ctaid.x"
    thread = "mad.lo.u32 %c, %tid.z, %ntid.y, %tid.y; mad.lo.u32 %c, %c, %ntid.x, %tid.x"
    lines = [block, thread, "mad.lo.u32 %i, %b, 24, %c; ld.param.u32 %a, [q0+8]"]
    lines += ["mov.u32 %b, dynamic; mad.lo.u32 %b, %c, 4, %b; add.u32 %a, %a, %i"]
    lines += ["st.shared.u32 [%b], %a; ld.shared.u32 %a, [%b]; ld.param.u64 %at, [q0]"]
    lines += ["mad.wide.u32 %at, %i, 4, %at; st.u32 [%at], %a"]
    pair = struct.pack("<QI4x", address_of_array(1), 1000)
    found = simulated(
        lines, (2, 3, 2), (4, 2, 3), size=288, more=[pair], launch={"shared_bytes": 96}, schedules=1
    )
    assert notes(found) == [] and found.arrays[1].tolist() == list(range(1000, 1288))


def test_only_an_instruction_that_is_reached_is_unknown():
    lines = ["setp.eq.u32 %p, %i, 2", "@%p tex.1d.v4.s32.s32 {%a}, [%x]"]
    assert notes(simulated(lines)) == []
    found = simulated(lines, blocks=3)
    assert found.status == "unknown" and "tex.1d" in found.limit.reason
    assert (line(found.limit.site.event), found.limit.site.block) == (2, (2, 0, 0))


def test_arguments_of_the_wrong_size_are_refused():
    launch = KernelLaunch((1, 1, 1), (1, 1, 1), [bytes(4)], [])
    with pytest.raises(UsageError, match=r"\[8\] bytes, not \[4\]"):
        run_schedules(".entry k(.param .u64 p) { ret; }", "k", launch)


def test_a_launch_past_a_limit_is_refused_early(monkeypatch):
    assert simulated([""], 1024, 1024).limit.code == "threads"
    assert simulated([""], size=description.MAX_ARRAY_BYTES // 8).limit.code == "memory"
    monkeypatch.setattr(description, "MAX_STEPS", 100_000)
    found = simulated(["ld.u32 %a, [%x]"] * 10, 400, 100)
    assert (found.limit.code, found.limit.needed) == ("steps", pytest.approx(400_000, rel=0.01))
    assert found.steps < 30_000 and found.status == "unknown"


@pytest.mark.parametrize(
    ("lines", "is_determinate"),
    [
        (["red.add.u32 [s], 1", "bar.sync 0", "ld.u32 %a, [s]; red.add.u32 [%y], %a"], True),
        (["red.add.u32 [%y], 1", "red.max.u32 [%y], 3"], False),
        (["red.add.f32 [%y], 1.0"], False),
        (["atom.add.u32 %a, [%y], 0; st.u32 [%at], %a"], False),
        (["atom.exch.b32 %a, [%y], 1"], False),
        (["activemask.b32 %a; st.u32 [%at], %a"], False),
        (["st.u32 [%y], 1"], False),
    ],
)
def test_one_schedule_is_enough_only_if_it_proves_all_alike(monkeypatch, lines, is_determinate):
    monkeypatch.setattr(description, "MOST_SCHEDULES", 20)
    found = simulated(lines, 2, 2, schedules=None)
    assert (found.is_determinate, len(found.schedules)) == (
        is_determinate,
        1 if is_determinate else 20,
    )


def test_progress_is_told_and_the_collector_is_left_on():
    told = []
    simulated([LOCK, UNLOCK], schedules=3, progress=lambda *done: told.append(done))
    assert told == sorted(told) and told[-1] == (3, 3) and gc.isenabled()


@pytest.mark.parametrize(
    "lines",
    [
        ["ld.u32 %a, [%y]", CAS_LOOP],
        [LOCK, "fence.acq_rel.gpu", INCREMENT, "fence.acq_rel.gpu", UNLOCK],
        [
            "atom.add.u32 %c, [%x], 1",
            "{ again: ld.acquire.gpu.u32 %a, [%flag]; setp.ne.u32 %p, %a, %c; @%p bra again; }",
            INCREMENT,
            "red.release.gpu.add.u32 [%flag], 1",
        ],
    ],
)
def test_a_place_that_every_thread_fights_for_costs_steps_and_memory_in_proportion(lines):
    def cost(blocks):
        tracemalloc.start()
        found = simulated(lines, blocks, 4, schedules=8)
        most_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert notes(found) == [] and found.arrays[1][0] == 4 * blocks
        return np.array([found.steps, most_bytes])

    assert (cost(16) < 6 * cost(4)).all()
