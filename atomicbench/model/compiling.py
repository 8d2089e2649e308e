"""Turns a kernel's translated lines into Python functions, which keep only the live registers."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from atomicbench.model.events import Access, Event, Operands, Stop
from atomicbench.model.translation import Ask, Assign, Jump, Line, Mark, Translation

# It takes the registers and the last event's answer. It returns the next event or None, that
# event's operands, the function to go on with, that one's registers, and how many lines it ran.
Code = Callable[[Operands, int], tuple[Event | None, Operands, Any, Operands, int]]

_VARIABLE = re.compile(r"\br_\w+")
_MAX_INLINED = 24  # pieces in a row in one function, which also bounds how deeply its tests nest
_SHORT_PIECE = 8  # assignments. One this short that ends in an event is copied to each jump to it.


@dataclass
class _Piece:
    """Lines that run straight through."""

    answered: str | None = None  # the variable that gets the answer which it starts with
    assignments: list[tuple[Assign, list[str]]] = field(
        default_factory=list
    )  # with what each reads
    end: Jump | Ask | None = None
    needs: set[str] = field(default_factory=set)  # the variables that it must be given
    useful: list[Assign] = field(default_factory=list)  # the assignments whose values matter
    uses_answer: bool = False


def compile_lines(out: Translation) -> tuple[Code, list[str], list[Event]]:
    """The first function, the variables that it takes, and the kernel's events."""
    return _Compiler(out).compile()


class _Compiler:
    def __init__(self, out: Translation) -> None:
        self._out = out
        self._pieces = [_Piece()]
        self._marked: dict[int, int] = {}  # the number of the piece that starts at each mark
        for line in out.lines:
            self._add(line)
        self._pieces.pop()  # nothing follows the last event
        self._find_needs()
        self._mark_unused_answers()
        numbers = range(len(self._pieces))
        self._ways_in = Counter(after for number in numbers for after in self._successors(number))
        self._entries = {0}  # the pieces at which a function starts

    def _add(self, line: Line) -> None:
        piece = self._pieces[-1]
        if isinstance(line, Assign):
            piece.assignments.append((line, _VARIABLE.findall(line.value)))
        elif isinstance(line, Mark):
            if piece.assignments or piece.answered:
                self._pieces.append(_Piece())
            self._marked[line.number] = len(self._pieces) - 1
        else:
            piece.end = line
            self._pieces.append(_Piece(answered=line.target if isinstance(line, Ask) else None))

    def _successors(self, number: int) -> list[int]:
        end = self._pieces[number].end
        if isinstance(end, Jump):
            target = self._marked[end.mark]
            return [target, number + 1] if end.condition else [target]
        return [] if end and isinstance(end.event, Stop) else [number + 1]

    def _find_needs(self) -> None:
        """Threads that differ only in values which no longer matter are then in one state."""
        changed = True
        while changed:
            changed = False
            for number in reversed(range(len(self._pieces))):
                before = self._pieces[number].needs
                self._update_needs(number)
                changed |= before != self._pieces[number].needs

    def _update_needs(self, number: int) -> None:
        piece = self._pieces[number]
        needs = {name for after in self._successors(number) for name in self._pieces[after].needs}
        if isinstance(piece.end, Jump):
            needs.update(_VARIABLE.findall(piece.end.condition or ""))
        elif piece.end:
            needs.update(_VARIABLE.findall(" ".join(piece.end.operands)))
        useful = []
        for assignment, reads in reversed(piece.assignments):
            if assignment.target in needs:
                needs.remove(assignment.target)
                needs.update(reads)
                useful.append(assignment)
        piece.useful, piece.uses_answer = useful[::-1], piece.answered in needs
        piece.needs = needs - {piece.answered}

    def _mark_unused_answers(self) -> None:
        unused = {piece.answered for piece in self._pieces if not piece.uses_answer}

        def marked(line: Line) -> Line:
            if isinstance(line, Ask) and isinstance(line.event, Access) and line.target in unused:
                return line._replace(event=replace(line.event, is_unused=True))
            return line

        self._out.lines = [marked(line) for line in self._out.lines]
        asks = (line for line in self._out.lines if isinstance(line, Ask))
        for piece in self._pieces:
            if isinstance(piece.end, Ask):
                piece.end = next(asks)

    def compile(self) -> tuple[Code, list[str], list[Event]]:
        texts: dict[int, str] = {}
        while unwritten := self._entries - texts.keys():
            texts |= {number: self._function(number) for number in unwritten}
        namespace = dict(self._out.constants)
        asks = {at: p.end for at, p in enumerate(self._pieces) if isinstance(p.end, Ask)}
        namespace |= {f"event_{at}": ask.event for at, ask in asks.items()}
        exec("\n".join(texts.values()), namespace)
        events = [ask.event for ask in asks.values()]
        return namespace["piece_0"], sorted(self._pieces[0].needs), events

    def _function(self, number: int) -> str:
        piece = self._pieces[number]
        head = f"def piece_{number}(registers, {piece.answered or '_'}):"
        unpacking = f"{_as_tuple(sorted(piece.needs))} = registers"
        return "\n    ".join([head, unpacking, *self._lines(number, 0, 0)])

    def _lines(self, number: int, lines_run: int, depth: int) -> Iterator[str]:
        """The piece's own, and those of whatever follows it in the same function."""
        piece, successors = self._pieces[number], self._successors(number)
        lines_run += len(piece.assignments) + 1
        yield from (f"{target} = {value}" for target, value in piece.useful)
        if isinstance(piece.end, Ask):
            onward = self._onward(successors[0]) if successors else "None, ()"
            yield f"return event_{number}, {_as_tuple(piece.end.operands)}, {onward}, {lines_run}"
            return
        if piece.end and piece.end.condition:
            yield f"if {piece.end.condition}:"
            taken = self._jump(number, successors[0], lines_run, depth)
            yield from (f"    {line}" for line in taken)
        yield from self._jump(number, successors[-1], lines_run, depth)

    def _jump(self, number: int, target: int, lines_run: int, depth: int) -> Iterable[str]:
        """Passing every register to another function is slow, so most jumps stay in this one."""
        piece = self._pieces[target]
        is_short = isinstance(piece.end, Ask) and len(piece.useful) <= _SHORT_PIECE
        is_only_way_in = self._ways_in[target] == 1 and target > number
        if is_short or (is_only_way_in and depth < _MAX_INLINED):
            return self._lines(target, lines_run, depth + 1)
        return [f"return None, (), {self._onward(target)}, {lines_run}"]

    def _onward(self, number: int) -> str:
        self._entries.add(number)
        return f"piece_{number}, {_as_tuple(sorted(self._pieces[number].needs))}"


def _as_tuple(values: Sequence[str]) -> str:
    return f"({''.join(f'{value}, ' for value in values)})"
