"""Translates a function: its control flow, and its calls, each of which is written out in place."""

from collections.abc import Callable
from itertools import pairwise

from atomicbench.errors import Unknown
from atomicbench.model import accesses, arithmetic, matrix_moves, meetings
from atomicbench.model.events import Stop, Unmodelled
from atomicbench.model.ptx_text import Function, Label, Statement
from atomicbench.model.translation import (
    Assign,
    Frame,
    Jump,
    Mark,
    PtxInstruction,
    Translation,
    members,
    split_offset,
)

MAX_LINES = 200_000


def new_frame(out: Translation, function: Function, caller: Frame | None = None) -> Frame:
    callers = caller.callers if caller else ()
    if function.name in callers:
        raise Unknown(f"recursion in {function.name}")
    if len(out.lines) > MAX_LINES:
        raise Unknown(f"a kernel of over {MAX_LINES:,} instructions")
    return Frame(out, (*callers, function.name), out.new_mark())


def translate(function: Function, frame: Frame) -> None:
    """Add the function's lines. Its parameters' registers must have been set."""
    for before, item in pairwise(function.body):
        if isinstance(item, Statement) and item.opcode == ".branchtargets":
            assert isinstance(before, Label)
            frame.jump_tables[before.name] = item.operands
    for item in function.body:
        if isinstance(item, Label):
            frame.out.lines.append(Mark(frame.mark(item)))
        elif item.opcode != ".branchtargets":
            _translate_statement(PtxInstruction(item, frame))
    frame.out.lines.append(Mark(frame.return_mark))


def _translate_statement(instruction: PtxInstruction) -> None:
    guard, skipped = instruction.statement.guard, None
    if guard and instruction.name != "bra":
        skipped = instruction.out.new_mark()
        instruction.emit(Jump(skipped, f"not {instruction.bits(guard, 'pred')}"))
    start = len(instruction.out.lines)
    try:
        _translate_unguarded(instruction)
    except Unknown as unknown:
        del instruction.out.lines[start:]
        text = f"{instruction.statement.opcode} {', '.join(instruction.operands)}".strip()
        instruction.ask(Unmodelled, reason=f"{unknown} in `{text}`")
    if skipped is not None:
        instruction.emit(Mark(skipped))


def _translate_unguarded(instruction: PtxInstruction) -> None:
    if instruction.name in ("mov", "cvta"):
        named = instruction.statement.scope.variable(split_offset(instruction.operands[-1])[0])
        if named and named.space == "param":
            accesses.copy_to_local(instruction, named)
    _INSTRUCTIONS.get(instruction.name, arithmetic.translate)(instruction)
    if instruction.modifiers:
        raise Unknown(f"the modifier .{instruction.modifiers[0]}")


def _mark_of(instruction: PtxInstruction, label: str) -> int:
    return instruction.frame.mark(instruction.statement.scope.label(label))


def _branch(instruction: PtxInstruction) -> None:
    instruction.take("uni")
    (label,), guard = instruction.expect_operands(1), instruction.statement.guard
    instruction.emit(Jump(_mark_of(instruction, label), guard and instruction.bits(guard, "pred")))


def _branch_by_table(instruction: PtxInstruction) -> None:
    instruction.take_one("idx")
    instruction.take("uni")
    index, table = instruction.expect_operands(2)
    for number, label in enumerate(instruction.frame.jump_tables[table]):
        condition = f"{instruction.bits(index, 'u32')} == {number}"
        instruction.emit(Jump(_mark_of(instruction, label), condition))
    instruction.ask(Stop, reason="a jump's index is outside its table")


def _return(instruction: PtxInstruction) -> None:
    instruction.take("uni")
    instruction.emit(Jump(instruction.frame.return_mark))


def _call(instruction: PtxInstruction) -> None:
    instruction.take("uni")
    operands = list(instruction.expect_operands(1, 2, 3))
    results = members(operands.pop(0)) if operands[0].startswith("(") else []
    name, arguments = operands[0], members("".join(operands[1:]))
    caller = instruction.frame
    if name == "__assertfail":
        instruction.ask(Stop, reason="an assertion failed")
    elif name == "vprintf":  # what it prints is dropped
        for result in results:
            instruction.emit(Assign(caller.register(instruction.variable(result)), "0"))
    elif function := instruction.out.module.function(name):
        callee = new_frame(instruction.out, function, caller)
        for parameter, argument in zip(function.parameters, arguments, strict=True):
            given = caller.register(instruction.variable(argument))
            instruction.emit(Assign(callee.register(parameter), given))
        translate(function, callee)
        for result, own in zip(results, function.results, strict=True):
            target = caller.register(instruction.variable(result))
            instruction.emit(Assign(target, callee.register(own)))
    else:
        raise Unknown(f"the function {name}")


def _exit(instruction: PtxInstruction) -> None:
    instruction.ask(Stop)


def _trap(instruction: PtxInstruction) -> None:
    instruction.ask(Stop, reason="it ran a trap instruction")


def _pause(instruction: PtxInstruction) -> None:
    """A sleep changes nothing here, since any thread may be delayed at any time."""


def _prefetch(instruction: PtxInstruction) -> None:
    instruction.take("global", "local")
    instruction.take_one("L1", "L2")


_INSTRUCTIONS: dict[str, Callable[[PtxInstruction], None]] = {
    "bra": _branch,
    "brx": _branch_by_table,
    "ret": _return,
    "call": _call,
    "exit": _exit,
    "trap": _trap,
    "nanosleep": _pause,
    "prefetch": _prefetch,
    **dict.fromkeys(("ld", "ldu", "st"), accesses.load_or_store),
    **dict.fromkeys(("atom", "red"), accesses.atomic),
    **dict.fromkeys(("fence", "membar"), accesses.fence),
    "cvta": accesses.convert_address,
    "isspacep": accesses.test_space,
    **dict.fromkeys(("bar", "barrier"), meetings.barrier),
    "vote": meetings.vote,
    "match": meetings.match,
    "redux": meetings.reduce_in_warp,
    "shfl": meetings.shuffle,
    **dict.fromkeys(("ldmatrix", "stmatrix"), matrix_moves.translate),
    "activemask": meetings.active_mask,
}
