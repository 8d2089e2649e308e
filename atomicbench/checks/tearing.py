"""Finding torn loads and stores, by running the backend's against our own opposite access."""

import numpy as np

from atomicbench.checks.semantics import Values, bits, same_bits, shown
from atomicbench.checks.tape import Player
from atomicbench.errors import Wrong
from atomicbench.workload.operations import Operation

MIN_CHANGES = 2  # that readers must see, for a contest to count


def play_against_ours(player: Player, initial: Values, value: Values) -> int:
    """Let every other thread store, and the rest load. Returns how many contests had collisions.

    Raises `Wrong` if a value that was read was never written whole, or a last store is lost.
    """
    op = player.shape.op
    contests, threads, _ = value.shape
    is_writer = np.arange(threads) % 2 == 1
    is_ours = is_writer if op.only_reads else ~is_writer
    slot = np.arange(contests)[:, None, None]
    calls = player.play(initial, slot, value, expected=value, ours=is_ours[:, None])
    written, seen = value[:, is_writer], calls.returned[:, ~is_writer]
    for contest in range(contests):
        _judge(op, threads, initial[contest], calls.final[contest], written[contest], seen[contest])
    changes = np.sum(~same_bits(seen[..., 1:], seen[..., :-1]), axis=(1, 2))
    return int(np.sum(changes >= MIN_CHANGES))


def _judge(
    op: Operation, threads: int, initial: Values, final: Values, written: Values, seen: Values
) -> None:
    """Judge one contest. `written` and `seen` are by thread and turn."""
    ever_held = np.append(bits(written), bits(initial))
    torn = seen[~np.isin(bits(seen), ever_held)]
    if len(torn):
        reader, writer = (op.function, "stores") if op.only_reads else ("a load", op.function)
        raise Wrong(
            f"not atomic: as {threads} threads took a slot from {shown(initial)} to "
            f"{shown(final)}, {reader} returned {shown(torn[0])}, which {writer} never wrote; "
            "it is torn"
        )
    last_stores = written[:, -1]
    if not op.only_reads and not same_bits(last_stores, final).any():
        raise Wrong(
            f"not atomic: as {threads} threads called {op.function}, a slot ended at "
            f"{shown(final)}; it should hold a last store, such as {shown(last_stores[0])}"
        )
