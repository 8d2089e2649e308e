"""Torn loads and stores: half of the threads run the backend's, and half run our opposite."""

import numpy as np

from atomicbench.checks.semantics import Values, bits, same_bits, shown
from atomicbench.checks.tape import Player
from atomicbench.errors import Wrong

MIN_CHANGES = 2  # that readers must see, for a race to count


def race_against_ours(player: Player, initial: Values, value: Values) -> int:
    """Every value that is read was written whole. Returns how many races had collisions."""
    op, (races, threads, _) = player.shape.op, value.shape
    writes = np.arange(threads) % 2 == 1
    slot, ours = np.arange(races)[:, None, None], (writes == op.only_reads)[:, None]
    calls = player.play(initial, slot, value, value, ours)
    written, seen = value[:, writes], calls.returned[:, ~writes]
    for race in range(races):
        held = np.append(bits(written[race]), bits(initial)[race])
        if len(torn := seen[race][~np.isin(bits(seen[race]), held)]):
            reader = op.function if op.only_reads else "a load"
            writer = "stores" if op.only_reads else op.function
            raise Wrong(
                f"not atomic: as {threads} threads took a slot from {shown(initial[race])} to "
                f"{shown(calls.final[race])}, {reader} returned {shown(torn[0])}, which {writer} "
                "never wrote; it is torn"
            )
        last = written[race, :, -1]
        if not (op.only_reads or same_bits(last, calls.final[race, None]).any()):
            raise Wrong(
                f"not atomic: as {threads} threads raced with {op.function}, a slot ended at "
                f"{shown(calls.final[race])}; it should hold a last store, such as "
                f"{shown(last[0])}"
            )
    changes = np.sum(~same_bits(seen[..., 1:], seen[..., :-1]), axis=(1, 2))
    return int(np.sum(changes >= MIN_CHANGES))
