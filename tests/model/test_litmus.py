"""Litmus tests of the model's memory, after the memory consistency chapter of the PTX manual.

Each gives the outcomes that must appear and must not. A thread is lines of PTX on the variables
x, y, z and pair, and its outcome is what it leaves in %a and %b.
"""

import struct
from itertools import product

import pytest

from atomicbench.model.addresses import Layout
from atomicbench.model.kernel import Kernel, Place
from atomicbench.model.machine import Machine
from atomicbench.model.search import Search
from atomicbench.model.thread import RECORD, Task

SCOPES = ["cta", "gpu", "sys"]
each_scope = pytest.mark.parametrize(("scope", "one_block"), [*product(SCOPES, [True, False])])
NEVER_ENDS = "never ends"


def outcomes(*threads, one_block=False, blocks=None):
    """Each outcome has the last thread's %a and %b last."""
    layout, tasks = Layout(), []
    blocks = blocks or [0 if one_block else at for at in range(len(threads))]
    for at, (body, block) in enumerate(zip(threads, blocks, strict=True)):
        ptx = f"""
        .global .u32 x; .global .u32 y; .global .u32 z; .global .align 16 .u32 pair[2];
        .entry k() {{ .reg .u32 %a, %b; .reg .pred %p; mov.u32 %a, 0; mov.u32 %b, 0;
        {body}; st.v2.u32 [{RECORD}], {{%a, %b}}; }}"""
        place = Place(block, 32 * at, len(threads), 128, 0)
        tasks.append([Task(Kernel(ptx, "k", layout), place, [], bytes(8))])
    return {
        tuple(struct.unpack("2I", state.records[0]) for state in world.states)
        if world.is_over
        else NEVER_ENDS
        for world in Search(Machine(tasks, layout.contents)).last_worlds()
    }


def last(found):
    return {outcome[-1] for outcome in found}


def covers(scope, one_block):
    return one_block or scope != "cta"


ALL, STALE = {(0, 0), (0, 1), (1, 0), (1, 1)}, (1, 0)
SEND = {
    "release": "st.u32 [x], 1; st.release.{0}.u32 [y], 1",
    "atomic": "st.u32 [x], 1; red.release.{0}.add.u32 [y], 1",
    "fence": "st.u32 [x], 1; fence.acq_rel.{0}; st.relaxed.{0}.u32 [y], 1",
    "one-way fence": "st.u32 [x], 1; fence.release.{0}; st.relaxed.{0}.u32 [y], 1",
}
RECEIVE = {
    "acquire": "ld.acquire.{0}.u32 %a, [y]; ld.u32 %b, [x]",
    "failed swap": "atom.acquire.{0}.cas.b32 %a, [y], 7, 8; ld.u32 %b, [x]",
    "fence": "ld.relaxed.{0}.u32 %a, [y]; fence.acq_rel.{0}; ld.u32 %b, [x]",
    "one-way fence": "ld.relaxed.{0}.u32 %a, [y]; fence.acquire.{0}; ld.u32 %b, [x]",
}


@each_scope
def test_a_message_passes_within_scope(scope, one_block):
    for send, receive in product(SEND.values(), RECEIVE.values()):
        found = last(outcomes(send.format(scope), receive.format(scope), one_block=one_block))
        assert found == (ALL - {STALE} if covers(scope, one_block) else ALL), (send, receive)


@pytest.mark.parametrize(
    ("send", "receive"),
    [
        ("st.u32 [x], 1; st.relaxed.gpu.u32 [y], 1", RECEIVE["acquire"]),
        ("st.u32 [x], 1; st.relaxed.gpu.u32 [y], 1; fence.acq_rel.gpu", RECEIVE["acquire"]),
        ("st.u32 [x], 1; fence.acq_rel.gpu; st.u32 [y], 1", RECEIVE["acquire"]),
        ("st.u32 [x], 1; fence.acquire.gpu; st.relaxed.gpu.u32 [y], 1", RECEIVE["acquire"]),
        ("st.u32 [x], 1; fence.acq_rel.cta; st.relaxed.gpu.u32 [y], 1", RECEIVE["acquire"]),
        ("st.u32 [x], 1; fence.acq_rel.gpu; st.relaxed.cta.u32 [y], 1", RECEIVE["acquire"]),
        ("st.u32 [x], 1; st.release.gpu.u32 [z], 1; st.relaxed.gpu.u32 [y], 1", RECEIVE["acquire"]),
        (SEND["release"], "ld.relaxed.gpu.u32 %a, [y]; ld.u32 %b, [x]"),
        (SEND["release"], "ld.u32 %a, [y]; fence.acq_rel.gpu; ld.u32 %b, [x]"),
        (SEND["release"], "ld.relaxed.gpu.u32 %a, [y]; fence.acq_rel.cta; ld.u32 %b, [x]"),
        (SEND["release"], "ld.relaxed.gpu.u32 %a, [y]; ld.acquire.gpu.u32 %b, [z]; ld.u32 %b, [x]"),
    ],
)
def test_a_message_with_one_part_missing_may_be_stale(send, receive):
    assert last(outcomes(send.format("gpu"), receive.format("gpu"))) == ALL


@each_scope
@pytest.mark.parametrize("fence", ["fence.sc", "fence.acq_rel", None])
def test_store_buffering_needs_sequential_fences(scope, one_block, fence):
    between = f"{fence}.{scope};" if fence else ""
    body = f"st.relaxed.{scope}.u32 [{{}}], 1; {between} ld.relaxed.{scope}.u32 %a, [{{}}]"
    found = outcomes(body.format("x", "y"), body.format("y", "x"), one_block=one_block)
    is_forbidden = fence == "fence.sc" and covers(scope, one_block)
    assert {(one[0], other[0]) for one, other in found} == (ALL - {(0, 0)} if is_forbidden else ALL)


@each_scope
def test_coherence(scope, one_block):
    """Two reads never go back in time. Outside its scope PTX lets them, and the model does not."""
    writer = f"st.relaxed.{scope}.u32 [x], 1; st.relaxed.{scope}.u32 [x], 2"
    reader = f"ld.relaxed.{scope}.u32 %a, [x]; ld.relaxed.{scope}.u32 %b, [x]"
    found = last(outcomes(writer, reader, one_block=one_block))
    assert found == {(a, b) for a in range(3) for b in range(a, 3)}
    own_write = f"st.relaxed.{scope}.u32 [x], 3; ld.relaxed.{scope}.u32 %a, [x]"
    assert last(outcomes(writer, own_write, one_block=one_block)) == {(1, 0), (2, 0), (3, 0)}


@each_scope
def test_atomicity(scope, one_block):
    add = f"atom.{scope}.add.u32 %a, [x], 1"
    found = {(one[0], other[0]) for one, other in outcomes(add, add, one_block=one_block)}
    assert found == {(0, 1), (1, 0)} | (set() if covers(scope, one_block) else {(0, 0)})


@each_scope
def test_a_release_sequence_goes_on_through_atomics_and_no_further(scope, one_block):
    send, receive = SEND["release"].format(scope), RECEIVE["acquire"].format(scope)
    atomic = outcomes(send, f"red.relaxed.{scope}.add.u32 [y], 2", receive, one_block=one_block)
    assert (3, 1) in last(atomic)
    assert ((3, 0) in last(atomic)) == (not covers(scope, one_block))
    after_it = f"ld.relaxed.{scope}.u32 %a, [y]; add.u32 %a, %a, 2; st.relaxed.{scope}.u32 [y], %a"
    assert (3, 0) in last(outcomes(send, after_it, receive, one_block=one_block))


@each_scope
def test_a_release_covers_the_threads_later_write_to_that_place(scope, one_block):
    send = f"{SEND['release'].format(scope)}; st.relaxed.{scope}.u32 [y], 2"
    found = last(outcomes(send, RECEIVE["acquire"].format(scope), one_block=one_block))
    assert ((2, 0) in found) == (not covers(scope, one_block))


def test_a_reduction_acquires_nothing():
    send = "st.u32 [x], 1; atom.release.gpu.add.u32 %a, [y], 1"
    for adding, may_be_stale in [("red.add.u32 [y], 1", True), ("atom.add.u32 %a, [y], 1", False)]:
        found = outcomes(send, f"{adding}; fence.acq_rel.gpu; ld.u32 %b, [x]")
        assert any(one[0] == 0 and other[1] == 0 for one, other in found) == may_be_stale


def test_order_is_passed_on_from_a_block_to_the_device():
    relay = "ld.acquire.cta.u32 %a, [y]; st.release.gpu.u32 [z], %a"
    receive = "ld.acquire.gpu.u32 %a, [z]; ld.u32 %b, [x]"
    assert STALE not in last(
        outcomes(SEND["release"].format("cta"), relay, receive, blocks=[0, 0, 1])
    )
    assert STALE in last(outcomes(SEND["release"].format("cta"), relay, receive, blocks=[0, 1, 1]))


def test_two_readers_may_disagree_on_the_order_of_two_writes():
    def disagree(fence):
        reader = f"ld.relaxed.gpu.u32 %a, [{{}}]; {fence}; ld.relaxed.gpu.u32 %b, [{{}}]"
        writers = "st.relaxed.gpu.u32 [x], 1", "st.relaxed.gpu.u32 [y], 1"
        found = outcomes(*writers, reader.format("x", "y"), reader.format("y", "x"))
        return any(outcome[2:] == (STALE, STALE) for outcome in found)

    assert disagree("fence.acq_rel.gpu")
    assert not disagree("fence.sc.gpu")


def test_a_barrier_orders_its_block():
    found = outcomes("st.u32 [x], 1; bar.sync 0", "bar.sync 0; ld.u32 %a, [x]", one_block=True)
    assert last(found) == {(1, 0)}


@pytest.mark.parametrize(
    ("body", "may_buffer"),
    [
        ("ld.relaxed.gpu.u32 %a, [{}]; st.relaxed.gpu.u32 [{}], 1", True),
        ("atom.add.u32 %a, [{}], 0; atom.exch.b32 %b, [{}], 1", True),
        ("ld.relaxed.gpu.u32 %a, [{}]; fence.acq_rel.cta; st.relaxed.gpu.u32 [{}], 1", True),
        ("ld.u32 %a, [{}]; ld.u32 %b, [z]; add.u32 %b, %b, 1; st.u32 [{}], %b", True),
        ("ld.relaxed.gpu.u32 %a, [{}]; fence.acq_rel.gpu; st.relaxed.gpu.u32 [{}], 1", False),
        ("ld.acquire.gpu.u32 %a, [{}]; st.release.gpu.u32 [{}], 1", False),
        ("ld.u32 %a, [{}]; or.b32 %b, %a, 1; st.u32 [{}], %b", False),
        ("ld.u32 %a, [{}]; setp.ne.u32 %p, %a, 9; @%p st.u32 [{}], 1", False),
        (
            "ld.u32 %a, [{}]; st.u32 [{record}], %a; ld.u32 %b, [{record}]; or.b32 %b, %b, 1;"
            "st.u32 [{}], %b",
            False,
        ),
    ],
)
def test_a_write_passes_a_read_unless_it_depends_on_it_or_is_ordered(body, may_buffer):
    found = outcomes(body.format("x", "y", record=RECORD), body.format("y", "x", record=RECORD))
    assert {(one[0], other[0]) for one, other in found} == (ALL if may_buffer else ALL - {(1, 1)})


def test_no_write_passes_a_read_of_its_own_place():
    assert last(outcomes("ld.u32 %a, [x]; st.u32 [x], 1; ld.u32 %b, [x]")) == {(0, 1)}


@pytest.mark.parametrize(
    "write", ["st.relaxed.gpu.u32 [x], 1", "atom.exch.b32 %b, [x], 1", "red.add.u32 [x], 1"]
)
@pytest.mark.parametrize(("release", "acquire"), [*product([True, False], repeat=2)])
def test_an_atomic_misses_a_late_write_unless_both_fences_are_there(write, release, acquire):
    send = f"{write}; mov.u32 %b, 0; {'membar.gl;' * release} st.relaxed.gpu.u32 [y], 1"
    receive = f"""ld.relaxed.gpu.u32 %a, [y]; setp.eq.u32 %p, %a, 1;
        {"membar.gl;" * acquire} @%p atom.add.u32 %b, [x], 0"""
    assert (STALE in last(outcomes(send, receive))) == (not (release and acquire))


@pytest.mark.parametrize("fence", ["", "membar.gl;"])
def test_two_pairs_of_writes_may_land_in_opposite_orders(fence):
    body = f"st.relaxed.gpu.u32 [{{}}], 1; {fence} st.relaxed.gpu.u32 [{{}}], 2; bar.sync 0"
    reader = "bar.sync 0; ld.u32 %a, [x]; ld.u32 %b, [y]"
    found = outcomes(body.format("x", "y"), body.format("y", "x"), reader, one_block=True)
    assert ((1, 1) in last(found)) == (not fence)


@pytest.mark.parametrize(("type_name", "size"), [("u8", 1), ("u16", 2), ("u32", 4)])
def test_neighbours_are_as_independent_as_other_places(type_name, size):
    data, flag = "[pair]", f"[pair+{size}]"
    receive = f"ld.acquire.gpu.{type_name} %a, {flag}; ld.{type_name} %b, {data}"
    send = f"st.{type_name} {data}, 1; st.relaxed.gpu.{type_name} {flag}, 1"
    assert last(outcomes(send, receive)) == ALL
    beside_a_release = (
        f"st.u32 [x], 1; st.release.gpu.{type_name} {data}, 1; st.relaxed.gpu.{type_name} {flag}, 1"
    )
    assert last(outcomes(beside_a_release, receive.replace(data, "[x]"))) == ALL


def test_a_wide_access_is_not_torn_by_narrow_ones_that_came_first():
    narrow = "ld.relaxed.gpu.u8 %b, [x+1]; ld.relaxed.gpu.u32 %a, [x]"
    found = last(outcomes(narrow, "ld.u8 %a, [x]; st.relaxed.gpu.u32 [x], 0x0101", narrow))
    assert found == {(0, 0), (0x0101, 0), (0x0101, 1)}


def test_a_read_only_load_may_miss_any_write():
    receive = "ld.acquire.gpu.u32 %a, [y]; membar.gl; ld.global.nc.u32 %b, [x]"
    assert last(outcomes(SEND["release"].format("gpu"), receive)) == ALL
    assert last(outcomes("st.u32 [x], 1; ld.global.nc.u32 %a, [x]")) == {(0, 0), (1, 0)}


def test_a_swap_that_fails_still_releases():
    send = "st.u32 [x], 1; atom.release.gpu.cas.b32 %a, [y], 7, 8"
    found = outcomes(send, "atom.acquire.gpu.exch.b32 %a, [y], 1; ld.u32 %b, [x]")
    swap_came_first = {other for one, other in found if one[0] == 0}
    assert swap_came_first == {(0, 1)}


def test_a_pair_of_halves_is_atomic_only_half_by_half():
    add = "mov.b32 %b, 0x3C003C00; atom.add.noftz.f16x2 %a, [x], %b"
    assert {a for a, _ in last(outcomes(add, add))} == {0, 0x3C00, 0x3C000000, 0x3C003C00}


@pytest.mark.parametrize(
    ("store", "load", "ends"),
    [
        ("st.relaxed.gpu", "ld.relaxed.gpu", True),
        ("st.volatile", "ld.volatile", True),
        ("st.relaxed.gpu", "ld", False),
        ("st", "ld.relaxed.gpu", False),
        ("st.relaxed.gpu", "ld.relaxed.cta", False),
    ],
)
def test_a_wait_ends_only_if_both_sides_are_atomic(store, load, ends):
    wait = f"again: {load}.u32 %a, [x]; setp.eq.u32 %p, %a, 0; @%p bra again"
    assert (NEVER_ENDS not in outcomes(f"{store}.u32 [x], 1", wait)) == ends


def test_a_release_outlives_many_writes_beside_it():
    """A cell keeps only its last writes, and must not forget what an earlier one released."""
    noise = "; ".join(f"st.relaxed.gpu.u8 [y+1], {value}" for value in range(1, 12))
    send = f"st.u32 [y], 0; st.u32 [x], 1; st.release.gpu.u8 [y], 1; {noise}"
    assert last(outcomes(send, "ld.acquire.gpu.u8 %a, [y]; ld.u32 %b, [x]")) == ALL - {STALE}
