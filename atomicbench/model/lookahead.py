"""Finds the accesses that a thread may make early, while an earlier read has yet to take effect.

PTX lets a write pass a read of another place, unless it depends on that read, or a fence, an
acquire or a release stands between them. To see what comes next, the thread is run on with made-up
answers, for as long as no branch and no address depends on one.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from atomicbench.model.addresses import LOCAL, WINDOW, require_legal
from atomicbench.model.events import BLOCK, Access, Event, Fault, Fence
from atomicbench.model.grid import Allocations, apply
from atomicbench.model.kernel import Kernel, Waiting, resume
from atomicbench.model.thread import RECORD, State
from atomicbench.model.translation import Ask, Assign, Jump, Mark

MAX_DISTANCE = 8  # accesses and fences that one access may pass
_MAX_EVENTS = 200  # including those on the thread's own memory
_VARIABLE = re.compile(r"\br_\w+")

Variables = frozenset[str]


class Ahead(NamedTuple):
    distance: int  # how many of the thread's accesses and fences come before it
    at: Waiting


class Lookahead:
    """For one kernel."""

    def __init__(self, kernel: Kernel) -> None:
        self._lines = lines = kernel.lines
        self._asks = {line.event: (at, line) for at, line in enumerate(lines) if type(line) is Ask}
        self._marks = {line.number: at for at, line in enumerate(lines) if type(line) is Mark}

    def early_accesses(self, state: State, made: Mapping[int, int], is_alone: bool) -> list[Ahead]:
        """`made` has the answers to those that were already made early, by their distance.

        If the thread `is_alone` in its block, an order of block scope holds nothing back.
        """
        assert state.at
        at, own = state.at, _OwnMemory(state)
        unread: Variables = frozenset()  # those whose values are made up
        found: list[Ahead] = []
        passed: list[Waiting] = []
        distance = last_write = 0

        def counts(scope: str | None) -> bool:
            return not (scope == BLOCK and is_alone)

        for _ in range(_MAX_EVENTS):
            event, ask = at.event, self._asks.get(at.event, (0, None))[1]
            answer: int | None = 0
            if ask is None or distance > MAX_DISTANCE:
                break
            if isinstance(event, Fence) and not counts(event.scope):
                distance += 1
            elif not isinstance(event, Access) or _depends(ask.operands[:1], unread):
                break
            elif not _is_legal(event, at.operands[0], own):
                return []  # the thread has a fault, which the search reports
            elif own.has(at.operands[0]):
                answer = own.access(at, event, _depends(ask.operands, unread))
            elif distance in made:
                answer, distance = made[distance], distance + 1
            else:
                is_held = _depends(ask.operands, unread) or (event.releases and counts(event.scope))
                if passed and not is_held and not any(_overlap(at, one) for one in passed):
                    found.append(Ahead(distance, at))
                last_write = distance if event.write else last_write
                if event.acquires and counts(event.scope):
                    break
                passed.append(at)
                answer, distance = None, distance + 1
            if (onward := self._unread_after(event, unread, answer is None)) is None:
                break
            at = resume(at.code, at.registers, answer or 0)
            unread = onward.get(at.event, unread)
        # An early read is no more than a stale one, unless it lets a write follow it.
        return [ahead for ahead in found if ahead.distance <= last_write]

    def _unread_after(
        self, event: Event, unread: Variables, is_made_up: bool
    ) -> dict[Event, Variables] | None:
        """The made-up variables at each event that may come next. None if they decide which."""
        start, ask = self._asks[event]
        answered = {ask.target or ""}
        pending = [(start + 1, unread | answered if is_made_up else unread - answered)]
        reached: dict[int, Variables] = {}  # by the line of a mark or of an event
        while pending:
            at, unread = pending.pop()
            line = self._lines[at]
            if isinstance(line, Assign):
                target = {line.target}
                unread = unread | target if _depends([line.value], unread) else unread - target
            elif isinstance(line, Jump):
                if _depends([line.condition or ""], unread):
                    return None
                pending.append((self._marks[line.mark], unread))
                if not line.condition:
                    continue
            elif at in reached and unread <= reached[at]:
                continue
            else:
                unread = reached[at] = unread | reached.get(at, unread)
            if not isinstance(line, Ask):
                pending.append((at + 1, unread))
        lines = ((self._lines[at], unread) for at, unread in reached.items())
        return {line.event: unread for line, unread in lines if isinstance(line, Ask)}


class _OwnMemory:
    """A copy of the memory that only this thread reaches, some of whose bytes are made up."""

    def __init__(self, state: State) -> None:
        self.bytes = Allocations({RECORD: state.record, LOCAL: state.local})
        self._made_up: set[int] = set()

    def has(self, address: int) -> bool:
        return address & WINDOW in (RECORD, LOCAL)

    def access(self, at: Waiting, access: Access, is_made_up: bool) -> int | None:
        """The answer, or None if that is made up."""
        address = at.operands[0]
        addresses = range(address, address + access.size)
        answer = apply(self.bytes(address, access.size), access, at.operands)
        was_made_up = not self._made_up.isdisjoint(addresses)
        if is_made_up:
            self._made_up.update(addresses)
        return None if was_made_up else answer


def _depends(expressions: Iterable[str], variables: Variables) -> bool:
    return any(not variables.isdisjoint(_VARIABLE.findall(text)) for text in expressions)


def _is_legal(access: Access, address: int, own: _OwnMemory) -> bool:
    try:
        require_legal(access, address)
        if own.has(address):
            own.bytes(address, access.size)
    except Fault:
        return False
    return True


def _overlap(one: Waiting, other: Waiting) -> bool:
    assert isinstance(one.event, Access) and isinstance(other.event, Access)
    gap = other.operands[0] - one.operands[0]
    return -other.event.size < gap < one.event.size
