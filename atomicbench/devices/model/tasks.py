"""One call on one slot as a task for the model's machine, and the memory that such tasks share."""

import struct
from collections.abc import Sequence
from functools import cache

from atomicbench.devices.model.device import (
    SLOTS,
    TAPE_ROW_BYTES,
    Array,
    ModelKernel,
    in_whole_words,
)
from atomicbench.model.addresses import DYNAMIC_SHARED, SHARED, undefined_bytes
from atomicbench.model.kernel import Kernel, Place
from atomicbench.model.machine import Machine
from atomicbench.model.thread import RECORD, Task

_ROW = struct.Struct("<4Q")  # slot, value, expected and returned, as on any tape
_OUR_ACCESS = """
.entry ours(.param .u64 slot, .param .u64 row) {{
  .reg .b64 %slot, %row;
  .reg .b{width} %value;
  ld.param.u64 %slot, [slot];
  ld.param.u64 %row, [row];
  ld.b{width} %value, [%row+8];
  {access};
  st.b{width} [%row+24], %value;
}}
"""
_OUR_INSTRUCTIONS = {
    "load": "ld.{order}.gpu.b{width} %value, [%slot]",
    "store": "st.{order}.gpu.b{width} [%slot], %value",
    "exchange": "atom.{order}.gpu.exch.b{width} %value, [%slot], %value",
}


class Slots:
    """An array in global memory, or in the shared memory of block 0."""

    def __init__(self, data: bytes, slot_bytes: int, is_shared: bool) -> None:
        self.data, self.slot_bytes = in_whole_words(data), slot_bytes
        self.count, self.is_shared = len(data) // slot_bytes, is_shared
        self.address = SHARED + DYNAMIC_SHARED if is_shared else SLOTS


def backend_task(
    loaded: ModelKernel, slots: Slots, place: Place, slot: int, value: int, expected: int
) -> Task:
    """A run of the recording kernel on a tape of one row."""
    own_row = place.block * place.threads + place.thread
    tape = Array(RECORD - own_row * TAPE_ROW_BYTES, 4 * (own_row + 1), 8)
    # With an array size of 0, it takes shared memory as it finds it.
    arguments = loaded.arguments([Array(SLOTS, slots.count, slots.slot_bytes), tape], [0, 1, 0, 0])
    return Task(loaded.code, place, arguments, _ROW.pack(slot, value, expected, 0))


def our_task(access: str, order: str, slots: Slots, place: Place, slot: int, value: int) -> Task:
    """One native load, store or exchange."""
    kernel = _our_kernel(access, order, 8 * slots.slot_bytes)
    arguments = slots.address + slot * slots.slot_bytes, RECORD
    return Task(kernel, place, arguments, _ROW.pack(slot, value, 0, 0))


@cache
def _our_kernel(access: str, order: str, width: int) -> Kernel:
    instruction = _OUR_INSTRUCTIONS[access].format(order=order, width=width)
    return Kernel(_OUR_ACCESS.format(access=instruction, width=width), "ours")


def returned_by(record: bytes, slots: Slots) -> int:
    return int(_ROW.unpack(record)[-1]) % (1 << 8 * slots.slot_bytes)


def machine_for(
    tasks: Sequence[Sequence[Task]], slots: Slots, variables: dict[int, bytes]
) -> Machine:
    dynamic = {SHARED + DYNAMIC_SHARED: undefined_bytes(tasks[0][0].place.shared_bytes)}
    return Machine(tasks, variables | dynamic | {slots.address: slots.data})
