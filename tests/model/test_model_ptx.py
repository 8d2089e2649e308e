"""The model runs the PTX that it knows, and refuses the rest."""

import pytest

from atomicbench.errors import Unknown
from atomicbench.model.events import Fault
from atomicbench.model.grid import Allocations, Grid
from atomicbench.model.kernel import Kernel

OUT = 1 << 20
HEAD = """.visible .entry k(.param .u64 .ptr .global .align 1 k_0) .reqntid {threads} {{
.reg .b32 %r<9>; .reg .b64 %rd<3>; .reg .pred %p<3>; ld.param.b64 %rd1, [k_0];"""


def ran(body, threads=2, before="", launched=None, **more):
    """The words that the kernel leaves."""
    memory = Allocations({OUT: bytes(4 * threads)})
    kernel = Kernel(f"{before} {HEAD.format(threads=threads)} {body} ret; }}", "k")
    Grid(kernel, **more).run(1, launched or threads, 0, [OUT], memory)
    return memory.buffers[OUT].cast("I").tolist()


def each_lane(body, threads=32):
    """What each lane leaves in %r1, which starts as its number."""
    store = "mad.wide.u32 %rd2, %tid.x, 4, %rd1; st.u32 [%rd2], %r1;"
    return ran(f"mov.u32 %r1, %tid.x; {body} {store}", threads)


def test_the_forms_that_triton_writes():
    assert ran(".loc\t1 2 3\n mov.b32 %r1, 7; red.global.add.u32 [ %rd1 + 0 ], %r1;") == [14, 0]
    with pytest.raises(Fault, match="needs 2 threads"):
        ran("", launched=1)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("vadd4.u32.u32.u32 %r1, 1, 2, 3;", "the instruction in `vadd4"),
        ("div.approx.f32 %r1, %r1, %r2; st.u32 [%rd1], %r1;", "the last bits of"),
        ("add.new.s32 %r1, 1, 2;", "the modifier .new"),
        ("add.s32 %r1, 1, 2, 3;", "4 operands"),
        ("mov.u32 %r1, %envreg3;", "the operand %envreg3"),
        ("mov.u32 %r1, 1 + 2;", "the operand 1"),
        ("atom.shared::cluster.add.u32 %r1, [%rd1], 1;", "the modifier .shared::cluster"),
        ("ld.mmio.relaxed.sys.u32 %r1, [%rd1];", "the modifier .mmio"),
        ("fence.proxy.alias;", "fence.proxy.alias"),
        ("call malloc;", "the function malloc"),
        ("call k;", "recursion"),
        ("bra away;", "the label away"),
        ("ret; tex.1d.v4.s32.s32 {%r1}, [%rd1];", "tex.1d"),  # though nothing reaches it
    ],
)
def test_what_it_does_not_know_is_refused_by_name(body, named):
    with pytest.raises(Unknown, match=named):
        ran(body)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("ld.u32 %r1, [%rd1+2];", "misaligned"),
        ("ld.u32 %r1, [%rd1+8];", "outside its array"),
        (".shared .u32 s; cvta.shared.u64 %rd2, s; ld.global.u32 %r1, [%rd2];", "not in global"),
        ("trap;", "trap"),
        ("again: bra again;", "never returns"),
        ("shfl.sync.idx.b32 %r1, 1, 0, 31, 1;", "lane 1 runs shfl"),
        ("setp.eq.u32 %p1, %tid.x, 0; @%p1 bar.sync 0; @!%p1 bar.warp.sync 3;", "never returns"),
    ],
)
def test_what_no_gpu_allows_is_a_fault(body, reason):
    with pytest.raises(Fault, match=reason):
        ran(body)


def test_a_mask_may_name_a_lane_that_has_ended_unless_masks_are_strict():
    body = "shfl.sync.idx.b32 %r1, %tid.x, 1, 31, -1; red.global.add.u32 [%rd1], %r1;"
    assert ran(body) == [2, 0]
    with pytest.raises(Fault, match="a lane that never runs it"):
        ran(body, strict_masks=True)


LANES = range(32)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("shfl.sync.down.b32 %r1, %r1, 3, 31, -1;", [n + 3 if n < 29 else n for n in LANES]),
        ("shfl.sync.up.b32 %r1, %r1, 3, 0, -1;", [n - 3 if n > 2 else n for n in LANES]),
        ("shfl.sync.bfly.b32 %r1, %r1, 5, 31, -1;", [n ^ 5 for n in LANES]),
        ("shfl.sync.idx.b32 %r1, %r1, 10, 0x181f, -1;", [n // 8 * 8 + 2 for n in LANES]),
        ("shfl.sync.up.b32 %r1, %r1, 1, 0x1800, -1;", [n - 1 if n % 8 else n for n in LANES]),
        (
            "shfl.sync.down.b32 %r2|%p1, %r1, 2, 31, -1; selp.u32 %r1, 1, 0, %p1;",
            [1] * 30 + [0] * 2,
        ),
        ("setp.lt.u32 %p1, %r1, 3; vote.sync.ballot.b32 %r1, !%p1, -1;", [2**32 - 8] * 32),
        ("and.b32 %r1, %r1, 1; match.any.sync.b32 %r1, %r1, -1;", [0x55555555, 0xAAAAAAAA] * 16),
        ("match.all.sync.b32 %r1, %r1, -1;", [0] * 32),
        ("sub.s32 %r1, %r1, 4; redux.sync.min.s32 %r1, %r1, -1;", [2**32 - 4] * 32),
        ("redux.sync.add.u32 %r1, %r1, -1;", [sum(LANES)] * 32),
        ("setp.lt.u32 %p1, %r1, 5; bar.red.popc.u32 %r1, 0, %p1;", [5] * 32),
        ("mov.u32 %r1, %lanemask_gt;", [2**32 - (2 << n) for n in LANES]),
    ],
)
def test_the_lanes_of_a_warp_meet(body, expected):
    assert each_lane(body) == expected


def test_a_jump_table_and_labels_of_one_name_in_two_blocks():
    body = """table: .branchtargets one, two; brx.idx %r1, table;
    one: { bra skip; mov.u32 %r1, 9; skip: add.u32 %r1, %r1, 10; }
    two: { bra skip; mov.u32 %r1, 9; skip: add.u32 %r1, %r1, 100; }"""
    assert each_lane(body, threads=2) == [110, 101]


def test_variables_start_with_their_values_and_may_point_to_others():
    variables = ".const .u32 table[2] = {7, 8}; .global .u64 second = generic(table)+4;"
    body = "ld.global.u64 %rd2, [second]; ld.u32 %r1, [%rd2]; st.u32 [%rd1], %r1;"
    assert ran(body, before=variables) == [8, 0]
