"""What PTX is translated into: assignments, jumps and events, whose values are Python expressions.

A register is a Python variable that holds an unsigned bit pattern of its declared width.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from atomicbench.errors import Unknown
from atomicbench.model.addresses import LOCAL, SHARED, Layout, literal
from atomicbench.model.events import Event
from atomicbench.model.ptx_text import Label, Module, Statement, Variable, is_type, width_of
from atomicbench.units import ceil_div


class Assign(NamedTuple):
    target: str
    value: str


class Jump(NamedTuple):
    mark: int
    condition: str | None = None


class Mark(NamedTuple):
    number: int


class Ask(NamedTuple):
    event: Event
    operands: Sequence[str] = ()
    target: str | None = None  # it gets the answer


Line = Assign | Jump | Mark | Ask

# The variables that a launch sets, in the order of `Kernel.start`.
PLACE = (
    *("r_block", "r_thread", "r_blocks", "r_threads", "r_shared_bytes"),
    *("r_nctaid_y", "r_nctaid_z", "r_ntid_y", "r_ntid_z"),
)
CLOCK, CARRY = "r_clock", "r_carry"
_SMS = 132  # as an H100 or H200 has
_LANE = "(r_thread % 32)"
_BLOCK_X = "(r_threads // r_ntid_y // r_ntid_z)"
_GRID_X = "(r_blocks // r_nctaid_y // r_nctaid_z)"
_SPECIAL = {
    "%tid.x": f"(r_thread % {_BLOCK_X})",
    "%tid.y": f"(r_thread // {_BLOCK_X} % r_ntid_y)",
    "%tid.z": "(r_thread * r_ntid_z // r_threads)",
    "%ntid.x": _BLOCK_X,
    "%ctaid.x": f"(r_block % {_GRID_X})",
    "%ctaid.y": f"(r_block // {_GRID_X} % r_nctaid_y)",
    "%ctaid.z": "(r_block * r_nctaid_z // r_blocks)",
    "%nctaid.x": _GRID_X,
    **{f"%{name}.{axis}": f"r_{name}_{axis}" for name in ("ntid", "nctaid") for axis in "yz"},
    "%smid": f"(r_block % {_SMS})",
    "%nsmid": str(_SMS),
    "%dynamic_smem_size": "r_shared_bytes",
    "%laneid": _LANE,
    "%warpid": "(r_thread // 32)",
    "%lanemask_eq": f"(1 << {_LANE})",
    "%lanemask_lt": f"((1 << {_LANE}) - 1)",
    "%lanemask_le": f"((2 << {_LANE}) - 1)",
    "%lanemask_ge": f"(2**32 - (1 << {_LANE}))",
    "%lanemask_gt": f"(2**32 - (2 << {_LANE}))",
    "WARP_SZ": "32",
}
_WORKSPACE_SHIFTS = {"%envreg1": 32, "%envreg2": 0}  # the halves of a cooperative launch's pointer
_CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")
_TICK = 100_000  # each reading of a clock is this much later, so that timed waits soon end


@dataclass
class Translation:
    """A kernel's lines so far, with every function that it calls written out in place."""

    module: Module
    layout: Layout
    approximate: bool = False  # whether it may run instructions whose last bits PTX leaves open
    lines: list[Line] = field(default_factory=list)
    constants: dict[str, Any] = field(default_factory=dict)  # that the expressions name
    local_bytes: int = 0
    _numbers: Callable[[], int] = field(default_factory=lambda: count().__next__)

    def new_variable(self) -> str:
        return f"r_{self._numbers()}"

    def new_mark(self) -> int:
        return self._numbers()

    def name_of(self, constant: Any) -> str:
        name = f"c_{self._numbers()}"
        self.constants[name] = constant
        return name

    def new_local(self, size: int, align: int) -> int:
        offset = ceil_div(self.local_bytes, align) * align
        self.local_bytes = offset + size
        return offset


@dataclass
class Frame:
    """One call of a function. Its registers, labels and local memory are its own."""

    out: Translation
    callers: tuple[str, ...]  # this function's name comes last
    return_mark: int
    jump_tables: dict[str, list[str]] = field(default_factory=dict)  # the labels in each
    _registers: dict[Variable, str] = field(default_factory=dict)
    _marks: dict[Label, int] = field(default_factory=dict)
    _locals: dict[Variable, int] = field(default_factory=dict)

    def register(self, variable: Variable) -> str:
        if variable not in self._registers:
            self._registers[variable] = self.out.new_variable()
        return self._registers[variable]

    def mark(self, label: Label) -> int:
        if label not in self._marks:
            self._marks[label] = self.out.new_mark()
        return self._marks[label]

    def local(self, variable: Variable) -> int:
        if variable not in self._locals:
            self._locals[variable] = self.out.new_local(variable.width // 8, variable.align)
        return self._locals[variable]


class PtxInstruction:
    """A statement that is being translated. Whatever part of it nobody takes is unknown."""

    def __init__(self, statement: Statement, frame: Frame) -> None:
        self.statement, self.frame, self.out = statement, frame, frame.out
        self.name, *words = statement.opcode.split(".")
        self.types = [word for word in words if is_type(word)]
        self.modifiers = [word for word in words if not is_type(word)]
        self.operands = statement.operands

    @property
    def type(self) -> str:
        if len(self.types) != 1:
            raise Unknown("its types")
        return self.types[0]

    def take(self, *choices: str) -> str | None:
        """Remove and return whichever of these modifiers it has."""
        found = next((word for word in self.modifiers if word in choices), None)
        if found:
            self.modifiers.remove(found)
        return found

    def take_one(self, *choices: str) -> str:
        if found := self.take(*choices):
            return found
        raise Unknown("this form")

    def expect_operands(self, *counts: int) -> list[str]:
        if len(self.operands) not in counts:
            raise Unknown(f"{len(self.operands)} operands")
        return self.operands

    def variable(self, name: str) -> Variable:
        if found := self.statement.scope.variable(name):
            return found
        raise Unknown(f"the operand {name}")

    def bits(self, operand: str, type_name: str) -> str:
        """An expression for the operand's bits as this type."""
        width = width_of(type_name)
        if (number := literal(operand, type_name)) is not None:
            return str(number)
        if operand.startswith("!"):
            return f"({self.bits(operand[1:], 'pred')} ^ 1)"
        if operand in _SPECIAL:
            return _SPECIAL[operand]
        if operand in _WORKSPACE_SHIFTS:
            return str(self.out.layout.grid_workspace() >> _WORKSPACE_SHIFTS[operand] & 0xFFFF_FFFF)
        if operand == "%reserved_smem_offset_1":
            return str(self.out.layout.reserved_shared() - SHARED)
        if operand in _CLOCKS:
            self.emit(Assign(CLOCK, f"{CLOCK} + {_TICK}"))
            return f"({CLOCK} & {(1 << width) - 1})"
        if operand.startswith("{"):
            parts = members(operand)
            each = width // len(parts)
            shifted = (f"{self.bits(p, f'b{each}')} << {each * at}" for at, p in enumerate(parts))
            return f"({' | '.join(shifted)})"
        name, offset = split_offset(operand)
        variable = self.variable(name)
        if variable.space != "reg":
            return str(self._address_of(variable) + offset)
        if offset:
            raise Unknown(f"the operand {operand}")
        register = self.frame.register(variable)
        return register if variable.width <= width else f"({register} & {(1 << width) - 1})"

    def number(self, operand: str, type_name: str) -> str:
        """As `bits`, but a signed integer may be negative."""
        bits = self.bits(operand, type_name)
        if not type_name.startswith("s"):
            return bits
        sign = 1 << width_of(type_name) - 1
        return f"(({bits} ^ {sign}) - {sign})"

    def _address_of(self, variable: Variable) -> int:
        """Within its own kind of memory."""
        if variable.space in ("local", "param"):
            return self.frame.local(variable)
        address = self.out.layout.address_of(variable, self.statement.scope)
        return address - SHARED if variable.space == "shared" else address

    def generic_address(self, operand: str, space: str | None) -> str:
        """For an operand such as `[%rd1+4]`, in an instruction that names this kind of memory."""
        if not operand.startswith("["):
            raise Unknown(f"the operand {operand}")
        base, offset = split_offset(operand[1:-1])
        named = self.statement.scope.variable(base)
        if named and named.space != "reg":
            space = named.space
        address = f"{self.bits(base, 'u64')} + {offset}"
        if window := window_of(space):
            return f"({address} & 0xFFFFFFFF) + {window}"
        return f"{address} & {2**64 - 1}" if offset else self.bits(base, "u64")

    def set(self, operand: str, value: str, type_name: str | None = None) -> None:
        """Assign to a register. With a type, `value` is any integer, and is cut to that type."""
        if operand == "_":
            return
        variable = self.variable(operand)
        if variable.space != "reg":
            raise Unknown(f"the operand {operand}")
        if type_name:
            width = width_of(type_name)
            value = f"({value}) & {(1 << width) - 1}"
            if type_name.startswith("s") and variable.width > width:  # the sign fills the rest
                sign = 1 << width - 1
                value = f"(({value}) ^ {sign}) - {sign} & {(1 << variable.width) - 1}"
        self.emit(Assign(self.frame.register(variable), value))

    def keep(self, value: str) -> str:
        """A new variable with this value, which later assignments to registers do not change."""
        variable = self.out.new_variable()
        self.emit(Assign(variable, value))
        return variable

    def ask(self, kind: Callable[..., Event], operands: Sequence[str] = (), **facts: Any) -> str:
        """Stop at an event of this kind. Returns the variable that gets the answer."""
        event = kind(opcode=self.statement.opcode, source=self.statement.source, **facts)
        answer = self.out.new_variable()
        self.emit(Ask(event, operands, answer))
        return answer

    def call(self, function: Callable[..., Any], *arguments: object) -> str:
        return f"{self.out.name_of(function)}({', '.join(map(str, arguments))})"

    def emit(self, line: Line) -> None:
        self.out.lines.append(line)


def clamped(value: str, type_name: str) -> str:
    """An expression for the nearest value that the integer type holds."""
    width = width_of(type_name)
    lowest = -(1 << width - 1) if type_name.startswith("s") else 0
    return f"max({lowest}, min({lowest + (1 << width) - 1}, {value}))"


def window_of(space: str | None) -> int:
    """What is added to an address in this kind of memory to make it generic."""
    return {"shared": SHARED, "local": LOCAL, "param": LOCAL}.get(space or "", 0)


def members(operand: str) -> list[str]:
    """Of a vector such as `{%r1,%r2}` or a list such as `(a,b)`, or else the operand alone."""
    return [member for member in operand.strip("{}()").split(",") if member]


def split_offset(operand: str) -> tuple[str, int]:
    if match := re.fullmatch(r"([^+]+)\+(-?(?:0x[0-9a-fA-F]+|0|[1-9]\d*))", operand):
        return match[1], int(match[2], 0)
    return operand, 0
