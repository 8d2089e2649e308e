"""The checks that need no timed work: the ledger, and a few telling values."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from atomicbench.devices.interface import Device, Ledger
from atomicbench.errors import Wrong
from atomicbench.workload.operations import Successor
from atomicbench.workload.work import Launch, Work

MAX_LEDGER_S = 3  # on a busy machine


def apply_once(device: Device, kernel: Any, work: Work, start: Any, operand: Any) -> Any:
    """What one operation makes of a slot that holds `start`."""
    pair = np.array([start, operand], work.element.name).view(work.element.bits.name).tolist()
    single = replace(work.on_slots(1), threads=1, initial=pair[0], operand=pair[1])
    device.run(kernel, single, [Launch(0, 1)])
    return device.slots().view(work.element.name)[0, 0]


def _telling_values(work: Work) -> Iterator[tuple[Any, Any, Any]]:
    element, bits = work.element, work.element.bits.name
    functions = {"select": np.where, "less": np.less, "same": np.equal}
    for pair in element.edges:
        for start, operand in (pair, pair[::-1]):
            old, value = np.array([[start], [operand]], element.name)
            if isinstance(work.op.operands, Successor):
                value = (old.view(bits) + 1).view(element.name)
            names = {"old": old, "expected": old, "value": value}
            yield start, operand, eval(work.op.leaves, functions | names)[0]


def check_values(device: Device, kernel: Any, work: Work) -> None:
    for start, operand, wanted in _telling_values(work):
        found = apply_once(device, kernel, work, start, operand)
        if found != wanted:
            given = "" if isinstance(work.op.operands, Successor) else f" of {operand}"
            raise Wrong(f"{work.op.name}{given} on a slot with {start} left {found}, not {wanted}")


def check_atomicity(device: Device, kernel: Any, work: Work) -> str | None:
    """Raises `Wrong`, or returns why it could not tell. A try counts only if threads overlapped."""
    contended = device.contended(work.with_operands(moving=True))
    if contended is None:
        return "it takes two cores, and there is one"
    work, launch, tries = contended
    deadline = time.monotonic() + MAX_LEDGER_S
    while tries:
        doubt = device.run(kernel, work, [launch]).doubt
        check_ledger(device, work, launch.size)
        tries -= not doubt
        if doubt and time.monotonic() > deadline:
            return f"in the check, {doubt}"
    return None


def check_ledger(device: Device, work: Work, operations: int) -> Ledger:
    """If every operation was atomic, the changes that threads saw add up to the array's change."""
    ledger, slots = device.ledger(), device.slots()
    if ledger.operations != operations:
        raise Wrong(f"{ledger.operations:,} operations ran, not {operations:,}")
    change = int(slots.sum(dtype=np.uint64)) - slots.size * work.initial
    if (change - ledger.bits_sum) % 2**64:
        raise Wrong("not atomic: the old values that it returned do not add up to what it changed")
    return ledger
