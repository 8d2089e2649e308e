"""Tells a fault of the code from a null pointer that a host would have set before any launch."""

from collections.abc import Iterator

from atomicbench.checks.staging import Stage
from atomicbench.errors import Unknown
from atomicbench.model import schedules
from atomicbench.model.addresses import VARIABLES, WINDOW
from atomicbench.model.counter_example import is_change
from atomicbench.model.events import Access
from atomicbench.model.machine import Execution

_POINTER_BYTES = 8
_TABLE, _TABLE_BYTES = 0x30 << 32, 1 << 20  # what the pointer is set to, on trial


def behind_the_fault(execution: Execution, stage: Stage) -> str | None:
    """The name of a variable that is followed, and changes the fault, once it points somewhere."""
    order = [move.thread for move in execution.moves]
    for address in dict.fromkeys(_first_values_that_are_null(execution)):
        machine = stage.machine_with_pointer(address, _TABLE, bytes(_TABLE_BYTES))
        try:
            again = schedules.in_turn(machine, order)
        except Unknown:
            continue
        accesses = (move.at for move in again.moves if isinstance(move.at.event, Access))
        is_followed = any(at.operands[0] & WINDOW == _TABLE for at in accesses)
        if is_followed and _fault_of(again) != _fault_of(execution):
            return stage.place(address, _POINTER_BYTES)
    return None


def _first_values_that_are_null(execution: Execution) -> Iterator[int]:
    """The addresses in variables from which a null pointer was read, that no thread had written."""
    written = set()
    for move in execution.moves:
        access = move.at.event
        if not (isinstance(access, Access) and move.effect):
            continue
        address = move.at.operands[0]
        if is_change(move):
            written.add(address)
        is_null = access.reads and access.size == _POINTER_BYTES and move.effect.old == 0
        if is_null and address & WINDOW == VARIABLES and address not in written:
            yield address


def _fault_of(execution: Execution) -> object:
    """The instruction, its place in the source, and its address if it has one."""
    thread = execution.world.faulty_thread
    at = None if thread is None else execution.world.states[thread].at
    return at and (at.event.opcode, at.event.source, at.operands[:1])
