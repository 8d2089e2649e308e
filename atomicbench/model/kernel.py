"""A kernel as Python functions, which take a thread from one event to the next.

A thread's whole state is a function and the registers that are still needed, so it can be copied
and compared. That is what lets a search try every answer to an event.
"""

import re
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from atomicbench.errors import Unknown
from atomicbench.model import functions
from atomicbench.model.addresses import Layout
from atomicbench.model.compiling import Code, compile_lines
from atomicbench.model.events import UNDEFINED, Endless, Event, Meeting, Operands, Stop, Unmodelled
from atomicbench.model.ptx_text import Module
from atomicbench.model.translation import PLACE, Ask, Translation

LONG_LOOP = 10_000  # jumps with no event, after which a thread is watched for a repeated state
MAX_JUMPS = 2_000_000
ENDLESS_LOOP = Endless(
    opcode="", source=(), reason="it never returns: it loops without reading memory"
)


class Place(NamedTuple):
    """A thread's place in its launch. Blocks and threads are numbered and counted over all axes."""

    block: int
    thread: int
    blocks: int
    threads: int
    shared_bytes: int
    grid_y: int = 1
    grid_z: int = 1
    block_y: int = 1
    block_z: int = 1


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
                return Waiting(ENDLESS_LOOP, (), code, registers, lines_run)
            if jumps % LONG_LOOP == 0:
                earlier = code, registers
    raise Unknown(f"the end of a loop that goes round over {MAX_JUMPS:,} times")


class Kernel:
    """Making one raises `Unknown` if the model does not know every instruction in it.

    With `allows_unknown` it does not, and a thread that reaches one stops at `Unmodelled`.
    """

    def __init__(
        self,
        ptx: str,
        name: str,
        layout: Layout | None = None,
        approximate: bool = False,
        allows_unknown: bool = False,
    ) -> None:
        out = Translation(Module(ptx), layout or Layout(), approximate)
        if not (entry := out.module.function(name)):
            raise Unknown(f"the kernel {name}")
        frame = functions.new_frame(out, entry)
        functions.translate(entry, frame)
        out.lines.append(Ask(Stop(opcode="ret", source=())))
        for line in out.lines:
            if isinstance(line, Ask) and isinstance(line.event, Unmodelled) and not allows_unknown:
                raise Unknown(line.event.reason)

        self.name, self.layout, self.local_bytes = name, out.layout, out.local_bytes
        self.parameter_bytes = [parameter.width // 8 for parameter in entry.parameters]
        required = re.search(r"\.reqntid ([\d, ]+)", entry.directives)
        self.required_threads = prod(map(int, required[1].split(","))) if required else None
        self._first, needs, self.events = compile_lines(out)  # the events are in the code's order
        self.lines = out.lines
        self.has_barrier = any(isinstance(e, Meeting) and e.is_of_block for e in self.events)
        given = [*PLACE, *map(frame.register, entry.parameters)]
        self._first_needs = [given.index(name) if name in given else -1 for name in needs]

    def start(self, place: Place, arguments: Sequence[int]) -> Waiting:
        """Run a new thread up to its first event."""
        return resume(*self.entry(place, arguments), 0)

    def entry(self, place: Sequence[int], arguments: Sequence[int]) -> tuple[Code, Operands]:
        """The code and the registers of a thread that has not begun."""
        # A register that is read before it is set may have any value. A predicate has one bit.
        given = (*place, *arguments, UNDEFINED & 1)
        return self._first, tuple([given[at] for at in self._first_needs])
