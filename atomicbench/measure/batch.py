"""Going round a batch of groups, so that each one's visits lie apart in time."""

from collections import Counter
from collections.abc import Sequence

from atomicbench.devices.interface import Device
from atomicbench.measure.protocol import Measurement
from atomicbench.measure.subject import Observer

BATCH_S = 10  # of expected timing. A run saves and shows its rows after each batch.
BATCH_BYTES = 256 << 20  # of indices and their tables, which all its groups hold at once


def go_round(batch: Sequence[Measurement], device: Device, observer: Observer) -> None:
    seen = {id(group): Counter[str]() for group in batch}
    due_s = {id(group): 0.0 for group in batch}
    while pending := [group for group in batch if group.wants_visit()]:
        observer.visiting(1 + min(group.visits for group in pending))
        for group in pending:
            if (early_s := due_s[id(group)] - device.clock()) > 0:
                device.pause(early_s)
            due_s[id(group)] = device.clock() + group.gap_s
            if group.gap_s:  # a probe has none, and must keep its caches
                device.move()
            disturbances = device.watch()
            group.visit()
            seen[id(group)].update(disturbances())
    for group in batch:
        # What disturbs one short visit already shows in the interval.
        group.conclude([what for what, n in seen[id(group)].items() if n >= group.visits / 4])
    device.rest()
