"""Idle instructions are a difference inside the timed loop, and no difference outside it."""

import pytest

from atomicbench.machine_code import host
from atomicbench.machine_code.facts import facts_of
from atomicbench.workload.operations import OPERATIONS


def facts(inside="", before="", top=""):
    text = f"""{top}
    f: testq %rsi, %rsi; je 2f
    {before}
    .p2align 6
    1: lock addl %eax, (%rdi)
    {inside}
    decq %rsi; jne 1b
    2: ret
    g: nop; ret"""
    return facts_of(host.read(text, "f"), OPERATIONS["add"])


@pytest.mark.parametrize(
    "padding",
    [
        ".rept {}; nop; .endr",
        ".rept 2; .rept {}; nop; .endr; .endr",
        ".rept {} * 100000; nop; .endr",
        ".nops {}",
        ".fill {}, 1, 0x90",
        ".skip {}, 0x90",
        ".byte {}",
        ".p2align {}",
    ],
)
def test_padding_in_the_loop_is_a_difference(padding):
    digests = [facts(padding.format(count)).code_digest for count in (1, 5, 5)]
    assert facts().code_digest != digests[0] != digests[1] == digests[2]


def test_repeated_instructions_are_counted():
    assert facts(".rept 300; nop; .endr").loop_length == facts().loop_length + 300
    assert facts(".rept 2; lock addl %eax, (%rdi); .endr").atomics == 3


@pytest.mark.parametrize("padding", ["nop", ".p2align 4,,10", ".rept 9; nopl (%rax); .endr"])
def test_padding_before_the_loop_is_no_difference(padding):
    assert facts(before=padding) == facts()


def test_data_in_another_section_is_no_part_of_the_loop():
    assert facts(".pushsection .note; .long 7; .popsection") == facts()


@pytest.mark.parametrize(
    ("top", "inside"),
    [(".set N, 300", ".rept N; nop; .endr"), (".macro idle; nop; .endm", "idle")],
)
def test_code_that_is_defined_elsewhere_is_identical_to_none(top, inside):
    assert facts(inside, top=top).code_digest is None
