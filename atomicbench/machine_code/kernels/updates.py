"""Which operation a CAS loop performs, if it is one that has a name."""

from typing import NamedTuple

from atomicbench.machine_code.hints.compiled import MIN_OR_MAX
from atomicbench.machine_code.kernels.graph import Loop
from atomicbench.machine_code.kernels.statements import Statement, registers_in, word_of
from atomicbench.machine_code.kernels.values import Made, Origin, Values

_INTEGER_ADDS = ("IADD3", "IADD", "VIADD", "IADD32I")
_PRODUCTS = ("FFMA", "DFMA", "HFMA2", "IMAD")  # a × b + c
_EXTREMES = ("FMNMX", "DMNMX", "IMNMX", "VIMNMX")
_SELECTS = ("SEL", "FSEL")
_EQUALITIES = {"EQ", "NE", "EQU", "NEU", "NAN", "NUM"}
# These only move a half about within its word.
_SHUFFLES = ("PRMT", "LOP3", "SHF", "MOV", "ISETP", "F2F", "F2FP", *_SELECTS)
_TRUTH_TABLES = (0xF0, 0xCC, 0xAA)  # of the three operands of LOP3


class Update(NamedTuple):
    op: str
    element: str  # an integer is called signed, whatever it is


def expected_of(cas: Statement) -> str:
    return cas.sources[-2]


def stored_by(atomic: Statement) -> str:
    """The operand that an atomic or a store writes, or combines with the slot."""
    return atomic.sources[-1]


class CasLoop:
    """A CAS that is retried on one slot, and the values that go round its loop."""

    def __init__(self, values: Values, cas: int, loop: Loop) -> None:
        self.values, self.graph, self.cas, self.loop = values, values.graph, cas, loop
        self.words = self.graph[cas].words
        # The loop may be unrolled, and may load the slot again on each turn.
        address = values.address(cas)
        self.slot_reads = {
            at
            for at in loop
            if (self.graph[at].atomic or self.graph[at].loads) and values.address(at) == address
        }
        self.old: set[Origin] = {Made(at, w) for at in self.slot_reads for w in range(self.words)}
        for at in self.slot_reads:
            if (atomic := self.graph[at].atomic) and atomic.kind == "cas":
                self.old |= self._origins(at, expected_of(self.graph[at]))

    def _origins(self, at: int, operand: str) -> set[Origin]:
        """Of every word of a value as wide as the slot."""
        operands = (word_of(operand, word) for word in range(self.words))
        return {origin for each in operands for origin in self.values.origins(at, each)}

    def depends_on_slot(self, at: int, operand: str) -> bool:
        inputs = self.values.inputs(at, registers_in(operand), self.loop)
        return bool(inputs & self.slot_reads) or self._is_old(at, operand, allow_signs=True)

    def _is_old(self, at: int, operand: str, allow_signs: bool = False) -> bool:
        """Whether the operand is the slot's value as it was last seen."""
        registers = registers_in(operand)
        if not registers or not (allow_signs or operand == registers[0]):
            return False
        origins = self.values.origins(at, operand)
        return origins <= self.old and any(isinstance(origin, Made) for origin in origins)

    def update(self) -> Update | None:
        """None unless the loop does just what one instruction could do."""
        if half_add := self._half_add():
            return half_add
        if self.words > 2:
            return None
        stored = stored_by(self.graph[self.cas])
        if not self.depends_on_slot(self.cas, stored):  # then only its tests tell what it does
            return self._extreme(self.values.origins(self.cas, stored)) or self._exchange()
        if (at := self._maker(stored)) is None:
            return None
        statement = self.graph[at]
        if statement.stem in (*_SELECTS, *_EXTREMES):
            return self._chosen(at)
        op = self._combining_op(at)
        if op is None or self._tests() or not self._is_whole(at, op):
            return None
        return Update(op, self._element(statement))

    def _maker(self, operand: str) -> int | None:
        """The one node of the loop that makes an operand of the CAS."""
        origins = self.values.origins(self.cas, operand)
        origin = next(iter(origins)) if len(origins) == 1 else None
        return origin.at if isinstance(origin, Made) and origin.at in self.loop else None

    def _element(self, statement: Statement) -> str:
        if statement.stem.startswith("H"):
            return f"{_half_type([statement])}x2"
        return {"F": "float32", "D": "float64"}.get(statement.stem[0], f"int{32 * self.words}")

    def _old_operand(self, at: int) -> int | None:
        """Which source is the old value, if just one is and no other depends on the slot."""
        sources = self.graph[at].sources
        using = [
            position
            for position, source in enumerate(sources)
            if "P" not in source and self.depends_on_slot(at, source)  # a carry may depend on it
        ]
        return using[0] if len(using) == 1 and self._is_old(at, sources[using[0]]) else None

    def _combining_op(self, at: int) -> str | None:
        """`add`, `sub`, `and`, `or` or `xor`, if the node does that to the old value."""
        statement, position = self.graph[at], self._old_operand(at)
        if position is None:
            return None
        sources = statement.sources
        if statement.stem == "LOP3":
            return _bitwise_op(statement, position)
        if statement.stem in _PRODUCTS:
            is_times_one = position == 0 and sources[1] in ("1", "0x1")
            if not (is_times_one or position == len([s for s in sources if "P" not in s]) - 1):
                return None
        elif statement.stem == "LEA":
            if position != 1:
                return None
        elif statement.stem not in ("FADD", "DADD", "HADD2", *_INTEGER_ADDS):
            return None
        if "SAT" in statement.modifiers:
            return None
        return "sub" if any(source.startswith("-") for source in sources) else "add"

    def _is_whole(self, at: int, op: str) -> bool:
        """Whether the node's operation covers the slot, and not only its first word."""
        statement = self.graph[at]
        if statement.words == self.words:
            return True
        high = self._maker(word_of(stored_by(self.graph[self.cas]), 1))
        if high is None or statement.stem[0] in "FH":
            return False
        if op in ("add", "sub"):  # it must take the low word's carry
            return "X" in self.graph[high].modifiers and self._old_operand(high) is not None
        return self._combining_op(high) == op

    def _tests(self) -> list[int]:
        """The comparisons and stores that use the slot's value, apart from the test for a retry."""
        stored = self._origins(self.cas, stored_by(self.graph[self.cas]))
        if not self.depends_on_slot(self.cas, stored_by(self.graph[self.cas])):
            stored = set()
        found = []
        for at in self.loop:
            statement = self.graph[at]
            is_test = "SETP" in statement.stem or (
                statement.stem == "LOP3" and "P" in statement.operands[0]
            )
            operands = [s for s in statement.sources if not s.lstrip("!U").startswith("P")]
            if not (is_test or statement.stores):
                continue
            if not any(self.depends_on_slot(at, operand) for operand in operands):
                continue
            if not (_EQUALITIES & {*statement.modifiers} and self._are_own(at, operands, stored)):
                found.append(at)
        return found

    def _are_own(self, at: int, operands: list[str], stored: set[Origin]) -> bool:
        """Whether a comparison is only between the loop's own values: old, found and new."""
        origins = {origin for operand in operands for origin in self.values.origins(at, operand)}
        made = [self.graph[origin.at] for origin in origins if isinstance(origin, Made)]
        reports_success = any("CAST" in statement.modifiers for statement in made)
        return reports_success or origins <= self.old | stored

    def _exchange(self) -> Update | None:
        return None if self._tests() else Update("exchange", f"int{32 * self.words}")

    def _chosen(self, at: int) -> Update | None:
        """A min or a max, where the node picks either the old value or another."""
        statement = self.graph[at]
        choices = statement.sources[:2]
        others = [operand for operand in choices if not self._is_old(at, operand)]
        if len(others) != 1 or others[0][0] in "-|~" or self.depends_on_slot(at, others[0]):
            return None
        operand = self.values.origins(at, others[0])
        if statement.stem in _SELECTS:
            return self._extreme(operand)
        if statement.words != self.words or (self._tests() and not self._extreme(operand)):
            return None
        return Update(MIN_OR_MAX, self._element(statement))

    def _extreme(self, operand: frozenset[Origin]) -> Update | None:
        """A min or a max, if all that the loop tests is the old value's order with `operand`."""
        tests, elements = self._tests(), set()
        for at in tests:
            statement = self.graph[at]
            if "SETP" not in statement.stem or _EQUALITIES & {*statement.modifiers}:
                return None
            if "EX" in statement.modifiers:  # the high words of two integers
                continue
            compared = statement.sources[:2]
            others = [source for source in compared if not self._is_old(at, source)]
            if len(others) != 1 or others[0][0] in "-|":
                return None
            if self.values.origins(at, others[0]) != operand:
                return None
            is_continued = any("EX" in self.graph[other].modifiers for other in tests)
            words = 2 if statement.stem == "DSETP" or is_continued else statement.words
            if words != self.words or statement.stem.startswith("H"):
                return None
            elements.add(self._element(statement))
        return Update(MIN_OR_MAX, elements.pop()) if len(elements) == 1 else None

    def _half_add(self) -> Update | None:
        """An add to one 16-bit float, which is cut out of its word and put back."""
        stored = stored_by(self.graph[self.cas])
        maker = self._maker(stored)
        if self.words > 1 or (maker is not None and self.graph[maker].stem.startswith("H")):
            return None
        # A 16-bit CAS is itself a loop, so the add may be in a loop around this one.
        around = [loop for loop in self.graph.loops_around(self.cas) if loop >= self.loop]
        for loop in around[:2]:
            steps = [
                self.graph[at]
                for at in self.values.inputs(self.cas, registers_in(stored), loop)
                if self.values.inputs(at, self.graph[at].reads, loop) & self.slot_reads
            ]
            sums = [step for step in steps if not _only_moves_bits(step)]
            element = _half_type(steps)
            if element and len(sums) == 1 and sums[0].stem in ("HADD2", "HFMA2", "FADD", "FFMA"):
                is_product = sums[0].stem.endswith(("FMA", "FMA2")) and "-RZ" in sums[0].sources
                return None if is_product else Update("add", element)
        return None


def _only_moves_bits(statement: Statement) -> bool:
    """Whether it shifts, masks or converts a value, with no arithmetic on it."""
    is_conversion = statement.stem == "HADD2" and "F32" in statement.modifiers
    is_shift = statement.stem == "IMAD" and bool({"U32", "SHL", "MOV"} & {*statement.modifiers})
    is_access = bool(statement.atomic) or statement.loads
    return statement.stem in _SHUFFLES or is_conversion or is_shift or is_access


def _half_type(statements: list[Statement]) -> str | None:
    if any("BF16" in statement.opcode for statement in statements):
        return "bfloat16"
    has_half = any(s.stem.startswith("H") or "F16" in s.opcode for s in statements)
    return "float16" if has_half else None


def _bitwise_op(lop3: Statement, position: int) -> str | None:
    """What LOP3's truth table does to the operand at `position`, whatever the others hold."""
    table = int(lop3.sources[3], 16)
    # The rows of the table in which the old bit is 0, and no operand that is RZ is 1.
    impossible = _TRUTH_TABLES[position]
    for source, rows in zip(lop3.sources, _TRUTH_TABLES, strict=False):
        if source == "RZ":
            impossible |= rows
    old_bit = 4 >> position
    effects = {
        (table >> row & 1, table >> (row + old_bit) & 1)  # what becomes of a 0, and of a 1
        for row in range(8)
        if not impossible >> row & 1
    }
    names = {(0, 0): "and", (1, 1): "or", (1, 0): "xor"}
    changes = effects - {(0, 1)}
    return names[changes.pop()] if len(changes) == 1 else None
