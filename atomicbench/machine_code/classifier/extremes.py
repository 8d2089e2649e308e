"""Whether a GPU's CAS loop is a min or a max, and what it does with a NaN.

Such a loop only compares the slot with its operand, and chooses one of them. So there are just
five situations, and each is followed through the comparisons, the selections and the branches.
"""

from collections.abc import Iterable
from typing import Literal, TypeVar

from atomicbench.machine_code.classifier.cas_loop import (
    MIN_OR_MAX,
    CasLoop,
    Extreme,
    NanRule,
    Update,
)
from atomicbench.machine_code.instruction import Instruction, registers_in
from atomicbench.machine_code.sass_parser import predicate_word, word_of
from atomicbench.machine_code.values import NodeResult, Origin

T = TypeVar("T")
Side = Literal["slot", "operand"]
# The slot is below the operand, and so on.
Situation = Literal["below", "equal", "above", "nan operand", "nan slot"]

_SELECTS = ("SEL", "FSEL")
_MIN_MAX = ("FMNMX", "IMNMX", "VIMNMX")
_HOLDS_FOR = {"LT": "<", "LE": "<=", "GT": ">", "GE": ">=", "EQ": "=", "NE": "<>", "NUM": "<=>"}
_HOLDS_FOR |= {f"{name}U": f"{signs}?" for name, signs in _HOLDS_FOR.items()} | {"NAN": "?"}
_SIGNS: dict[Situation, str] = {
    "below": "<>",
    "equal": "==",
    "above": "><",
}  # slot first, operand first
_KNOWN = {*_HOLDS_FOR, "MIN", "MAX", "AND", "OR", "EX", "FTZ", "U32", "S32", "U64", "S64"}
# By the side that is left when the operand is a NaN, and the side when the slot is.
_NAN_RULES: dict[tuple[Side | None, Side | None], NanRule] = {
    ("slot", "operand"): "number-wins",
    ("slot", "slot"): "slot-stays",
    ("operand", "slot"): "nan-wins",
}
_MAX_DEPTH = 12


def extreme_of(loop: CasLoop) -> Update | None:
    operand = []
    for word in range(loop.words):
        found = _operands(loop, loop.cas, word_of(loop.stored, word), word, depth=0)
        if len(found) != 1:
            return None
        operand.append(found.pop())

    elements: set[str] = set()

    def left(situation: Situation) -> Side | None:
        return _Evaluation(loop, operand, situation, elements).side_left()

    op = {("operand", "slot"): "max", ("slot", "operand"): "min"}.get(
        (str(left("below")), str(left("above")))
    )
    if op is None or len(elements) != 1:
        return None
    (element,) = elements
    if not element.endswith(str(32 * loop.words)):
        return None
    if "int" in element:
        return Update(MIN_OR_MAX, element.removeprefix("u"), Extreme(op, element.startswith("u")))
    nans = _NAN_RULES.get((left("nan operand"), left("nan slot")))
    extreme = Extreme(op, nans=nans, keeps_ties=left("equal") == "slot")
    return Update(MIN_OR_MAX, element, extreme) if nans and len(elements) == 1 else None


def _operands(loop: CasLoop, at: int, name: str, word: int, depth: int) -> set[frozenset[Origin]]:
    """The values other than the slot's that a word is chosen from, each by its origins."""
    if loop.is_old(at, name, word) or depth > _MAX_DEPTH:
        return set()
    origins = loop.values.origins(at, name)
    if loop.values.is_fixed(at, name, loop.loop):
        return {origins}
    found = set()
    for origin in origins:
        if isinstance(origin, NodeResult) and loop.graph[origin.at].stem in (*_SELECTS, *_MIN_MAX):
            for source in loop.graph[origin.at].sources[:2]:
                found |= _operands(loop, origin.at, word_of(source, origin.word), word, depth + 1)
    return found


class _Evaluation:
    """What the code does in one situation. Each answer is None where that is not known."""

    def __init__(
        self,
        loop: CasLoop,
        operand: list[frozenset[Origin]],
        situation: Situation,
        elements: set[str],
    ) -> None:
        """The types that the two sides are compared as are added to `elements`."""
        self.loop, self.graph, self.values = loop, loop.graph, loop.values
        self.operand, self.situation, self.elements = operand, situation, elements

    def side_left(self) -> Side | None:
        """Which side the slot holds in the end."""
        loop = self.loop
        low_halves = {at for test in loop.tests for at in self._low_half(test)}
        if any(self._compares(test) is None for test in {*loop.tests} - low_halves):
            return None
        if not self._reaches_cas():
            return "slot"
        stored = (word_of(loop.stored, word) for word in range(loop.words))
        return _agreed(self._side(loop.cas, name, word) for word, name in enumerate(stored))

    def _reaches_cas(self) -> bool:
        """It looks back to the operand's maker, since a test for a NaN may precede the loop."""
        graph, cas = self.graph, self.loop.cas
        if self._runs(cas) is False:
            return False
        makers = {origin.at for origin in self.operand[0] if isinstance(origin, NodeResult)}
        starts = {0, *makers}
        seen, pending = {cas}, [cas]
        while pending:
            at = pending.pop()
            if at in starts:
                return True
            found = [p for p in graph.predecessors[at] if p not in seen and self._can_go(p, at)]
            seen.update(found)
            pending += found
        return False

    def _can_go(self, at: int, successor: int) -> bool:
        instruction = self.graph[at]
        if not (instruction.goes_on and (instruction.targets or instruction.exits)):
            return True
        conditions = [source for source in instruction.sources if "P" in source[:3]]
        leaves = _all([self._runs(at), *(self._truth(at, name) for name in conditions)])
        successors = self.graph.nodes[at].successors  # the next instruction is the last
        return leaves is None or successor in (successors[:-1] if leaves else successors[-1:])

    def _runs(self, at: int, depth: int = 0) -> bool | None:
        guard = self.graph[at].guard
        return self._truth(at, guard, depth) if guard else True

    def _side(self, at: int, name: str, word: int, depth: int = 0) -> Side | None:
        """Which side an operand is that word of."""
        if name[0] in "-|~" or depth > _MAX_DEPTH:
            return None
        if self.loop.is_old(at, name, word):
            return "slot"
        origins = self.values.origins(at, name)
        if origins == self.operand[word]:
            return "operand"
        return _agreed(
            self._chosen(origin, word, depth + 1) if isinstance(origin, NodeResult) else None
            for origin in origins
            if isinstance(origin, str) or self._runs(origin.at, depth + 1) is not False
        )

    def _chosen(self, made: NodeResult, word: int, depth: int) -> Side | None:
        at, instruction = made.at, self.graph[made.at]
        if instruction.stem not in (*_SELECTS, *_MIN_MAX) or made.word < 0:
            return None
        names = [word_of(source, made.word) for source in instruction.sources[:2]]
        first, second = (self._side(at, name, word, depth) for name in names)
        holds = self._truth(at, instruction.sources[2], depth)
        if holds is None:
            return None
        if instruction.stem in _SELECTS:
            return first if holds else second
        if {first, second} != {"slot", "operand"} or not self._is_known(instruction):
            return None
        return self._least_or_greatest(holds, nan_wins="NAN" in instruction.modifiers)

    def _least_or_greatest(self, is_least: bool, nan_wins: bool = False) -> Side:
        if self.situation in ("nan operand", "nan slot"):
            return "operand" if (self.situation == "nan operand") == nan_wins else "slot"
        # On a tie it puts −0.0 below 0.0, so it may take the operand.
        return "slot" if self.situation == ("below" if is_least else "above") else "operand"

    def _is_known(self, instruction: Instruction) -> bool:
        """Whether we know all its modifiers. It also notes the type that it compares as."""
        modifiers = {*instruction.modifiers}
        if instruction.stem[0] in "FD":
            self.elements.add("float32" if instruction.stem[0] == "F" else "float64")
        else:
            sign = "u" if modifiers & {"U32", "U64"} else ""
            self.elements.add(f"{sign}int{64 if modifiers & {'EX', 'U64', 'S64'} else 32}")
        return modifiers <= _KNOWN

    def _truth(self, at: int, predicate: str, depth: int = 0) -> bool | None:
        name = predicate.removeprefix("!")
        truth: bool | None = True
        if name not in ("PT", "UPT"):
            origins = self.values.origins(at, name) if depth < _MAX_DEPTH else ()
            truth = _agreed(
                self._result(origin, depth + 1) if isinstance(origin, NodeResult) else None
                for origin in origins
            )
        return None if truth is None else truth != predicate.startswith("!")

    def _result(self, made: NodeResult, depth: int) -> bool | None:
        """The truth of a predicate that a node sets."""
        at, instruction = made.at, self.graph[made.at]
        if instruction.stem not in ("ISETP", "FSETP", "DSETP") or instruction.guard:
            return None
        if made.word != predicate_word(0):  # that of a min or a max is set if both sides are NaN
            return False if {"MIN", "MAX"} & {*instruction.modifiers} else None
        parts = [self._compares(at, depth), self._truth(at, instruction.sources[2], depth)]
        if "OR" in instruction.modifiers:
            return True if True in parts else None if None in parts else False
        return _all(parts)

    def _compares(self, at: int, depth: int = 0) -> bool | None:
        """The outcome of a comparison, before it is combined with another predicate."""
        instruction = self.graph[at]
        modifiers, (one, other) = instruction.modifiers, instruction.sources[:2]
        if instruction.stem not in ("ISETP", "FSETP", "DSETP"):
            return None
        if other == "+INF" and one.startswith("|") and modifiers[0] in ("GTU", "LE"):
            one = other = one.strip("|")  # only a NaN is not at most infinity
            modifiers = ("NAN" if modifiers[0] == "GTU" else "NUM",)
        first, second = (self._whole_side(at, one, 0, depth), self._whole_side(at, other, 1, depth))
        if first is None or second is None:
            return None
        if first == second == "slot" and one != other:  # the test for a retry
            return None
        if not self._is_known(instruction):
            return None
        if modifiers[0] in ("MIN", "MAX"):  # it tells whether to take the first
            return self._least_or_greatest(modifiers[0] == "MIN") == first
        if self.situation in (f"nan {first}", f"nan {second}"):
            sign = "?"
        else:
            sign = "=" if first == second else _SIGNS[self.situation][first == "operand"]
        return sign in _HOLDS_FOR[modifiers[0]]

    def _whole_side(self, at: int, name: str, position: int, depth: int) -> Side | None:
        """The side that a comparison's operand is in all of its words."""
        instruction, words = self.graph[at], self.loop.words
        if "EX" in instruction.modifiers:
            lows = self._low_half(at)
            if words != 2 or not lows:
                return None
            sides = [self._side(low, self.graph[low].sources[position], 0, depth) for low in lows]
            return _agreed([*sides, self._side(at, name, 1, depth)])
        if words != (2 if instruction.stem == "DSETP" else instruction.words):
            return None
        return _agreed(self._side(at, word_of(name, word), word, depth) for word in range(words))

    def _low_half(self, at: int) -> list[int]:
        """The comparisons of the low words that one of two high words goes on from."""
        high = self.graph[at]
        if "EX" not in high.modifiers or not registers_in(high.sources[-1]):
            return []
        writers = self.values.writers(at, high.sources[-1])
        wanted = f"ISETP.{high.modifiers[0]}.U32.AND"
        found = [low for low in writers if low is not None and self.graph[low].opcode == wanted]
        return found if len(found) == len(writers) else []


def _agreed(answers: Iterable[T | None]) -> T | None:
    distinct = set(answers)
    return distinct.pop() if len(distinct) == 1 else None


def _all(truths: list[bool | None]) -> bool | None:
    return False if False in truths else None if None in truths else True
