"""The search of `check`, the launches of `simulate` and PTX's axioms, on small programs."""

import random
import struct
from itertools import product

import numpy as np
import pytest
from axioms import PLACES, Step, allowed_outcomes

from atomicbench.model.kernel import Kernel, Place
from atomicbench.model.launch.description import KernelLaunch, NamedArray, address_of_array
from atomicbench.model.launch.outcome import FaultCode
from atomicbench.model.launch.simulation import run_schedules
from atomicbench.model.machine import Machine
from atomicbench.model.search import Search
from atomicbench.model.thread import Task

WORDS, ARRAY = 16, address_of_array(0)  # the places come first in it, and then the kept reads
ORDERS = {
    "ld": ["relaxed", "relaxed", "acquire"],
    "st": ["relaxed", "relaxed", "release"],
    "exch": ["relaxed"] * 4 + ["acquire", "release", "acq_rel"],
    "add": ["relaxed"] * 4 + ["acquire", "release", "acq_rel"],
}


def kernel_of(bodies):
    """Each block runs one of the bodies."""
    parts = (
        f"setp.ne.u32 %p, %block, {at}; @%p bra past{at}; {body}; ret; past{at}:"
        for at, body in enumerate(bodies)
    )
    return f""".entry k(.param .u64 array) {{
        .reg .u32 %block, %r<{WORDS}>; .reg .u64 %at; .reg .pred %p;
        ld.param.u64 %at, [array]; mov.u32 %block, %ctaid.x; {" ".join(parts)} ret; }}"""


def searched(bodies):
    """Every array that the search can leave."""
    kernel, blocks = Kernel(kernel_of(bodies), "k"), range(len(bodies))
    tasks = [[Task(kernel, Place(at, 0, len(blocks), 1, 0), [ARRAY], b"")] for at in blocks]
    machine = Machine(tasks, {ARRAY: bytes(4 * WORDS)})
    worlds = Search(machine).last_worlds()
    return {struct.unpack(f"{WORDS}I", machine.final_bytes(world, ARRAY)) for world in worlds}


def simulated(bodies):
    """The arrays that its schedules left, and its faults."""
    arrays = [NamedArray("array", np.zeros(WORDS, np.uint32))]
    launch = KernelLaunch((len(bodies), 1, 1), (1, 1, 1), [struct.pack("Q", ARRAY)], arrays)
    left = set()
    simulation = run_schedules(
        kernel_of(bodies), "k", launch, test=lambda arrays: left.add(tuple(arrays[0].tolist()))
    )
    return left, {fault.code for fault in simulation.faults}


def random_program(seed):
    chance, values = random.Random(seed), (1 << bit for bit in range(WORDS))

    def access(place):
        kind = chance.choice([*ORDERS])
        value = 0 if kind == "add" and chance.random() < 0.3 else next(values)
        is_kept = kind == "ld" or (kind != "st" and chance.random() < 0.5)
        return Step(kind, chance.choice(ORDERS[kind]), place, value, is_kept)

    def thread(first):
        steps = [access(first), access(1 - first)]
        if (order := chance.choice([None, None, "acq_rel", "sc"])) is not None:
            steps.insert(1, Step("fence", order))
        return steps

    threads = [thread(0), thread(1)]
    if chance.random() < 0.4:
        return [*threads, [access(chance.randrange(PLACES))]]
    threads[0].insert(chance.randrange(3), access(chance.randrange(PLACES)))
    return threads


def bodies_of(threads):
    bodies, word = [], PLACES
    for steps in threads:
        lines, kept = [], []
        for kind, order, place, value, is_kept in steps:
            at, register = f"[%at+{4 * place}]", f"%r{word if is_kept else 0}"
            lines.append(
                {
                    "ld": f"ld.{order}.gpu.u32 {register}, {at}",
                    "st": f"st.{order}.gpu.u32 {at}, {value}",
                    "exch": f"atom.{order}.gpu.exch.b32 {register}, {at}, {value}",
                    "add": f"atom.{order}.gpu.add.u32 {register}, {at}, {value}",
                    "fence": f"fence.{order}.gpu",
                }[kind]
            )
            if is_kept:
                kept.append(f"st.u32 [%at+{4 * word}], {register}")
                word += 1
        bodies.append("; ".join(lines + kept))
    return bodies


def as_array(outcome):
    words = *outcome[-PLACES:], *outcome[:-PLACES]
    return words + (0,) * (WORDS - len(words))


@pytest.mark.parametrize("seed", [*range(20, 40), 78, 87, 94, 110, 118, 147, 151, 192, 211, 256])
def test_the_search_gives_the_outcomes_that_the_axioms_allow_and_a_launch_no_other(seed):
    threads = random_program(seed)
    allowed, bodies = set(map(as_array, allowed_outcomes(threads))), bodies_of(threads)
    assert searched(bodies) == allowed
    assert simulated(bodies)[0] <= allowed


SENDS = [
    "st.relaxed.gpu.u32 [%at+4], 1",
    "st.release.gpu.u32 [%at+4], 1",
    "st.release.cta.u32 [%at+8], 1; red.add.u32 [%at+4], 1",
    "fence.acq_rel.cta; st.relaxed.gpu.u32 [%at+4], 1",
    "membar.gl; atom.exch.b32 %r0, [%at+4], 1",
]
RECEIVES = [("relaxed", ""), ("acquire", ""), ("relaxed", "membar.cta;"), ("relaxed", "membar.gl;")]


@pytest.mark.parametrize(("send", "receive"), [*product(SENDS, RECEIVES)])
def test_both_runners_miss_a_message_in_the_same_programs(send, receive):
    order, fence = receive
    wait = f"again: ld.{order}.gpu.u32 %r1, [%at+4]; setp.eq.u32 %p, %r1, 0; @%p bra again; {fence}"

    def program(write, read):
        return [f"{write}; {send}", f"{wait} {read}; st.u32 [%at+12], %r2"]

    plain = program("st.u32 [%at], 7", "ld.u32 %r2, [%at]")
    may_be_stale = any(array[3] == 0 for array in searched(plain))
    assert simulated(plain)[1] == ({FaultCode.DATA_RACE} if may_be_stale else set())

    atomic = program("atom.exch.b32 %r0, [%at], 7", "atom.add.u32 %r2, [%at], 0")
    assert searched(atomic) == simulated(atomic)[0]
    assert any(array[3] == 0 for array in searched(atomic)) == may_be_stale


@pytest.mark.parametrize(
    ("add", "faults"), [("atom.add.u32 %r0,", set()), ("red.add.u32", {FaultCode.DATA_RACE})]
)
def test_a_fence_acquires_from_an_unused_atom_and_not_from_a_red(add, faults):
    send = "st.u32 [%at], 7; fence.acq_rel.gpu; atom.exch.b32 %r0, [%at+4], 5"
    # A 6 shows that the add came after the exchange.
    receive = f"""{add} [%at+4], 1; fence.acq_rel.gpu; ld.relaxed.gpu.u32 %r1, [%at+4];
        setp.ne.u32 %p, %r1, 6; @%p ret; ld.u32 %r2, [%at]; st.u32 [%at+8], %r2"""
    assert simulated([send, receive])[1] == faults


@pytest.mark.parametrize("fence", ["fence.sc.gpu", "fence.acq_rel.gpu", "fence.acq_rel.cta"])
@pytest.mark.parametrize("has_second_fence", [False, True])
def test_an_unused_atom_stays_late_past_a_fence_that_nobody_acquires_from(fence, has_second_fence):
    body = f"""atom.add.u32 %r0, [%at], 1; {fence}; atom.add.u32 %r1, [%at+4], 1;
        setp.eq.u32 %p, %r1, 0; @%p ret; {f"{fence};" if has_second_fence else ""}
        atom.exch.b32 %r2, [%at], 0; st.u32 [%at+8], %r2"""
    sums = {array[2] for array in simulated([body, body])[0]}
    assert sums == ({2} if has_second_fence and fence.endswith("gpu") else {1, 2})
