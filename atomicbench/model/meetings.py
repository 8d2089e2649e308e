"""Translates the instructions at which threads meet: barriers, votes, matches and shuffles."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce

from atomicbench.errors import Unknown
from atomicbench.model.events import UNDEFINED, ActiveMask, Meeting, Operands
from atomicbench.model.translation import PtxInstruction

Brought = Mapping[int, Operands]  # by lane: its mask, its value, and any further operands
Answer = Callable[[int, Brought], int]

_WORD = 0xFFFF_FFFF
_REDUCTIONS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def _values(brought: Brought) -> list[int]:
    return [operands[1] for operands in brought.values()]


def _lanes_with(value: int, brought: Brought) -> int:
    return sum(1 << lane for lane, operands in brought.items() if operands[1] == value)


_VOTES: dict[str, Answer] = {
    "ballot": lambda lane, brought: _lanes_with(1, brought),
    "all": lambda lane, brought: int(all(_values(brought))),
    "and": lambda lane, brought: int(all(_values(brought))),
    "any": lambda lane, brought: int(any(_values(brought))),
    "or": lambda lane, brought: int(any(_values(brought))),
    "uni": lambda lane, brought: int(len(set(_values(brought))) == 1),
    "popc": lambda lane, brought: sum(_values(brought)),
}


def _in_warp(instruction: PtxInstruction, answer: Answer, values: Sequence[str]) -> None:
    """The mask is the last operand. Bit 32 of the answer goes to a second target, as in `a|p`."""
    instruction.take_one("sync")
    operands = [instruction.bits(instruction.operands[-1], "b32"), *values]
    found = instruction.ask(
        Meeting, operands, is_of_block=False, orders_memory=False, answer=answer
    )
    target, _, predicate = instruction.operands[0].partition("|")
    instruction.set(target, f"{found} & {_WORD}")
    if predicate:
        instruction.set(predicate, f"{found} >> 32")


def vote(instruction: PtxInstruction) -> None:
    _, predicate, _ = instruction.expect_operands(3)
    answer = _VOTES[instruction.take_one("ballot", "all", "any", "uni")]
    _in_warp(instruction, answer, [instruction.bits(predicate, "pred")])


def match(instruction: PtxInstruction) -> None:
    _, value, _ = instruction.expect_operands(3)
    if instruction.type not in ("b32", "b64"):
        raise Unknown("its type")
    wants_all = instruction.take_one("any", "all") == "all"

    def answer(lane: int, brought: Brought) -> int:
        alike = _lanes_with(brought[lane][1], brought)
        if not wants_all:
            return alike
        return alike | 1 << 32 if alike.bit_count() == len(brought) else 0

    _in_warp(instruction, answer, [instruction.bits(value, instruction.type)])


def reduce_in_warp(instruction: PtxInstruction) -> None:
    _, value, _ = instruction.expect_operands(3)
    combine = _REDUCTIONS[instruction.take_one(*_REDUCTIONS)]
    if instruction.type not in ("s32", "u32", "b32"):
        raise Unknown("its type")

    def answer(lane: int, brought: Brought) -> int:
        return reduce(combine, _values(brought)) & _WORD

    _in_warp(instruction, answer, [instruction.number(value, instruction.type)])


def shuffle(instruction: PtxInstruction) -> None:
    _, *given, _ = instruction.expect_operands(5)
    if instruction.type != "b32":
        raise Unknown("its type")
    answer = partial(_shuffled, instruction.take_one("up", "down", "bfly", "idx"))
    _in_warp(instruction, answer, [instruction.bits(operand, "b32") for operand in given])


def _shuffled(mode: str, lane: int, brought: Brought) -> int:
    """A lane that did not come gives undefined bits."""
    _, own, index, control = brought[lane]
    index, segment = index & 31, control >> 8 & 31
    bound = lane & segment | control & 31 & ~segment
    if mode == "idx":
        source = lane & segment | index & ~segment
    else:
        source = {"up": lane - index, "down": lane + index, "bfly": lane ^ index}[mode]
    if source < bound if mode == "up" else source > bound:
        return own
    return 1 << 32 | (brought[source][1] if source in brought else UNDEFINED & _WORD)


def active_mask(instruction: PtxInstruction) -> None:
    (target,) = instruction.expect_operands(1)
    instruction.set(target, instruction.ask(ActiveMask))


def barrier(instruction: PtxInstruction) -> None:
    """Of a warp, of a whole block, or of as many of a block's threads as its count says."""
    is_of_block = not instruction.take("warp")
    instruction.take("cta")
    instruction.take("aligned")
    kind = instruction.take_one("sync", "red", "arrive")
    if kind == "red":
        target, number, *count, predicate = instruction.expect_operands(3, 4)
        value = instruction.bits(predicate, "pred")
        answer = _VOTES[instruction.take_one("popc", "and", "or")]
    else:
        counts = (2,) if kind == "arrive" else (1, 2) if is_of_block else (1,)
        number, *count = instruction.expect_operands(*counts)
        target, value, answer = "_", "0", _no_answer
    number, *count = (instruction.bits(operand, "b32") for operand in (number, *count))
    facts = {"is_of_block": is_of_block, "is_counted": bool(count), "waits": kind != "arrive"}
    operands = [number, value, *count]
    found = instruction.ask(Meeting, operands, orders_memory=True, answer=answer, **facts)
    instruction.set(target, found)


def _no_answer(lane: int, brought: Brought) -> int:
    return 0
