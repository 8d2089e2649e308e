"""Whether a GPU's CAS loop adds to an 8- or 16-bit integer, and leaves the rest of its word alone.

There are too many ways to cut a lane out of a word and put it back for any pattern to match. So
the loop's arithmetic is worked out for many values of the slot. It may hold only shifts, masks and
sums, which cannot single out a rare value as a comparison can.
"""

import random
import struct
from collections.abc import Callable, Hashable
from functools import reduce
from operator import or_

from atomicbench.machine_code.classifier.cas_loop import CasLoop, Update
from atomicbench.machine_code.graph import Loop
from atomicbench.machine_code.instruction import Instruction, registers_in
from atomicbench.machine_code.values import NodeResult, Origin

_WORD = 0xFFFF_FFFF
_CALLS, _SLOT_VALUES = 8, 24  # that are tried
_EDGES = (0, _WORD, 0x7F7F_7F7F, 0x8080_8080, 0x7FFF_7FFF, 0x8000_8000, 0x00FF_00FF, 0xFF00_FF00)
_MAX_DEPTH = 24


class _NotPlain(Exception):
    """The slot's value goes through an instruction that is not worked out here."""


def narrow_add_of(loop: CasLoop) -> Update | None:
    maker = loop.maker()
    if loop.words > 1 or maker is None or loop.graph[maker].stem not in ("LOP3", "PRMT", "SEL"):
        return None
    # A 16-bit CAS is itself a loop, so the add may be in a loop around this one.
    around = [outer for outer in loop.region.loops_around(loop.cas) if outer >= loop.loop]
    is_nested = not loop.does_nothing_else()
    outer = around[1] if is_nested and around[1:] else loop.loop
    if not _only_retries(loop, outer):
        return None
    try:
        calls = [_swaps(loop, outer, seed) for seed in range(_CALLS)]
    except _NotPlain:
        return None
    changes = any(expected != stored for swaps in calls for expected, stored in swaps)
    for width in (8, 16):
        if changes and all(_adds_to_one_lane(swaps, width) for swaps in calls):
            return Update("add", f"int{width}")
    return None


def _only_retries(loop: CasLoop, outer: Loop) -> bool:
    """Whether it writes nothing else, and can end only on a test of two of the slot's values."""
    graph = loop.graph
    if any(graph[at].writes_memory and at not in loop.slot_reads for at in outer):
        return False
    for way_out in (*graph.exits(outer), *graph.exits(loop.loop)):
        for at in (w for name in graph[way_out].reads for w in loop.values.writers(way_out, name)):
            if at is None or not graph[at].opcode.startswith(("ISETP.EQ", "ISETP.NE")):
                return False
            reports_success = "CAST" in graph[loop.cas].modifiers
            compared = [_is_from_slot(loop, outer, at, name) for name in graph[at].sources[:2]]
            if graph[at].sources[2] != "PT" or not (any if reports_success else all)(compared):
                return False
    return True


def _is_from_slot(loop: CasLoop, outer: Loop, at: int, operand: str) -> bool:
    return bool(loop.values.inputs(at, registers_in(operand), outer) & loop.slot_reads)


def _swaps(loop: CasLoop, outer: Loop, seed: int) -> list[tuple[int, int]]:
    """What the CAS expects and stores in one call, for many values of the slot."""
    chance, fixed = random.Random(seed), dict[Hashable, int]()
    cas, swaps = loop.graph[loop.cas], []
    for seen in (*_EDGES, *(chance.getrandbits(32) for _ in range(_SLOT_VALUES))):

        def guess(origins: frozenset[Origin], is_from_slot: bool, seen: int = seen) -> int:
            # It may be an address, which for 16 bits is even.
            return seen if is_from_slot else fixed.setdefault(origins, 2 * chance.getrandbits(31))

        turn = _Turn(loop, outer, guess)
        swaps.append((turn.value(loop.cas, cas.expected), turn.value(loop.cas, cas.stored)))
    return swaps


def _adds_to_one_lane(swaps: list[tuple[int, int]], width: int) -> bool:
    for shift in range(0, 32, width):
        lane = (1 << width) - 1 << shift
        added = {(stored & lane) - (expected & lane) & lane for expected, stored in swaps}
        keeps_the_rest = all((expected ^ stored) & ~lane == 0 for expected, stored in swaps)
        # A loop that never expects a bit to be set, or clear, waits for that bit.
        expects_any = {0, _WORD} <= {expected for expected, _ in swaps}
        if len(added) == 1 and keeps_the_rest and expects_any:
            return True
    return False


class _Turn:
    """The values in one turn of the loop. `guess` gives those that cannot be worked out."""

    def __init__(
        self, loop: CasLoop, outer: Loop, guess: Callable[[frozenset[Origin], bool], int]
    ) -> None:
        self.loop, self.outer, self.guess = loop, outer, guess
        self._known: dict[frozenset[Origin], int] = {}

    def value(self, at: int, operand: str, depth: int = 0) -> int:
        if operand in ("RZ", "URZ", "PT", "UPT") or operand.lstrip("-").startswith("0x"):
            return int(operand, 16) & _WORD if "0x" in operand else int(operand.endswith("PT"))
        if operand[0] in "-~!":
            plain = self.value(at, operand[1:], depth)
            return {"-": -plain, "~": ~plain, "!": 1 - plain}[operand[0]] & _WORD
        origins = self.loop.values.origins(at, operand)
        if origins not in self._known:
            self._known[origins] = self._made(at, operand, origins, depth) & _WORD
        return self._known[origins] & (1 if "P" in operand else _WORD)

    def _made(self, at: int, operand: str, origins: frozenset[Origin], depth: int) -> int:
        loop, (origin, *others) = self.loop, origins
        if isinstance(origin, str) and not others and not (registers_in(origin) or "[" in origin):
            return self.value(at, origin) if origin.lstrip("-").startswith(("0x", "RZ")) else 0
        if isinstance(origin, NodeResult) and not others and origin.at not in loop.slot_reads:
            instruction = loop.graph[origin.at]

            def source(position: int) -> int:
                return self.value(origin.at, instruction.sources[position], depth + 1)

            is_from_slot = _is_from_slot(loop, self.outer, at, operand)
            is_test = origin.word < 0
            if depth < _MAX_DEPTH and not instruction.guard and origin.word <= 0:
                result = _result(instruction, source, is_test)
                if result is not None and not (is_test and is_from_slot):
                    return result
            if is_from_slot or not loop.values.is_fixed(at, operand, self.outer):
                raise _NotPlain
            return self.guess(origins, False)
        return self.guess(origins, _is_from_slot(loop, self.outer, at, operand))


def _result(instruction: Instruction, source: Callable[[int], int], is_test: bool) -> int | None:
    """The low word of an integer instruction's result, or its predicate."""
    stem, modifiers = instruction.stem.removeprefix("U"), {*instruction.modifiers}
    if stem == "LOP3":
        bits = _by_table(source(0), source(1), source(2), source(3))
        return int(bits != 0) if is_test else bits
    if stem == "ISETP" and modifiers & {"EQ", "NE"} and instruction.sources[2].endswith("PT"):
        are_equal = source(0) == source(1)
        if "EX" in modifiers:  # the low words' outcome is last
            are_equal = are_equal and bool(source(3)) == ("EQ" in modifiers)
        return int(are_equal == ("EQ" in modifiers))
    if is_test or not modifiers <= {"U32", "S32", "IADD", "SHL", "WIDE", "64", "L", "R", "HI", "W"}:
        return None
    if stem in ("IADD3", "IADD", "VIADD"):
        return sum(map(source, range(len(instruction.sources))))
    if stem == "IMAD" and "HI" not in modifiers:
        return source(0) * source(1) + source(2)
    if stem == "LEA" and "HI" in modifiers:
        return ((source(2) << 32 | source(0)) << source(3) >> 32) + source(1)
    if stem == "LEA":
        return (source(0) << source(2)) + source(1)
    if stem == "SHF":
        return _shifted(source(0), source(1), source(2), modifiers)
    if stem == "PRMT":
        return _permuted(source(0), source(1), source(2))
    if stem == "SEL":
        return source(0) if source(2) else source(1)
    if stem == "HFMA2" and instruction.sources[:2] == ("-RZ", "RZ") and not instruction.reads:
        high, low = map(float, instruction.sources[2:]) if "NAN" not in instruction.text else (0, 0)
        return int.from_bytes(struct.pack("<2e", low, high), "little")  # a constant, as two halves
    return None


def _by_table(first: int, second: int, third: int, table: int) -> int:
    def where(row: int) -> int:
        bits = (first if row & 4 else ~first) & (second if row & 2 else ~second)
        return bits & (third if row & 1 else ~third) & _WORD

    return reduce(or_, (where(row) for row in range(8) if table >> row & 1), 0)


def _shifted(low: int, places: int, high: int, modifiers: set[str]) -> int:
    """The two words are shifted as one, and one of them is the result."""
    places = places % 32 if "W" in modifiers else min(places, 32)
    both = high << 32 | low
    if "S32" in modifiers:
        both -= (both >> 63) << 64
    both = both << places if "L" in modifiers else both >> places
    return both >> 32 if "HI" in modifiers else both


def _permuted(first: int, selector: int, second: int) -> int:
    """Each hexadecimal digit of the selector picks one of the eight bytes, or spreads its sign."""
    eight, result = second << 32 | first, 0
    for place in range(4):
        digit = selector >> 4 * place & 0xF
        byte = eight >> 8 * (digit & 7) & 0xFF
        result |= (0xFF * (byte >> 7) if digit & 8 else byte) << 8 * place
    return result
