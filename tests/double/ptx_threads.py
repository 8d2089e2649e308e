"""Runs a grid of threads. Each is a generator, and the next to run is drawn at random.

A thread yields None before a memory access, BARRIER, or a `Meeting` of lanes in its warp. That is
answered with what each of those lanes brought.
"""

from typing import NamedTuple

MAX_SWITCHES = 20_000_000  # past this, a kernel is taken never to return
WARP, BARRIER = 32, "barrier"


class Meeting(NamedTuple):
    opcode: str
    mask: int
    value: int


def run(blocks, draw):
    """`blocks` has a list of threads for each. Returns how many instructions were executed."""
    ready = [
        (b, t, thread, None) for b, block in enumerate(blocks) for t, thread in enumerate(block)
    ]
    alive, waiting, meetings, executed = [*map(len, blocks)], [[] for _ in blocks], {}, 0
    for _ in range(MAX_SWITCHES):
        if not ready:
            if meetings:  # PTX excuses a lane that has exited, but code that relies on it is rare
                raise RuntimeError(f"{next(iter(meetings))[2]} names a lane that never runs it")
            return executed
        at = int(draw() * len(ready))
        block, number, thread, answer = ready[at]
        try:
            asked = thread.send(answer)
        except StopIteration as end:
            asked, executed = "exit", executed + end.value
            alive[block] -= 1
        if asked is None:
            if answer:
                ready[at] = block, number, thread, None
            continue
        ready[at] = ready[-1]
        ready.pop()
        if isinstance(asked, Meeting):
            ready += _meet(meetings, block, number, thread, asked)
            continue
        if asked == BARRIER:
            waiting[block].append((block, number, thread, None))
        if len(waiting[block]) == alive[block]:
            ready += waiting[block]
            waiting[block] = []
    raise TimeoutError("the kernel does not return")


def _meet(meetings, block, number, thread, asked):
    warp, lane = divmod(number, WARP)
    if not asked.mask >> lane & 1:
        raise RuntimeError(f"a lane is not in the mask of its own {asked.opcode}")
    key = block, warp, asked.opcode, asked.mask
    met = meetings.setdefault(key, {})
    met[lane] = thread, asked.value
    if len(met) < asked.mask.bit_count():
        return []
    brought = {lane: value for lane, (_, value) in meetings.pop(key).items()}
    return [(block, warp * WARP + lane, thread, brought) for lane, (thread, _) in met.items()]


def shared_memory(size):
    cells = memoryview(bytearray(b"\xcd" * size))

    def shared(address, width):
        address &= 0xFFFF_FFFF
        if address + width > size:
            raise MemoryError(f"shared address {address} is out of bounds")
        return cells[address : address + width]

    return shared
