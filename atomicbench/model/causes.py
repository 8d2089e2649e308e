"""Names the cause of a wrong execution, where it is one of the usual ones."""

from collections.abc import Sequence

from atomicbench.model.counter_example import Names, is_change, is_failed_swap, place_of
from atomicbench.model.events import BLOCK, Access, Fence, Meeting
from atomicbench.model.machine import Execution, Move

MANY_TRIES = 2


def of_endless_wait(execution: Execution, names: Names) -> str:
    """For an execution that cannot reach its end."""
    waiting = {t: state.at for t, state in enumerate(execution.world.states) if state.at}
    for thread, at in waiting.items():
        if isinstance(at.event, Access) and not at.event.write and at.event.scope is None:
            load = "read-only" if at.event.is_read_only else "plain"
            return (
                f"thread {thread} waits on {place_of(at, names)} with a {load} load, which need "
                "never see a newer value"
            )
    for thread, at in waiting.items():
        if isinstance(at.event, Meeting):
            return f"thread {thread} waits at {at.event.opcode} for a thread that cannot get there"
    for thread, at in waiting.items():
        if isinstance(at.event, Access):
            waits = f"thread {thread} waits on {place_of(at, names)}"
            if flaw := _flaw_of_last_write(execution, at.operands[0]):
                return f"{waits} for {flaw}, which it need never see"
            return f"{waits} for a write that may never come"
    return "its threads wait for each other"


def _flaw_of_last_write(execution: Execution, address: int) -> str | None:
    """Why other blocks need not see the last change of this address, if they need not."""
    for move in reversed(execution.moves):
        access = move.at.event
        if isinstance(access, Access) and is_change(move) and move.at.operands[0] == address:
            flaws = {None: "plain store", BLOCK: "write of block scope"}
            return (
                f"thread {move.thread}'s {flaws[access.scope]}" if access.scope in flaws else None
            )
    return None


def of_wrong_outcome(execution: Execution, names: Names) -> str | None:
    """For an execution that ends with a wrong outcome."""
    moves = [move for move in execution.moves if move.effect]
    return (
        _giving_up(moves, names)
        or _wide_write(moves, names)
        or _applied_twice(execution, names)
        or _early_write(moves, names)
        or _stale_read(execution, moves, names)
        or _late_write(moves, names)
        or _shared_lock(moves, names)
        or _overwriting(moves, names)
    )


def _is_atomic(move: Move) -> bool:
    event = move.at.event
    return isinstance(event, Access) and event.reads and event.write is not None


def _lock_of(thread: int, moves: Sequence[Move], names: Names) -> str | None:
    """The place outside the data that the thread first changed with an atomic."""
    for move in moves:
        is_taking = move.thread == thread and _is_atomic(move) and is_change(move)
        if is_taking and not names.is_data(move.at.operands[0]):
            return place_of(move.at, names)
    return None


def _giving_up(moves: Sequence[Move], names: Names) -> str | None:
    for thread in dict.fromkeys(move.thread for move in moves):
        atomics = [move for move in moves if move.thread == thread and _is_atomic(move)]
        failed = 0
        while failed < len(atomics) and not is_change(atomics[failed]):
            failed += 1
        is_still_trying = failed < len(atomics) and atomics[failed].at.event is atomics[0].at.event
        if failed >= MANY_TRIES and not is_still_trying:
            place = place_of(atomics[0].at, names)
            return f"thread {thread} gave up after {failed} failed tries on {place}"
    return None


def _stale_read(execution: Execution, moves: Sequence[Move], names: Names) -> str | None:
    """Only a thread's last read of a place counts, since a CAS corrects the load before it."""
    last_reads = {(m.thread, m.at.operands[0]): at for at, m in enumerate(moves) if _learns(m)}
    for at in sorted(last_reads.values()):
        move, effect = moves[at], moves[at].effect
        if not (effect and effect.missed and effect.missed.writer):
            continue
        reader, writer = f"thread {move.thread}", f"thread {effect.missed.writer.thread}"
        place = place_of(move.at, names)
        assert isinstance(move.at.event, Access)
        if move.at.event.is_read_only:
            return (
                f"{reader} read {place} through the read-only cache ({move.at.event.opcode}), "
                f"which need never see {writer}'s write, whatever fences there are"
            )
        is_lost = _is_atomic(move) and not effect.overtakes
        if is_lost and effect.missed.scope is None:
            return (
                f"{writer} wrote {place} with a plain store, which {reader}'s atomic need not see"
            )
        if is_lost:
            return f"an atomic on {place} has block scope, and {reader} and {writer} share no block"
        if _lock_of(move.thread, moves[:at], names):
            begun = f"{reader} took the lock, and still read the old value of {place}"
        elif any(earlier.thread == move.thread for earlier in moves[:at]):
            begun = f"{reader} still read the old value of {place}"
        else:
            continue
        what = "load"
        if effect.overtakes:
            begun, what = f"{begun}, before {writer}'s write had landed", "atomic"
        fences = _acquiring_scopes(execution.moves[: execution.moves.index(move)], move.thread)
        if fences and not effect.lacks_acquire and fences[-1] != BLOCK:
            return f"{begun}: no fence of {writer} releases its write"
        if fences and fences[-1] == BLOCK:
            return f"{begun}: a fence of block scope does not order that {what} across blocks"
        return f"{begun}: no fence orders that {what}"
    return None


def _early_write(moves: Sequence[Move], names: Names) -> str | None:
    for move in moves:
        if move.passes and is_change(move):
            return (
                f"thread {move.thread}'s {move.at.event.opcode} on {place_of(move.at, names)} took "
                f"effect before its earlier {move.passes.event.opcode} on "
                f"{place_of(move.passes, names)}: no fence orders the two"
            )
    return None


def _late_write(moves: Sequence[Move], names: Names) -> str | None:
    for move in filter(is_change, moves):
        if (effect := move.effect) and effect.overtakes and effect.missed and effect.missed.writer:
            return (
                f"thread {effect.missed.writer.thread}'s write to {place_of(move.at, names)} "
                f"landed after thread {move.thread}'s later one: no fences order the two"
            )
    return None


def _acquiring_scopes(moves: Sequence[Move], thread: int) -> list[str | None]:
    events = (move.at.event for move in moves if move.thread == thread)
    return [event.scope for event in events if isinstance(event, Access | Fence) and event.acquires]


def _applied_twice(execution: Execution, names: Names) -> str | None:
    """One instruction changed the data twice in one task: a loop missed its own success."""
    seen = set()
    for before, move in zip([None, *execution.moves], execution.moves, strict=False):
        if is_change(move) and _is_atomic(move) and names.is_data(move.at.operands[0]):
            task = len(before.world.states[move.thread].records) if before else 0
            if (change := (move.thread, task, move.at.event)) in seen:
                return (
                    f"thread {move.thread}'s loop went on after its swap had succeeded, and "
                    f"changed {place_of(move.at, names)} a second time"
                )
            seen.add(change)
    return None


def _wide_write(moves: Sequence[Move], names: Names) -> str | None:
    for move in filter(is_change, moves):
        assert move.effect and move.effect.new is not None and isinstance(move.at.event, Access)
        changed = move.effect.old ^ move.effect.new
        for byte in range(move.at.event.size):
            address = move.at.operands[0] + byte
            if changed >> 8 * byte & 0xFF and (other := names.anothers_data(move.thread, address)):
                return f"thread {move.thread}'s {move.at.event.opcode} also changed {other}"
    return None


def _writes(move: Move) -> bool:
    """A CAS that fails only puts back what it found."""
    event = move.at.event
    return isinstance(event, Access) and bool(event.write) and not is_failed_swap(move)


def _reads(move: Move) -> bool:
    return isinstance(move.at.event, Access) and move.at.event.reads


def _learns(move: Move) -> bool:
    """Whether it reads, and the thread uses what it reads."""
    return _reads(move) and isinstance(move.at.event, Access) and not move.at.event.is_unused


def _shared_lock(moves: Sequence[Move], names: Names) -> str | None:
    """Two threads were at the data at once, and at least one had taken a lock."""
    if not (overlap := _overlap(moves, names)):
        return None
    threads = sorted(move.thread for move in overlap)
    one, other = (_lock_of(thread, moves, names) for thread in threads)
    if one and one == other:
        return f"threads {threads[0]} and {threads[1]} were both inside the lock {one}"
    if one and other:
        return f"thread {threads[0]} took the lock {one}, but thread {threads[1]} took {other}"
    if one or other:
        return f"only one of threads {threads[0]} and {threads[1]} took the lock {one or other}"
    return None


def _overlap(moves: Sequence[Move], names: Names) -> tuple[Move, Move] | None:
    """A write of the data, and another thread's change of it since the writer first read it."""
    first_reads: dict[tuple[int, int], int] = {}
    for at, move in enumerate(moves):
        address = move.at.operands[0]
        if not names.is_data(address):
            continue
        if _writes(move) and (move.thread, address) in first_reads:
            since = moves[first_reads.pop((move.thread, address)) : at]
            for other in since:
                if (
                    other.thread != move.thread
                    and other.at.operands[0] == address
                    and is_change(other)
                ):
                    return move, other
        elif _reads(move):
            first_reads.setdefault((move.thread, address), at)
    return None


def _overwriting(moves: Sequence[Move], names: Names) -> str | None:
    if not (overlap := _overlap(moves, names)):
        return None
    writing, other = overlap
    return (
        f"thread {other.thread} changed {place_of(writing.at, names)} after "
        f"thread {writing.thread} had read it, and thread {writing.thread} then wrote it "
        f"with {writing.at.event.opcode}"
    )
