"""A kernel as Python functions, which take a thread from one event to the next.

A thread's whole state is a function and the registers that are still needed, so it can be copied
and compared. That is what lets a search try every answer to an event.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from atomicbench.errors import Unknown
from atomicbench.model import functions
from atomicbench.model.addresses import Layout
from atomicbench.model.events import UNDEFINED, Event, Meeting, Operands, Stop
from atomicbench.model.ptx_text import Module
from atomicbench.model.translation import PLACE, Ask, Assign, Jump, Line, Mark, Translation

# It takes the registers and the last event's answer. It returns the next event or None, that
# event's operands, the function to go on with, that one's registers, and how many lines it ran.
Code = Callable[[Operands, int], tuple[Event | None, Operands, Any, Operands, int]]

LONG_LOOP = 10_000  # jumps with no event, after which a thread is watched for a repeated state
MAX_JUMPS = 2_000_000
_VARIABLE = re.compile(r"\br_\w+")
_NEVER_ENDS = Stop(opcode="", source=(), reason="it never returns: it loops without reading memory")


class Place(NamedTuple):
    """A thread's place in its launch."""

    block: int
    thread: int
    blocks: int
    threads: int
    shared_bytes: int


class Waiting(NamedTuple):
    """A thread that has stopped at an event."""

    event: Event
    operands: Operands
    code: Code
    registers: Operands
    lines_run: int  # since its last event


def resume(code: Code, registers: Operands, answer: int) -> Waiting:
    """Run a thread up to its next event."""
    lines_run, earlier = 0, None
    for jumps in range(1, MAX_JUMPS):
        event, operands, code, registers, lines = code(registers, answer)
        lines_run += lines
        if event:
            return Waiting(event, operands, code, registers, lines_run)
        if jumps >= LONG_LOOP:
            if earlier == (code, registers):
                return Waiting(_NEVER_ENDS, (), code, registers, lines_run)
            if jumps % LONG_LOOP == 0:
                earlier = code, registers
    raise Unknown(f"the end of a loop that goes round over {MAX_JUMPS:,} times")


@dataclass
class _Piece:
    """Lines that run straight through. They become one function."""

    answered: str | None = None  # the variable that gets the answer which it starts with
    assignments: list[Assign] = field(default_factory=list)
    end: Jump | Ask | None = None
    needs: set[str] = field(default_factory=set)  # the variables that it must be given


class Kernel:
    """Making one raises `Unknown` if the model does not know every instruction in it."""

    def __init__(
        self, ptx: str, name: str, layout: Layout | None = None, approximate: bool = False
    ) -> None:
        out = Translation(Module(ptx), layout or Layout(), approximate)
        if not (entry := out.module.function(name)):
            raise Unknown(f"the kernel {name}")
        frame = functions.new_frame(out, entry)
        functions.translate(entry, frame)
        out.lines.append(Ask(Stop(opcode="ret", source=())))

        self.name, self.layout, self.local_bytes = name, out.layout, out.local_bytes
        self.parameter_bytes = [parameter.width // 8 for parameter in entry.parameters]
        required = re.search(r"\.reqntid (\d+)", entry.directives)
        self.required_threads = int(required[1]) if required else None
        self.has_barrier = any(
            isinstance(line, Ask) and isinstance(line.event, Meeting) and line.event.is_of_block
            for line in out.lines
        )
        self._given = [*PLACE, *map(frame.register, entry.parameters)]
        self._first, self._first_needs = _Compiler(out).compile()

    def start(self, place: Place, arguments: Sequence[int]) -> Waiting:
        """Run a new thread up to its first event."""
        given = dict(zip(self._given, (*place, *arguments), strict=True))
        # A register that is read before it is set may have any value. A predicate has one bit.
        registers = tuple(given.get(name, UNDEFINED & 1) for name in self._first_needs)
        return resume(self._first, registers, 0)


class _Compiler:
    def __init__(self, out: Translation) -> None:
        self._out = out
        self._pieces = [_Piece()]
        self._marked: dict[int, int] = {}  # the number of the piece that starts at each mark
        for line in out.lines:
            self._add(line)
        self._pieces.pop()  # nothing follows the last event
        self._find_needs()

    def _add(self, line: Line) -> None:
        piece = self._pieces[-1]
        if isinstance(line, Assign):
            piece.assignments.append(line)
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
            return (
                [self._marked[end.mark], number + 1] if end.condition else [self._marked[end.mark]]
            )
        return [] if end and isinstance(end.event, Stop) else [number + 1]

    def _useful(self, number: int) -> tuple[list[Assign], set[str]]:
        """The piece's assignments whose values matter, and the variables that it then needs."""
        piece = self._pieces[number]
        needs = {name for after in self._successors(number) for name in self._pieces[after].needs}
        if isinstance(piece.end, Jump):
            needs.update(_VARIABLE.findall(piece.end.condition or ""))
        elif piece.end:
            needs.update(_VARIABLE.findall(" ".join(piece.end.operands)))
        useful = []
        for assignment in reversed(piece.assignments):
            if assignment.target in needs:
                needs.remove(assignment.target)
                needs.update(_VARIABLE.findall(assignment.value))
                useful.append(assignment)
        return useful[::-1], needs - {piece.answered}

    def _find_needs(self) -> None:
        """Threads that differ only in values which no longer matter are then in one state."""
        changed = True
        while changed:
            changed = False
            for number in reversed(range(len(self._pieces))):
                needs = self._useful(number)[1]
                changed |= needs != self._pieces[number].needs
                self._pieces[number].needs = needs

    def compile(self) -> tuple[Code, list[str]]:
        """The first function, and the variables that it takes."""
        text = "\n".join(self._text(number) for number in range(len(self._pieces)))
        namespace = dict(self._out.constants)
        exec(text, namespace)
        return namespace["piece_0"], sorted(self._pieces[0].needs)

    def _text(self, number: int) -> str:
        piece, successors = self._pieces[number], self._successors(number)
        lines = [f"{_as_tuple(sorted(piece.needs))} = registers"]
        lines += [f"{target} = {value}" for target, value in self._useful(number)[0]]

        def leave(after: int | None, event: str = "None", operands: Sequence[str] = ()) -> str:
            onward = "None, ()"
            if after is not None:
                onward = f"piece_{after}, {_as_tuple(sorted(self._pieces[after].needs))}"
            return f"return {event}, {_as_tuple(operands)}, {onward}, {len(piece.assignments) + 1}"

        if isinstance(piece.end, Ask):
            event = self._out.name_of(piece.end.event)
            lines.append(leave(successors[0] if successors else None, event, piece.end.operands))
        else:
            if piece.end and piece.end.condition:
                lines.append(f"if {piece.end.condition}: {leave(successors[0])}")
            lines.append(leave(successors[-1]))
        head = f"def piece_{number}(registers, {piece.answered or '_'}):"
        return "\n    ".join([head, *lines])


def _as_tuple(values: Sequence[str]) -> str:
    return f"({''.join(f'{value}, ' for value in values)})"
